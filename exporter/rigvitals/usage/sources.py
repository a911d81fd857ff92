"""Which of each node's targets is believed in a window, and the raw samples of the nodes that missed a scrape."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from rigvitals.metrics.model import Metric
from rigvitals.usage.fetching import MARGIN_S, Fetcher, Samples, Source, one_of
from rigvitals.usage.nodes import GAP_INTERVALS, LONGEST_INTERVAL_S, Node, Nodes
from rigvitals.usage.period import Period
from rigvitals.usage.summaries import HEARTBEAT, LISTING, OF_CARDS, WindowSummary
from rigvitals.usage.twins import Twins


class Sources:
    def __init__(self, fetcher: Fetcher, period: Period) -> None:
        self._fetcher = fetcher
        self._with_heartbeat: set[Source] = set()
        self._present: Iterable[Node] = ()
        self.period = self.window = period
        self.nodes = Nodes()
        self.twins = Twins(self.nodes)
        self.whole: set[Source] = set()  # those that missed no scrape of the window
        self.found: set[Metric] = set()
        self.scraped: Period | None = None  # from the first scrape of any node to the last

    def enter_window(self, summary: WindowSummary) -> dict[Metric, Samples]:
        """Find which scrapes of the next window count. Return all the samples of the nodes that missed one."""
        for node in self._present:
            node.leave_window(self.window.end_s)
        start_s = summary.end_s - self._fetcher.window_s
        self.window = Period(max(start_s, self.period.start_s), min(summary.end_s, self.period.end_s))
        nodes = self._present = self._rank(summary)
        raw = self._read_scrapes(summary, {node: ranked for node, ranked in nodes.items() if not node.scrapes})
        for node in nodes:
            self._note_scrapes(node)
        return raw

    def _rank(self, summary: WindowSummary) -> dict[Node, list[Source]]:
        """Return each node's targets, the best first, and mark the nodes whose best missed no scrape."""
        scrapes: dict[Source, float] = defaultdict(float)
        uuids: dict[Source, set[str]] = defaultdict(set)
        self._with_heartbeat.update(origin.source for origin in summary.scrapes[HEARTBEAT])
        metrics: dict[Source, set[Metric]] = defaultdict(set)
        for table in (summary.scrapes, summary.highest):
            for metric, counts in table.items():
                for origin, count in counts.items():
                    source = origin.source
                    metrics[source].add(metric)
                    uuids[source].add(origin.uuid)
                    if table is summary.scrapes and count > scrapes[source] and self._shows_a_scrape(metric, source):
                        scrapes[source] = count
        for found in uuids.values():
            found.discard("")
        self.nodes.enter(uuids)
        self.twins.find(summary, uuids, metrics, self.samples)
        is_inside = self.period.start_s < self.window.start_s and self.window.end_s < self.period.end_s
        span_s = self._fetcher.window_s + 2 * MARGIN_S
        self.whole = {s for s in metrics if is_inside and self.nodes.missed_none(s, scrapes[s], span_s)}
        nodes: dict[Node, list[Source]] = defaultdict(list)
        for source in sorted(metrics, key=lambda s: (-len(metrics[s]), s != self.nodes.of[s].source, s)):
            nodes[self.nodes.of[source]].append(source)
            self.nodes.of[source].metrics |= metrics[source]
        for node, (best, *_) in nodes.items():
            node.source = best
            node.shows_every_scrape = HEARTBEAT in node.metrics or not node.metrics.isdisjoint(OF_CARDS)
            if best in self.whole:
                node.scrapes, node.interval_s = int(scrapes[best]), self.nodes.intervals_s[best]
                self.found |= metrics[best]
        return nodes

    def _shows_a_scrape(self, metric: Metric, source: Source) -> bool:
        """A scrape in which the workloads' collector was down cannot tell who held a GPU, so it does not count."""
        return metric in LISTING or source not in self._with_heartbeat

    def _read_scrapes(self, summary: WindowSummary, nodes: Mapping[Node, list[Source]]) -> dict[Metric, Samples]:
        """Return all the samples of the nodes that missed a scrape, and find which of their scrapes count."""
        sources = {source for ranked in nodes.values() for source in ranked}
        raw: dict[Metric, Samples] = {}
        for metric, own in (summary.scrapes | summary.highest).items() if sources else ():
            if any(origin.source in sources for origin in (*own, *summary.scrapes.get(metric, ()))):
                found = self.samples(metric, sources, one_of("instance", (source.instance for source in sources)))
                raw[metric] = [(origin, points) for origin, points in found if origin.source in sources]
        times: dict[Source, set[float]] = defaultdict(set)
        longest: dict[Source, list[float]] = defaultdict(list)
        for metric, series in raw.items():
            for origin, points in series:
                own_s = [time_s for time_s, _ in points]
                longest[origin.source] = max(longest[origin.source], own_s, key=len)
                if self._shows_a_scrape(metric, origin.source):
                    times[origin.source].update(own_s)
                if own_s[0] <= self.window.end_s and own_s[-1] >= self.window.start_s:
                    self.found.add(metric)
        for source, own_s in longest.items():
            self.nodes.learn_interval(source, own_s)
        for node, ranked in nodes.items():
            self.nodes.choose_scrapes(node, [(source, sorted(times[source])) for source in ranked])
        return raw

    def _margin_s(self, sources: Iterable[Source]) -> float:
        return GAP_INTERVALS * max(self.nodes.intervals_s.get(source, LONGEST_INTERVAL_S) for source in sources)

    def samples(self, metric: Metric, sources: Iterable[Source], *matchers: str) -> Samples:
        margin_s = self._margin_s(sources)
        found = self._fetcher.samples(metric, self.window.start_s - margin_s, self.window.end_s + margin_s, *matchers)
        return [(origin, points) for origin, points in found if origin.source in self.nodes.of]

    def _note_scrapes(self, node: Node) -> None:
        node.note_scrapes(self.window)
        if node.scrapes or node.times_s:
            half_s = node.interval_s / 2
            first_s, last_s = self.window if node.scrapes else (node.times_s[0] - half_s, node.times_s[-1] + half_s)
            before = self.scraped or Period(first_s, last_s)
            self.scraped = Period(min(before.start_s, first_s), max(before.end_s, last_s))
