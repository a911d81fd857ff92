"""Who used the GPUs in a period: the rows, and what they lack."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rigvitals import units
from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.usage import counters
from rigvitals.usage.fetching import Fetcher, equal_to, one_of
from rigvitals.usage.fleet import Fleet, Step
from rigvitals.usage.ledger import UNOWNED, Ledger, RowKey, Totals
from rigvitals.usage.period import Period
from rigvitals.usage.prometheus import Prometheus, QueryError
from rigvitals.usage.survey import ACTIVITY, LEAST, PRESENCE, surveys

_WORTH_SAYING = 0.005  # of the GPU-hours
_HOLDERS = " or ".join(metric.name for metric in LEAST)


class NoSeries(QueryError):
    """Prometheus has nothing of the daemon's for the period."""


@dataclass(frozen=True)
class Row:
    """What is not known is None. docs/usage.md defines each figure."""

    key: RowKey
    gpu_hours: float | None
    gpu_busy_hours: float | None
    gpu_idle_hours: float | None
    gpu_energy_joules: float | None
    cpu_hours: float | None
    oom_kills: int | None
    coverage: float
    missing_gpu_hours: float
    estimated_gpu_hours: float
    totals: Totals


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
    for done, window in enumerate(surveys(fetcher, ends_s), 1):
        fleet.read(window)
        progress(done / len(ends_s))
    ledger.close(math.inf)
    unowned = ledger.unowned()
    if not (ledger.rows or (unowned.held_s and not workload)) or not fleet.scraped:
        where = "" if cluster is None else f" with the label cluster={cluster!r}"
        raise NoSeries(
            f"Prometheus has no series of GPUs or workloads{where} in that period; "
            "check that it scrapes rigvitals, and that --from and --to are within its retention"
        )
    scraped = Period(max(period.start_s, fleet.scraped.start_s), min(period.end_s, fleet.scraped.end_s))
    reach = (scraped.end_s - scraped.start_s) / (period.end_s - period.start_s)
    rows = [_row(key, totals, fleet, reach) for key, totals in ledger.rows.items()]
    rows.sort(key=lambda row: (-(row.gpu_idle_hours or 0), -(row.gpu_hours or 0), -(row.cpu_hours or 0), row.key))
    if not workload:
        rows.append(_unowned_row(unowned, fleet, scraped, reach))
    warnings = [*_gaps(rows, unowned, period, scraped), *_lacks(fleet, by)]
    everything = Totals()
    for row in rows:
        everything.add(row.totals, "")
    return Accounts(by, period, rows, warnings, fleet.steps, reach * everything.coverage)


def _instances(fetcher: Fetcher, ends_s: Sequence[int], workload: tuple[str, str]) -> set[str]:
    own, found = list(map(equal_to, ("kind", "workload"), workload)), set()
    for metric in (workloads.INFO, *LEAST, workloads.CPU):
        for at in range(0, len(ends_s), 1000):
            for summary in fetcher.summaries("count_over_time({window})", metric, ends_s[at : at + 1000], *own):
                found |= {origin.source.instance for origin in summary}
    if not found:
        raise NoSeries(f"Prometheus has no series of {workload[1]!r} in that period; check the name, --from and --to")
    return found


def _row(key: RowKey, totals: Totals, fleet: Fleet, reach: float) -> Row:
    knows_holders = not fleet.found.isdisjoint(LEAST) or not fleet.found.isdisjoint(PRESENCE)
    busy_s = min(totals.busy_s, totals.measured_s)
    knows_busy = knows_holders and (totals.measured_s > 0 or not totals.held_s)
    energy = totals.counted.get(counters.ENERGY.figure, 0 if workloads.GPU_ENERGY in fleet.found else None)
    cpu_s, kills = totals.counted.get(counters.CPU.figure), totals.counted.get(counters.KILLS.figure)
    if _lacks_holders(fleet):
        knows_holders = knows_busy = False
    return Row(
        key,
        gpu_hours=totals.held_s / 3600 if knows_holders else None,
        gpu_busy_hours=busy_s / 3600 if knows_busy else None,
        gpu_idle_hours=(totals.measured_s - busy_s) / 3600 if knows_busy else None,
        gpu_energy_joules=energy,
        cpu_hours=None if cpu_s is None else cpu_s / 3600,
        oom_kills=None if kills is None else round(kills),
        coverage=reach * totals.coverage,
        missing_gpu_hours=totals.missing_s / 3600,
        estimated_gpu_hours=totals.estimated_s / 3600,
        totals=totals,
    )


def _lacks_holders(fleet: Fleet) -> bool:
    """Return whether workloads used GPUs, though no series says that any held one."""
    return fleet.found.isdisjoint(LEAST) and workloads.GPU_ENERGY in fleet.found


def _unowned_row(totals: Totals, fleet: Fleet, scraped: Period, reach: float) -> Row:
    energies = []
    knows_shares = workloads.GPU_ENERGY in fleet.found or fleet.found.isdisjoint(LEAST)
    for card in fleet.cards.values():
        if card.last_s > card.first_s:
            unseen_s = (card.first_s - scraped.start_s, scraped.end_s - card.last_s)
            totals.missing_s += sum(length_s for length_s in unseen_s if length_s > card.node.gap_s)
        if knows_shares and (whole := card.counted.get(counters.CARD_ENERGY.figure)) is not None:
            energies.append(max(0, whole - card.counted.get(counters.ENERGY.figure, 0)))
        elif (rest := card.counted.get(counters.UNOWNED_ENERGY.figure)) is not None:
            energies.append(rest)
    row = vars(_row(UNOWNED, totals, fleet, reach))
    row = row | {"gpu_energy_joules": sum(energies) if energies else None}
    if fleet.found.isdisjoint((*PRESENCE, *ACTIVITY)):
        row |= dict.fromkeys(("gpu_hours", "gpu_busy_hours", "gpu_idle_hours"))
    return Row(**row)


def _gaps(rows: Sequence[Row], unowned: Totals, period: Period, scraped: Period) -> Iterator[str]:
    length_s = period.end_s - period.start_s
    for lacking_s, which in ((scraped.start_s - period.start_s, "first"), (period.end_s - scraped.end_s, "last")):
        if lacking_s > _WORTH_SAYING * length_s:
            yield f"Prometheus has no data for the {which} {units.span(lacking_s)} of the period, so no row has it"
    totals = [row.totals for row in rows]
    seen_s, missing_s = sum(each.held_s for each in totals), sum(each.missing_s for each in totals)
    if missing_s:
        yield (
            f"{missing_s / 3600:,.2f} GPU-hours ({100 * missing_s / (seen_s + missing_s):.1f} %) are in no row: their "
            "nodes were not scraped, did not list their workloads, or were not in the fleet; see the coverage"
        )
    held = [each for each in totals if each is not unowned]
    held_s, measured_s = sum(each.held_s for each in held), sum(each.measured_s for each in held)
    if held_s - measured_s > _WORTH_SAYING * held_s:
        yield (
            f"{(held_s - measured_s) / 3600:,.2f} held GPU-hours count as neither busy nor idle: they have no "
            f"{gpu.BUSY.name} and no other reading of activity"
        )
    if estimated_s := sum(each.estimated_s for each in held):
        yield (
            f"{estimated_s / 3600:,.2f} GPU-hours on MIG are an estimate: no {workloads.GPU_INSTANCE.name} says "
            "which instance was whose, so each holder has one of the mean size"
        )


def _lacks(fleet: Fleet, by: str) -> Iterator[str]:
    """Yield why figures are unknown."""
    needs = [
        (tuple(LEAST), _HOLDERS, "no GPU-hour has an owner"),
        ((*PRESENCE, *ACTIVITY), gpu.UP.name, "the GPU-hours that nobody held are unknown"),
        ((workloads.GPU_ENERGY,), workloads.GPU_ENERGY.name, "the workloads' energy is unknown"),
        ((gpu.ENERGY, workloads.UNOWNED_ENERGY), gpu.ENERGY.name, "the unowned energy is unknown"),
        ((workloads.CPU,), workloads.CPU.name, "CPU-hours are unknown"),
        ((workloads.OOM_KILLS,), workloads.OOM_KILLS.name, "out-of-memory kills are unknown"),
    ]
    if by in ("user", "account", "partition"):
        needs.append(((workloads.INFO,), workloads.INFO.name, f"no workload's {by} is known"))
    if by == "model":
        needs.append(((gpu.INFO,), gpu.INFO.name, "no GPU's model is known"))
    for metrics, name, result in needs:
        if fleet.found.isdisjoint(metrics):
            yield f"Prometheus has no {name} in the period, so {result}"
