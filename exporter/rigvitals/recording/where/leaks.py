"""When to trace the allocations of which process, and which of the lines found to believe."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from rigvitals.recording.rows import Row
from rigvitals.recording.where.activity import MEMORY
from rigvitals.recording.where.agent.tracing import FULL, OPEN, TAKEN
from rigvitals.recording.where.channel import Place, Snapshot
from rigvitals.recording.where.growth import Growth, Trend
from rigvitals.recording.where.ledger import where_row
from rigvitals.recording.where.sources import with_function
from rigvitals.recording.where.suspects import MIN_SNAPSHOTS, growing_lines

_CLIMB_S, _SECOND_CLIMB_S = 5.0, 10.0  # that set off a first window, and a second one
_URGENT_CLIMB_S, _URGENT_LEFT_S, _URGENT_ROUNDS = 1.0, 12.0, 3
_WINDOW_S, _SHORTEST_WINDOW_S, _SNAPSHOTS = 4.0, 1.0, 8
_LATER_SHARE_OF_TIME, _LATER_AGE_RATIO = 0.01, 4
_MAX_AT_ONCE = 4
_PACE_RATIO, _KEPT_PACE_SHARE = 1.5, 0.5
_MAX_OVERHEAD_BYTES, _SMALL_OVERHEAD_BYTES, _HEADROOM_RATIO = 24 << 20, 1 << 20, 16
_BELIEVED_SHARE, _BELIEVED_AGAIN_SHARE, _MAX_CHANGES = 1 / 3, 1 / 2, 9
_MAX_SNAPSHOTS, _SETTLE_S = 100, 1.0
_REASONS = {
    None: "its allocations were not traced for long enough",
    "no agent": "only a job that `rigvitals run --where` has started can have its allocations traced",
    TAKEN: "it uses tracemalloc itself",
    FULL: "it makes too many objects to trace, and tracing took memory; judge its memory by a run without --where",
    OPEN: "no line of Python grew with it while it was traced; native code may hold the memory, or the steps be slow",
}


class Orders(Protocol):
    def order(self, pid: int, every_s: float, max_bytes: int) -> None: ...

    def cancel(self, pid: int) -> None: ...


@dataclass
class _Window:
    opened_s: float
    length_s: float
    bytes_per_second: float  # before it opened
    levels: tuple[int, ...]
    snapshots: list[Snapshot] = field(default_factory=list)


@dataclass
class _Suspect:
    place: Place
    bytes_per_second: float
    changes: int = 0  # of our mind; an odd number means that it is believed

    @property
    def is_believed(self) -> bool:
        return bool(self.changes % 2)


@dataclass
class _Process:
    found_s: float
    found_at: float = field(default_factory=time.time)
    growth: Growth = field(default_factory=Growth)
    has_agent: bool = False
    window: _Window | None = None
    outcome: str | None = None  # of its last window
    trend: Trend | None = None  # from its first window on
    bytes_per_second: float = 0.0  # until the trend can tell
    suspects: list[_Suspect] = field(default_factory=list)

    @property
    def has_changed_pace(self) -> bool:
        """Another line may have taken over from those found, as when a leak follows the loading of data."""
        rate = self.trend.bytes_per_second if self.trend and self.suspects else None
        return rate is not None and not rate / _PACE_RATIO <= self.bytes_per_second <= rate * _PACE_RATIO


class Leaks:
    """Tracing slows a job, so it comes in rounds: one when memory first climbs, seldom a second, and then hardly any.

    A line is believed for as long as its process goes on growing at a good part of the line's rate. A row with a
    negative weight takes back one that has turned out to be a warm-up, a cache or a sawtooth.
    """

    def __init__(
        self,
        orders: Orders | None,
        headroom: Callable[[int], float],
        emit: Callable[[Row], None],
        warn: Callable[[str, str], None],
    ) -> None:
        """`headroom` gives the bytes that a process can still get. `warn` takes a cause and a message."""
        self._orders, self._headroom, self._emit, self._warn = orders, headroom, emit, warn
        self._processes: dict[int, _Process] = {}
        self._rounds, self._round_s, self._in_round = 0, 0.0, 0
        self._traced_s = self._traced_until_s = 0.0
        self._ended_believed = False

    def see_size(self, pid: int, now_s: float, size: int, peak: int) -> None:
        process = self._processes.get(pid) or self._processes.setdefault(pid, _Process(now_s))
        process.growth.add(now_s - process.found_s, size, peak)
        if process.growth.rose and process.has_agent and not process.window:
            self._consider(pid, process, now_s)
        if process.trend:
            process.trend.add(now_s, process.growth.levels)
        if process.window:
            self._go_on(pid, process, process.window, now_s)
        self._judge(pid, process)

    def see_agent(self, pid: int, now_s: float, is_importing: bool) -> None:
        if process := self._processes.get(pid):
            process.has_agent = True
            if is_importing:
                process.growth.restart(now_s - process.found_s)

    def see_snapshot(self, pid: int, now_s: float, snapshot: Snapshot) -> None:
        if (process := self._processes.get(pid)) and (window := process.window):
            if snapshot.state != OPEN:
                self._close(pid, process, now_s, snapshot.state)
            elif len(window.snapshots) < _MAX_SNAPSHOTS:
                window.snapshots.append(snapshot)

    def is_tracing(self, pid: int) -> bool:
        return bool((process := self._processes.get(pid)) and process.window)

    def end(self, pid: int, now_s: float) -> None:
        """Give what there is on a process that has ended, or that will not be followed further."""
        if not (process := self._processes.get(pid)):
            return
        lasted_s, _ = process.growth.climb(now_s - process.found_s)
        if process.window:
            self._close(pid, process, now_s, None)
        is_explained = process.suspects or self._has_line()
        self._ended_believed |= any(suspect.is_believed for suspect in self._processes.pop(pid).suspects)
        # A leak fills the heap that a full window has freed, and so may show no climb for a while.
        if not is_explained and (lasted_s >= _CLIMB_S or process.outcome == FULL):
            reason = _REASONS[process.outcome if process.has_agent else "no agent"]
            self._warn(reason, f"--where names no line for the growth of pid {pid}: {reason}")

    def _has_line(self) -> bool:
        suspects = (suspect for process in self._processes.values() for suspect in process.suspects)
        return self._ended_believed or any(suspect.is_believed for suspect in suspects)

    def _consider(self, pid: int, process: _Process, now_s: float) -> None:
        lasted_s, rate = process.growth.climb(now_s - process.found_s)
        if not self._orders or lasted_s < _URGENT_CLIMB_S or process.outcome == TAKEN:
            return
        in_round = bool(self._rounds) and now_s < self._round_s + _WINDOW_S
        if in_round:
            is_due, may_hurry = self._in_round < _MAX_AT_ONCE and lasted_s >= _CLIMB_S and not process.trend, False
        elif any(other.window for other in self._processes.values()):
            return
        else:
            is_due = self._is_due(process, lasted_s, now_s)
            may_hurry = self._rounds < _URGENT_ROUNDS and not self._has_line()
        if not (is_due or may_hurry):
            return
        headroom = self._headroom(pid)
        left_s = headroom / sum(other.growth.climb(now_s - other.found_s)[1] for other in self._processes.values())
        if is_due or left_s < _URGENT_LEFT_S:
            if not in_round:
                self._rounds, self._round_s, self._in_round = self._rounds + 1, now_s, 0
            self._in_round += 1
            length_s = max(_SHORTEST_WINDOW_S, min(_WINDOW_S, left_s / 2))
            process.window = _Window(now_s, length_s, rate, process.growth.levels)
            process.trend = process.trend if process.suspects else Trend(now_s)
            process.growth.forgets_falls = False
            # Tracing must not be what takes a job over its limit.
            self._orders.order(pid, length_s / _SNAPSHOTS, int(min(_MAX_OVERHEAD_BYTES, headroom / _HEADROOM_RATIO)))
            self._note_windows()

    def _note_windows(self) -> None:
        self._emit({"type": "tracing", "processes": sum(bool(p.window) for p in self._processes.values())})

    def _is_due(self, process: _Process, lasted_s: float, now_s: float) -> bool:
        if lasted_s < _CLIMB_S or not self._rounds:
            return lasted_s >= _CLIMB_S
        if self._rounds == 1 and not process.trend and self._in_round < _MAX_AT_ONCE:  # the first was another's
            return True
        if self._rounds == 1 and (not self._has_line() or process.has_changed_pace):
            return now_s - self._traced_until_s >= _SECOND_CLIMB_S
        is_earned = self._traced_s + 2 * _WINDOW_S <= _LATER_SHARE_OF_TIME * now_s
        return is_earned and now_s >= _LATER_AGE_RATIO * self._round_s

    def _go_on(self, pid: int, process: _Process, window: _Window, now_s: float) -> None:
        """Slow steps get a window of twice the length, if memory keeps its pace.

        Where it does not, either a warm-up is over or tracing all but stops the job.
        """
        open_s = now_s - window.opened_s
        if open_s >= window.length_s:
            has_slowed = self._pace(process, window, now_s) < _KEPT_PACE_SHARE * window.bytes_per_second
            if open_s >= 2 * window.length_s or has_slowed or self._lines(process, window, now_s, rises=3):
                self._close(pid, process, now_s, OPEN)

    def _pace(self, process: _Process, window: _Window, now_s: float) -> float:
        """Return the bytes a second by which the process has grown in the window, without what tracing takes."""
        overhead = window.snapshots[-1].overhead_bytes if window.snapshots else 0
        grown = max(process.growth.levels[which] - window.levels[which] for which in (0, 2)) - overhead
        return max(0, grown) / max(now_s - window.opened_s, _SHORTEST_WINDOW_S)

    def _lines(self, process: _Process, window: _Window, now_s: float, rises: int) -> dict[Place, float]:
        # Tracing slows the leak too, and a warm-up may have come before it.
        return growing_lines(window.snapshots, min(window.bytes_per_second, self._pace(process, window, now_s)), rises)

    def _close(self, pid: int, process: _Process, now_s: float, outcome: str | None) -> None:
        window, process.window, process.outcome = process.window, None, outcome
        assert window
        assert self._orders
        self._orders.cancel(pid)
        self._note_windows()
        self._traced_s += now_s - max(window.opened_s, self._traced_until_s)
        self._traced_until_s = now_s
        if outcome == OPEN and len(window.snapshots) < MIN_SNAPSHOTS:
            process.outcome = None
        is_long = now_s - window.opened_s >= 1.5 * _WINDOW_S
        lines = self._lines(process, window, now_s, rises=2 if is_long else 3)
        if outcome == FULL:  # tracing slows a leak of small objects, so a faster line is building a temporary
            lines = {line: rate for line, rate in lines.items() if rate <= _PACE_RATIO * window.bytes_per_second}
        if not lines:
            return
        # What tracing itself took would hide the growth that follows.
        if process.suspects or window.snapshots[-1].overhead_bytes > _SMALL_OVERHEAD_BYTES:
            process.trend = Trend(now_s + _SETTLE_S)
        for suspect in process.suspects:
            if suspect.is_believed:
                self._change(pid, suspect)
        process.suspects = [_Suspect(with_function(line, pid, process.found_at), rate) for line, rate in lines.items()]
        process.bytes_per_second = window.bytes_per_second
        self._judge(pid, process)

    def _judge(self, pid: int, process: _Process) -> None:
        rate = process.trend.bytes_per_second if process.trend and process.suspects else None
        rate = process.bytes_per_second if rate is None else rate
        for suspect in process.suspects:
            share = _BELIEVED_AGAIN_SHARE if suspect.changes and not suspect.is_believed else _BELIEVED_SHARE
            if (rate >= share * suspect.bytes_per_second) != suspect.is_believed and suspect.changes < _MAX_CHANGES:
                self._change(pid, suspect)

    def _change(self, pid: int, suspect: _Suspect) -> None:
        suspect.changes += 1
        weight = round(suspect.bytes_per_second)
        self._emit(where_row(MEMORY, pid, suspect.place, weight if suspect.is_believed else -weight))
