"""A comparison as a page that stands on its own, for a reader who has neither the policy nor the manual."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rigvitals import __version__, units
from rigvitals.autoscale import explanations
from rigvitals.autoscale.comparison import Comparison
from rigvitals.autoscale.report import remarks, totals
from rigvitals.autoscale.simulation import Outcome, Scenario, Stretch, stretches
from rigvitals.autoscale.trace import GAP_STEPS, Reading, Span, Trace
from rigvitals.errors import printable
from rigvitals.ui.page import Heading, Part, Table, Text, page, warning
from rigvitals.ui.plots import UTC, Clock, Line, Plot, is_on_the_calendar

_YEAR_1990_S = 631_152_000  # times below this are offsets, not dates
_HOW_TO_READ = (
    "Each plot is one autoscaler. Its replicas are those that it has asked for, and the ready ones serve. Load is "
    "demand plus the ready replicas' baseline. Where it is above them, they are overloaded. Demand is the same for "
    "all, and is drawn in the first plot."
)


@dataclass(frozen=True)
class Sources:
    """What a comparison was made from."""

    policy_name: str
    trace_name: str
    columns: Sequence[str]  # that picked the series
    readings: Sequence[Reading]
    warnings: Sequence[str]


def as_page(comparison: Comparison, sources: Sources) -> str:
    scenario = comparison.scenario
    clock = _clock(scenario.trace, sources.readings)
    about = (
        f"rigvitals {__version__} simulated a scaling policy, and {len(comparison.outcomes) - 1} other autoscalers, "
        f"on past load. {explanations.in_brief(scenario)}"
    )
    parts: list[Part] = [Text(about), *map(warning, sources.warnings), Heading("Results"), totals(comparison)]
    parts += map(Text, remarks(comparison))
    parts += _table("What the columns mean", ("column", "meaning"), explanations.columns(scenario))
    parts += _table("The autoscalers", ("autoscaler", "what it does"), explanations.autoscalers(comparison))
    parts += [_plot(scenario, name, outcome, clock) for name, outcome in comparison.outcomes.items()]
    parts += _table("The policy", ("key", "value", "meaning"), explanations.policy_rows(scenario))
    parts += _table("The trace", ("fact", "value"), list(_trace_rows(scenario, sources, clock)))
    parts += [Heading("What the simulation assumes"), *map(Text, explanations.assumptions(scenario))]
    return page(printable(f"{sources.policy_name} on {sources.trace_name}"), parts, [_HOW_TO_READ])


def _table(name: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Part]:
    return [Heading(name), Table(header, [list(map(printable, row)) for row in rows], sentences=True, name=name)]


def _clock(trace: Trace, readings: Sequence[Reading]) -> Clock | None:
    if trace.origin_s < _YEAR_1990_S or not is_on_the_calendar(trace.origin_s, trace.spans[-1].end_s):
        return None
    return Clock(UTC if any(reading.zoned for reading in readings) else "as in the trace")


def _trace_rows(scenario: Scenario, sources: Sources, clock: Clock | None) -> Iterator[tuple[str, str]]:
    trace = scenario.trace
    length_s, covered = trace.spans[-1].end_s, trace.covered()
    yield "file", ", ".join([sources.trace_name, *sources.columns])
    signal = explanations.signal_name(scenario.signal)
    yield "signal", f"{signal} load, on a baseline of {explanations.share(scenario.baseline)} of a replica"
    ends = ""
    if clock:
        start, end = (clock.spell(trace.origin_s + offset_s) for offset_s in (0, length_s))
        ends = f", from {start.removesuffix(clock.zone)}to {end}"
    yield "time", units.span(length_s) + ends
    yield "readings", f"{len(trace.spans):,}, usually {units.span(trace.step_s)} apart"
    yield "values", _conversion(sources.readings, max(span.demand for span in trace.spans))
    if len(covered) > 1:
        left_out_s = length_s - sum(end_s - start_s for start_s, end_s in covered)
        yield "long gaps", f"{len(covered) - 1:,}, of {units.span(left_out_s)} in all"


def _conversion(readings: Sequence[Reading], peak: float) -> str:
    """Say what the file's values are, and how they became replicas' worth."""
    highest = max(reading.value or 0 for reading in readings)
    unit = next((reading.unit for reading in readings if reading.unit), "")

    def spell(value: float) -> str:
        return units.size(value) if unit == "B" else f"{value:.6g} {unit}".rstrip()

    if not peak or (highest == peak and not unit):
        return f"up to {spell(highest)}, taken as replicas' worth: a demand of 1 would fill one replica"
    return f"up to {spell(highest)}; {spell(highest / peak)} is taken as one replica's worth of demand"


def _plot(scenario: Scenario, name: str, outcome: Outcome, clock: Clock | None) -> Plot:
    trace, held = _with_short_gaps(scenario.trace)
    points: dict[float, Stretch | None] = {}
    for stretch in stretches(replace(scenario, trace=trace), outcome.changes):
        points[stretch.start_s], points[stretch.end_s] = stretch, None  # None stays only where a gap begins
    measured = [None if bisect_right(held, time_s) % 2 else stretch for time_s, stretch in points.items()]
    assumed = [None if own else stretch for own, stretch in zip(measured, points.values(), strict=True)]

    def load(found: Sequence[Stretch | None]) -> list[float | None]:
        return [s and s.demand + scenario.baseline * s.ready for s in found]

    lines = [
        Line("load", load(measured), filled=True),
        Line("ready", [s and s.ready for s in points.values()], dashed=True),
        Line("replicas", [s and s.replicas for s in points.values()]),
    ]
    lines += [Line("demand", [s and s.demand for s in measured])] if name == "rigvitals" else []
    lines += [Line("load assumed in a gap", load(assumed), dashed=True, colour=7)] if held else []
    times = [trace.origin_s + time_s for time_s in points]
    title = f"{name}: {explanations.NICKNAMES[name]}"
    return Plot(title, times, lines, "replicas", stepped=True, clock=clock, scale="replicas")


def _with_short_gaps(trace: Trace) -> tuple[Trace, list[float]]:
    """Give each gap over which a value is held a span of its own. Also return their starts and ends, in turn."""
    spans: list[Span] = []
    held: list[float] = []
    for span in trace.spans:
        if span.end_s - span.start_s > GAP_STEPS * trace.step_s:
            due_s = span.start_s + trace.step_s
            spans += [span._replace(end_s=due_s), span._replace(start_s=due_s)]
            held += [due_s, span.end_s]
        else:
            spans.append(span)
    return replace(trace, spans=spans), held
