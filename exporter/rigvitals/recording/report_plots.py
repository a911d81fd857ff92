"""The plots of a run, for a page or a notebook's cell."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rigvitals import units
from rigvitals.recording.curves import Points, Spread
from rigvitals.recording.rows import Row
from rigvitals.recording.summary import Summary
from rigvitals.ui.plots import UTC, Clock, Line, Plot, is_on_the_calendar


class Quantity(NamedTuple):
    caption: str
    column: str
    unit: str
    scale: float
    of_gpu: bool = True
    highest: bool = False  # the line joins the highest values, not the means


class Level(NamedTuple):
    """A peak whose time is unknown, which is drawn across all the time in which it may have come."""

    value: float
    from_s: float
    until_s: float


MEMORY = Quantity("Memory", "memory_bytes", "GiB", 2**30, of_gpu=False, highest=True)
QUANTITIES = (
    MEMORY,
    Quantity("CPU", "cores", "cores", 1, of_gpu=False),
    Quantity("GPU utilisation", "utilization_ratio", "%", 0.01),
    Quantity("GPU memory", "memory_used_bytes", "GiB", 2**30, highest=True),
    Quantity("GPU power", "power_watts", "W", 1),
    Quantity("GPU temperature", "temperature_celsius", "°C", 1),
)
UNTIMED = "peak, time unknown"
_ZONES = {"utc": UTC, "local": "as in the log", "time_of_day": "as in the log"}


def plots(result: Row, summaries: Sequence[Summary]) -> list[Plot]:
    """Return a plot of each quantity that was measured, with a line for each file or GPU."""
    clock, delays = timeline(summaries)
    until_s = max(delay_s + summary.elapsed_s for delay_s, summary in zip(delays, summaries, strict=True))
    limit = f", of a limit of {units.size(result['memory_limit_bytes'])}" if result["memory_limit_bytes"] else ""
    levels = {
        name or "job": level
        for name, summary, delay_s in zip(_names(summaries), summaries, delays, strict=True)
        if (level := untimed_peak(summary, delay_s))
    }
    found = []
    for quantity in QUANTITIES:
        series: list[tuple[str, Points]] = []
        for name, summary, delay_s in zip(_names(summaries), summaries, delays, strict=True):
            if quantity.of_gpu:
                gpus = (gpu for gpu in summary.gpus().values() if quantity.column in gpu.curves)
                own = [(f"{name}, " * bool(name) + f"GPU {g.index}", g.curves[quantity.column].points()) for g in gpus]
            else:
                own = [(name or "job", host_points(summary, quantity))]
            series += [(label, delayed(points, delay_s)) for label, points in own]
        if quantity is MEMORY:
            found += plot(quantity, quantity.caption + limit, series, until_s, clock, levels)
        else:
            found += plot(quantity, quantity.caption, series, until_s, clock)
    return found


def timeline(summaries: Sequence[Summary]) -> tuple[Clock | None, list[float]]:
    """Return the clock that the files share, and how long after the first each began.

    Files that share none are each timed from their own start.
    """
    kinds = {summary.header.get("clock", "utc") for summary in summaries}
    starts = [s.start_s for s in summaries if s.start_s is not None and is_on_the_calendar(s.start_s, s.elapsed_s)]
    # Without dates, two logs that began on either side of midnight would seem a day apart.
    if len(kinds) > 1 or len(starts) < len(summaries) or ("time_of_day" in kinds and len(summaries) > 1):
        return None, [0] * len(summaries)
    (kind,) = kinds
    return Clock(_ZONES[kind], min(starts), kind != "time_of_day"), [start_s - min(starts) for start_s in starts]


def _names(summaries: Sequence[Summary]) -> list[str]:
    if len(summaries) == 1:
        return [""]
    ranks = [summary.header.get("rank") for summary in summaries]
    ranked = None not in ranks and len(set(ranks)) == len(ranks)
    names = [f"rank {rank:g}" if ranked else f"file {number}" for number, rank in enumerate(ranks, 1)]
    return [" on ".join(filter(None, (n, s.header.get("host")))) for n, s in zip(names, summaries, strict=True)]


def host_points(summary: Summary, quantity: Quantity, on_grid: bool = False) -> Points:
    """Return the points of a job's memory or CPU. Memory reaches the verdict's peak, if that has a time."""
    curve = summary.curves.get(quantity.column)
    points = dict(curve.points(on_grid)) if curve else {}
    top, at_s = summary.peak_memory()
    known = {time_s: spread for time_s, spread in points.items() if spread}
    if quantity is MEMORY and top and known and at_s is not None:
        time_s = max(known, key=lambda time_s: known[time_s].highest)
        points[time_s] = known[time_s]._replace(highest=max(top, known[time_s].highest))
    return points


def untimed_peak(summary: Summary, delay_s: float) -> Level | None:
    """Return the peak of a job's memory, if no sample came near it."""
    top, at_s = summary.peak_memory()
    return Level(top, delay_s, delay_s + max(summary.elapsed_s, 0.001)) if top and at_s is None else None


def delayed(points: Points, delay_s: float) -> Points:
    return {round(time_s + delay_s, 3): spread for time_s, spread in points.items()}


def plot(
    quantity: Quantity,
    caption: str,
    series: Sequence[tuple[str, Points]],
    until_s: float,
    clock: Clock | None = None,
    levels: Mapping[str, Level] | None = None,
) -> list[Plot]:
    """Return the plot of these series, or none if all are empty. An empty one leaves its colour unused.

    Each of the `levels` is dashed, in the colour of the series whose name it has.
    """
    unit, scale, levels = quantity.unit, quantity.scale, levels or {}
    highs = [s.highest for _, points in series for s in points.values() if s]
    if unit == "GiB" and max([*highs, *(level.value for level in levels.values())], default=0) < 1000 * 2**20:
        unit, scale = "MiB", 2**20  # as `units.size` has it
    lines = [_line(name, points, scale, quantity, colour) for colour, (name, points) in enumerate(series) if points]
    for colour, (name, _) in enumerate(series):
        if level := levels.get(name):
            label, times_s = f"{name}: " * (len(series) > 1) + UNTIMED, [level.from_s, level.until_s]
            lines.append(Line(label, [level.value / scale] * 2, dashed=True, colour=colour, times_s=times_s))
    return [Plot(caption, [0, until_s], lines, unit, clock=clock)] if lines else []


def _line(name: str, points: Mapping[float, Spread | None], scale: float, quantity: Quantity, colour: int) -> Line:
    means, lows, highs = (
        [None if spread is None else getattr(spread, field) / scale for spread in points.values()]
        for field in Spread._fields
    )
    ranges = (lows, highs) if lows != highs else None
    return Line(name, highs if quantity.highest else means, colour=colour, times_s=list(points), ranges=ranges)
