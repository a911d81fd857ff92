"""Who used the GPUs in a period: the rows, and what they lack."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rigvitals.metrics.catalog import workloads
from rigvitals.metrics.model import Metric
from rigvitals.usage import counters
from rigvitals.usage.billing import Step
from rigvitals.usage.fetching import Fetcher, Source, equal_to, one_of
from rigvitals.usage.fleet import Fleet
from rigvitals.usage.ledger import Ledger, Totals
from rigvitals.usage.nodes import Node
from rigvitals.usage.period import Period
from rigvitals.usage.prometheus import Prometheus, QueryError
from rigvitals.usage.row_warnings import warnings
from rigvitals.usage.rows import Row, named_rows, node_coverage, unowned_row
from rigvitals.usage.summaries import HOLDS_ABOVE, summarise

__all__ = ["Accounts", "NoSeries", "Row", "account"]


class NoSeries(QueryError):
    """Prometheus has nothing of the daemon's for the period."""


@dataclass(frozen=True)
class Accounts:
    by: str
    period: Period
    rows: Sequence[Row]  # the largest waste first, and the unowned row last
    warnings: Sequence[str]
    steps: Sequence[Step]
    coverage: float  # of all the rows


def account(
    prometheus: Prometheus,
    period: Period,
    by: str,
    *,
    cluster: str | None = None,
    workload: tuple[str, str] | None = None,
    progress: Callable[[float], None] = lambda _: None,
    window_s: int | None = None,
) -> Accounts:
    """Return a row for each value of `by`, which is one of `ledger.LABELS`. Raise NoSeries rather than give zeros.

    With `workload`, a kind and a name, only its nodes are read, and the rows have only its use.
    """
    window_s = window_s or (3600 if period.end_s - period.start_s > 43_200 else 600)
    ends_s = range((int(period.start_s // window_s) + 1) * window_s, math.ceil(period.end_s) + window_s, window_s)
    matchers = [] if cluster is None else [equal_to("cluster", cluster)]
    if workload:
        matchers.append(one_of("instance", _instances(Fetcher(prometheus, matchers, window_s), ends_s, workload)))
    fetcher, ledger = Fetcher(prometheus, matchers, window_s), Ledger(by, workload)
    fleet = Fleet(fetcher, period, ledger, plots_rows=by != "workload")
    for done, window in enumerate(summarise(fetcher, ends_s), 1):
        fleet.read(window)
        progress(done / len(ends_s))
    if seen := fleet.sources.scraped:
        seen = Period(max(period.start_s, seen.start_s), min(period.end_s, seen.end_s))
        fleet.finish(seen)
    if not seen or not (ledger.rows or (not workload and any(each.held_s for each in ledger.unowned.values()))):
        where = "" if cluster is None else f" with the label cluster={cluster!r}"
        raise NoSeries(
            f"Prometheus has no series of GPUs or workloads{where} in that period; "
            "check that it scrapes rigvitals, and that --from and --to are within its retention"
        )
    fleet.without_holders = _without_holders(fetcher, ends_s, fleet)
    return _accounts(fleet, by, seen, with_unowned=not workload)


def _accounts(fleet: Fleet, by: str, scraped: Period, with_unowned: bool) -> Accounts:
    period = fleet.sources.period
    reach = (scraped.end_s - scraped.start_s) / (period.end_s - period.start_s)
    rows = named_rows(fleet, by, reach, with_unowned)
    if with_unowned:
        rows.append(unowned_row(fleet, reach))
    whole = Totals(sum(row.totals.held_s for row in rows), missing_s=sum(row.totals.missing_s for row in rows))
    coverage = reach * min(whole.coverage, node_coverage(fleet.nodes))
    return Accounts(by, period, rows, warnings(rows, fleet, by, scraped), fleet.steps, coverage)


def _instances(fetcher: Fetcher, ends_s: Sequence[int], workload: tuple[str, str]) -> set[str]:
    own = map(equal_to, ("kind", "workload"), workload)
    metrics = (workloads.INFO, *HOLDS_ABOVE, workloads.CPU, workloads.GPU_ENERGY)
    if not (found := _targets(fetcher, ends_s, metrics, *own)):
        raise NoSeries(f"Prometheus has no series of {workload[1]!r} in that period; check the name, --from and --to")
    return {source.instance for source in found}


def _without_holders(fetcher: Fetcher, ends_s: Sequence[int], fleet: Fleet) -> set[Node]:
    """Return the nodes whose workloads used energy, though no series could say that any held a GPU."""
    used = {card.node for card in fleet.cards.values() if card.counted.get(counters.ENERGY.figure)}
    of = fleet.sources.nodes.of
    if nodes := {node for node in used if node.metrics.isdisjoint(HOLDS_ABOVE)}:
        # The summaries leave out memory that is too little to hold a GPU, such as a display server's.
        instances = one_of("instance", (source.instance for source, node in of.items() if node in nodes))
        nodes -= {of[s] for s in _targets(fetcher, ends_s, [workloads.GPU_MEMORY], instances) if s in of}
    return nodes


def _targets(fetcher: Fetcher, ends_s: Sequence[int], metrics: Iterable[Metric], *matchers: str) -> set[Source]:
    """Return the targets that have any such series in the period."""
    found: set[Source] = set()
    for metric in metrics:
        for at in range(0, len(ends_s), 1000):
            for summary in fetcher.summaries("count_over_time({window})", metric, ends_s[at : at + 1000], *matchers):
                found |= {origin.source for origin in summary}
    return found
