"""In which phase of a Lightning run memory grows. No I/O."""

from collections import Counter
from collections.abc import Mapping

from rigvitals import units

_WORTH_NAMING_BYTES = 32 << 20
_PHASES = {"train": "training", "validation": "validation", "sanity_check": "validation"}
_PHASES |= {"test": "test", "predict": "prediction"}
_OUTSIDE = "set-up"


class Growth:
    """What changes between two hooks is put down to the phase that was running.

    The first pass from one hook to another does not count: it loads code and fills caches, as no later pass does.
    Nor does the memory with which a worker is forked, or any of a worker's once it has ended.
    """

    def __init__(self) -> None:
        self._open: list[str] = []  # validation runs inside training
        self._hook = ""
        self._passed: set[tuple[str, str]] = set()
        self._before: Mapping[int, int] = {}
        self._grown: dict[int, Counter[tuple[str, str, str]]] = {}  # by process, then by phase and the two hooks
        self._named_at: dict[str, float] = {}

    def see(self, hook: str, anonymous_bytes: Mapping[int, int]) -> tuple[str, int]:
        """The phase since the previous hook, and the change in it."""
        phase = self._open[-1] if self._open else _OUTSIDE
        changes = {pid: now - self._before[pid] for pid, now in anonymous_bytes.items() if pid in self._before}
        self._grown = {pid: self._grown.get(pid) or Counter() for pid in anonymous_bytes}
        if (self._hook, hook) in self._passed:
            for pid, change in changes.items():
                self._grown[pid][phase, self._hook, hook] += change
        self._passed.add((self._hook, hook))
        self._hook, self._before = hook, anonymous_bytes
        loop, _, edge = hook.removeprefix("on_").rpartition("_")
        if loop in _PHASES:
            self._open = [*self._open, _PHASES[loop]] if edge == "start" else self._open[:-1]
        return phase, sum(changes.values())

    def by_phase(self) -> dict[str, int]:
        """Net bytes, the most first."""
        phases: Counter[str] = Counter()
        for (phase, _, _), grown in self._by_stretch().items():
            phases[phase] += grown
        return dict(phases.most_common())

    def growing_phase(self) -> str | None:
        """What one phase takes and another gives back is no growth."""
        phases = self.by_phase()
        grown = min(sum(phases.values()), max(phases.values(), default=0))
        return next(iter(phases)) if grown >= _WORTH_NAMING_BYTES else None

    def verdict(self) -> str:
        if (phase := self.growing_phase()) is None:
            return f"no phase has added as much as {units.size(_WORTH_NAMING_BYTES)} to memory"
        _, after, before = next(stretch for stretch, _ in self._by_stretch().most_common() if stretch[0] == phase)
        grown = units.size(self.by_phase()[phase])
        return f"memory grows in {phase}: {grown} so far, most of all between {after} and {before}"

    def news(self) -> str | None:
        """The verdict whenever the growth has doubled, so that it is in the log before the kernel ends the process."""
        if not self._hook.endswith("_end") or (phase := self.growing_phase()) is None:  # mid-step, it is activations
            return None
        if (grown := self.by_phase()[phase]) < 2 * self._named_at.get(phase, 0):
            return None
        self._named_at[phase] = grown
        return self.verdict()

    def _by_stretch(self) -> Counter[tuple[str, str, str]]:
        total: Counter[tuple[str, str, str]] = Counter()
        for grown in self._grown.values():
            total.update(grown)
        return total
