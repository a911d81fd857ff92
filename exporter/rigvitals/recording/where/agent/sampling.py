"""Sampling the stacks of this process's threads, and whether each was running."""

from __future__ import annotations

import gc
import sys
from os import getpid
from resource import RUSAGE_THREAD, getrusage
from sys import _current_frames, getswitchinterval, setswitchinterval
from time import CLOCK_MONOTONIC, clock_gettime, clock_gettime_ns, sleep

from .stacks import SPARE, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    _T = TypeVar("_T")

AGENT_FOLDER = __file__.rpartition("/")[0] + "/"
_USUAL_SWITCH_S, _QUICK_SWITCH_S = 0.005, 0.0002
_MAX_JITTER_S, _PROBE_S, _BARELY_NS = 0.01, 0.0003, 150_000
_MAX_THREADS, _MAX_DEPTH, _MAX_PLACES = 64, 200, 500


def now_s() -> float:
    return clock_gettime(CLOCK_MONOTONIC)


def count_switches() -> int:
    """Return how often this thread has gone to sleep."""
    return getrusage(RUSAGE_THREAD).ru_nvcsw


def without_collection(call: Callable[[], _T]) -> _T:
    """Make one call into C. Before 3.12 a garbage collection can begin inside it, and then hang the process.

    That is python/cpython issue 106883.
    """
    if collects := sys.hexversion < 0x030C0000 and gc.isenabled():
        gc.disable()
    try:
        return call()
    finally:
        if collects:
            gc.enable()


def restore_switch_interval() -> None:
    if abs(getswitchinterval() - _QUICK_SWITCH_S) < 2e-6:
        setswitchinterval(_USUAL_SWITCH_S)


class Sampler:
    def __init__(self, main: int) -> None:
        """`main` identifies the main thread, as `threading.get_ident` does."""
        self.main = main
        self._sampled_s = now_s()
        self._clocks: dict[int, int] = {}
        self._has_moved = False
        self._places: dict[int, tuple[object, ...]] = {}
        self._seconds: dict[tuple[object, ...], list[float]] = {}  # in all, and running

    def sample(self, late_s: float, waits: int) -> None:
        """This thread got the interpreter's lock `late_s` after its pause, and slept `waits` times meanwhile."""
        # Waits that each ran out of time mean one long call, which has only just returned.
        ends_long_call = waits >= 3 and late_s >= (waits - 1) * _USUAL_SWITCH_S
        threads = self._threads()
        clocks = _cpu_clocks(threads)
        moved: set[int] = set()
        ran = moved
        if self._has_moved or clocks != self._clocks:  # or else every thread is where it was
            if abs(getswitchinterval() - _USUAL_SWITCH_S) < 2e-6:
                setswitchinterval(_QUICK_SWITCH_S)
            try:
                earlier = self._clocks
                # A thread that gives up the lock within 5 ms would only ever be seen where it does so. So look a
                # little later, with the lock changing hands at once.
                if not ends_long_call:
                    earlier = clocks
                    sleep(now_s() * 7919 % _MAX_JITTER_S)
                self._places = self._look(threads)
                then = _cpu_clocks(threads)
                clocks, moved = self._probe(threads, then)
            finally:
                restore_switch_interval()
            ran = {ident for ident in moved if then.get(ident) != earlier.get(ident)}  # or it was about to wake
        self._clocks, self._has_moved = clocks, bool(moved)
        before_s, self._sampled_s = self._sampled_s, now_s()
        for ident, place in self._places.items():
            if place in self._seconds or len(self._seconds) < _MAX_PLACES:
                seconds = self._seconds.setdefault(place, [0.0, 0.0])
                seconds[0] += self._sampled_s - before_s
                seconds[1] += self._sampled_s - before_s if ident in ran else 0

    def rows(self) -> list[tuple[object, ...]]:
        """Return the places seen since `clear`, the main thread's first, and then those that ran most."""
        pid = getpid()
        found = sorted(self._seconds.items(), key=lambda item: (item[0][0] != pid, -item[1][1], -item[1][0]))
        return [(round(seconds[0], 3), round(seconds[1], 3), *place) for place, seconds in found]

    def clear(self) -> None:
        self._seconds = {}

    def _probe(self, threads: dict[int, tuple[int, bool]], then: dict[int, int]) -> tuple[dict[int, int], set[int]]:
        """Let go of the lock for a moment, and return the threads' CPU clocks, and which of them went on running."""
        sleep(_PROBE_S)
        clocks = _cpu_clocks(threads)
        moved = {ident for ident in clocks if clocks[ident] != then.get(ident)}
        # A thread that hardly ran may only have finished going to sleep.
        if barely := {ident for ident in moved if clocks[ident] - then.get(ident, 0) < _BARELY_NS}:
            places, then = self._look(threads), clocks
            sleep(_PROBE_S)
            clocks = _cpu_clocks(threads)
            moved -= {i for i in barely if clocks.get(i) == then[i] and places.get(i) == self._places.get(i)}
        return clocks, moved

    def _threads(self) -> dict[int, tuple[int, bool]]:
        """Return the kernel's id of each thread of the job, and whether it is a daemon."""
        threads = {self.main: (getpid(), False)}
        for ident, thread in list(getattr(sys.modules.get("threading"), "_active", {}).items())[:_MAX_THREADS]:
            if ident != self.main and (native := getattr(thread, "_native_id", None)):
                threads[ident] = (native, getattr(thread, "_daemonic", False))
        return threads

    def _look(self, threads: dict[int, tuple[int, bool]]) -> dict[int, tuple[object, ...]]:
        stacks = _read_stacks(threads)
        places: dict[int, tuple[object, ...]] = {}
        for ident, (names, lines) in stacks.items():
            index, owner, role = locate(names)
            native, is_daemon = threads[ident]
            file, function = names[index]
            # The innermost line sets a line's waits apart from its work.
            places[ident] = (native, owner, role or SPARE * is_daemon, file, lines[index], function, lines[0])
        return places


def _read_stacks(threads: dict[int, tuple[int, bool]]) -> dict[int, tuple[list[tuple[str, str]], list[int]]]:
    """Return files with functions, and lines. No frame is kept, as that would keep the job's variables alive."""
    frames, stacks = without_collection(_current_frames), {}
    for ident in threads:
        frame = frames.get(ident)
        names: list[tuple[str, str]] = []
        lines = []
        while frame is not None and len(names) < _MAX_DEPTH:
            names.append((frame.f_code.co_filename, frame.f_code.co_name))
            lines.append(frame.f_lineno or 0)
            frame = frame.f_back
        if names and not any(file.startswith(AGENT_FOLDER) for file, _ in names):  # as in the hooks of a fork
            stacks[ident] = (names, lines)
    frames.clear()  # it holds this very frame, which would make a cycle
    return stacks


def _cpu_clocks(threads: dict[int, tuple[int, bool]]) -> dict[int, int]:
    clocks = {}
    for ident, (native, _) in threads.items():
        try:  # the kernel's number for the clock: `pthread_getcpuclockid` can crash on a thread that has ended
            clocks[ident] = clock_gettime_ns(~native << 3 | 6)
        except OSError:
            continue
    return clocks
