"""The shape of a job's memory where it does not leak: a spike, a sawtooth, or steady."""

from collections.abc import Sequence
from itertools import pairwise

from rigvitals.analysis.levels import Point, between, find_falls, level_of, median_level

_SMALLEST_SWING_BYTES, _SMALLEST_SWING_SHARE = 16 * 2**20, 0.15


def without_exit(points: Sequence[Point]) -> Sequence[Point]:
    """Leave out the last seconds if memory falls in them, as it does while a program frees what it has and ends."""
    tail = between(points, points[-1].time_s - max(4, min(30, points[-1].time_s / 5)), points[-1].time_s)
    for _, low in list(find_falls(tail, 0.03 * max(map(level_of, tail)))):
        if (later := between(tail, low.time_s, tail[-1].time_s)) and max(map(level_of, later)) > 1.05 * low.level:
            tail = later  # it rose again, so that was a tooth
    top = max(map(level_of, tail))
    return between(points, 0, max(point.time_s for point in tail if point.level >= 0.97 * top))


def shape(points: Sequence[Point]) -> str | None:
    """Name what is not a leak, or return None if it has neither settled nor repeated itself."""
    peak, span_s = max(map(level_of, points)), points[-1].time_s - points[0].time_s
    swing = max(_SMALLEST_SWING_BYTES, _SMALLEST_SWING_SHARE * peak)
    usual = median_level(points)
    halfway = (usual + peak) / 2
    high_s = sum(b.time_s - a.time_s for a, b in pairwise(points) if a.level > halfway)
    times = sum(a.level <= halfway < b.level for a, b in pairwise(points))
    stands_out = peak - usual >= max(2 * _SMALLEST_SWING_BYTES, peak / 4) and times <= 4
    if stands_out and high_s < 0.15 * span_s:
        return "spike"
    living = without_exit(points)
    falls = list(find_falls(living, swing))
    if len(falls) > 1 and falls[-1][1].time_s > points[0].time_s + span_s / 2:
        return "sawtooth"
    if stands_out and len(falls) == 1 and living[-1].level < halfway:
        return "spike"
    late = [point.level for point in between(living, living[-1].time_s - span_s / 5, living[-1].time_s)]
    if max(late) - min(late) < swing:
        return "steady"
    return "sawtooth" if falls and living[-1].level > falls[-1][1].level + swing else None
