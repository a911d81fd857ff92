"""From a name to one run of one workload, with queries that read only its own series."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import median
from typing import NamedTuple

from rigvitals.collectors.workloads.recent import LINGER_S
from rigvitals.errors import InputError
from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Gauge, Metric
from rigvitals.system.cgroup_paths import CONTAINER, POD, PROCESS, SLURM
from rigvitals.usage.fetching import Fetcher, Origin, Samples, Source, equal_to, one_of
from rigvitals.usage.period import Period, spell
from rigvitals.usage.prometheus import Prometheus
from rigvitals.usage.workload.report import FINISHED, LOST, RUNNING

_UP = Gauge("up", "Prometheus' own word on whether a scrape succeeded.")
_WHILE_RUNNING = (m.MEMORY, m.CPU_LIMIT, m.GPU_ALLOCATED, m.GPU_MEMORY)  # these go at once when a workload ends
# Any of these gives a workload a row in the fleet's table. The first that Prometheus has is searched.
_PRESENCE_METRICS = (m.INFO, m.MEMORY, m.CPU, m.GPU_ALLOCATED, m.GPU_MEMORY, m.GPU_ENERGY, m.OOM_KILLS)
_STEP_S, _STEPS_AT_ONCE = 300, 10_000
_ASSUMED_INTERVAL_S, _LAG_S = 15, 60  # the second is how long a sample may take to reach a remote store
_MAX_NAME, _MAX_LISTED, _MAX_GAPS = 400, 5, 20
_PRESENT = "count by (cluster, kind, workload, uid) (count_over_time({window}))"


class Identity(NamedTuple):
    cluster: str
    kind: str
    workload: str

    @property
    def matchers(self) -> list[str]:
        return list(map(equal_to, self._fields, self))


class _Span(NamedTuple):
    """The ends of the first and of the last step in which a run was seen."""

    first_s: int
    last_s: int
    uid: str = ""


@dataclass(frozen=True)
class Run:
    identity: Identity
    presence_metric: Metric  # which every scrape has while it runs
    info: m.WorkloadInfo
    start_s: float
    end_s: float
    lingered_s: float  # until when its totals were shown
    state: str
    intervals_s: dict[Source, float]  # of each target that showed it
    notes: list[str]

    @property
    def interval_s(self) -> float:
        return max(self.intervals_s.values())

    @property
    def target_matchers(self) -> list[str]:
        return [equal_to("cluster", self.identity.cluster), one_of("instance", (s.instance for s in self.intervals_s))]


def find_run(prometheus: Prometheus, period: Period, name: str, cluster: str | None) -> Run:
    """Return the last run in the period of the one workload that has this name."""
    if not name.strip() or len(name) > _MAX_NAME or not name.isprintable():
        raise InputError("--workload is not a name; give a Slurm job id, namespace/pod, a pod's name, or kind/name")
    within = [] if cluster is None else [equal_to("cluster", cluster)]
    for presence_metric in _PRESENCE_METRICS:
        if found := _candidates(Fetcher(prometheus, within, _STEP_S), period, presence_metric, name):
            break
    else:
        where = "" if cluster is None else f" with cluster={cluster!r}"
        raise InputError(
            f"no workload {name!r}{where} in Prometheus at {prometheus.url} from {spell(period.start_s)} to "
            f"{spell(period.end_s)}; give the whole name or job id, or an earlier --from"
        )
    if len(found) > 1:
        raise InputError(f"{name!r} names {len(found)} workloads; choose one: {_choices(list(found))}")
    ((identity, seen),) = found.items()
    fetcher = Fetcher(prometheus, identity.matchers, _STEP_S)
    *earlier, last = _pod_runs(seen) if identity.kind == POD else _job_runs(fetcher, presence_metric, seen)
    notes = [_earlier_runs_note(earlier)] if earlier else []
    return _measured(prometheus, identity, presence_metric, last, period, notes)


def _spellings(name: str) -> Iterator[list[list[str]]]:
    """Yield the ways to read a name, each as alternative matchers. The first that finds something counts."""
    kind, _, rest = name.partition("/")
    if rest and kind in (POD, SLURM, CONTAINER, PROCESS):
        yield [[equal_to("kind", kind), *matchers] for matchers in _named(rest)]
    yield _named(name)


def _named(name: str) -> list[list[str]]:
    ways = [[equal_to("workload", name)]]
    if "/" not in name:  # the label `pod` may be a target's own
        ways.append([equal_to("kind", POD), one_of("workload", [name]).replace('"', '"[^/]+/', 1)])
        ways.append([equal_to("kind", POD), equal_to("uid", name)])
    if re.fullmatch(r"\d+_\d+", name):
        ways.append([equal_to("array_id", name)])
    return ways


def _steps_s(start_s: float, end_s: float) -> range:
    """Return the ends of the steps that cover a time."""
    last_s = math.ceil(end_s)
    return range(last_s - (math.ceil((last_s - start_s) / _STEP_S) - 1) * _STEP_S, last_s + 1, _STEP_S)


def _candidates(
    fetcher: Fetcher, period: Period, presence_metric: Metric, name: str
) -> dict[Identity, list[tuple[int, str]]]:
    """Return the steps in which each workload of that name was seen, each with a UID."""
    ends_s = _steps_s(*period)
    found: dict[Identity, list[tuple[int, str]]] = {}
    for ways in _spellings(name):
        for matchers in ways:
            for at in range(0, len(ends_s), _STEPS_AT_ONCE):
                some_s = ends_s[at : at + _STEPS_AT_ONCE]
                for end_s, summary in zip(
                    some_s, fetcher.summaries(_PRESENT, presence_metric, some_s, *matchers), strict=True
                ):
                    for origin in summary:
                        identity = Identity(origin.source.cluster, *origin.workload)
                        found.setdefault(identity, []).append((end_s, origin.labels.get("uid", "")))
        if found:
            break
    return found


def _choices(identities: Sequence[Identity]) -> str:
    in_clusters = len({identity.cluster for identity in identities}) > 1
    flags = [
        f"--workload {kind}/{workload}" + f" --cluster {cluster or repr('')}" * in_clusters
        for cluster, kind, workload in sorted(identities)
    ]
    return ", ".join(flags[: 2 * _MAX_LISTED]) + ", and more" * (len(flags) > 2 * _MAX_LISTED)


def _pod_runs(seen: Sequence[tuple[int, str]]) -> list[_Span]:
    """Return the pods that had this name. One has no UID while it holds a GPU and has yet to start."""
    spans: dict[str, _Span] = {}
    for end_s, uid in sorted([step for step in seen if step[1]] or seen):
        spans[uid] = _Span(spans[uid].first_s if uid in spans else end_s, end_s, uid)
    return sorted(spans.values(), key=lambda span: (span.last_s, span.first_s))


def _job_runs(fetcher: Fetcher, presence_metric: Metric, seen: Sequence[tuple[int, str]]) -> list[_Span]:
    """Return a job's runs. A gap is only lost scrapes if a node's count of CPU time goes on after it."""
    steps_s = sorted({end_s for end_s, _ in seen})
    gaps = [(before, after) for before, after in pairwise(steps_s) if after - before > _STEP_S]

    def counts(end_s: int, choose: Callable[[list[float]], float]) -> dict[str, float]:
        found = fetcher.samples(m.CPU, end_s - _STEP_S, end_s, equal_to("mode", "user"))
        if not found:
            return {
                o.source.node or o.source.instance: 0
                for o, _ in fetcher.samples(presence_metric, end_s - _STEP_S, end_s)
            }
        return {o.source.node or o.source.instance: choose([value for _, value in points]) for o, points in found}

    spans, first_s = [], steps_s[0]
    for before_s, after_s in gaps[-_MAX_GAPS:]:
        before, after = counts(before_s, max), counts(after_s, min)
        if not any(after[node] >= before[node] for node in before.keys() & after.keys()):
            spans.append(_Span(first_s, before_s))
            first_s = after_s
    return [*spans, _Span(first_s, steps_s[-1])]


def _earlier_runs_note(earlier: Sequence[_Span]) -> str:
    """Pods of one name may overlap, so they are chosen by their UIDs."""
    ways = [
        f"--workload {uid} (until about {spell(last_s)})" if uid else f"--to {spell(last_s)[:-4].replace(' ', 'T')}Z"
        for _, last_s, uid in earlier[::-1][:_MAX_LISTED]
    ]
    last = f"This is the last of {len(earlier) + 1} runs of that name in the period"
    return f"{last}. For an earlier one, give {', or '.join(ways)}."


def _measured(
    prometheus: Prometheus, identity: Identity, presence_metric: Metric, span: _Span, period: Period, notes: list[str]
) -> Run:
    """Find a run's start and end to the scrape, its targets, and whether it has ended."""
    fetcher = Fetcher(prometheus, identity.matchers, _STEP_S)
    own = [equal_to("uid", span.uid)] if span.uid else []

    def near(end_s: float, metric: Metric, *matchers: str) -> Samples:
        low_s, high_s = max(period.start_s, span.first_s - _STEP_S), min(period.end_s, span.last_s)
        found = fetcher.samples(metric, max(low_s, end_s - 2 * _STEP_S), min(high_s, end_s + _STEP_S), *matchers)
        return [(o, kept) for o, points in found if (kept := [p for p in points if low_s <= p[0] <= high_s])]

    edges = near(span.first_s, presence_metric, *own) + near(span.last_s, presence_metric, *own)
    if not edges:
        raise InputError(f"{identity.workload!r} ended just before {spell(period.start_s)}; give an earlier --from")
    start_s, lingered_s = min(points[0][0] for _, points in edges), max(points[-1][0] for _, points in edges)
    shown = _shown_between(prometheus, identity, presence_metric, own, Period(start_s, lingered_s))
    intervals_s = _intervals_s(edges, [origin.source for origin in shown])
    at = one_of("instance", (source.instance for source in intervals_s))
    living = [t for metric in _WHILE_RUNNING for _, points in near(span.last_s, metric, at) for t, _ in points]
    end_s = max((t for t in living if start_s <= t <= lingered_s), default=lingered_s)
    ups = Fetcher(prometheus, [equal_to("cluster", identity.cluster), at], _STEP_S)
    state = _state(ups, end_s, lingered_s, max(intervals_s.values()), period)
    info = m.WorkloadInfo()
    for origin in [*shown, *(origin for origin, _ in edges)]:
        info = info.completed_by(m.WorkloadInfo(*map(origin.own, m.WorkloadInfo._fields)))
    return Run(identity, presence_metric, info, start_s, end_s, lingered_s, state, intervals_s, notes)


def _shown_between(
    prometheus: Prometheus, identity: Identity, presence_metric: Metric, own: Sequence[str], run: Period
) -> list[Origin]:
    """Return the series of the whole run, since a node may have no data at its start and its end."""
    first_s, length_s = math.ceil(run.start_s), int(run.end_s - run.start_s)
    if length_s < _STEP_S:
        return []
    step_s = length_s // math.ceil(length_s / 3600)
    fetcher, ends_s = (
        Fetcher(prometheus, identity.matchers, step_s),
        range(first_s + step_s, first_s + length_s + 1, step_s),
    )
    return list(dict.fromkeys(chain(*fetcher.summaries("count_over_time({window})", presence_metric, ends_s, *own))))


def _state(ups: Fetcher, end_s: float, lingered_s: float, interval_s: float, period: Period) -> str:
    """Totals linger for a while after an end. What is shown for longer is a pod that waits to restart a container."""
    if interval_s / 2 < lingered_s - end_s <= LINGER_S + 2 * interval_s:
        return FINISHED
    if period.end_s - lingered_s <= 2 * interval_s + _LAG_S:
        return RUNNING
    scrapes = [point for _, points in ups.samples(_UP, end_s - 1, end_s + 3 * interval_s) for point in points]
    return LOST if scrapes and not any(up for time_s, up in scrapes if time_s > end_s + interval_s / 2) else FINISHED


def _intervals_s(edges: Samples, others: Sequence[Source]) -> dict[Source, float]:
    steps_s: dict[Source, list[float]] = {source: [] for source in others}
    for origin, points in edges:
        steps_s.setdefault(origin.source, []).extend(b[0] - a[0] for a, b in pairwise(points))
    known = {source: median(steps) for source, steps in steps_s.items() if steps}
    return {source: known.get(source, max(known.values(), default=_ASSUMED_INTERVAL_S)) for source in steps_s}
