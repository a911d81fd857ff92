"""What a recording says of a job's memory: its pattern, which process grows, and how near the limit it is."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

from rigvitals.analysis.leaks import Growth, find_climb, find_leak
from rigvitals.analysis.levels import Levels, Point, between, lowest, without
from rigvitals.analysis.memory_shapes import shape, without_exit
from rigvitals.recording.rows import Row

_SHORTEST_RUN_S, _SHORTEST_LEAK_S, _SHORTEST_FATAL_LEAK_S, _SHORTEST_WARNED_LEAK_S = 8, 4.5, 1.5, 3
_LAST_WORK_S = 1.5  # a job may stop growing this long before it ends, to save its results
_LOOK_AHEAD = 1.2  # growth is taken to go on for at most this many times as long as it has lasted
_LOADING_PAUSE_S, _FRAMEWORK_PAUSE_S, _FRAMEWORK_BYTES = 2, 5, 32 * 2**20
_MOST_OF_THE_RUN = 0.82
_TRACING_LAG_S = 0.4
_UNSEEN_JUMP = 1.25
_MAX_PROCESSES = 256
_PARTS = ("shared_memory_bytes", "copied_memory_bytes", "processes")
_SMALLEST_COPY_BYTES = 24 * 2**20  # a worker copies less than this of the interpreter itself


class Leak(NamedTuple):
    bytes_per_s: float
    source: str | None  # one of _PARTS, where that explains it
    pid: int | None
    process: str | None
    growing: int  # processes
    left_s: float | None  # from the end of the growth, until the limit


class Diagnosis(NamedTuple):
    pattern: str | None = None
    leak: Leak | None = None
    late_growth: Growth | None = None  # which stopped, but too near the end to tell a cache from a leak
    usual_bytes: float | None = None
    other_bytes: float = 0  # that count against the same limit
    is_requested: bool = False  # the limit
    copies: Row | None = None  # the sample in which forks had copied most, if that was much


class MemorySummary:
    def __init__(self) -> None:
        self._total = Levels()
        self._parts = {name: Levels(64) for name in _PARTS}
        self._processes: dict[int, tuple[str, Levels]] = {}  # the one that changed last comes last
        self._others: deque[float] = deque(maxlen=5)  # some may have been read while the job's own moved
        self._traced: deque[tuple[float, float]] = deque(maxlen=8)  # when `--where` slowed the job, and took memory
        self._last: Row = {}
        self._most_copied: Row = {}
        self._libraries = self._loaded_s = 0.0
        self._highest = self._looked_s = 0.0

    def see_sample(self, row: Row, used: float) -> None:
        now, before, self._last = row["elapsed_seconds"], self._last, row
        self._total.add(now, used)
        self._highest = max(self._highest, used)
        for name, levels in self._parts.items():
            if row.get(name, 0) != before.get(name, 0) or not before:
                levels.add(now, row.get(name, 0))
        if "other_memory_bytes" in row and (not before or int(now) > before["elapsed_seconds"]):  # read once a second
            self._others.append(row["other_memory_bytes"])
        if row.get("copied_memory_bytes", 0) > self._most_copied.get("copied_memory_bytes", 0):
            self._most_copied = row
        # Imports look just like a leak, for as long as they take.
        libraries = row.get("library_bytes", 0)
        pause_s = _FRAMEWORK_PAUSE_S if libraries > _FRAMEWORK_BYTES else _LOADING_PAUSE_S
        if libraries > self._libraries and now < self._loaded_s + pause_s:
            self._libraries, self._loaded_s = libraries, now

    def see_process(self, row: Row) -> None:
        if "pid" in row and "own_memory_bytes" in row:
            _, levels = self._processes.pop(row["pid"], ("", Levels(64)))
            levels.add(row["elapsed_seconds"], row["own_memory_bytes"])
            self._processes[row["pid"]] = (row.get("process", ""), levels)
            if len(self._processes) > _MAX_PROCESSES:
                del self._processes[next(iter(self._processes))]

    def see_tracing(self, row: Row) -> None:
        if row.get("processes") and not (self._traced and self._traced[-1][1] == math.inf):
            self._traced.append((row["elapsed_seconds"] - _TRACING_LAG_S, math.inf))
        elif not row.get("processes") and self._traced:
            self._traced[-1] = (self._traced[-1][0], row["elapsed_seconds"] + _TRACING_LAG_S)

    def threat(self) -> Leak | None:
        """Return the leak of a living job, once it has come so far that it is likely to reach the limit."""
        points, limit = self._total.points, self._last.get("memory_limit_bytes")
        if not limit or self._highest < self._room(0) / 3:
            return None
        # A look takes some milliseconds, so it is only for a job that has grown since the last one.
        now, level = points[-1]
        if (
            now < self._looked_s + min(5, 0.5 + now / 100)
            or level < (lowest(points, self._looked_s, now) or 0) + limit / 500
        ):
            return None
        self._looked_s = now
        growth = find_leak(between(points, self._loaded_s, now), _SHORTEST_WARNED_LEAK_S, fewest_stairs=3)
        leak = growth and self._leak(growth)
        return (
            leak if growth and leak and leak.left_s is not None and leak.left_s <= _LOOK_AHEAD * growth.span_s else None
        )

    def diagnose(self, killed: bool, broke_off: bool, last_peak: float | None) -> Diagnosis:
        """`broke_off` says that it may have been killed. `last_peak` is one that only the end row tells of."""
        if len(points := self._total.points) < 2:
            return Diagnosis()
        copies = self._most_copied
        copied = copies.get("copied_memory_bytes", 0)
        much = max(copies.get("forks", 1) * _SMALLEST_COPY_BYTES, self._highest / 10, 1)
        found = Diagnosis(
            other_bytes=self._other_bytes(),
            is_requested=bool(self._last.get("memory_limit_requested")),
            copies=copies if copied >= much else None,
        )
        # The kernel's record of the peak can miss the jump that it kills a job for, but then the limit tells.
        if killed and found.is_requested and (room := self._room(0)) > _UNSEEN_JUMP * (last_peak or self._highest):
            last_peak = room
        if killed and not last_peak:  # what is left of the job may take its time to end
            points = list(between(points, 0, max(p.time_s for p in points if p.level >= 0.99 * self._highest)))
        run_s = points[-1].time_s
        enough_s = _SHORTEST_FATAL_LEAK_S if killed else _SHORTEST_LEAK_S
        if run_s - self._loaded_s < enough_s or len(points) < 5 or (run_s < _SHORTEST_RUN_S and not killed):
            return found
        shortest_s = max(enough_s, min(10, run_s / 10) if killed or broke_off else (run_s - self._loaded_s) / 3)
        growth = None if killed else self._untraced_growth(points, shortest_s)
        if growth := growth or self._last_growth(points, shortest_s, (last_peak or self._highest) if killed else None):
            leak = self._leak(growth)
            copying = self._most_copied if leak.source == "copied_memory_bytes" else found.copies
            return found._replace(pattern="leak", leak=leak, copies=copying)
        most = between(points, self._loaded_s, _MOST_OF_THE_RUN * run_s)
        if not killed and (growth := find_leak(most, max(enough_s, run_s / 2))):
            return found._replace(late_growth=growth)
        usual = median(lowest(points, at_s, at_s) or 0 for at_s in (run_s * step / 20 for step in range(1, 20)))
        last = [Point(run_s + 0.1, last_peak)] if last_peak else []
        return found._replace(pattern=shape([*points, *last]), usual_bytes=usual)

    def _untraced_growth(self, points: list[Point], shortest_s: float) -> Growth | None:
        """A window at the very end is left in: without it, any warm-up that set it off would be a leak."""
        windows = [window for window in self._traced if window[1] + _LAST_WORK_S < points[-1].time_s]
        points = list(between(points, self._loaded_s, points[-1].time_s))
        for start_s, end_s in windows:
            if (lowest(points, start_s, end_s) or 0) < 0.98 * (lowest(points, start_s - 1, start_s) or 0):
                return None  # it fell meanwhile, which is not the tracing's doing
            points = without(points, start_s, end_s)
        return self._last_growth(points, shortest_s, None) if windows and points else None

    def _last_growth(self, points: list[Point], shortest_s: float, fatal_peak: float | None) -> Growth | None:
        end_s = points[-1].time_s if fatal_peak else without_exit(points)[-1].time_s
        for until_s in (end_s, end_s - _LAST_WORK_S):
            if growth := find_leak(between(points, self._loaded_s, until_s), shortest_s):
                jump = (fatal_peak or 0) - max(point.level for point in between(points, 0, until_s))
                if jump <= growth.rise_bytes:  # or it was that which killed it
                    return growth
        fatal = [Point(end_s + 0.1, fatal_peak)] if fatal_peak else []
        return find_climb([*between(points, self._loaded_s, end_s), *fatal]) if fatal else None

    def _other_bytes(self) -> float:
        return median(self._others) if self._others else 0

    def _room(self, used: float) -> float:
        return float(max(0, self._last.get("memory_limit_bytes", 0) - self._other_bytes() - used))

    def _leak(self, growth: Growth) -> Leak:
        expected = growth.rise_bytes / 2  # of `_rise`
        rises = {pid: _rise(levels, growth) for pid, (_, levels) in self._processes.items()}
        rises = {pid: rise for pid, rise in rises.items() if rise > 0}
        pid = max(rises, key=rises.__getitem__) if sum(rises.values()) >= expected / 2 else None
        name = None if pid is None else self._processes[pid][0]
        source = next((part for part in _PARTS[:2] if _rise(self._parts[part], growth) >= expected / 2), None)
        if pid is None and self._last.get("processes") == 1:
            pid, name = self._last.get("pid"), self._last.get("process")
        elif pid is None and not source and _rise(self._parts["processes"], growth) >= 2:
            source = "processes"
        left_s = None
        if self._last.get("memory_limit_bytes"):
            # Its highest peak, such as a checkpoint's, is taken to come again on top of what has leaked since.
            window = between(self._total.points, growth.start_s, growth.end_s)
            room = self._room(max(level + growth.bytes_per_s * (growth.end_s - at_s) for at_s, level in window))
            runs_dry = source == "copied_memory_bytes" and self._most_copied.get("uncopied_memory_bytes", 0) < room
            left_s = None if runs_dry else room / growth.bytes_per_s
        fastest = max(rises.values(), default=0)
        growing = sum(rise >= fastest / 2 for rise in rises.values())
        return Leak(growth.bytes_per_s, source, pid, name, growing, left_s)


def _rise(levels: Levels, growth: Growth) -> float:
    """Return by how much its floor rose from the second quarter to the last. The first may have a warm-up's end."""
    quarter_s = growth.span_s / 4
    if levels.points[-1].time_s < growth.end_s - 2 * quarter_s:  # as for a worker that came and went
        return 0
    second, last = (
        lowest(levels.points, at_s, at_s + quarter_s) for at_s in (growth.start_s + quarter_s, growth.end_s - quarter_s)
    )
    return 0 if second is None or last is None else last - second
