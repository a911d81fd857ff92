"""OOM kills by workload. The victim's cgroup is usually gone before the next scrape, and its count with it."""

from collections.abc import Iterator, Sequence

from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Sample
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Workload

_LINGER_S = 120  # a workload that a kill has ended stays this long, so that a scrape and an alert see why
_MOST_ENDED = 16  # of one workload's cgroups that are gone, this many are remembered one by one


class Kills:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], dict[str, int]] = {}  # by workload, then by cgroup
        self._totals: dict[tuple[str, str], tuple[tuple[str, ...], int, float]] = {}  # labels, kills, last seen
        self._roots: dict[tuple[str, str], str] = {}

    def samples(self, tree: Tree, workloads: Sequence[Workload], now: float) -> Iterator[Sample]:
        present = {(w.kind, w.uid): (w.root, w.labels) for w in workloads if w.root and not w.process}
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
        for key in sorted(self._totals, key=lambda key: key not in present):  # of two of one name, the living
            yield m.OOM_KILLS, self._totals[key][0], self._totals[key][1]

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
        for path in [path for path in counts if path not in paths and path != pooled][:-_MOST_ENDED]:
            count = counts.pop(path)
            if not tree.v2 or path.rpartition("/")[0] == root:
                counts[pooled] = counts.get(pooled, 0) + count
        if not tree.v2:  # only the victim's own cgroup counts it
            return sum(counts.values())
        # Each cgroup counts its descendants too, unless the tree is mounted with `memory_localevents`.
        outermost = (n for path, n in counts.items() if path.rpartition("/")[0] == root)
        return max(counts.get(root, 0), sum(outermost))
