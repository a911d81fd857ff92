"""The energy of a set of steps, from a trace of one GPU. No I/O.

A card's counter stands still for 20 to 100 ms and then jumps, so reading it at the edges of a shorter step gives
either nothing or far too much. Instead, the moments at which it moves cut time into cells of known energy. A cell that
lies wholly in a step counts in full. Any other is split by the power seen inside and outside the steps.
"""

import math
import statistics
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from rigvitals.gpu.energy import EnergyMeter
from rigvitals.gpu.reading import Point

_SLOWEST_SENSOR_S = 0.1
_LONGEST_GAP_S = 1.0  # between power samples, beyond which we do not guess
_Span = tuple[float, float]


class NoEnergy(Exception):
    """Says why the trace does not give the steps' energy."""


class Estimate(NamedTuple):
    joules: float
    uncertainty_joules: float
    resolution_s: float  # how often the source moves
    source: str  # counter or power


class Series:
    """Readings in the order of time, at 16 bytes each."""

    def __init__(self) -> None:
        self.times = array("d")
        self.values = array("d")

    def add(self, time: float, value: float | None) -> None:
        if value is not None and (not self.times or time > self.times[-1]):
            self.values.append(value)
            self.times.append(time)  # last, so that another thread never finds a time without its value

    def integral(self, start: float, end: float) -> float:
        """Each moment takes the value of the nearest reading."""
        times, total = self.times, 0.0
        for i in range(max(0, bisect_left(times, start) - 1), min(len(times), bisect_right(times, end) + 1)):
            since = (times[i - 1] + times[i]) / 2 if i else -math.inf
            until = (times[i] + times[i + 1]) / 2 if i + 1 < len(times) else math.inf
            total += self.values[i] * max(0, min(end, until) - max(start, since))
        return total


class Trace:
    def __init__(self) -> None:
        self.counter = Series()
        self.power = Series()
        self.until = -math.inf
        self.meter = EnergyMeter()

    def extend(self, points: Sequence[Point]) -> None:
        for time, joules, watts in points:
            if joules and self.meter.add(time, joules):
                self.counter.add(time, joules)
            self.power.add(time, watts)
            self.until = time

    def covers(self, end: float) -> bool:
        """Whether more points would add nothing: the counter has moved after `end`, or is not going to."""
        times, values = self.counter.times, self.counter.values
        after = bisect_left(times, end)
        moved = after < len(times) and values[after] != values[-1]
        return moved or self.until >= end + (5 * _SLOWEST_SENSOR_S if times else 0)


class _Edge(NamedTuple):
    """When the counter moved: probably, and at the earliest and latest."""

    at: float
    earliest: float
    latest: float


class _Cell(NamedTuple):
    start: _Edge
    end: _Edge
    joules: float


class _Steps:
    def __init__(self, spans: Sequence[_Span]) -> None:
        self.spans = spans
        self.start, self.end = spans[0][0], spans[-1][1]
        self._starts = [start for start, _ in spans]
        self._before = list(accumulate((end - start for start, end in spans), initial=0.0))

    def time_in(self, start: float, end: float) -> float:
        return self._time_until(end) - self._time_until(start)

    def holds(self, time: float) -> bool:
        i = bisect_right(self._starts, time) - 1
        return i >= 0 and time <= self.spans[i][1]

    def within(self, start: float, end: float) -> Iterator[_Span]:
        first = max(0, bisect_right(self._starts, start) - 1)
        spans = self.spans[first : bisect_left(self._starts, end)]
        return ((max(a, start), min(b, end)) for a, b in spans if b > start)

    def _time_until(self, time: float) -> float:
        i = bisect_right(self._starts, time) - 1
        return self._before[i] + min(time, self.spans[i][1]) - self.spans[i][0] if i >= 0 else 0


class _Shape:
    """Power in steps and between them, each from its own samples: the load changes just at a step's edges."""

    def __init__(self, power: Series, steps: _Steps) -> None:
        self._steps = steps
        inside, outside = Series(), Series()
        for time, watts in zip(power.times, power.values, strict=False):
            (inside if steps.holds(time) else outside).add(time, watts)
        self._inside, self._outside = (series if series.times else power for series in (inside, outside))

    def split(self, start: float, end: float) -> tuple[float, float]:
        """Joules in steps, and out of them."""
        spans = list(self._steps.within(start, end))
        outside = self._outside.integral(start, end) - sum(self._outside.integral(*span) for span in spans)
        return sum(self._inside.integral(*span) for span in spans), max(0, outside)

    def share(self, start: float, end: float) -> float:
        inside, outside = self.split(start, end)
        return inside / (inside + outside) if inside + outside > 0 else self._steps.time_in(start, end) / (end - start)


def estimate(trace: Trace, spans: Sequence[_Span], limit_watts: float | None) -> Estimate:
    """`spans` are the steps' starts and ends, in order. Raises NoEnergy."""
    steps = _Steps(spans)
    shape = _Shape(trace.power, steps)
    try:
        source, (cells, resolution_s) = "counter", _counter_cells(trace, steps)
    except NoEnergy as no_counter:
        try:
            source, (cells, resolution_s) = "power", _power_cells(trace.power, steps, shape)
        except NoEnergy as no_power:
            raise NoEnergy(f"{no_counter}, and {no_power}") from None
    cells = [cell for cell in cells if cell.end.latest > steps.start and cell.start.earliest < steps.end]
    joules = sum(cell.joules * shape.share(cell.start.at, cell.end.at) for cell in cells)
    if joules <= 0:
        raise NoEnergy("its sensors read zero")
    seen_watts = max([*trace.power.values, *(c.joules / (c.end.latest - c.start.earliest) for c in cells)])
    lowest, highest = _bounds(cells, steps, seen_watts, max(seen_watts, limit_watts or 2 * seen_watts))
    return Estimate(joules, max(joules - lowest, highest - joules, 0), resolution_s, source)


def _bounds(cells: list[_Cell], steps: _Steps, seen_watts: float, limit_watts: float) -> tuple[float, float]:
    """Whatever happened inside each cell, if a step draws at most the limit, and a pause at most the highest seen."""
    lowest = highest = 0.0
    for start, end, joules in cells:
        inside_s = steps.time_in(start.earliest, end.latest)
        lowest += max(0, joules - seen_watts * (end.latest - start.earliest - inside_s))
        highest += min(joules, limit_watts * inside_s)
    return lowest, highest


def _counter_cells(trace: Trace, steps: _Steps) -> tuple[list[_Cell], float]:
    times, values = trace.counter.times, trace.counter.values
    if not times:
        raise NoEnergy("it gives no energy counter")
    moves = [i for i in range(1, len(times)) if values[i] != values[i - 1]]
    if trace.meter.breaks:
        raise NoEnergy("its energy counter was reset")
    if times[0] > steps.start or not moves or times[moves[-1] - 1] < steps.end:
        raise NoEnergy("its energy counter stood still or could not be read")
    period_s = statistics.median([times[b] - times[a] for a, b in pairwise(moves)] or [_SLOWEST_SENSOR_S])
    # A counter that has moved at nearly every reading is as recent as the reading. Else it is half a wait old.
    lag = 0 if len(moves) >= 0.9 * (len(times) - 1) else 0.5
    edges = [_Edge(times[i] - lag * min(period_s, times[i] - times[i - 1]), times[i - 1], times[i]) for i in moves]
    # We came too late to see the first value arrive.
    at = min(times[0], edges[0].at - period_s)
    edges.insert(0, _Edge(at, min(at, times[0] - period_s), times[0]))
    amounts = (values[i] - values[i - 1] for i in moves)
    return [_Cell(*ends, joules) for ends, joules in zip(pairwise(edges), amounts, strict=True)], period_s


def _power_cells(power: Series, steps: _Steps, shape: _Shape) -> tuple[list[_Cell], float]:
    """The sensor may be as slow as a counter, however often it is read."""
    times = power.times
    if not times:
        raise NoEnergy("it gives no power reading")
    holes = (b - a > _LONGEST_GAP_S and steps.time_in(a, b) > 0 for a, b in pairwise(times))
    if times[0] > steps.start or times[-1] < steps.end or any(holes):
        raise NoEnergy("its power could not be read throughout")
    period_s = max(_SLOWEST_SENSOR_S, statistics.median([b - a for a, b in pairwise(times)] or [0]))
    count = math.ceil((steps.end - steps.start) / period_s) + 1
    marks = [steps.start + (i - 0.5) * period_s for i in range(count + 1)]
    return [_Cell(_Edge(a, a, a), _Edge(b, b, b), sum(shape.split(a, b))) for a, b in pairwise(marks)], period_s
