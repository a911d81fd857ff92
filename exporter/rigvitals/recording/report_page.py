"""A summary as a page with plots."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rigvitals import units
from rigvitals.recording.curves import Curve, Points, aligned, with_gaps
from rigvitals.recording.rows import Row
from rigvitals.recording.summary import Summary
from rigvitals.recording.wording import title, verdict
from rigvitals.ui.page import Line, Plot, Text, page


class Quantity(NamedTuple):
    caption: str
    column: str
    unit: str
    scale: float
    of_gpu: bool = True
    highest: bool = False  # each point is the highest value of its time, not the mean


MEMORY = Quantity("Memory", "memory_bytes", "GiB", 2**30, of_gpu=False, highest=True)
QUANTITIES = (
    MEMORY,
    Quantity("CPU", "cores", "cores", 1, of_gpu=False),
    Quantity("GPU utilisation", "utilization_ratio", "%", 0.01),
    Quantity("GPU memory", "memory_used_bytes", "GiB on the GPU", 2**30, highest=True),
    Quantity("GPU power", "power_watts", "W", 1),
    Quantity("GPU temperature", "temperature_celsius", "°C", 1),
)


def as_page(result: Row, summaries: Sequence[Summary]) -> str:
    texts = [Text(f"{topic.capitalize()}: {words}") for topic, words in verdict(result, None)]
    return page(title(result), [*texts, *plots(result, summaries)])


def plots(result: Row, summaries: Sequence[Summary]) -> list[Plot]:
    """Return a plot of each quantity that was measured, with a line for each file or GPU."""
    names = [f"{n}: {s.header.get('host', '')} " if len(summaries) > 1 else "" for n, s in enumerate(summaries)]
    own = {name or "job": summary.curves for name, summary in zip(names, summaries, strict=True)}
    gpus = {f"{n}GPU {g.index}": g.curves for n, s in zip(names, summaries, strict=True) for g in s.gpus().values()}
    limit = f", of a limit of {units.size(result['memory_limit_bytes'])}" if result["memory_limit_bytes"] else ""
    until_s = max(summary.elapsed_s for summary in summaries)
    found = []
    for quantity in QUANTITIES:
        owners = gpus if quantity.of_gpu else own
        series = {name: points_of(curves, quantity, until_s) for name, curves in owners.items()}
        found += plot(quantity, quantity.caption + limit * (quantity is MEMORY), series)
    return found


def points_of(curves: Mapping[str, Curve], quantity: Quantity, until_s: float, from_s: float = 0) -> Points:
    """Return a curve's points, moved to begin at `from_s`, at times that all curves until `until_s` share."""
    if (curve := curves.get(quantity.column)) is None:
        return {}
    curve.widen(until_s)
    shift_s = round(from_s / curve.width_s) * curve.width_s
    return with_gaps({round(time_s + shift_s, 1): value for time_s, value in curve.points(quantity.highest).items()})


def plot(quantity: Quantity, caption: str, series: Mapping[str, Points], keep_colours: bool = False) -> list[Plot]:
    """Return the plot of these series, or none if all are empty. With `keep_colours`, an empty one keeps its colour."""
    times, (_, *columns) = aligned([{0.0: None}, *series.values()])  # every plot begins at the start of the run
    unit, scale = quantity.unit, quantity.scale
    if quantity is MEMORY and all((value or 0) < scale for values in columns for value in values):
        unit, scale = "MiB", 2**20
    lines = [
        Line(name, [None if v is None else v / scale for v in values], colour=place if keep_colours else None)
        for place, (name, values) in enumerate(zip(series, columns, strict=True))
        if series[name]
    ]
    return [Plot(caption, times, lines, unit, dated=False)] if lines else []
