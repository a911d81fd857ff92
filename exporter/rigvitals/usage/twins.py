"""Finds one machine that is scraped under two names or in two clusters: both show the same GPUs at the same time."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations, pairwise

from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.metrics.model import Metric
from rigvitals.usage.fetching import Origin, Samples, Source, one_of
from rigvitals.usage.nodes import GAP_INTERVALS, Node, Nodes
from rigvitals.usage.summaries import WindowSummary

MAX_NAMES = 4  # of one machine; a UUID that more nodes show at once is made up
_LISTS = (gpu.UP, gpu.INFO, workloads.INFO, workloads.GPU_ALLOCATED)
_COUNTERS = (gpu.ENERGY, gpu.BUSY, workloads.GPU_ENERGY)
_FEWEST_MISMATCHES = 3

Pair = tuple[Node, Node]  # the one that gives the name, and its twin
_Key = tuple[Metric, str, tuple[str, str], str, str]
_Series = dict[_Key, dict[float, float]]


class Twins:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._shown: dict[Node, set[Metric]] = defaultdict(set)
        self._differences: dict[Pair, set[_Key]] = {}  # of merged nodes, that have been looked into
        self.same: list[Pair] = []
        self.different: dict[frozenset[Node], Pair] = {}  # although they have a UUID in common

    def find(
        self,
        summary: WindowSummary,
        uuids: Mapping[Source, set[str]],
        metrics: Mapping[Source, set[Metric]],
        samples: Callable[[Metric, Collection[Source], str], Samples],
    ) -> None:
        """Merge the twins that a window shows, and part those whose series have come to differ."""
        if not self._nodes.merged and sum(map(len, uuids.values())) == len(set().union(*uuids.values())):
            return
        best: dict[Node, Source] = {}
        for source in sorted(uuids, key=lambda source: (len(metrics[source]), source)):
            best[self._nodes.by_labels[source]] = source
            self._shown[self._nodes.by_labels[source]] |= metrics[source]
        pairs = [*self._doubted(summary, best), *self._candidates({node: uuids[s] for node, s in best.items()})]
        series: dict[Source, _Series] = {best[node]: {} for pair in pairs for node in pair}
        for metric in (*_LISTS, *_COUNTERS):
            if any(metric in metrics[source] for source in series):
                for origin, points in samples(metric, series, one_of("instance", (s.instance for s in series))):
                    if origin.source in series:
                        series[origin.source].setdefault(_key(metric, origin), {}).update(points)
        for node, twin in pairs:
            self._decide(node, twin, series[best[node]], series[best[twin]])

    def _candidates(self, uuids: Mapping[Node, set[str]]) -> list[Pair]:
        """Return the nodes that share a UUID. The name goes to the one seen last, or in the larger cluster."""
        sizes, showing = Counter(node.cluster for node in uuids), defaultdict(list)
        nodes = [node for node in uuids if node not in self._nodes.merged or self._nodes.resolve(node) not in uuids]
        nodes.sort(key=lambda n: (-n.last_s, -sizes[n.cluster], not n.cluster, not n.is_labelled, n.cluster, n.name))
        for node in nodes:
            for uuid in uuids[node]:
                showing[uuid].append(node)
        pairs = {pair: None for own in showing.values() if len(own) <= MAX_NAMES for pair in combinations(own, 2)}
        resolve = self._nodes.resolve
        return [(a, b) for a, b in pairs if resolve(a) is not resolve(b) and frozenset((a, b)) not in self.different]

    def _doubted(self, summary: WindowSummary, best: Mapping[Node, Source]) -> list[Pair]:
        """Return the merged nodes of which one has a GPU or a workload that the other lacks, if that is new."""
        pairs = [(node, twin) for twin, node in self._nodes.merged.items() if node in best and twin in best]
        keys: dict[Source, set[_Key]] = defaultdict(set)
        for metric in _LISTS if pairs else ():
            for origin in summary.scrapes[metric]:
                keys[origin.source].add(_key(metric, origin))
        before = self._differences
        self._differences = {(node, twin): keys[best[node]] ^ keys[best[twin]] for node, twin in pairs}
        return [pair for pair in pairs if self._differences[pair] - before.get(pair, set())]

    def _decide(self, node: Node, twin: Node, ours: _Series, theirs: _Series) -> None:
        verdicts = [self._agrees(ours, theirs, twin), self._agrees(theirs, ours, node)]
        root, twins_root = self._nodes.resolve(node), self._nodes.resolve(twin)
        if False in verdicts:
            self.different[frozenset((node, twin))] = (node, twin)
            if self._nodes.merged.get(twin) is node:
                self._nodes.merge(twin, None)
        elif True in verdicts and root is not twins_root:
            self._nodes.merge(twins_root, root)
            self.same.append((root, twins_root))

    def _agrees(self, ours: _Series, theirs: _Series, other: Node) -> bool | None:
        """Return whether our samples fit between the other's, or None if none lies between two of its scrapes."""
        times_s = sorted({time_s for points in theirs.values() for time_s in points})
        around = _neighbours({time_s for points in ours.values() for time_s in points}, times_s)
        for key, points in ours.items():
            if key[0] in self._shown[other]:  # or its scrape job drops that metric
                known, counts = theirs.get(key, {}), key[0] in _COUNTERS
                fits = [_fits(v, *map(known.get, around[t]), counts=counts) for t, v in points.items() if t in around]
                if fits.count(False) >= max(_FEWEST_MISMATCHES, len(fits) / 2):
                    return False
        return True if around else None


def _key(metric: Metric, origin: Origin) -> _Key:
    return metric, origin.uuid, origin.workload, origin.own("container"), origin.own("name") * (metric is gpu.INFO)


def _neighbours(own_s: Collection[float], others_s: Sequence[float]) -> dict[float, tuple[float, float]]:
    """Return the other's scrape before and after each of ours, where there is no gap between them."""
    steps_s = sorted(later - earlier for earlier, later in pairwise(others_s))
    gap_s = GAP_INTERVALS * steps_s[(len(steps_s) - 1) // 2] if len(steps_s) > 1 else 0
    places = ((time_s, bisect_left(others_s, time_s)) for time_s in own_s)
    pairs = {time_s: (others_s[at - 1], others_s[at]) for time_s, at in places if 0 < at < len(others_s)}
    return {time_s: pair for time_s, pair in pairs.items() if pair[1] - pair[0] <= gap_s}


def _fits(value: float, *around: float | None, counts: bool) -> bool:
    before, after = around
    if before is None or after is None:
        return before is not None or after is not None
    # One step of slack, since two Prometheus servers' clocks differ. A counter that fell tells nothing.
    return not counts or after < before or 2 * before - after <= value <= 2 * after - before
