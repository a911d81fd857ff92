"""A series of any length in a fixed number of points, for plots."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median

Points = Mapping[float, float | None]  # by rising time; None is a gap

_MAX_POINTS = 600
_GAP_S, _GAP_STEPS = 2.0, 10  # a step longer than both of these is a gap in the readings


class Curve:
    """Buckets double in width as the series grows. Each keeps its mean and its highest value."""

    __slots__ = ("_buckets", "width_s")

    def __init__(self) -> None:
        self.width_s = 0.1
        self._buckets: dict[int, list[float]] = {}  # sum, count, highest

    def add(self, time_s: float, value: float) -> None:
        self.widen(time_s)
        self._put(int(max(0, time_s) / self.width_s + 1e-6), value, 1, value)

    def widen(self, until_s: float) -> None:
        """Curves that were widened for the same time share their buckets."""
        while until_s >= _MAX_POINTS * self.width_s:
            narrow, self._buckets = self._buckets, {}
            self.width_s *= 2
            for index, bucket in narrow.items():
                self._put(index // 2, *bucket)

    def points(self, highest: bool = False) -> dict[float, float]:
        buckets = sorted(self._buckets.items())
        return {round(i * self.width_s, 1): top if highest else total / count for i, (total, count, top) in buckets}

    def _put(self, index: int, total: float, count: float, highest: float) -> None:
        if bucket := self._buckets.get(index):
            bucket[:] = bucket[0] + total, bucket[1] + count, max(bucket[2], highest)
        else:
            self._buckets[index] = [total, count, highest]


def with_gaps(points: Mapping[float, float]) -> Points:
    """Mark each pause in the readings. A step is judged by its neighbours too, since a long recording is thinned."""
    times = list(points)
    steps = [later - earlier for earlier, later in pairwise(times)]
    usual_s = median(steps or [0])
    marked: dict[float, float | None] = dict(points)
    for index, step_s in enumerate(steps):
        around = [usual_s, *steps[max(0, index - 1) : index], *steps[index + 1 : index + 2]]
        if step_s > max(_GAP_S, _GAP_STEPS * max(around)):
            marked[round(times[index] + step_s / 2, 1)] = None
    return dict(sorted(marked.items()))


def aligned(series: Sequence[Points]) -> tuple[list[float], list[list[float | None]]]:
    """Give the times of all the series, and each one's values at those times.

    Between two of its own points, a series has the value of the straight line that a plot would draw there.
    """
    times = sorted({time_s for points in series for time_s in points})
    place = {time_s: index for index, time_s in enumerate(times)}
    columns = []
    for points in series:
        values = [points.get(time_s) for time_s in times]
        for (then, before), (now, after) in pairwise(points.items()):
            if before is not None and after is not None:
                for index in range(place[then] + 1, place[now]):
                    values[index] = before + (after - before) * (times[index] - then) / (now - then)
        columns.append(values)
    return times, columns
