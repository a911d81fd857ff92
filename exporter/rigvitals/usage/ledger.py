"""What each workload has used, summed into rows once it has ended, so that memory does not grow with the period."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rigvitals.metrics.catalog.workloads import WorkloadInfo
from rigvitals.system.cgroup_paths import POD, SLURM
from rigvitals.usage.fetching import Origin
from rigvitals.usage.nodes import Node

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

    @property
    def coverage(self) -> float:
        return self.held_s / (self.held_s + self.missing_s) if self.missing_s else 1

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
        for name in ("counted", "held_by_step_s"):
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
        self._unowned: dict[str, Totals] = {}  # by model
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
            return self._unowned.get(model) or self._unowned.setdefault(model, Totals())
        if (totals := self._open.get((owner, node, model))) is None:
            totals = self._open[owner, node, model] = Totals()
            owner.models[node] = owner.models.get(node) or model
        return totals

    def close(self, before_s: float) -> None:
        """Sum up the workloads last seen before this time. Until then, any of a job's nodes may tell whose it is."""
        for owner, node, model in [key for key in self._open if key[0].seen_s < before_s]:
            totals = self._open.pop((owner, node, model))
            if self._only in (None, (owner.kind, owner.name)):
                self.rows.setdefault(self._row_of(owner, node, model), Totals()).add(totals, model)
        self._owners = {key: owner for key, owner in self._owners.items() if owner.seen_s >= before_s}

    def unowned(self) -> Totals:
        whole = Totals()
        for model, totals in self._unowned.items():
            whole.add(totals, model)
        return whole

    def _row_of(self, owner: Owner, node: Node, model: str) -> RowKey:
        if self._by == "workload":
            return RowKey(owner.name, owner.cluster, owner.kind, owner.node)
        if self._by == "node":
            return RowKey(node.name, node.cluster)
        model = model or owner.models[node]
        names = {"namespace": owner.namespace, "model": model, "cluster": owner.cluster, **owner.info._asdict()}
        return RowKey(names[self._by])
