"""The report as a page, with plots of the run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

from rigvitals.ui.page import Heading, Part, Text, page
from rigvitals.ui.plots import UTC, Clock, Line, Plot
from rigvitals.usage.workload.build import ReportWithSeries
from rigvitals.usage.workload.formatting import PASTE, blocks, title
from rigvitals.usage.workload.series import Key, SeriesByKey, TimeSeries

_MAX_LINES = 8  # as many as there are colours


@dataclass(frozen=True)
class _Code(Text):
    def html(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(self.words)}</pre>'


def workload_page(found: ReportWithSeries) -> str:
    report = found.report
    parts: list[Part] = list(blocks(report))
    if report.lines_to_paste:
        parts += [Heading(PASTE), _Code("\n".join(report.lines_to_paste))]
    if report.notes:
        parts += [Heading("Notes"), *map(Text, report.notes)]
    notes = ["Memory is the highest in each step, and the rest are means. A break in a line is a time with no data."]
    if max(len(report.parts), len(report.gpus)) > _MAX_LINES:
        notes.append(f"Of more than {_MAX_LINES} nodes or GPUs, a plot has the highest, the mean and the lowest.")
    return page(title(report), [*parts, *_plots(found)], notes)


def _plots(found: ReportWithSeries) -> Iterator[Plot]:
    report, reader, parts, gpus = found.report, found.reader, found.parts, found.gpus
    names = {Key(part.node, part.container): part.container or part.node for part in report.parts}
    names |= {Key(gpu.node, "", gpu.uuid): f"{gpu.node} GPU {gpu.gpu}" for gpu in report.gpus}
    cpu_limits = {Key(p.node, p.container) for p in report.parts if p.cpu_limit_is_requested is not False}
    memory_limits = {Key(p.node, p.container) for p in report.parts if p.memory_limit_is_requested is not False}

    def named(by_key: SeriesByKey, scale: float, only: set[Key] | None = None) -> dict[str, TimeSeries]:
        kept = [key for key in names if by_key.get(key) and (only is None or key in only)]
        return {names[key]: {t: scale * value for t, value in by_key[key].items()} for key in kept}

    for words, unit, grid, used, limits in (
        ("GPU busy", "%", reader.fine, named(gpus.busy, 100), {}),
        ("GPU memory", "GiB", reader.fine, named(gpus.memory, 2**-30), {}),
        ("CPU", "cores", reader.coarse, named(parts.cores, 1), named(parts.cpu_limit, 1, cpu_limits)),
        ("Memory", "GiB", reader.fine, named(parts.memory, 2**-30), named(parts.memory_limit, 2**-30, memory_limits)),
        ("Verdict", "%", reader.fine, _verdicts(found.verdicts_s), {}),
    ):
        if used:
            ends_s = [t for t, length_s in grid.lengths_s.items() if t - length_s < report.end_s]
            times_s = [t - grid.lengths_s[t] / 2 - grid.start_s for t in ends_s]
            lines = list(_lines(ends_s, used, limits, joins=words != "Verdict"))
            yield Plot(words, times_s, lines, unit, clock=Clock(UTC, grid.start_s))


def _lines(
    ends_s: list[int], used: Mapping[str, TimeSeries], limits: Mapping[str, TimeSeries], joins: bool
) -> Iterator[Line]:
    if joins and len(used) > _MAX_LINES:
        columns = [[series[t] for series in used.values() if t in series] for t in ends_s]
        yield Line("highest", [max(column, default=None) for column in columns])
        yield Line("mean", [sum(column) / len(column) if column else None for column in columns])
        yield Line("lowest", [min(column, default=None) for column in columns])
        return
    for colour, (name, series) in enumerate(used.items()):
        yield Line(name, list(map(series.get, ends_s)), colour=colour)
        if name in limits:
            yield Line(f"{name} limit", list(map(limits[name].get, ends_s)), dashed=True, colour=colour)


def _verdicts(verdicts_s: SeriesByKey) -> dict[str, TimeSeries]:
    """Return each verdict's percentage of each step, over all nodes."""
    all_s: TimeSeries = {}
    for series in verdicts_s.values():
        all_s |= {t: all_s.get(t, 0) + length_s for t, length_s in series.items()}
    shares: dict[str, TimeSeries] = {key.detail: dict.fromkeys(all_s, 0) for key in sorted(verdicts_s)}
    for key, series in verdicts_s.items():
        for time_s, length_s in series.items():
            shares[key.detail][time_s] += 100 * length_s / all_s[time_s]
    return shares
