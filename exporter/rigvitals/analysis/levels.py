"""A series of levels, such as a job's memory, and what can be read off it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

_SEAM_S = 0.5  # over which two parts are matched, by their lowest


class Point(NamedTuple):
    time_s: float
    level: float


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
                group[:] = sorted({min(group, key=level_of), max(reversed(group), key=level_of)})
            self.points = [point for group in groups for point in group]


def level_of(point: Point) -> float:
    return point.level


def between(points: Sequence[Point], start_s: float, end_s: float) -> Sequence[Point]:
    return points[bisect_left(points, (start_s,)) : bisect_right(points, (end_s, float("inf")))]


def lowest(points: Sequence[Point], start_s: float, end_s: float) -> float | None:
    """Return the least in a span, of a series whose level holds until its next point."""
    first = max(0, bisect_right(points, (start_s, float("inf"))) - 1)
    return min((point.level for point in points[first:] if point.time_s <= end_s), default=None)


def level_at(points: Sequence[Point], time_s: float) -> float:
    after = min(len(points) - 1, max(1, bisect_left(points, (time_s,))))
    a, b = points[after - 1], points[after]
    return a.level + (b.level - a.level) * (time_s - a.time_s) / (b.time_s - a.time_s)


def find_falls(points: Sequence[Point], depth: float) -> Iterator[tuple[Point, Point]]:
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


def deepest_fall(points: Sequence[Point]) -> float:
    deepest = top = 0.0
    for _, level in points:
        top, deepest = max(top, level), max(deepest, top - level)
    return deepest


def median_level(points: Sequence[Point]) -> float:
    left_s = (points[-1].time_s - points[0].time_s) / 2
    for level, length_s in sorted((a.level, b.time_s - a.time_s) for a, b in pairwise(points)):
        if (left_s := left_s - length_s) <= 0:
            return level
    return points[-1].level


def without(points: Sequence[Point], start_s: float, end_s: float) -> list[Point]:
    """Return the series as if that span had not been. What came before moves up to meet what came after."""
    meet_s = start_s - _SEAM_S
    before, after = between(points, 0, meet_s), between(points, end_s, points[-1].time_s) if points else ()
    if not (before and after):
        return list(before or after)
    step = (lowest(after, end_s, after[0].time_s + _SEAM_S) or 0) - (lowest(points, meet_s, start_s) or 0)
    shift_s = after[0].time_s - meet_s - 0.001
    return [*(Point(time_s + shift_s, level + step) for time_s, level in before), *after]
