"""Past load: in order of time, each reading held until the next, with the long gaps left out."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from rigvitals.autoscale.promql import duration
from rigvitals.errors import InputError

MAX_DEMAND = 1e6
LONG_GAP_S = 1800
LONG_GAP_STEPS = 5
GAP_STEPS = 1.5


class Reading(NamedTuple):
    place: str  # within the file
    time_s: float
    value: float | None
    unit: str = ""
    zoned: bool = True  # false where the time is of a clock whose zone the file does not give


class Span(NamedTuple):
    start_s: float  # from the start of the trace
    end_s: float
    demand: float


@dataclass(frozen=True)
class Trace:
    origin_s: float  # the first timestamp
    spans: list[Span]
    step_s: float = math.inf  # the usual time between two readings

    def covered(self) -> list[tuple[float, float]]:
        """The times between the long gaps."""
        gaps = [(before.end_s, after.start_s) for before, after in pairwise(self.spans) if before.end_s < after.start_s]
        starts, ends = [0.0, *(end for _, end in gaps)], [*(start for start, _ in gaps), self.spans[-1].end_s]
        return list(zip(starts, ends, strict=True))


def build_trace(
    name: str, readings: list[Reading], warn: Callable[[str], None], scale: float = 1, peak: float | None = None
) -> Trace:
    """Values are multiplied by `scale`, or so that the highest becomes `peak`."""

    def note(odd: list[Reading], words: str) -> None:
        if odd:
            more = f" (and {len(odd) - 1} more)" if len(odd) > 1 else ""
            warn(f"{name}, {odd[0].place}{more}: {words}")

    note([r for r in readings if r.value is None], "no value; taken as a gap")
    note([r for r in readings if r.value is not None and r.value < 0], "a value below 0; taken as 0")
    note([b for a, b in pairwise(readings) if b.time_s < a.time_s], "goes back in time; the rows were sorted")
    ordered = sorted((r for r in readings if r.value is not None), key=lambda r: (r.time_s, r.value))
    note([b for a, b in pairwise(ordered) if b.time_s == a.time_s], "repeats a time; the highest value counts")
    rows = list({r.time_s: r for r in ordered}.values())
    if len(rows) < 2:
        raise InputError(f"{name}: fewer than two times have a value; export a longer trace")

    step_s = statistics.median_low(b.time_s - a.time_s for a, b in pairwise(rows))
    long_s = max(LONG_GAP_S, LONG_GAP_STEPS * step_s)
    gaps = [(b, b.time_s - a.time_s) for a, b in pairwise(rows) if b.time_s - a.time_s > GAP_STEPS * step_s]
    note([row for row, gap_s in gaps if gap_s <= long_s], "follows a gap; the value before it holds")
    words = f"follows a gap of more than {duration(long_s)}, which is left out of the totals"
    note([row for row, gap_s in gaps if gap_s > long_s], words)

    times = [round(row.time_s - rows[0].time_s, 6) for row in rows]
    ends = [b if b - a <= long_s else a + step_s for a, b in pairwise([*times, float("inf")])]
    return Trace(rows[0].time_s, list(map(Span, times, ends, _demands(name, rows, scale, peak))), step_s)


def _demands(name: str, rows: list[Reading], scale: float, peak: float | None) -> list[float]:
    values = [max(row.value or 0, 0) for row in rows]
    highest = max(values)
    if peak is not None:
        if not highest:
            raise InputError(f"{name}: no value is above 0, so there is no peak; leave out --peak")
        return [value / highest * peak for value in values]
    if highest * scale > MAX_DEMAND:
        words = (
            f"a demand of {highest * scale:g} replicas is beyond {MAX_DEMAND:,.0f}; convert it with --scale or --peak"
        )
        raise InputError(f"{name}, {rows[values.index(highest)].place}: {words}")
    return [value * scale for value in values]
