"""The shape of a job's memory over a run: a leak, a spike, a sawtooth, or steady. docs/memory.md has the rules.

Temporaries come and go above a floor, which is the least that the job holds from each moment on. A leak is a floor that
rises up to the end, and does not slow down as a warm-up or a cache does.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from statistics import median
from typing import NamedTuple

_MIB = 2**20
_SMALLEST_LEAK_BYTES, _SMALLEST_LEAK_SHARE = 4 * _MIB, 0.01
_SMALLEST_SWING_BYTES, _SMALLEST_SWING_SHARE = 16 * _MIB, 0.15
_STILL_AS_FAST = 0.7  # the last third of a leak, against its first
_FLOOR_STEPS, _FEWEST_STAIRS = 24, 4


class Point(NamedTuple):
    time_s: float
    level: float


class Growth(NamedTuple):
    start_s: float
    end_s: float
    bytes_per_s: float

    @property
    def span_s(self) -> float:
        return self.end_s - self.start_s


class Levels:
    """A series of any length in a bounded number of its own points. Of older ones, only the lows and highs stay."""

    __slots__ = ("_capacity", "points")

    def __init__(self, capacity: int = 600) -> None:
        self._capacity = capacity
        self.points: list[Point] = []

    def add(self, time_s: float, level: float) -> None:
        if self.points and time_s <= self.points[-1].time_s:
            return
        self.points.append(Point(time_s, level))
        if len(self.points) > self._capacity:
            groups = [self.points[start : start + 4] for start in range(0, len(self.points), 4)]
            older = sorted(
                groups[:-2], key=lambda group: (group[-1].time_s - group[0].time_s) / (time_s - group[0].time_s)
            )
            for group in older[: len(groups) // 8]:
                group[:] = sorted({min(group, key=_level), max(reversed(group), key=_level)})
            self.points = [point for group in groups for point in group]


def _level(point: Point) -> float:
    return point.level


def between(points: Sequence[Point], start_s: float, end_s: float) -> Sequence[Point]:
    return points[bisect_left(points, (start_s,)) : bisect_right(points, (end_s, float("inf")))]


def lowest(points: Sequence[Point], start_s: float, end_s: float) -> float | None:
    """Return the least in a span, of a series whose level holds until its next point."""
    first = max(0, bisect_right(points, (start_s, float("inf"))) - 1)
    return min((point.level for point in points[first:] if point.time_s <= end_s), default=None)


def without_exit(points: Sequence[Point]) -> Sequence[Point]:
    """Leave out the last seconds if memory falls in them, as it does while a program frees what it has and ends."""
    tail = between(points, points[-1].time_s - max(4, min(30, points[-1].time_s / 5)), points[-1].time_s)
    for _, low in list(_falls(tail, 0.03 * max(map(_level, tail)))):
        if (later := between(tail, low.time_s, tail[-1].time_s)) and max(map(_level, later)) > 1.05 * low.level:
            tail = later  # it rose again, so that was a tooth
    top = max(map(_level, tail))
    return between(points, 0, max(point.time_s for point in tail if point.level >= 0.97 * top))


def find_leak(points: Sequence[Point], shortest_s: float) -> Growth | None:
    """Return the longest stretch of steady growth that lasts until the last point."""
    end_s = points[-1].time_s if points else 0
    span_s = end_s - points[0].time_s if points else 0
    while span_s >= shortest_s:
        start_s = end_s - span_s
        growth = _steady_growth(between(points, start_s, end_s))
        if growth and not _is_slowing(points, growth) and not _was_given_back_before(points, growth):
            return growth
        span_s = max(shortest_s, span_s / 1.15) if span_s > shortest_s else 0
    return None


def _steady_growth(window: Sequence[Point]) -> Growth | None:
    if len(window) < 4 or len(floor := _floor(window)) < 3:
        return None
    start_s, end_s = floor[0].time_s, floor[-1].time_s
    if end_s - start_s < (window[-1].time_s - window[0].time_s) / 2:
        return None
    times = [start_s + (end_s - start_s) * step / _FLOOR_STEPS for step in range(_FLOOR_STEPS + 1)]
    even = [Point(time_s, _level_at(floor, time_s)) for time_s in times]
    slope = median((b.level - a.level) / (b.time_s - a.time_s) for a, b in combinations(even, 2))
    # The samples may meet each tooth a little later than the one before, and so miss ever more of its trough.
    usual_step = sorted(abs(b.level - a.level) for a, b in pairwise(window))[len(window) // 4]
    smallest = max(_SMALLEST_LEAK_BYTES, _SMALLEST_LEAK_SHARE * floor[-1].level, 2 * usual_step)
    if (rise := slope * (end_s - start_s)) < smallest:
        return None
    thirds = [b.level - a.level for a, b in pairwise(even[:: _FLOOR_STEPS // 3])]
    keeps_pace = thirds[2] + usual_step >= _STILL_AS_FAST * thirds[0]
    is_even = keeps_pace and min(thirds) >= 0.4 * rise / 3 and max(thirds) <= rise
    # A leak may come in stairs, if there are several, and the last is no longer than the others.
    steps = "".join("_" if b.level - a.level < 0.15 * rise / _FLOOR_STEPS else "/" for a, b in pairwise(even))
    *pauses, last_pause = map(len, steps.lstrip("_").split("/"))
    is_regular = steps.count("/") >= _FLOOR_STEPS / 2 or sum(map(bool, pauses)) + 1 >= _FEWEST_STAIRS
    goes_on = is_regular and last_pause <= max([2, *pauses]) + 1
    return Growth(start_s, window[-1].time_s, slope) if is_even and goes_on else None


def _floor(window: Sequence[Point]) -> list[Point]:
    """Return the points under which nothing later falls, but for the rise of a tooth that has yet to fall."""
    floor, above = [window[-1]], 0.0
    for later, point in pairwise(reversed(window)):
        above = max(above, later.level - floor[-1].level)
        if point.level <= floor[-1].level:
            # Under a tooth the floor is taken to rise evenly. Where it stepped up and stayed, that step shows.
            if later != floor[-1] and above < (floor[-1].level - point.level) / 2:
                floor.append(Point(later.time_s, floor[-1].level))
            floor.append(point)
            above = 0
    floor.reverse()
    deepest, top = 0.0, 0.0
    for _, level in window:
        top, deepest = max(top, level), max(deepest, top - level)
    troughs = [low for _, low in _falls(window, deepest / 2)] if deepest > _MIB else []
    period_s = max((b.time_s - a.time_s for a, b in pairwise(troughs)), default=0)
    if period_s and window[-1].time_s - troughs[-1].time_s <= 1.5 * period_s:
        # Only what stays about level with the last trough is known to be floor.
        return [p for p in floor if p.time_s <= troughs[-1].time_s or p.level <= troughs[-1].level + deepest / 100]
    return floor


def _level_at(points: Sequence[Point], time_s: float) -> float:
    after = min(len(points) - 1, max(1, bisect_left(points, (time_s,))))
    a, b = points[after - 1], points[after]
    return a.level + (b.level - a.level) * (time_s - a.time_s) / (b.time_s - a.time_s)


def _falls(points: Sequence[Point], depth: float) -> Iterator[tuple[Point, Point]]:
    """Yield the top and the bottom of each fall by more than `depth`."""
    high, low = points[0], None
    for point in points:
        if low is None and point.level >= high.level:
            high = point
        elif point.level < (high.level - depth if low is None else low.level):
            low = point
        elif low and point.level > low.level + depth:
            yield high, low
            high, low = point, None
    if low:
        yield high, low


def _is_slowing(points: Sequence[Point], growth: Growth) -> bool:
    """Return whether it grew somewhat faster just before. A cache slows bit by bit, and a warm-up ends at a knee."""
    step_s = growth.span_s / 2
    if growth.span_s > (growth.end_s - points[0].time_s) / 2:
        return False
    earlier, then = (lowest(points, start_s, growth.end_s) for start_s in (growth.start_s - step_s, growth.start_s))
    return 1.4 < ((then or 0) - (earlier or 0)) / step_s / growth.bytes_per_s < 5


def _was_given_back_before(points: Sequence[Point], growth: Growth) -> bool:
    """Return whether this may be one more tooth: an earlier rise went about as high, about as fast, and fell."""
    rise, level = growth.bytes_per_s * growth.span_s, max(map(_level, between(points, growth.start_s, growth.end_s)))
    for high, low in _falls(points, rise / 2):
        halfway = (high.level + low.level) / 2
        below = next((point for point in reversed(between(points, 0, high.time_s)) if point.level < halfway), None)
        is_gradual = below and high.level - below.level < 4 * growth.bytes_per_s * (high.time_s - below.time_s)
        if is_gradual and high.level > level - rise / 4:
            return True
        if high.time_s > growth.start_s:  # on a rising floor, the later teeth are as high as the last anyway
            break
    return False


def shape(points: Sequence[Point]) -> str | None:
    """Name what is not a leak, or return None if it has neither settled nor repeated itself."""
    peak, span_s = max(map(_level, points)), points[-1].time_s - points[0].time_s
    swing = max(_SMALLEST_SWING_BYTES, _SMALLEST_SWING_SHARE * peak)
    usual = _median_level(points)
    halfway = (usual + peak) / 2
    high_s = sum(b.time_s - a.time_s for a, b in pairwise(points) if a.level > halfway)
    times = sum(a.level <= halfway < b.level for a, b in pairwise(points))
    stands_out = peak - usual >= max(2 * _SMALLEST_SWING_BYTES, peak / 4) and times <= 4
    if stands_out and high_s < 0.15 * span_s:
        return "spike"
    living = without_exit(points)
    falls = list(_falls(living, swing))
    if len(falls) > 1 and falls[-1][1].time_s > points[0].time_s + span_s / 2:
        return "sawtooth"
    if stands_out and len(falls) == 1 and living[-1].level < halfway:
        return "spike"
    late = [point.level for point in between(living, living[-1].time_s - span_s / 5, living[-1].time_s)]
    if max(late) - min(late) < swing:
        return "steady"
    return "sawtooth" if falls and living[-1].level > falls[-1][1].level + swing else None


def _median_level(points: Sequence[Point]) -> float:
    left_s = (points[-1].time_s - points[0].time_s) / 2
    for level, length_s in sorted((a.level, b.time_s - a.time_s) for a, b in pairwise(points)):
        if (left_s := left_s - length_s) <= 0:
            return level
    return points[-1].level
