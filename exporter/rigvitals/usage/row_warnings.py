"""The warnings that say what the rows lack, and why."""

from collections.abc import Iterable, Iterator, Sequence

from rigvitals import units
from rigvitals.errors import printable
from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.usage.fleet import Fleet
from rigvitals.usage.ledger import UNOWNED
from rigvitals.usage.nodes import Node
from rigvitals.usage.period import Period
from rigvitals.usage.rows import Row, has_workloads
from rigvitals.usage.summaries import HEARTBEAT, HOLDS_ABOVE, OF_CARDS

_WORTH_SAYING = 0.005  # of the GPU-hours
_WORTH_SAYING_OF_A_ROW = 0.05
_HOLDERS = " or ".join(metric.name for metric in HOLDS_ABOVE)
_RESTART_S = 60  # of activity that a short job loses to a restart of the daemon
_MAX_NAMED = 3


def warnings(rows: Sequence[Row], fleet: Fleet, by: str, scraped: Period) -> list[str]:
    return [
        *_gaps(rows, fleet.sources.period, scraped),
        *_node_gaps(fleet.nodes, scraped),
        *_twins(fleet),
        *_unmeasured(rows),
        *_unmetered(rows, fleet),
        *_lacking_everywhere(rows, fleet, by),
        *_lacking_on_nodes(fleet),
    ]


def _some(names: Iterable[str]) -> str:
    found = sorted({printable(name[:130]) for name in names})
    return ", ".join(found[:_MAX_NAMED]) + f" and {len(found) - _MAX_NAMED:,} more" * (len(found) > _MAX_NAMED)


def _titles(nodes: Iterable[Node]) -> str:
    return _some(node.title for node in nodes)


def _gaps(rows: Sequence[Row], period: Period, scraped: Period) -> Iterator[str]:
    length_s = period.end_s - period.start_s
    for lacking_s, which in ((scraped.start_s - period.start_s, "first"), (period.end_s - scraped.end_s, "last")):
        if lacking_s > _WORTH_SAYING * length_s:
            yield f"Prometheus has no data for the {which} {units.span(lacking_s)} of the period, so no row has it"
    seen_s, missing_s = sum(row.totals.held_s for row in rows), sum(row.totals.missing_s for row in rows)
    if missing_s:
        yield (
            f"{missing_s / 3600:,.2f} GPU-hours ({100 * missing_s / (seen_s + missing_s):.1f} %) are in no row: their "
            "nodes were not scraped, did not list their workloads, or were not in the fleet; see the coverage"
        )


def _node_gaps(nodes: Sequence[Node], scraped: Period) -> Iterator[str]:
    if missing_s := sum(gap.end_s - gap.start_s for node in nodes for gap in node.gaps):
        yield (
            f"{missing_s / 3600:,.2f} node-hours are missing, on {_titles(node for node in nodes if node.gaps)}: a "
            "workload that ended in a gap lacks the CPU time, energy and kills of that gap; see the coverage"
        )
    absences = [  # those of a node with GPUs are among the missing GPU-hours
        (node, length_s)
        for node in nodes
        for length_s in (node.first_s - scraped.start_s, scraped.end_s - node.last_s)
        if length_s > node.gap_s and node.shows_every_scrape and node.metrics.isdisjoint(OF_CARDS)
    ]
    if absences:
        yield (
            f"{sum(length_s for _, length_s in absences) / 3600:,.2f} node-hours lie before the first scrape or after "
            f"the last of {_titles(node for node, _ in absences)}: not in the fleet then, or not scraped"
        )
    if unclear := [node for node in nodes if node.silences and not node.shows_every_scrape]:
        yield (
            f"Prometheus has no {HEARTBEAT.name} from {_titles(unclear)}, so time without workloads there cannot be "
            "told from missed scrapes, and the coverage may be too high"
        )


def _twins(fleet: Fleet) -> Iterator[str]:
    twins = fleet.sources.twins
    if twins.same:
        names = _some(f"{twin.title} as {node.title}" for node, twin in twins.same)
        yield f"targets with the same GPUs at the same time count as one node: {names}; give them the same labels"
    if twins.different:
        names = _some(f"{node.title} with {twin.title}" for node, twin in twins.different.values())
        yield f"targets that share a GPU's UUID count as two nodes from when their series differ: {names}"


def _unmeasured(rows: Sequence[Row]) -> Iterator[str]:
    held = [row.totals for row in rows if row.key != UNOWNED]
    held_s, measured_s = sum(each.held_s for each in held), sum(each.measured_s for each in held)
    in_a_row = any(
        each.held_s - each.measured_s > max(_WORTH_SAYING_OF_A_ROW * each.held_s, _RESTART_S * bool(each.measured_s))
        for each in held
    )
    if in_a_row or held_s - measured_s > _WORTH_SAYING * held_s:
        yield (
            f"{(held_s - measured_s) / 3600:,.2f} held GPU-hours count as neither busy nor idle: they have no "
            f"{gpu.BUSY.name} and no other reading of activity"
        )
    for free in (row.totals for row in rows if row.key == UNOWNED and row.totals.measured_s):
        if (unread_s := free.held_s - free.measured_s) > _WORTH_SAYING_OF_A_ROW * free.held_s:
            yield f"{unread_s / 3600:,.2f} unowned GPU-hours have no reading of activity, and are neither busy nor idle"
    if estimated_s := sum(each.estimated_s for each in held):
        yield (
            f"{estimated_s / 3600:,.2f} GPU-hours on MIG are an estimate: no {workloads.GPU_INSTANCE.name} says "
            "which instance was whose, so each holder has one of the mean size"
        )


def _unmetered(rows: Sequence[Row], fleet: Fleet) -> Iterator[str]:
    """Yield which GPUs have no energy, unless none has any: another warning says that."""
    named, unowned = [row for row in rows if row.key != UNOWNED], [row for row in rows if row.key == UNOWNED]
    for own, kind, metric in ((named, "held", workloads.GPU_ENERGY), (unowned, "unowned", gpu.ENERGY)):
        lacking = [row for row in own if row.unmetered_gpu_hours]
        if lacking and (metric in fleet.found or any(row.gpu_energy_joules is not None for row in lacking)):
            nodes = _titles(node for row in lacking for node, _ in row.totals.unmetered_s)
            words = f"{sum(row.unmetered_gpu_hours for row in lacking):,.2f} {kind} GPU-hours on {nodes} have no "
            words += f"{metric.name}, so their energy is unknown" if kind == "held" else "known energy"
            if partial := [row for row in lacking if row.gpu_energy_joules is not None]:
                names = _some("(unowned)" if row.key == UNOWNED else row.key.name or "(no name)" for row in partial)
                words += f"; the energy and its cost are only what was measured for {names}"
            yield words


def _lacking_everywhere(rows: Sequence[Row], fleet: Fleet, by: str) -> Iterator[str]:
    """Yield why figures are unknown."""
    needs = [
        (tuple(HOLDS_ABOVE), _HOLDERS, "no GPU-hour has an owner"),
        (tuple(OF_CARDS), gpu.UP.name, "the GPU-hours that nobody held are unknown"),
        ((gpu.ENERGY, workloads.UNOWNED_ENERGY), gpu.ENERGY.name, "the unowned energy is unknown"),
        ((workloads.CPU,), workloads.CPU.name, "CPU-hours are unknown"),
        ((workloads.OOM_KILLS,), workloads.OOM_KILLS.name, "out-of-memory kills are unknown"),
    ]
    if any(row.gpu_energy_joules is None for row in rows if row.key != UNOWNED):
        needs.insert(2, ((workloads.GPU_ENERGY,), workloads.GPU_ENERGY.name, "the workloads' energy is unknown"))
    if by in ("user", "account", "partition"):
        needs.append(((workloads.INFO,), workloads.INFO.name, f"no workload's {by} is known"))
    if by == "model":
        needs.append(((gpu.INFO,), gpu.INFO.name, "no GPU's model is known"))
    for metrics, name, result in needs:
        if fleet.found.isdisjoint(metrics):
            yield f"Prometheus has no {name} in the period, so {result}"


def _lacking_on_nodes(fleet: Fleet) -> Iterator[str]:
    """Yield what some nodes lack and others have. A row that was on both kinds has only what was measured."""
    for metric, figure in ((workloads.CPU, "CPU-hours"), (workloads.OOM_KILLS, "out-of-memory kills")):
        nodes = [node for node in fleet.nodes if has_workloads(node) and metric not in node.metrics]
        if nodes and metric in fleet.found:
            yield f"Prometheus has no {metric.name} from {_titles(nodes)}, so the {figure} there are in no row"
    if fleet.without_holders and not fleet.found.isdisjoint(HOLDS_ABOVE):
        nodes_named = _titles(fleet.without_holders)
        yield f"Prometheus has no {_HOLDERS} from {nodes_named}, so the GPU-hours there are in no row"
    unlisted = [card.node for card in fleet.cards.values() if not card.is_listed]
    if unlisted and not fleet.found.isdisjoint(OF_CARDS):
        yield f"Prometheus has no {gpu.UP.name} from {_titles(unlisted)}, so the unowned row lacks the GPUs there"
