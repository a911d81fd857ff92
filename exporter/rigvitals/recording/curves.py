"""A series of any length in a fixed number of points, with its peaks, its dips and its gaps."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

_MAX_POINTS = 600
_GAP_S, _GAP_STEPS = 2.0, 5  # a step longer than both of these is a gap in the readings
_NEIGHBOURS = 5  # on each side of a step, which tell what is usual there


class Spread(NamedTuple):
    """What the readings behind one point were."""

    value: float
    lowest: float
    highest: float


Points = Mapping[float, Spread | None]  # by rising time; None is a gap
_Reading = tuple[float, tuple[float, float, float]]  # its time, and the fields of a Spread
_Step = tuple[_Reading, _Reading]


class _Bucket:
    __slots__ = ("count", "highest", "highest_s", "lowest", "lowest_s", "total")

    def __init__(self) -> None:
        self.count, self.total = 0, 0.0
        self.lowest, self.highest = math.inf, -math.inf
        self.lowest_s = self.highest_s = 0.0

    def add(self, count: int, total: float, lowest: float, lowest_s: float, highest: float, highest_s: float) -> None:
        self.count += count
        self.total += total
        if lowest < self.lowest:
            self.lowest, self.lowest_s = lowest, lowest_s
        if highest > self.highest:
            self.highest, self.highest_s = highest, highest_s

    def point(self) -> tuple[float, Spread]:
        """Return the spread, at the time of the reading that stands out most."""
        mean = self.total / self.count
        time_s = self.lowest_s if mean - self.lowest > self.highest - mean else self.highest_s
        return time_s, Spread(mean, self.lowest, self.highest)


class Curve:
    """Buckets double in width as the series grows. Gaps are found among the readings, before they are merged."""

    __slots__ = ("_before", "_buckets", "_first", "_gaps", "_last", "_steps", "_suspects", "width_s")

    def __init__(self) -> None:
        self.width_s = 0.1
        self._buckets: dict[int, _Bucket] = {}
        self._gaps: dict[int, _Step] = {}  # one for each bucket that has any
        self._first: _Reading | None = None
        self._before: _Reading | None = None
        self._last: _Reading | None = None
        self._steps: deque[float] = deque(maxlen=2 * _NEIGHBOURS + 1)
        self._suspects: deque[_Step | None] = deque()  # the steps still to be judged; None cannot be a gap

    def add(self, time_s: float, spread: tuple[float, float, float], merged: bool = False, due_s: float = 0) -> None:
        """Add a value, with the lowest and the highest reading behind it.

        There was no gap before it if the readings since the last one were `merged` into it, or if it came in `due_s`.
        """
        value, lowest, highest = spread
        time_s = max(0, time_s)
        self.widen(time_s)
        if (bucket := self._buckets.get(index := self._index(time_s))) is None:
            bucket = self._buckets[index] = _Bucket()
        bucket.add(1, value, lowest, time_s, highest, time_s)
        before, reading = self._last, (time_s, spread)
        if before and time_s <= before[0]:
            return
        self._first, self._before, self._last = self._first or reading, before, reading
        if before and not merged:
            self._steps.append(step_s := time_s - before[0])
            self._suspects.append((before, reading) if step_s > _GAP_S and step_s > due_s else None)
            if len(self._suspects) > _NEIGHBOURS:
                step = self._suspects.popleft()
                if step and _is_gap(self._steps, len(self._steps) - 1 - _NEIGHBOURS):
                    self._gaps[self._index(_middle_s(step))] = step

    def cut(self, longest_s: float) -> None:
        """Make a gap of the step to the last reading, if it is longer than that."""
        if self._before and self._last and self._last[0] - self._before[0] > longest_s:
            step = self._before, self._last
            self._gaps[self._index(_middle_s(step))] = step

    def widen(self, until_s: float) -> None:
        """Curves that were widened for the same time share their buckets."""
        while until_s >= _MAX_POINTS * self.width_s:
            narrow, self._buckets = self._buckets, {}
            self.width_s *= 2
            self._gaps = {index // 2: step for index, step in self._gaps.items()}
            for index, b in narrow.items():
                wide = self._buckets.setdefault(index // 2, _Bucket())
                wide.add(b.count, b.total, b.lowest, b.lowest_s, b.highest, b.highest_s)

    def highest(self) -> dict[float, float]:
        """Return the highest value of each bucket, by the time at which that begins."""
        return {round(index * self.width_s, 1): bucket.highest for index, bucket in sorted(self._buckets.items())}

    def points(self, on_grid: bool = False) -> Points:
        """Return a point for each bucket, each gap, and the readings at which the line begins and ends.

        `on_grid` times the points by their buckets, and leaves those readings out.
        """
        pending = enumerate(self._suspects, len(self._steps) - len(self._suspects))
        gaps = [*self._gaps.values(), *(step for index, step in pending if step and _is_gap(self._steps, index))]
        ends = [] if on_grid else [self._first, self._last, *(reading for step in gaps for reading in step)]
        found: dict[float, Spread | None] = {time_s: Spread(*spread) for time_s, spread in filter(None, ends)}
        for middle_s in map(_middle_s, gaps):
            found[round((self._index(middle_s) + 0.5) * self.width_s if on_grid else middle_s, 3)] = None
        for index, bucket in self._buckets.items():
            time_s, spread = bucket.point()
            found[round(index * self.width_s, 3) if on_grid else time_s] = spread
        return dict(sorted(found.items()))

    def _index(self, time_s: float) -> int:
        return int(time_s / self.width_s + 1e-6)


def _middle_s(step: _Step) -> float:
    (then, _), (now, _) = step
    return (then + now) / 2


def _is_gap(steps: Sequence[float], index: int) -> bool:
    """Tell whether a step is far longer than those around it.

    The longest of those does not count, since a lone reading has a gap on each side. Three long steps close together
    are a slower rate.
    """
    around = list(steps)[max(0, index - _NEIGHBOURS) : index + _NEIGHBOURS + 1]
    around.remove(steps[index])
    return bool(around) and steps[index] > _GAP_STEPS * sorted(around)[-2:][0]


def aligned(series: Sequence[Points]) -> tuple[list[float], list[list[Spread | None]]]:
    """Give the times of all the series, and each one's points at those times.

    Between two of its own points, a series has the value of the straight line that a plot would draw there.
    """
    times = sorted({time_s for points in series for time_s in points})
    place = {time_s: index for index, time_s in enumerate(times)}
    columns = []
    for points in series:
        spreads = [points.get(time_s) for time_s in times]
        for (then, before), (now, after) in pairwise(points.items()):
            if before is not None and after is not None:
                for index in range(place[then] + 1, place[now]):
                    share = (times[index] - then) / (now - then)
                    spreads[index] = Spread(*(b + (a - b) * share for b, a in zip(before, after, strict=True)))
        columns.append(spreads)
    return times, columns
