"""Lightning's `trace_memory`: takes the readings at each hook, and writes what they show to stderr."""

import os
import sys
from collections.abc import Callable
from typing import Any

from rigvitals import units
from rigvitals.training import heap
from rigvitals.training.growth import ENDS, Growth, is_boundary
from rigvitals.training.notices import guarded
from rigvitals.training.probe import Probe
from rigvitals.training.readings import Snapshot

_LOGGED = ("process/rss_bytes", "process/memory_bytes", "host/memory_percent", "host/swap_percent")
_NO_PROC = "growth cannot be followed here, as it is read from Linux's /proc"
_OTHER_MALLOC = "malloc is not glibc's, so memory that the job has freed may count as taken"


class _Detour:
    """Stands in for one call of a strategy's hook, and first runs the actions of every callback that traces."""

    def __init__(self, strategy: Any, hook: str) -> None:
        self.actions: list[Callable[[], object]] = []
        self._strategy, self._hook = strategy, hook
        self._replaced = vars(strategy).get(hook)

    def __call__(self, *arguments: object, **options: object) -> object:
        self.remove()
        for action in self.actions:
            with guarded(f"VitalsCallback.{self._hook}"):
                action()
        return getattr(self._strategy, self._hook)(*arguments, **options)

    def remove(self) -> None:
        if vars(self._strategy).get(self._hook) is self:
            delattr(self._strategy, self._hook)
            if self._replaced:
                setattr(self._strategy, self._hook, self._replaced)


class MemoryTrace:
    def __init__(self, trainer: Any, every_hook: bool) -> None:
        self._every_hook = every_hook
        self._probe = Probe()  # not the watch's, whose span for CPU percentages it would cut short
        self._growth = Growth(os.getpid(), (trainer.enable_validation and trainer.check_val_every_n_epoch) or 1)
        self._anonymous_bytes: dict[int, int] = {}
        self._freed_bytes: int | None = None
        self._detour: Any = None

    def findings(self) -> tuple[str | None, dict[str, int]]:
        """Return the phase that grows, and the growth of each."""
        return self._growth.growing_phase(), self._growth.by_phase()

    def see(self, hook: str, trainer: Any) -> dict[str, float]:
        """Take a reading, and return the figures of it that go to the loggers."""
        values = self._read(hook, trainer).as_dict()
        if hook in ENDS:
            self._read_on_return(hook, trainer)
        return {f"{hook}/{name}": values[name] for name in _LOGGED if name in values}

    def finish(self, trainer: Any) -> None:
        if self._detour:  # a hook has raised before the strategy's was called
            self._detour.remove()
        self._growth.finish()
        _say(trainer, self._qualified(self._growth.verdict()) if self._anonymous_bytes else _NO_PROC)

    def _read(self, hook: str, trainer: Any) -> Snapshot:
        if is_boundary(hook):
            self._freed_bytes = heap.freed_bytes()
        taken = self._probe.snapshot(())
        before, now = self._anonymous_bytes, self._probe.anonymous_bytes()
        self._anonymous_bytes = now
        if self._every_hook:
            change = sum(now[pid] - before[pid] for pid in now.keys() & before.keys())
            _say(trainer, f"{hook}: {change / 2**20:+.1f} MiB in {self._growth.phase}; {_sizes(taken)}")
        if is_boundary(hook) and (news := self._growth.see(hook, trainer.current_epoch, now, self._freed_bytes or 0)):
            _say(trainer, self._qualified(news))
        return taken

    def _read_on_return(self, hook: str, trainer: Any) -> None:
        """Later callbacks and the module get a loop's last hook after us, and only the strategy gets it after them."""
        strategy = trainer.strategy
        if not isinstance(vars(strategy).get(hook), _Detour):
            setattr(strategy, hook, _Detour(strategy, hook))
        self._detour = getattr(strategy, hook)
        self._detour.actions.append(lambda: self._read(ENDS[hook], trainer))

    def _qualified(self, words: str) -> str:
        return f"{words}; {_OTHER_MALLOC}" if self._freed_bytes is None else words


def _sizes(taken: Snapshot) -> str:
    process, host = taken.process, units.amount(taken.host.memory_percent, "%")
    return (
        f"RSS {units.size(process.rss_bytes)}, without sharing {units.size(process.memory_bytes)}, host memory {host}"
    )


def _say(trainer: Any, words: str) -> None:
    """Write past all buffers and logging settings, since the process may be killed at any moment."""
    where = f"rank {trainer.global_rank}, epoch {trainer.current_epoch}, step {trainer.global_step}"
    with guarded("writing to stderr"):
        sys.stderr.write(f"rigvitals: {where}: {words}\n")
        sys.stderr.flush()
