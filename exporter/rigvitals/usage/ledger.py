"""What each workload has used, summed into rows once it has ended, so that memory does not grow with the period."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rigvitals.metrics.catalog.workloads import WorkloadInfo
from rigvitals.system.cgroup_paths import POD, SLURM
from rigvitals.usage.fetching import Origin
from rigvitals.usage.nodes import Node
from rigvitals.usage.period import Period
from rigvitals.usage.summaries import OF_CARDS

LABELS = ("namespace", "user", "account", "partition", "workload", "node", "model", "cluster")
_OWNER_LABELS = ("user", "account", "partition")


@dataclass(slots=True)
class Totals:
    """Times are seconds of one whole GPU."""

    held_s: float = 0
    measured_s: float = 0  # of `held_s`, with a reading of how busy the GPU was
    busy_s: float = 0
    missing_s: float = 0
    estimated_s: float = 0  # of `held_s`, on a MIG instance of unknown size
    counted: dict[str, float] = field(default_factory=dict)  # by the counter's figure, once it has been seen
    held_by_model_s: dict[str, float] = field(default_factory=dict)
    idle_by_model_s: dict[str, float] = field(default_factory=dict)
    held_by_step_s: dict[int, float] = field(default_factory=dict)  # for plots
    gaps: set[Period] = field(default_factory=set)  # that `missing_s` is from
    unmetered_s: dict[tuple[Node, str], float] = field(default_factory=dict)  # of `held_s`, by GPU, of unknown energy
    nodes: set[Node] = field(default_factory=set)
    runs: dict[Node, Period] = field(default_factory=dict)  # from its first CPU reading on each node to its last

    @property
    def coverage(self) -> float:
        return self.held_s / (self.held_s + self.missing_s) if self.missing_s else 1

    def note_run(self, node: Node, start_s: float, end_s: float) -> None:
        before = self.runs.get(node)
        if not before or start_s < before.start_s or end_s > before.end_s:
            before = before or Period(start_s, end_s)
            self.runs[node] = Period(min(before.start_s, start_s), max(before.end_s, end_s))

    def add(self, other: "Totals", model: str) -> None:
        """Add what was used of one model of GPU."""
        if other.held_s:
            self.held_by_model_s[model] = self.held_by_model_s.get(model, 0) + other.held_s
            self.idle_by_model_s[model] = self.idle_by_model_s.get(model, 0) + other.measured_s - other.busy_s
        self.held_s += other.held_s
        self.measured_s += other.measured_s
        self.busy_s += other.busy_s
        self.missing_s += other.missing_s
        self.estimated_s += other.estimated_s
        self.gaps |= other.gaps
        self.nodes |= other.nodes
        for node, run in other.runs.items():
            self.note_run(node, *run)
        for name in ("counted", "held_by_step_s", "unmetered_s"):
            own = getattr(self, name)
            for key, value in getattr(other, name).items():
                own[key] = own.get(key, 0) + value


@dataclass(eq=False)
class Owner:
    """One workload, on all its nodes."""

    cluster: str
    kind: str
    name: str
    node: str  # only if its name means nothing beyond its node
    namespace: str
    info: WorkloadInfo = field(default_factory=WorkloadInfo)
    seen_s: float = 0
    models: dict[Node, str] = field(default_factory=dict)  # of its first GPU on each node, which its CPU time goes to


class RowKey(NamedTuple):
    """`name` is None for what nobody held, and empty for workloads that lack the label."""

    name: str | None
    cluster: str = ""
    kind: str = ""
    node: str = ""


UNOWNED = RowKey(None)


class Ledger:
    def __init__(self, by: str, only: tuple[str, str] | None) -> None:
        self._by = by
        self._only = only
        self.now_s = 0.0
        self.unowned: dict[tuple[Node, str], Totals] = {}  # by node and model
        self.rows: dict[RowKey, Totals] = {}
        self._owners: dict[tuple[str, tuple[str, str], str], Owner] = {}
        self._open: dict[tuple[Owner, Node, str], Totals] = {}

    def owner(self, node: Node, origin: Origin) -> Owner:
        kind, name = origin.workload
        key = (node.cluster, origin.workload, "" if kind in (POD, SLURM) else node.name)
        if not (owner := self._owners.get(key)):
            # A target's own `namespace` label may have taken the place of the pod's, or been given to a job.
            namespace = "" if kind != POD else name.partition("/")[0] if "/" in name else origin.own("namespace")
            owner = self._owners[key] = Owner(node.cluster, kind, name, key[2], namespace)
        owner.seen_s = self.now_s
        return owner

    def describe(self, node: Node, origin: Origin) -> None:
        owner = self.owner(node, origin)
        if self._by in _OWNER_LABELS and not getattr(owner.info, self._by):
            owner.info = WorkloadInfo(*map(origin.own, _OWNER_LABELS))

    def totals(self, owner: Owner | None, node: Node, model: str) -> Totals:
        if owner is None:
            return self.unowned.get((node, model)) or self.unowned.setdefault((node, model), Totals(nodes={node}))
        if (totals := self._open.get((owner, node, model))) is None:
            totals = self._open[owner, node, model] = Totals(nodes={node})
            owner.models[node] = owner.models.get(node) or model
        return totals

    def close(self, before_s: float) -> None:
        """Sum up the workloads last seen before this time. Until then, any of a job's nodes may tell whose it is."""
        ended = [key for key in self._open if key[0].seen_s < before_s]
        with_gpus = {key[:2] for key in ended if self._open[key].held_s}
        for owner, node, model in ended:
            totals = self._open.pop((owner, node, model))
            if totals.unmetered_s and (totals.counted or sum(totals.unmetered_s.values()) < totals.held_s - 1e-3):
                # A job's first and last moments can lie in a window that has none of its samples.
                totals.unmetered_s = {key: s for key, s in totals.unmetered_s.items() if s > 2 * node.interval_s}
            if (owner, node) in with_gpus and not node.metrics.isdisjoint(OF_CARDS):
                totals.runs = {}  # its GPUs tell more exactly what it lacks
            if self._only in (None, (owner.kind, owner.name)):
                self.rows.setdefault(self._row_of(owner, node, model), Totals()).add(totals, model)
        self._owners = {key: owner for key, owner in self._owners.items() if owner.seen_s >= before_s}

    def row_of_card(self, node: Node, model: str) -> RowKey | None:
        """Return the row that a GPU belongs to whoever holds it, which it has only by node and by model."""
        return {"node": RowKey(node.name, node.cluster), "model": RowKey(model)}.get(self._by)

    def _row_of(self, owner: Owner, node: Node, model: str) -> RowKey:
        if self._by == "workload":
            return RowKey(owner.name, owner.cluster, owner.kind, owner.node)
        if self._by == "node":
            return RowKey(node.name, node.cluster)
        model = model or owner.models[node]
        names = {"namespace": owner.namespace, "model": model, "cluster": owner.cluster, **owner.info._asdict()}
        return RowKey(names[self._by])
