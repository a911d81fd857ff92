"""The shape of a workload's memory, by the rules that judge a recording."""

from collections.abc import Collection
from itertools import groupby

from rigvitals.analysis.leaks import find_climb, find_leak
from rigvitals.analysis.levels import Point, between
from rigvitals.analysis.memory_shapes import shape, without_exit
from rigvitals.usage.workload.series import TimeSeries

_MIN_STEPS = 10
_SMALLEST_RISE = 0.05  # of the peak; a slower creep does not change what to ask for


def memory_pattern(
    lows: TimeSeries, highs: TimeSeries, breaks_s: Collection[int], killed: bool
) -> tuple[str | None, float | None]:
    """Return the pattern of its longest life, and a leak's bytes a second. A life ends at each of `breaks_s`."""
    times_s = sorted(lows.keys() & highs.keys())
    lives = [list(life) for is_break, life in groupby(times_s, key=breaks_s.__contains__) if not is_break]
    if len(life := max(reversed(lives), key=len, default=[])) < _MIN_STEPS:
        return None, None
    floor = [Point(time_s - life[0], lows[time_s]) for time_s in life]
    top, length_s = max(point.level for point in floor), life[-1] - life[0]
    if killed:  # what is left of it may take its time to end
        living = between(floor, 0, max(point.time_s for point in floor if point.level >= 0.99 * top))
    else:
        living = without_exit(floor)
    if len(living) >= _MIN_STEPS:
        growth = find_leak(living, living[-1].time_s / 3) or (find_climb(living) if killed else None)
        if growth and growth.rise_bytes >= _SMALLEST_RISE * top:
            return "leak", growth.bytes_per_s
    half_s = length_s / len(life) / 2
    points = [
        point
        for at, time_s in enumerate(life)
        for point in (Point(floor[at].time_s, lows[time_s]), Point(floor[at].time_s + half_s, highs[time_s]))
    ]
    return shape(points), None
