"""A comparison as a page, with one line for each run in every plot."""

from collections.abc import Callable, Iterator
from statistics import fmean

from rigvitals.recording import comparison_wording as wording
from rigvitals.recording.comparison import NOISE
from rigvitals.recording.curves import Curve, Points, Spread, aligned
from rigvitals.recording.report_page import plot_notes
from rigvitals.recording.report_plots import (
    MEMORY,
    QUANTITIES,
    Level,
    Quantity,
    delayed,
    host_points,
    plot,
    timeline,
    untimed_peak,
)
from rigvitals.recording.rows import Row
from rigvitals.recording.runs import Run
from rigvitals.ui.page import Heading, Notice, Part, Table, Text, page, warning
from rigvitals.ui.plots import Plot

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
    for label, run in (("A", a), ("B", b)):  # the notes have those that bear on the figures
        parts += [warning(f"{label}: {words}") for words in run.warnings if words not in run.result["warnings"]]
    parts += [Heading("The whole run"), Table(wording.HEADER, wording.cells(comparison), name="The whole run")]
    of_a, of_b = wording.reasons(a.result), wording.reasons(b.result)
    reasons = [[topic, of_a[topic] or "-", of_b[topic] or "-"] for topic in of_a if of_a[topic] or of_b[topic]]
    parts += [Text(wording.STARRED)] * wording.has_star(comparison)
    parts += [Heading("Verdicts"), Table(wording.HEADER[:3], reasons, sentences=True, name="Verdicts")]
    rows = [
        [wording.phase_title(phase) * (number == 0), *row]
        for phase in comparison["phases"]
        for number, row in enumerate(wording.cells(phase))
    ]
    phases: list[Part] = [Heading("Phases"), Table(("", *wording.HEADER), rows, name="Phases")] if rows else []
    plots = list(_plots(a, b))
    parts += [*phases, *plots] if len(rows) <= _ROWS_ABOVE_PLOTS else [*plots, *phases]
    notes = ["A and B are each timed from their own start.", *plot_notes(plots)]
    if any(line.ranges for drawn in plots if "," in drawn.title for line in drawn.lines):
        notes.append(
            "The shading of a sum or a mean is made from the lowest and the highest of each rank or GPU, "
            "which need not have come at the same moment."
        )
    return page(f"{a.name} and {b.name}", parts, notes)


def _plots(a: Run, b: Run) -> Iterator[Plot]:
    until_s = max(_length_s(a), _length_s(b))
    levels = {label: level for label, run in (("A", a), ("B", b)) if (level := _untimed_peak(run))}
    for quantity in QUANTITIES:
        combine, how = _COMBINED[quantity.column]
        caption, lines = quantity.caption, []
        for label, run in (("A", a), ("B", b)):
            if len(series := _series(run, quantity, on_grid=False)) > 1:
                caption = f"{quantity.caption}, {how}"
                series = [_combined(_series(run, quantity, on_grid=True), combine)]
            lines.append((label, series[0] if series else {}))
        yield from plot(quantity, caption, lines, until_s, levels=levels if quantity is MEMORY else None)


def _untimed_peak(run: Run) -> Level | None:
    """Return the highest peak of the ranks' memory whose time is unknown."""
    _, delays = timeline(run.summaries)
    return max(filter(None, map(untimed_peak, run.summaries, delays)), default=None)


def _length_s(run: Run) -> float:
    _, delays = timeline(run.summaries)
    return max(delay_s + summary.elapsed_s for delay_s, summary in zip(delays, run.summaries, strict=True))


def _series(run: Run, quantity: Quantity, on_grid: bool) -> list[Points]:
    """Return the points of each rank or GPU, timed from the start of the run. A GPU that several saw counts once.

    With `on_grid` they share their times, so that they can be combined.
    """
    (_, delays), until_s = timeline(run.summaries), _length_s(run)
    counted = {gpu["uuid"] for gpu in run.gpus}
    found: dict[object, Points] = {}
    for number, (summary, part, delay_s) in enumerate(zip(run.summaries, run.parts, delays, strict=True)):
        owners: dict[object, dict[str, Curve]] = {number: summary.curves}
        if quantity.of_gpu:
            gpus = zip(summary.gpus().values(), (figures["uuid"] for figures in part["gpus"]), strict=True)
            owners = {uuid or (number, gpu.index): gpu.curves for gpu, uuid in gpus if uuid in counted}
        for key, curves in owners.items():
            curve = curves.get(quantity.column, Curve())
            curve.widen(until_s)
            points = curve.points(on_grid) if quantity.of_gpu else host_points(summary, quantity, on_grid)
            shift_s = round(delay_s / curve.width_s) * curve.width_s if on_grid else delay_s
            found[key] = max(found.get(key, {}), delayed(points, shift_s), key=len)
    return [points for points in found.values() if points]


def _combined(series: list[Points], combine: Callable[[list[float]], float]) -> Points:
    """Make one series of several. Each counts from its first point to its last.

    A gap in one is a gap in their sum or their mean. Their highest goes on without it, so that no peak is lost.
    """
    times, columns = aligned(series)
    spans = [(min(points), max(points)) for points in series]
    combined: dict[float, Spread | None] = {}
    for index, time_s in enumerate(times):
        due = [column[index] for column, (first, last) in zip(columns, spans, strict=True) if first <= time_s <= last]
        known = [spread for spread in due if spread]
        is_gap = not known or (len(known) < len(due) and combine is not max)
        combined[time_s] = None if is_gap else Spread(*(combine(list(each)) for each in zip(*known, strict=True)))
    return combined
