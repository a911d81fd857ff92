"""OOM kills by workload. The victim's cgroup is usually gone before the next scrape, and its count with it."""

from collections.abc import Sequence

from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Workload

_LINGER_S = 120  # a workload that a kill has ended stays this long, so that a scrape and an alert see why
_MAX_ENDED = 16  # of one workload's cgroups that are gone, this many are remembered one by one


class Kills:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], dict[str, int]] = {}  # by workload, then by cgroup
        self._totals: dict[tuple[str, str], tuple[WorkloadId, int, float]] = {}  # labels, kills, last seen
        self._roots: dict[tuple[str, str], str] = {}

    def update(self, tree: Tree, workloads: Sequence[Workload], now: float) -> dict[WorkloadId, int]:
        present = {(w.kind, w.uid): (w.root, w.id) for w in workloads if w.root and w.own_cgroup}
        # One last look at those that have just ended: an emptied cgroup still has its count.
        ended = {key: (root, self._totals[key][0]) for key, root in self._roots.items() if key in self._totals}
        for key, (root, labels) in (ended | present).items():
            if (total := self._count(tree, root, self._counts.setdefault(key, {}))) is not None:
                self._totals[key] = (labels, total, now)
        self._roots = {key: root for key, (root, _) in present.items()}
        self._counts = {key: self._counts[key] for key in present}
        self._totals = {
            key: (labels, total, seen)
            for key, (labels, total, seen) in self._totals.items()
            if key in present or (total and now - seen < _LINGER_S)
        }
        living_last = sorted(self._totals, key=present.__contains__)  # of two of one name, the living one stands
        return {id: total for id, total, _ in map(self._totals.__getitem__, living_last)}

    @staticmethod
    def _count(tree: Tree, root: str, counts: dict[str, int]) -> int | None:
        paths = dict.fromkeys(tree.below(root))
        for path in paths:
            if (kills := tree.oom_kills(path)) or (kills == 0 and path == root):
                counts[path] = max(kills, counts.get(path, 0))
            elif kills == 0:
                counts.setdefault(root, 0)
        if not counts:
            return None
        pooled = f"{root}/"  # no cgroup has this path, and it counts as a child of the root
        for path in [path for path in counts if path not in paths and path != pooled][:-_MAX_ENDED]:
            count = counts.pop(path)
            if not tree.v2 or path.rpartition("/")[0] == root:
                counts[pooled] = counts.get(pooled, 0) + count
        if not tree.v2:  # only the victim's own cgroup counts it
            return sum(counts.values())
        # Each cgroup counts its descendants too, unless the tree is mounted with `memory_localevents`.
        outermost = (n for path, n in counts.items() if path.rpartition("/")[0] == root)
        return max(counts.get(root, 0), sum(outermost))
