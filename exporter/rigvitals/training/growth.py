"""In which phase of a Lightning run memory grows. No I/O."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from rigvitals import units
from rigvitals.training.ledger import Kept, Ledger, Stretch, settle

_WORTH_NAMING_BYTES = 32 << 20
_WORTH_A_NOTE_BYTES = 256 << 20
_SHORTEST_LAST_ROUND = 0.9  # of the steps of the one before
_LOOPS = {"train": "training", "validation": "validation", "test": "test", "predict": "prediction"}
_STARTS = {f"on_{loop}_start": phase for loop, phase in _LOOPS.items()}
_OUTSIDE = "set-up"

_WHERE = "most of all between {after} and {before}"
_WHERE_FREED = "in freed memory that malloc cannot reuse, " + _WHERE
_WHERE_WORKERS = "most of all in child processes, such as a data loader's workers"
_WHERE_UNKNOWN = "and as both collect memory that one hook clears, their amounts do not tell which"

# For each loop's last hook, the moment at which all callbacks and the module have returned from it.
ENDS = {f"on_{loop}_end": f"the end of {phase}" for loop, phase in _LOOPS.items()}


def is_boundary(hook: str) -> bool:
    """Inside a step, memory holds activations, so growth is measured only at these hooks."""
    return hook.endswith(("_start", "_end")) or hook in ENDS.values()


class _Leak(NamedTuple):
    phase: str
    size: int
    where: str


class Growth:
    """Follows the process `pid` and its descendants through one run.

    A worker counts only while it lives, and not for the memory with which it was forked.
    """

    def __init__(self, pid: int, epochs_a_round: int = 1) -> None:
        """A round has several epochs if only every so many are validated."""
        self._pid = pid
        self._epochs_a_round = epochs_a_round
        self._open: list[str] = []  # validation runs inside training
        self._in_sanity_check = False
        self._hook = ""
        self._next_hooks: dict[Stretch, str] = {}
        self._before: Mapping[int, int] = {}
        self._freed_bytes = 0
        self._resident: dict[int, Ledger] = {}
        self._in_use = Ledger()  # this process without what malloc keeps of freed memory
        self._steps = self._steps_before = 0  # in the open round, and in the one before
        self._over = False
        self._leaks: list[_Leak] = []  # the largest first
        self._named_at: dict[str, int] = {}
        self._noted_at = 0

    @property
    def phase(self) -> str:
        """The phase that is running."""
        return self._open[-1] if self._open else _OUTSIDE

    def see(self, hook: str, epoch: int, anonymous_bytes: Mapping[int, int], freed_bytes: int) -> str | None:
        """Take a reading at a boundary, and return what should be in the log before the kernel ends the process."""
        if self._open and not self._in_sanity_check and not self._over:
            self._book(hook, anonymous_bytes, freed_bytes)
        self._hook, self._before, self._freed_bytes = hook, anonymous_bytes, freed_bytes
        if hook in ("on_sanity_check_start", "on_sanity_check_end"):
            self._in_sanity_check = hook.endswith("_start")
        elif hook in _STARTS:
            self._open.append(_STARTS[hook])
        elif hook in ENDS.values():
            self._open = self._open[:-1]
        elif hook == "on_train_epoch_start" and self._steps and epoch % self._epochs_a_round == 0:
            self._end_round()
            return self._news()
        elif hook == "on_train_end":  # the workers are still there, and nothing has been torn down
            if self._steps >= _SHORTEST_LAST_ROUND * self._steps_before:
                self._end_round()
            self.finish()
        self._steps += hook == "on_train_batch_end"
        return self._note() if hook.endswith("_batch_end") else None

    def finish(self) -> None:
        if not self._over:
            self._over = True
            self._leaks = self._find_leaks()

    def by_phase(self) -> dict[str, int]:
        """Return the bytes of the growth that goes on, the most first."""
        sizes = {leak.phase: leak.size for leak in self._leaks}
        return sizes | {s.phase: 0 for s in self._next_hooks if not any(s.phase in phase for phase in sizes)}

    def growing_phase(self) -> str | None:
        return next((leak.phase for leak in self._leaks if leak.size >= _WORTH_NAMING_BYTES), None)

    def verdict(self) -> str:
        leaks = [leak for leak in self._leaks if leak.size >= _WORTH_NAMING_BYTES]
        parts = [f"memory grows in {leak.phase}: {units.size(leak.size)} so far, {leak.where}" for leak in leaks]
        if not leaks:
            parts.append("no phase keeps adding to memory")
        elif not self._in_use.repeats and "training" in self.by_phase():
            parts.append("it takes two whole epochs to tell a leak from a cache that fills in the first")
        if self._in_use.releases_much() and (size := self._unused_growth()) >= _WORTH_NAMING_BYTES:
            parts.append(f"malloc holds on to {units.size(size)} more that the job has freed")
        return "; ".join(parts)

    def _book(self, hook: str, anonymous_bytes: Mapping[int, int], freed_bytes: int) -> None:
        stretch = Stretch(self.phase, self._hook)
        self._next_hooks.setdefault(stretch, hook)
        self._resident = {pid: self._resident.get(pid) or Ledger() for pid in anonymous_bytes if pid in self._before}
        for pid, ledger in self._resident.items():
            ledger.book(stretch, change := anonymous_bytes[pid] - self._before[pid])
            if pid == self._pid:
                self._in_use.book(stretch, change - (freed_bytes - self._freed_bytes))
        if hook == ENDS["on_validation_end"]:
            for ledger in (self._in_use, *self._resident.values()):
                ledger.end_validation()

    def _end_round(self) -> None:
        self._steps, self._steps_before = 0, self._steps
        for ledger in (self._in_use, *self._resident.values()):
            ledger.end_round()
        if self._in_use.repeats:
            self._leaks = self._find_leaks()

    def _news(self) -> str | None:
        """Return the verdict whenever the growth has doubled."""
        if (phase := self.growing_phase()) is None or self._leaks[0].size < 2 * self._named_at.get(phase, 0):
            return None
        self._named_at[phase] = self._leaks[0].size
        return self.verdict()

    def _note(self) -> str | None:
        """A job may be killed before its round ends, so a large rise is told at once, though it may be undone."""
        risen = sum(ledger.open_round.total() for ledger in self._resident.values())
        if risen < max(_WORTH_A_NOTE_BYTES, 2 * self._noted_at):
            return None
        self._noted_at = risen
        kept = [(_WHERE_WORKERS, settle(ledger.open_round)) for ledger in self._workers()]
        phase, size, where = self._rank([(_WHERE, settle(self._resident[self._pid].open_round)), *kept])[0]
        return f"{phase} has taken {units.size(size)} in this epoch, {where}; it is too early to say if that is a leak"

    def _workers(self) -> list[Ledger]:
        return [ledger for pid, ledger in self._resident.items() if pid != self._pid]

    def _find_leaks(self) -> list[_Leak]:
        where, own = (_WHERE_FREED, self._resident[self._pid]) if self._is_fragmenting() else (_WHERE, self._in_use)
        # Once rounds can be compared, a worker that is replaced in each is no leak.
        workers = [ledger for ledger in self._workers() if ledger.repeats or not own.repeats]
        return self._rank([(where, own.kept()), *((_WHERE_WORKERS, ledger.kept()) for ledger in workers)])

    def _unused_growth(self) -> int:
        if self._pid not in self._resident:
            return 0
        resident, in_use = (sum(each.kept().by_stretch.values()) for each in (self._resident[self._pid], self._in_use))
        return resident - in_use

    def _is_fragmenting(self) -> bool:
        """Small objects that are kept can pin much more than their size. After a large release that cannot be told."""
        if self._in_use.releases_much():
            return False
        return self._unused_growth() > max(_WORTH_NAMING_BYTES / 2, sum(self._in_use.kept().by_stretch.values()))

    def _rank(self, kept: list[tuple[str, Kept]]) -> list[_Leak]:
        """Add up by phase what each ledger has kept. The words that come with it say where that is."""
        places: dict[str, Counter[str]] = {}
        for words, (by_stretch, suspects) in kept:
            for stretch, size in by_stretch.items():
                phases = sorted({stretch.phase, *suspects})
                where = words.format(after=stretch.after, before=self._next_hooks[stretch])
                where = where if len(phases) == 1 else _WHERE_UNKNOWN
                places.setdefault(" or ".join(phases), Counter())[where] += size
        leaks = [_Leak(phase, sizes.total(), sizes.most_common(1)[0][0]) for phase, sizes in places.items()]
        return sorted(leaks, key=lambda leak: -leak.size)
