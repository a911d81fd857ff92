"""A run's verdict as a page with plots."""

from collections.abc import Iterator, Sequence

from rigvitals.recording.report_plots import UNTIMED, plots, timeline
from rigvitals.recording.runs import Run
from rigvitals.recording.wording import title, topic_name, verdict
from rigvitals.ui.page import Part, Text, page, warning
from rigvitals.ui.plots import Plot


def as_page(run: Run) -> str:
    clock, _ = timeline(run.summaries)
    parts: list[Part] = [*map(warning, run.warnings)]
    parts += [Text(f"Began: {clock.spell(0)}")] if clock else []
    for topic, words in verdict(run.result, None):
        name = topic_name(topic)
        if topic != "missing":
            parts.append(Text(f"{name[0].upper()}{name[1:]}: {words}"))
        elif not any(said.endswith(words) for said in run.warnings):
            parts.append(warning(words))
    drawn = plots(run.result, run.summaries)
    notes = [*plot_notes(drawn)]
    notes += ["The files share no clock, so each is timed from its own start."] * (len(run.parts) > 1 and not clock)
    return page(title(run.result), [*parts, *drawn], notes)


def plot_notes(drawn: Sequence[Plot]) -> Iterator[str]:
    """Yield what a reader must know of how these plots are drawn."""
    if any(line.ranges for plot in drawn for line in plot.lines):
        yield (
            "Where one point stands for several readings, the shading spans them from the lowest to the highest. "
            "The line is their mean or, for memory, their highest."
        )
    if any(line.name.endswith(UNTIMED) for plot in drawn for line in plot.lines):
        yield "A dashed level is a peak of memory that no sample saw. The kernel kept its size, but not its time."
