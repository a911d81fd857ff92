"""Puts the report on a run together. Its totals are those of the fleet's table."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from rigvitals.metrics.catalog import analysis
from rigvitals.metrics.catalog import workloads as m
from rigvitals.system.cgroup_paths import POD
from rigvitals.units import percent
from rigvitals.usage.accounting import NoSeries, Row, account
from rigvitals.usage.period import Period
from rigvitals.usage.prometheus import Prometheus
from rigvitals.usage.workload.advice import advised
from rigvitals.usage.workload.gpus import Gpus
from rigvitals.usage.workload.parts import Parts
from rigvitals.usage.workload.report import LOST, Report
from rigvitals.usage.workload.search import Run
from rigvitals.usage.workload.series import Reader, SeriesByKey

_QUERIES = 40  # about, for the progress bar
_FULL_COVERAGE = 0.99


class ReportWithSeries(NamedTuple):
    """A report, and the series that its page plots."""

    report: Report
    reader: Reader
    parts: Parts
    gpus: Gpus
    verdicts_s: SeriesByKey


def build_report(
    prometheus: Prometheus, run: Run, period: Period, progress: Callable[[float], None]
) -> ReportWithSeries:
    asked = iter(range(1, _QUERIES))
    reader = Reader(prometheus, run, lambda: progress(next(asked, _QUERIES) / _QUERIES / 2))
    parts, gpus = Parts(reader, run), Gpus(reader, run)
    verdicts_s = reader.seconds(analysis.WORKLOAD_BOTTLENECK)
    nodes = {reader.node(source) for source in run.intervals_s}
    rows = [row for row in _rows(prometheus, run, period, progress) if row.key.name in nodes]
    cards, shares, interval_s = gpus.summarise(), _shares(verdicts_s), min(run.intervals_s.values())

    has_gpus = cards or any(row.gpu_energy_joules for row in rows)

    def total(figure: str) -> float | None:
        values = [getattr(row, figure) for row in rows if has_gpus or not figure.startswith("gpu")]
        known = [value for value in values if value is not None]
        return sum(known) if known and (len(known) == len(values) or figure == "gpu_energy_joules") else None

    kills = total("oom_kills")
    report = Report(
        kind=run.identity.kind,
        workload=run.identity.workload,
        cluster=run.identity.cluster or None,
        user=run.info.user or None,
        account=run.info.account or None,
        partition=run.info.partition or None,
        array_id=run.info.array_id or None,
        nodes=sorted(nodes),
        state=run.state,
        start_s=run.start_s,
        end_s=run.end_s,
        duration_s=run.end_s - run.start_s + interval_s,
        start_was_seen=run.start_s - period.start_s > run.interval_s and not parts.began_unseen(),
        coverage=_coverage(reader, run, len(nodes)),
        gpu_hours=total("gpu_hours"),
        gpu_busy_hours=total("gpu_busy_hours"),
        gpu_idle_hours=total("gpu_idle_hours"),
        gpu_energy_joules=total("gpu_energy_joules"),
        cpu_hours=total("cpu_hours"),
        oom_kills=None if kills is None else round(kills),
        bottleneck=next(iter(shares), None),
        bottleneck_shares=shares,
        parts=parts.summarise({row.key.name or "": row.oom_kills for row in rows}),
        gpus=cards,
        notes=list(run.notes),
    )
    report.notes.extend([*_coverage_notes(report), *_missing_series_notes(report, rows)])
    return ReportWithSeries(advised(report), reader, parts, gpus, verdicts_s)


def _rows(prometheus: Prometheus, run: Run, period: Period, progress: Callable[[float], None]) -> Sequence[Row]:
    """Account from the scrape before the run to the one after, so that its first readings count."""
    margin_s = 1.1 * run.interval_s
    around = Period(max(period.start_s, run.start_s - margin_s), min(period.end_s, run.lingered_s + margin_s / 2))
    cluster, kind, name = run.identity
    with suppress(NoSeries):
        return account(
            prometheus, around, "node", cluster=cluster, workload=(kind, name), progress=lambda s: progress((1 + s) / 2)
        ).rows
    return []


def _shares(verdicts_s: SeriesByKey) -> dict[str, float]:
    seconds: Counter[str] = Counter()
    for key, series in verdicts_s.items():
        seconds[key.detail] += round(sum(series.values()))
    return {bound: length_s / seconds.total() for bound, length_s in seconds.most_common() if length_s}


def _coverage(reader: Reader, run: Run, nodes: int) -> float:
    """Return the share of the run's time, on all its nodes, for which Prometheus has scrapes."""
    grid, seen_s = reader.coarse, dict[tuple[str, int], float]()
    lengths_s = {t: length for t, length in grid.lengths_s.items() if t - length < run.end_s}
    if len(lengths_s) > 1:  # it ended somewhere in the last
        del lengths_s[max(lengths_s)]
    for key, series in reader.seconds(run.presence_metric, grid).items():
        for time_s in series.keys() & lengths_s.keys():
            seen_s[key.node, time_s] = max(series[time_s], seen_s.get((key.node, time_s), 0))
    before_s = max(0, run.start_s - run.interval_s - grid.start_s)  # steps begin at a whole second
    return min(1, sum(seen_s.values()) / nodes / (sum(lengths_s.values()) - before_s))


def _coverage_notes(report: Report) -> Iterator[str]:
    if not report.start_was_seen:
        yield "It began before its first scrape in the period, so the totals lack its start. Try an earlier --from."
    if report.state == LOST:
        yield "The scrapes of its node stopped while it ran, so it may have gone on."
    if report.coverage < _FULL_COVERAGE:
        yield f"Only {percent(report.coverage)} of its time has data. GPU-hours, means and peaks are of that part."


def _missing_series_notes(report: Report, rows: Sequence[Row]) -> Iterator[str]:
    parts, gpus = report.parts, report.gpus
    lacks = {
        m.CPU: report.cpu_hours is None,
        m.MEMORY: all(part.memory_peak_bytes is None for part in parts),
        m.MEMORY_LIMIT: all(part.memory_limit_bytes is None for part in parts),
        m.CPU_LIMIT: all(part.cpu_limit_cores is None for part in parts),
        m.GPU_ALLOCATED: report.has_gpus and not gpus,
        m.OOM_KILLS: report.oom_kills is None,
        m.GPU_ENERGY: gpus and report.gpu_energy_joules is None,
        analysis.WORKLOAD_BOTTLENECK: report.bottleneck is None,
    }
    if names := [metric.name for metric, is_lacking in lacks.items() if is_lacking]:
        yield f"Prometheus lacks its {', '.join(names)}, so what comes from there is unknown."
    if any(part.node_cpus is None or part.node_memory_bytes is None for part in parts):
        yield "Prometheus lacks its node's RAM or CPUs, so a limit may be the node's size and not a request."
    if report.kind == POD:
        yield "A pod's limits are seen from its node, but its requests are not."
    if gpus and not any(gpu.allocated for gpu in gpus):
        yield f"Prometheus lacks its {m.GPU_ALLOCATED.name}, so a GPU that it held and never opened is not listed."
    if any(gpu.shared for gpu in gpus):
        yield "On a shared GPU, its hours held and busy are an equal share of the card's. Its rows have its own work."
    if any(gpu.busy_ratio is None for gpu in gpus):
        yield "Where busy is unknown, Prometheus has no reading of it, or none that tells its work from the others'."
    if any(row.estimated_gpu_hours for row in rows):
        yield "Its GPU-hours on MIG are an estimate, since no series says which instance it had."
