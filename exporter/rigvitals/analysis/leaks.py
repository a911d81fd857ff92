"""Whether a job's memory leaks. docs/memory.md has the rules.

Temporaries come and go above a floor, which is the least that the job holds from each moment on. A leak is a floor that
rises up to the end, and does not slow down as a warm-up or a cache does.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import median
from typing import NamedTuple

from rigvitals.analysis.levels import Point, between, deepest_fall, find_falls, level_at, level_of, lowest

_MIB = 2**20
_SMALLEST_LEAK_BYTES, _SMALLEST_LEAK_SHARE = 4 * _MIB, 0.01
_STILL_AS_FAST = 0.7  # the last third of a leak, against its first
_FLOOR_STEPS = 24


class Growth(NamedTuple):
    start_s: float
    end_s: float
    bytes_per_s: float

    @property
    def span_s(self) -> float:
        return self.end_s - self.start_s

    @property
    def rise_bytes(self) -> float:
        return self.bytes_per_s * self.span_s


def find_leak(points: Sequence[Point], shortest_s: float, fewest_stairs: int = 4) -> Growth | None:
    """Return the longest stretch of steady growth that lasts until the last point."""
    end_s = points[-1].time_s if points else 0
    span_s = end_s - points[0].time_s if points else 0
    while span_s >= shortest_s:
        start_s = end_s - span_s
        growth = _steady_growth(between(points, start_s, end_s), fewest_stairs)
        if growth and not _is_slowing(points, growth) and not _was_given_back_before(points, growth):
            return growth
        span_s = max(shortest_s, span_s / 1.15) if span_s > shortest_s else 0
    return None


def _steady_growth(window: Sequence[Point], fewest_stairs: int) -> Growth | None:
    if len(window) < 4:
        return None
    # The samples may meet each tooth a little later than the one before, and so miss ever more of its trough.
    noise = sorted(abs(b.level - a.level) for a, b in pairwise(window))[len(window) // 4]
    floor = _floor(window)
    if (growth := _even_rise(floor, window, noise, fewest_stairs)) and _rests_on(window, floor, growth, noise):
        return growth
    # A temporary that is held nearly all the time hides the floor. But the kernel notes each new peak, so those tell.
    if (
        len(list(find_falls(window, deepest_fall(window) / 4))) < 4
        or len(ceiling := _ceiling(window)) < _FLOOR_STEPS / 2
    ):
        return None
    if growth := _even_rise(ceiling, window, 0, fewest_stairs):
        first, last = (
            lowest(window, at_s, at_s + growth.span_s / 3)
            for at_s in (growth.start_s, growth.end_s - growth.span_s / 3)
        )
        return growth if (last or 0) - (first or 0) >= growth.rise_bytes / 4 else None
    return None


def _even_rise(line: Sequence[Point], window: Sequence[Point], noise: float, fewest_stairs: int) -> Growth | None:
    """Return the growth of the window's floor or ceiling, if that is even and goes on."""
    start_s, end_s = line[0].time_s, line[-1].time_s
    if len(line) < 3 or end_s - start_s < (window[-1].time_s - window[0].time_s) / 2:
        return None
    times = [start_s + (end_s - start_s) * step / _FLOOR_STEPS for step in range(_FLOOR_STEPS + 1)]
    even = [Point(time_s, level_at(line, time_s)) for time_s in times]
    slope = median((b.level - a.level) / (b.time_s - a.time_s) for a, b in combinations(even, 2))
    if (rise := slope * (end_s - start_s)) < max(
        _SMALLEST_LEAK_BYTES, _SMALLEST_LEAK_SHARE * line[-1].level, 2 * noise
    ):
        return None
    thirds = [b.level - a.level for a, b in pairwise(even[:: _FLOOR_STEPS // 3])]
    is_even = thirds[2] + noise >= _STILL_AS_FAST * thirds[0] and min(thirds) >= 0.4 * rise / 3 and max(thirds) <= rise
    # A leak may come in stairs, if there are several, and the last is no longer than the others.
    steps = "".join("_" if b.level - a.level < 0.15 * rise / _FLOOR_STEPS else "/" for a, b in pairwise(even))
    *pauses, last_pause = map(len, steps.lstrip("_").split("/"))
    is_regular = steps.count("/") >= _FLOOR_STEPS / 2 or sum(map(bool, pauses)) + 1 >= fewest_stairs
    goes_on = is_regular and last_pause <= max([2, *pauses]) + 1
    return Growth(start_s, window[-1].time_s, slope) if is_even and goes_on else None


def _rests_on(window: Sequence[Point], floor: Sequence[Point], growth: Growth, noise: float) -> bool:
    """Return whether the floor is real. That of random levels rises too, as ever fewer are left to undercut it."""
    deepest, rise = deepest_fall(window), growth.rise_bytes
    if rise >= 1.5 * deepest:
        return True

    def heights(points: Sequence[Point]) -> list[float]:
        return [point.level - level_at(floor, point.time_s) for point in points]

    troughs = heights([low for _, low in find_falls(window, deepest / 2)])
    comes_back = len(troughs) >= 4 and sum(height <= rise / 12 + noise for height in troughs) >= 0.9 * len(troughs)
    return comes_back or sum(height <= rise / 24 for height in heights(window)) >= 0.6 * len(window)


def _ceiling(window: Sequence[Point]) -> list[Point]:
    """Return each new peak, from the first fall on. The last one holds until the end."""
    (first, _), *_ = find_falls(window, deepest_fall(window) / 4)
    ceiling = [first]
    for point in between(window, first.time_s, window[-2].time_s):
        if point.level > ceiling[-1].level:
            ceiling.append(point)
    return [*ceiling, Point(window[-1].time_s, max(window[-1].level, ceiling[-1].level))]


def find_climb(points: Sequence[Point]) -> Growth | None:
    """Return the growth of a floor that rose in every part of a run but its start, however unevenly."""
    end_s, top = points[-1].time_s, max(map(level_of, points))
    start_s = points[0].time_s + (end_s - points[0].time_s) / 5
    levels = [lowest(points, start_s + (end_s - start_s) * third / 3, end_s) or 0 for third in range(4)]
    rise = levels[-1] - levels[0]
    if rise >= max(top / 5, 1.5 * deepest_fall(points)) and all(b - a >= rise / 12 for a, b in pairwise(levels)):
        return Growth(start_s, end_s, rise / (end_s - start_s))
    return None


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
    deepest = deepest_fall(window)
    troughs = [low for _, low in find_falls(window, deepest / 2)] if deepest > _MIB else []
    period_s = max((b.time_s - a.time_s for a, b in pairwise(troughs)), default=0)
    if period_s and window[-1].time_s - troughs[-1].time_s <= 1.5 * period_s:
        # Only what stays about level with the last trough is known to be floor.
        return [p for p in floor if p.time_s <= troughs[-1].time_s or p.level <= troughs[-1].level + deepest / 100]
    return floor


def _is_slowing(points: Sequence[Point], growth: Growth) -> bool:
    """Return whether it grew somewhat faster just before. A cache slows bit by bit, and a warm-up ends at a knee."""
    step_s = growth.span_s / 2
    if growth.span_s > (growth.end_s - points[0].time_s) / 2:
        return False
    earlier, then = (lowest(points, start_s, growth.end_s) for start_s in (growth.start_s - step_s, growth.start_s))
    return 1.4 < ((then or 0) - (earlier or 0)) / step_s / growth.bytes_per_s < 5


def _was_given_back_before(points: Sequence[Point], growth: Growth) -> bool:
    """Return whether this may be one more tooth: it has been about as high, and fell, either after a like rise
    or several times."""
    rise, level = growth.rise_bytes, max(map(level_of, between(points, growth.start_s, growth.end_s)))
    falls = list(find_falls(points, rise / 2))
    if sum(high.level > level - rise / 4 and high.time_s < growth.start_s for high, _ in falls) > 1:
        return True
    for high, low in falls:
        halfway = (high.level + low.level) / 2
        below = next((point for point in reversed(between(points, 0, high.time_s)) if point.level < halfway), None)
        is_gradual = below and high.level - below.level < 4 * growth.bytes_per_s * (high.time_s - below.time_s)
        if is_gradual and high.level > level - rise / 4:
            return True
        if high.time_s > growth.start_s:  # on a rising floor, the later teeth are as high as the last anyway
            break
    return False
