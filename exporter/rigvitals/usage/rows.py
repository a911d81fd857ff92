"""Turns the ledger's totals into rows, in which a figure that was not measured is None and never 0."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rigvitals.metrics.catalog import workloads
from rigvitals.usage import counters
from rigvitals.usage.fleet import Fleet
from rigvitals.usage.ledger import UNOWNED, RowKey, Totals
from rigvitals.usage.nodes import Node
from rigvitals.usage.period import Period
from rigvitals.usage.summaries import HOLDS_ABOVE, OF_CARDS

_OF_WORKLOADS = (workloads.INFO, workloads.CPU, workloads.GPU_ENERGY, *HOLDS_ABOVE)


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
    unmetered_gpu_hours: float
    totals: Totals
    unowned_gpu_hours: float | None = None  # by node and by model, its part of the unowned row


def named_rows(fleet: Fleet, by: str, reach: float, with_unowned: bool) -> list[Row]:
    """Return the rows of the workloads, the largest waste first. `reach` is the part of the period that has scrapes."""
    ledger, empty_s = fleet.ledger, dict[RowKey, float]()
    for (node, model), totals in ledger.unowned.items() if with_unowned else ():
        if key := ledger.row_of_card(node, model):
            ledger.rows.setdefault(key, Totals()).nodes.add(node)
            if _knows_unowned(node, fleet):
                empty_s[key] = empty_s.get(key, 0) + totals.held_s
    rows = []
    for key, totals in ledger.rows.items():
        of_nodes = _run_coverage(totals, fleet.sources.period) if by == "workload" else node_coverage(totals.nodes)
        row = _row(key, totals, fleet, reach * min(totals.coverage, of_nodes))
        if with_unowned and by in ("node", "model"):
            knows = key in empty_s or row.gpu_hours == 0 or all(_knows_unowned(n, fleet) for n in totals.nodes)
            row = replace(row, unowned_gpu_hours=empty_s.get(key, 0) / 3600 if knows else None)
        rows.append(row)
    rows.sort(key=lambda row: (-(row.gpu_idle_hours or 0), -(row.gpu_hours or 0), -(row.cpu_hours or 0), row.key))
    return rows


def unowned_row(fleet: Fleet, reach: float) -> Row:
    totals, energies = Totals(), []
    for (node, model), own in fleet.ledger.unowned.items():
        if node not in fleet.without_holders:
            totals.add(own, model)
    unmetered = {key for row in fleet.ledger.rows.values() for key in row.unmetered_s}
    for key, card in fleet.cards.items():
        whole, shares = card.counted.get(counters.CARD_ENERGY.figure), card.counted.get(counters.ENERGY.figure)
        if whole is not None and (shares is not None or key not in unmetered):
            energies.append(max(0, whole - (shares or 0)))
        elif (rest := card.counted.get(counters.UNOWNED_ENERGY.figure)) is not None:
            energies.append(rest)
        elif card.unowned_s > card.node.gap_s and card.node not in fleet.without_holders:
            totals.unmetered_s[key] = card.unowned_s
    row = _row(UNOWNED, totals, fleet, reach * totals.coverage)
    row = replace(row, gpu_energy_joules=sum(energies) if energies else None, cpu_hours=None, oom_kills=None)
    if not any(_knows_unowned(node, fleet) for node in fleet.nodes):
        return replace(row, gpu_hours=None, gpu_busy_hours=None, gpu_idle_hours=None)
    return row


def node_coverage(nodes: Iterable[Node]) -> float:
    """Return for how much of the time between their first scrapes and their last these nodes were scraped."""
    seen = [node for node in nodes if node.last_s > node.first_s]
    missing_s = sum(gap.end_s - gap.start_s for node in seen for gap in node.gaps)
    return 1 - missing_s / sum(node.last_s - node.first_s for node in seen) if missing_s else 1


def has_workloads(node: Node) -> bool:
    return not node.metrics.isdisjoint(_OF_WORKLOADS)


def _run_coverage(totals: Totals, period: Period) -> float:
    """Return a workload's coverage on its nodes. It lacks the gaps in its run, and half of one at either end."""
    seen_s = missing_s = 0.0
    for node, run in totals.runs.items():
        start_s = max(period.start_s, run.start_s - node.interval_s / 2)
        end_s = min(period.end_s, run.end_s + node.interval_s / 2)
        seen_s += max(0, end_s - start_s)
        for gap in node.gaps:
            if start_s < gap.start_s and gap.end_s < end_s:
                seen_s -= gap.end_s - gap.start_s
                missing_s += gap.end_s - gap.start_s
            elif min(abs(gap.start_s - end_s), abs(gap.end_s - start_s)) < node.interval_s / 2:
                missing_s += (gap.end_s - gap.start_s) / 2
    return seen_s / (seen_s + missing_s) if missing_s else 1


def _knows_unowned(node: Node, fleet: Fleet) -> bool:
    return not node.metrics.isdisjoint(OF_CARDS) and node not in fleet.without_holders


def _row(key: RowKey, totals: Totals, fleet: Fleet, coverage: float) -> Row:
    knows_holders = not fleet.found.isdisjoint((*HOLDS_ABOVE, *OF_CARDS))
    if not totals.held_s and not totals.nodes.isdisjoint(fleet.without_holders):
        knows_holders = False
    busy_s, unmetered_s = min(totals.busy_s, totals.measured_s), sum(totals.unmetered_s.values())
    knows_busy = knows_holders and (totals.measured_s > 0 or not totals.held_s)
    is_metered = unmetered_s < totals.held_s - 1e-3 if totals.held_s else workloads.GPU_ENERGY in fleet.found
    cpu_s, kills = (_counted(kind, totals, fleet) for kind in (counters.CPU, counters.KILLS))
    return Row(
        key,
        gpu_hours=totals.held_s / 3600 if knows_holders else None,
        gpu_busy_hours=busy_s / 3600 if knows_busy else None,
        gpu_idle_hours=(totals.measured_s - busy_s) / 3600 if knows_busy else None,
        gpu_energy_joules=totals.counted.get(counters.ENERGY.figure, 0 if is_metered else None),
        cpu_hours=None if cpu_s is None else cpu_s / 3600,
        oom_kills=None if kills is None else round(kills),
        coverage=coverage,
        missing_gpu_hours=totals.missing_s / 3600,
        estimated_gpu_hours=totals.estimated_s / 3600,
        unmetered_gpu_hours=unmetered_s / 3600,
        totals=totals,
    )


def _counted(kind: counters.Kind, totals: Totals, fleet: Fleet) -> float | None:
    """Return a counter's rise. With no series, that is 0 only in the row of GPUs on which nothing ran."""
    if totals.counted or totals.held_s or kind.metric not in fleet.found:
        return totals.counted.get(kind.figure)
    return None if any(has_workloads(node) and kind.metric not in node.metrics for node in totals.nodes) else 0
