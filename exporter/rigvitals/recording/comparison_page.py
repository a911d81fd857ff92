"""A comparison as a page, with one line for each run in every plot."""

from collections.abc import Callable, Iterator
from statistics import fmean

from rigvitals.recording import comparison_wording as wording
from rigvitals.recording.comparison import NOISE
from rigvitals.recording.curves import Points, aligned
from rigvitals.recording.report_page import QUANTITIES, Quantity, plot, points_of
from rigvitals.recording.rows import Row
from rigvitals.recording.runs import Run
from rigvitals.ui.page import Heading, Notice, Part, Plot, Table, Text, page

_ROWS_ABOVE_PLOTS = 30
# How the curves of a run's ranks or GPUs become one, in the way that the figures of the tables do.
_COMBINED: dict[str, tuple[Callable[[list[float]], float], str]] = {
    "memory_bytes": (max, "of the rank with the most"),
    "cores": (sum, "of all ranks"),
    "utilization_ratio": (fmean, "mean of the GPUs"),
    "memory_used_bytes": (max, "of the GPU with the most"),
    "power_watts": (sum, "of all GPUs"),
    "temperature_celsius": (max, "of the hottest GPU"),
}


def as_page(comparison: Row, a: Run, b: Run) -> str:
    parts: list[Part] = [Text(f"A is {wording.about(a)}"), Text(f"B is {wording.about(b)}")]
    parts += [Notice(f"{words[0].upper()}{words[1:]}.") for words in (*wording.notes(comparison), NOISE)]
    parts += [Heading("The whole run"), Table(wording.HEADER, wording.cells(comparison))]
    of_a, of_b = wording.reasons(a.result), wording.reasons(b.result)
    reasons = [[topic, of_a[topic] or "-", of_b[topic] or "-"] for topic in of_a if of_a[topic] or of_b[topic]]
    parts += [Text(wording.STARRED)] * wording.has_star(comparison)
    parts += [Heading("Verdicts"), Table(wording.HEADER[:3], reasons, sentences=True)]
    rows = [
        [wording.phase_title(phase) * (number == 0), *row]
        for phase in comparison["phases"]
        for number, row in enumerate(wording.cells(phase))
    ]
    phases: list[Part] = [Heading("Phases"), Table(("", *wording.HEADER), rows)] if rows else []
    plots = list(_plots(a, b))
    parts += [*phases, *plots] if len(rows) <= _ROWS_ABOVE_PLOTS else [*plots, *phases]
    return page(f"{a.name} and {b.name}", parts)


def _plots(a: Run, b: Run) -> Iterator[Plot]:
    for quantity in QUANTITIES:
        combine, how = _COMBINED[quantity.column]
        sides = {"A": _series(a, quantity), "B": _series(b, quantity)}
        caption = quantity.caption + f", {how}" * any(len(series) > 1 for series in sides.values())
        combined = {label: _combined(series, combine) for label, series in sides.items()}
        yield from plot(quantity, caption, combined, keep_colours=True)


def _series(run: Run, quantity: Quantity) -> list[Points]:
    """Return the points of each rank or GPU, timed from the start of the run. A GPU that several saw counts once."""
    starts = [part["timestamp"] for part in run.parts]
    delays = [start - min(starts) for start in starts] if all(starts) else [0] * len(starts)
    until_s = max(delay_s + summary.elapsed_s for delay_s, summary in zip(delays, run.summaries, strict=True))
    counted = {gpu["uuid"] for gpu in run.gpus}
    found: dict[object, Points] = {}
    for number, (summary, part, delay_s) in enumerate(zip(run.summaries, run.parts, delays, strict=True)):
        if not quantity.of_gpu:
            found[number] = points_of(summary.curves, quantity, until_s, delay_s)
            continue
        for gpu, figures in zip(summary.gpus().values(), part["gpus"], strict=True):
            if figures["uuid"] in counted:
                key, points = figures["uuid"] or (number, gpu.index), points_of(gpu.curves, quantity, until_s, delay_s)
                found[key] = max(found.get(key, {}), points, key=len)
    return [points for points in found.values() if points]


def _combined(series: list[Points], combine: Callable[[list[float]], float]) -> Points:
    """Make one series of several. Each counts from its first point to its last, and a gap in one is a gap in all."""
    times, columns = aligned(series)
    spans = [(min(points), max(points)) for points in series]
    combined: dict[float, float | None] = {}
    for index, time_s in enumerate(times):
        values = [
            column[index] for column, (first, last) in zip(columns, spans, strict=True) if first <= time_s <= last
        ]
        known = [value for value in values if value is not None]
        combined[time_s] = combine(known) if len(known) == len(values) else None
    return combined
