"""Which scrape targets are one machine, and which of their scrapes count, so that no moment counts twice."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from rigvitals.metrics.model import Metric
from rigvitals.usage.fetching import Source
from rigvitals.usage.period import Period

GAP_INTERVALS = 2.5  # scrapes that are further apart have a gap between them; one failed scrape makes none
LONGEST_INTERVAL_S = 120
_ASSUMED_INTERVAL_S = 15  # of a target that was scraped only once


@dataclass(eq=False)
class Node:
    """A machine, and what is known of its scrapes in the window at hand and in the period so far."""

    cluster: str
    name: str
    is_labelled: bool
    uuids: frozenset[str]
    source: Source | None = None  # the one that is believed first
    interval_s: float = _ASSUMED_INTERVAL_S
    scrapes: int = 0  # in the window and its margins, if `source` missed none; otherwise 0
    times_s: list[float] = field(default_factory=list)  # of the scrapes that count, if `scrapes` is 0
    sources: dict[float, Source] = field(default_factory=dict)  # of each of those
    earlier_s: float = -math.inf  # its last scrape before the window
    metrics: set[Metric] = field(default_factory=set)  # that it has shown so far
    first_s: float = math.inf  # of the time that its scrapes stand for
    last_s: float = -math.inf
    silences: list[Period] = field(default_factory=list)  # between those two, with no scrape that counts
    shows_every_scrape: bool = False  # or it has series only while it has workloads

    @property
    def gaps(self) -> Sequence[Period]:
        """The times at which it is known not to have been scraped."""
        return self.silences if self.shows_every_scrape else ()

    @property
    def title(self) -> str:
        return (self.name or "(no node)") + f" in {self.cluster}" * bool(self.cluster)

    @property
    def gap_s(self) -> float:
        return GAP_INTERVALS * self.interval_s

    def scrape_before(self, time_s: float) -> float:
        if self.scrapes:
            return time_s - self.interval_s
        at = bisect_left(self.times_s, time_s)
        return self.times_s[at - 1] if at else self.earlier_s

    def scraped_s(self, start_s: float, end_s: float) -> float:
        """Return for how much of this time it is known to have been scraped."""
        if self.scrapes:
            return end_s - start_s
        return self.interval_s * (bisect_left(self.times_s, end_s) - bisect_left(self.times_s, start_s))

    def note_scrapes(self, window: Period) -> None:
        """Extend its time by the scrapes of a window. Beside a gap, a scrape stands for half an interval."""
        spans = [window] if self.scrapes else []
        steps = list(pairwise([-math.inf, *self.times_s, math.inf])) if self.times_s else []
        for (_, first_s), (last_s, _) in pairwise(step for step in steps if step[1] - step[0] > self.gap_s):
            half_s = self.interval_s / 2
            spans.append(Period(max(window.start_s, first_s - half_s), min(window.end_s, last_s + half_s)))
        for start_s, end_s in spans:
            if start_s < end_s:
                if self.interval_s < start_s - self.last_s < math.inf:
                    self.silences.append(Period(self.last_s, start_s))
                self.first_s, self.last_s = min(self.first_s, start_s), end_s

    def leave_window(self, end_s: float) -> None:
        self.earlier_s = end_s if self.scrapes else self.scrape_before(end_s)
        self.scrapes, self.times_s, self.sources = 0, [], {}


class Nodes:
    def __init__(self) -> None:
        self.of: dict[Source, Node] = {}
        self.by_labels: dict[Source, Node] = {}  # which is `of`, before twins are merged
        self.merged: dict[Node, Node] = {}  # each twin, and the node that it counts as
        self.intervals_s: dict[Source, float] = {}
        self._by_name: dict[tuple[str, str], list[Node]] = {}
        self._by_uuids: dict[tuple[str, frozenset[str]], Node] = {}

    def enter(self, uuids: Mapping[Source, Iterable[str]]) -> None:
        """Find the machine of each new target: by its `node` label or, where that is missing, by its GPUs."""
        for source in sorted(uuids.keys() - self.of.keys(), key=lambda source: (not source.node, source)):
            own = Node(source.cluster, source.node or source.instance, bool(source.node), frozenset(uuids[source]))
            namesakes = self._by_name.setdefault((own.cluster, own.name), [])
            same = [node for node in namesakes if node.uuids & own.uuids or not (node.uuids and own.uuids)]
            twin = self._by_uuids.get((own.cluster, own.uuids)) if own.uuids else None
            same += [twin] if twin and not (twin.is_labelled and own.is_labelled) else []
            node = self.by_labels[source] = same[0] if same else own
            self.of[source] = self.resolve(node)
            namesakes += [] if same else [own]
            self._by_uuids[own.cluster, own.uuids] = node

    def resolve(self, node: Node) -> Node:
        while node in self.merged:
            node = self.merged[node]
        return node

    def merge(self, twin: Node, into: Node | None) -> None:
        """Count a node as another from now on or, with None, as itself again."""
        if into:
            self.merged[twin] = into
        else:
            del self.merged[twin]
        self.of.update({source: self.resolve(node) for source, node in self.by_labels.items()})

    def missed_none(self, source: Source, scrapes: float, span_s: float) -> bool:
        return source in self.intervals_s and abs(scrapes - span_s / self.intervals_s[source]) <= 1

    def learn_interval(self, source: Source, times_s: Sequence[float]) -> None:
        steps_s = sorted(later - earlier for earlier, later in pairwise(times_s))
        if len(steps_s) > 3 or (steps_s and source not in self.intervals_s):
            # Above the median, since two replicas that write one series take a short step and a long one in turn.
            self.intervals_s[source] = max(0.01, round(steps_s[(len(steps_s) - 1) * 2 // 3], 2))

    def choose_scrapes(self, node: Node, ranked: Sequence[tuple[Source, Sequence[float]]]) -> None:
        """Take all the scrapes of the first target, and those of the others that fall into its gaps."""
        intervals_s = [self.intervals_s[source] for source, _ in ranked if source in self.intervals_s]
        node.interval_s = max(intervals_s, default=node.interval_s)
        for source, times_s in ranked:
            taken = [-math.inf, *node.times_s, math.inf]
            for time_s in times_s:
                at = bisect_left(taken, time_s)
                if taken[at] - taken[at - 1] > node.gap_s:
                    node.sources.setdefault(time_s, source)
            node.times_s = sorted(node.sources)
