"""Time until memory reaches its limit. docs/forecast.md describes the method."""

import math
from bisect import insort
from collections import deque
from typing import NamedTuple

from rigvitals.analysis.trend import LONGEST_WINDOW, Line, Trend

HORIZON_S = 7 * 86400.0  # growth that would take longer than this is not worth a forecast
_FIRST_SAMPLES = 10
_NOISE_SAMPLES = 64
_FALL_SIGMAS = 7.0
_SMALLEST_FALL = 0.002  # of the memory in use


class _Tooth(NamedTuple):
    """Memory that was taken and given back."""

    top_bytes: float
    depth_bytes: float
    climb_s: float


class _Noise:
    """The standard deviation of the jitter, from second differences, in which a ramp does not show."""

    __slots__ = ("_change", "_count", "_first", "_last", "sigma")

    def __init__(self) -> None:
        self.sigma = self._last = self._change = 0.0
        self._count = -2
        self._first: list[float] = []

    def update(self, value: float) -> float:
        change = value - self._last
        jitter = abs(change - self._change) / 1.95  # the mean of this is sigma, for normal noise
        self._last, self._change = value, change
        self._count += 1
        # A step or a fall is not noise: the first samples are capped by their median, later ones clipped.
        if self._count > _FIRST_SAMPLES:
            jitter = min(jitter, 3 * self.sigma + 1e-5 * abs(value))
            self.sigma += (jitter - self.sigma) / min(self._count, _NOISE_SAMPLES)
        elif self._count > 0:
            insort(self._first, jitter)
            self.sigma = min(sum(self._first) / self._count, 2 * self._first[self._count // 2])
        return self.sigma


class _Climb:
    """Follows one series: its trend, and the teeth that say how far it may climb and mean nothing."""

    __slots__ = ("_fell_s", "_held", "_high", "_last", "_low", "_noise", "_trend", "low_s", "teeth")

    def __init__(self, shortest_window: int) -> None:
        self._trend = Trend(shortest_window)
        self._noise = _Noise()
        self._fell_s: float | None = None  # set from a fall until memory rises again
        self._high = self._low = self.low_s = -math.inf
        self._last = math.inf
        self._held = -math.inf  # the high that lasted two samples, which one noisy sample cannot raise
        self.teeth: deque[_Tooth] = deque(maxlen=8)

    def update(self, time_s: float, used: float, min_rise: float, min_slope: float) -> tuple[Line | None, float | None]:
        """The trend, if any, and the trough of a tooth, if this sample has shown that one is over."""
        turn = max(_FALL_SIGMAS * self._noise.sigma, _SMALLEST_FALL * used)  # before a fall counts as noise
        noise = self._noise.update(used)
        line = self._trend.update(time_s, used, noise=noise, min_rise=min_rise + 3 * noise, min_slope=min_slope)
        trough = None
        if self._fell_s is None:
            self._high, self._held = max(self._high, used), max(self._held, min(used, self._last))
            if used < self._held - turn:
                self._fell_s, self._low, self.low_s = time_s, used, time_s
        elif used <= self._low + turn / 2:
            self._low, self.low_s = min(self._low, used), time_s
        elif used > self._low + turn:
            self.teeth.append(_measure_tooth(self._trend.history(), self.low_s, self._low, self._high))
            self._fell_s, self._high, self._held, trough = None, used, self._low, self._low
        self._last = used
        if line and self._fell_s is not None and line.start_s >= self._fell_s:
            line = None  # too early to tell this climb from the next tooth
        return line, trough

    def in_tooth(self, time_s: float, limit: float) -> bool:
        """Whether memory was given back lately after a climb about as high and as long as this one."""
        return any(
            time_s - self.low_s < 3 * climb_s and self._high < top + min(depth, (limit - top) / 2 + depth / 10)
            for top, depth, climb_s in self.teeth
        )


def _measure_tooth(history: list[tuple[float, float]], end_s: float, low: float, top: float) -> _Tooth:
    """Times the climb to `top` from the level that memory fell back to: for a passing burst, no time."""
    depth = top - low
    climb: list[tuple[float, float]] = []  # backwards, from the last point in the tooth's top quarter
    for time_s, used in history:
        if time_s < end_s and used >= low + depth * 0.75:
            climb = [(time_s, used)]
        elif climb:
            climb.append((time_s, used))
            if used <= low + depth * 0.25:
                break
    start_s, start = climb[-1] if climb else (end_s, low)
    if start <= low + depth * 0.25:
        step = len(climb) <= 3  # block means blur a step into one point between its two ends
        return _Tooth(top, depth, 0.0 if step else 2 * (climb[0][0] - start_s))
    if top - start < depth / 20 and len(history) > LONGEST_WINDOW:
        return _Tooth(top, depth, 0.0)  # flat since the series began
    # The series began inside this tooth, so the part that was seen is scaled up.
    return _Tooth(top, depth, (end_s - start_s) * depth / max(top - start, depth / 100))


class ExhaustionForecast:
    """Seconds until one memory series reaches its limit."""

    __slots__ = ("_floor", "_floor_line", "_last_s", "_samples")

    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._samples = _Climb(shortest_window=12)
        self._floor = _Climb(shortest_window=6)  # the troughs of a sawtooth, as a series of their own
        self._floor_line: Line | None = None
        self._last_s = -math.inf

    def update(self, time_s: float, used_bytes: float, limit_bytes: float) -> float | None:
        """Takes a sample. Returns the seconds left, or None unless memory is heading for the limit.

        `time_s` comes from a monotonic clock: if it does not advance, the history is dropped.
        """
        if not math.isfinite(time_s + used_bytes + limit_bytes) or limit_bytes <= 0:
            return None
        if time_s <= self._last_s:
            self._restart()
        self._last_s = time_s
        min_slope = max(0.0, limit_bytes - used_bytes) / HORIZON_S
        samples = self._samples
        line, trough = samples.update(time_s, used_bytes, 0.0, min_slope)
        if trough is not None:
            self._follow_floor(trough, limit_bytes, min_slope)
        if line and not samples.in_tooth(time_s, limit_bytes):
            level = max(line.at(time_s), used_bytes - line.slack)
        elif (line := self._floor_line) and time_s - line.end_s < line.span_s / 2:
            # It is the top of a tooth that hits the limit.
            level = line.at(time_s) + sum(tooth.depth_bytes for tooth in samples.teeth) / len(samples.teeth)
        else:
            return None
        return max(0.0, (limit_bytes - level) / line.slope)

    def _follow_floor(self, trough: float, limit: float, min_slope: float) -> None:
        time_s = self._samples.low_s
        # Sampling catches each trough at another phase, which alone makes them drift a little.
        min_rise = self._samples.teeth[-1].depth_bytes / 4
        line, _ = self._floor.update(time_s, trough, min_rise, min_slope)
        self._floor_line = None if self._floor.in_tooth(time_s, limit) else line
