"""The walk through the period, window by window. Where nothing changed, Prometheus' summaries are enough."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.metrics.model import Metric
from rigvitals.usage import counters
from rigvitals.usage.cards import Card, Rates, Stretch, busy_rates, stretches
from rigvitals.usage.counters import Count, Kind
from rigvitals.usage.fetching import MARGIN_S, Fetcher, Origin, Samples, Source, one_of
from rigvitals.usage.ledger import Ledger
from rigvitals.usage.nodes import GAP_INTERVALS, LONGEST_INTERVAL_S, Node, Nodes
from rigvitals.usage.period import Period
from rigvitals.usage.shares import Fact
from rigvitals.usage.survey import ACTIVITY, FACTS, HEARTBEAT, LEAST, LISTING, PRESENCE, Survey

_KINDS = (counters.CARD_ENERGY, counters.UNOWNED_ENERGY, counters.ENERGY, counters.CPU, counters.KILLS)
_MAX_STEPS = 240  # of a plot
_Identity = tuple[Node, tuple[str, str], str, str, str]


@dataclass
class Step:
    """The whole fleet in one step of a plot, in GPU-seconds."""

    start_s: float
    end_s: float
    seen_s: float = 0
    held_s: float = 0
    busy_s: float | None = None


class Fleet:
    def __init__(self, fetcher: Fetcher, period: Period, ledger: Ledger, plots_rows: bool) -> None:
        self._fetcher = fetcher
        self._period = period
        self._ledger = ledger
        self._plots_rows = plots_rows
        self._nodes = Nodes()
        self._counts: dict[Kind, dict[_Identity, Count]] = {kind: {} for kind in _KINDS}
        self._with_heartbeat: set[Source] = set()
        self._whole: set[Source] = set()  # those that missed no scrape of the window
        self._window = period
        self._windows = 0
        self._windows_a_step = 1 + int((period.end_s - period.start_s) / fetcher.window_s / _MAX_STEPS)
        self.cards: dict[tuple[Node, str], Card] = {}
        self.found: set[Metric] = set()
        self.steps: list[Step] = []
        self.scraped: Period | None = None  # from the first scrape of any node to the last

    def read(self, survey: Survey) -> None:
        start_s = survey.end_s - self._fetcher.window_s
        self._window = Period(max(start_s, self._period.start_s), min(survey.end_s, self._period.end_s))
        if self._windows % self._windows_a_step == 0:
            self.steps.append(Step(*self._window))
        self._windows += 1
        self.steps[-1].end_s = self._ledger.now_s = self._window.end_s
        nodes = self._rank_sources(survey)
        raw = self._read_scrapes(survey, {node: ranked for node, ranked in nodes.items() if not node.scrapes})
        for origin in survey.scrapes[workloads.INFO]:
            self._ledger.describe(self._nodes.of[origin.source], origin)
        for origin in survey.scrapes[gpu.INFO]:
            if origin.uuid:
                self._card(origin).model = origin.own("name")
        self._bill_samples(raw)
        if changed := self._bill_steady_cards(survey):
            self._bill_samples(self._card_samples(survey, changed), changed)
        for kind in _KINDS:
            self._count(kind, survey, raw.get(kind.metric, []))
        for node in nodes:
            self._note_scrapes(node)
            node.leave_window(self._window.end_s)
        self._ledger.close(start_s - self._fetcher.window_s)

    def _rank_sources(self, survey: Survey) -> dict[Node, list[Source]]:
        """Return each node's targets, the best first, and mark the nodes whose best missed no scrape."""
        scrapes: dict[Source, float] = defaultdict(float)
        uuids: dict[Source, set[str]] = defaultdict(set)
        self._with_heartbeat.update(origin.source for origin in survey.scrapes[HEARTBEAT])
        metrics: dict[Source, set[Metric]] = defaultdict(set)
        for table in (survey.scrapes, survey.highest):
            for metric, summary in table.items():
                for origin, count in summary.items():
                    source = origin.source
                    metrics[source].add(metric)
                    uuids[source].add(origin.uuid)
                    if table is survey.scrapes and count > scrapes[source] and self._shows_a_scrape(metric, source):
                        scrapes[source] = count
        self._nodes.enter({source: found - {""} for source, found in uuids.items()})
        is_inside = self._period.start_s < self._window.start_s and self._window.end_s < self._period.end_s
        span_s = self._fetcher.window_s + 2 * MARGIN_S
        self._whole = {s for s in metrics if is_inside and self._nodes.missed_none(s, scrapes[s], span_s)}
        nodes: dict[Node, list[Source]] = defaultdict(list)
        for source in sorted(metrics, key=lambda s: (-len(metrics[s]), s != self._nodes.of[s].source, s)):
            nodes[self._nodes.of[source]].append(source)
        for node, (best, *_) in nodes.items():
            node.source = best
            if best in self._whole:
                node.scrapes, node.interval_s = int(scrapes[best]), self._nodes.intervals_s[best]
                self.found |= metrics[best]
        return nodes

    def _shows_a_scrape(self, metric: Metric, source: Source) -> bool:
        """A scrape in which the workloads' collector was down cannot tell who held a GPU, so it does not count."""
        return metric in LISTING or source not in self._with_heartbeat

    def _read_scrapes(self, survey: Survey, nodes: Mapping[Node, list[Source]]) -> dict[Metric, Samples]:
        """Return all the samples of the nodes that missed a scrape, and find which of their scrapes count."""
        sources = {source for ranked in nodes.values() for source in ranked}
        raw: dict[Metric, Samples] = {}
        for metric, summary in (survey.scrapes | survey.highest).items() if sources else ():
            if any(origin.source in sources for origin in (*summary, *survey.scrapes.get(metric, ()))):
                found = self._samples(metric, sources, one_of("instance", (source.instance for source in sources)))
                raw[metric] = [(origin, points) for origin, points in found if origin.source in sources]
        times: dict[Source, set[float]] = defaultdict(set)
        longest: dict[Source, list[float]] = defaultdict(list)
        for metric, series in raw.items():
            for origin, points in series:
                own_s = [time_s for time_s, _ in points]
                longest[origin.source] = max(longest[origin.source], own_s, key=len)
                if self._shows_a_scrape(metric, origin.source):
                    times[origin.source].update(own_s)
                if own_s[0] <= self._window.end_s and own_s[-1] >= self._window.start_s:
                    self.found.add(metric)
        for source, own_s in longest.items():
            self._nodes.learn_interval(source, own_s)
        for node, ranked in nodes.items():
            self._nodes.choose_scrapes(node, [(source, sorted(times[source])) for source in ranked])
        return raw

    def _margin_s(self, sources: Iterable[Source]) -> float:
        return GAP_INTERVALS * max(self._nodes.intervals_s.get(source, LONGEST_INTERVAL_S) for source in sources)

    def _samples(self, metric: Metric, sources: Iterable[Source], *matchers: str) -> Samples:
        margin_s = self._margin_s(sources)
        found = self._fetcher.samples(metric, self._window.start_s - margin_s, self._window.end_s + margin_s, *matchers)
        return [(origin, points) for origin, points in found if origin.source in self._nodes.of]

    def _note_scrapes(self, node: Node) -> None:
        if node.scrapes or node.times_s:
            half_s = node.interval_s / 2
            first_s, last_s = self._window if node.scrapes else (node.times_s[0] - half_s, node.times_s[-1] + half_s)
            before = self.scraped or Period(first_s, last_s)
            self.scraped = Period(min(before.start_s, first_s), max(before.end_s, last_s))

    def _card(self, origin: Origin) -> Card:
        key = (self._nodes.of[origin.source], origin.uuid)
        return self.cards.get(key) or self.cards.setdefault(key, Card(key[0]))

    def _fact(self, metric: Metric, origin: Origin) -> Fact:
        owner = None if metric is gpu.MIG_INFO else self._ledger.owner(self._nodes.of[origin.source], origin)
        if metric in LEAST:
            return Fact(owner)
        return Fact(owner, origin.labels.get("gpu_instance", ""), origin.labels.get("profile", ""))

    def _bill_steady_cards(self, survey: Survey) -> set[Card]:
        """Bill the GPUs of whole nodes that had the same holders throughout, and return their other GPUs."""
        steady = {node.source: node.scrapes for node in self._nodes.of.values() if node.scrapes}
        facts: dict[Card, dict[Fact, bool]] = defaultdict(dict)
        activity: dict[Card, dict[str, tuple[float, float]]] = defaultdict(dict)
        present, changed, length_s = set(), set(), self._fetcher.window_s
        for metric in (*FACTS, *PRESENCE, *ACTIVITY):
            ratios = {origin.key: ratio for origin, ratio in survey.activity.get(metric, {}).items()}
            is_fact, is_activity = metric in FACTS, metric in ACTIVITY
            for origin, count in survey.scrapes[metric].items():
                if not origin.uuid or not (scrapes := steady.get(origin.source)):
                    continue
                card, is_whole = self._card(origin), count >= scrapes
                own = facts[card]
                if is_whole:
                    present.add(card)
                if is_fact:
                    fact = self._fact(metric, origin)
                    own[fact] = is_whole or own.get(fact, False)
                elif is_activity and (instance := origin.labels.get("gpu_instance", "")) not in activity[card]:
                    if is_whole and ratios.get(origin.key, -1) >= 0:
                        activity[card][instance] = (length_s, length_s * ratios[origin.key])
                    else:
                        changed.add(card)
        for card, own in facts.items():
            if card in present and card not in changed and all(own.values()):
                self._bill(card, Stretch(*self._window, tuple(own), activity[card]))
            else:
                changed.add(card)
        return changed

    def _card_samples(self, survey: Survey, cards: Collection[Card]) -> dict[Metric, Samples]:
        raw: dict[Metric, Samples] = {}
        uuids = {uuid for (_, uuid), card in self.cards.items() if card in cards}
        sources = {card.node.source: card.node.scrapes for card in cards if card.node.source}
        timed: set[str] = set()  # the GPUs of which a series shows every scrape
        for metric in (*FACTS, *ACTIVITY, *PRESENCE):
            wanted = uuids - timed if metric in PRESENCE else uuids
            found = {
                o: count for o, count in survey.scrapes[metric].items() if o.uuid in wanted and o.source in sources
            }
            if found:
                raw[metric] = self._samples(metric, sources, one_of("uuid", (origin.uuid for origin in found)))
            if metric not in FACTS:
                timed.update(origin.uuid for origin, count in found.items() if count >= sources[origin.source])
        return raw

    def _bill_samples(self, raw: Mapping[Metric, Samples], only: Collection[Card] | None = None) -> None:
        facts: dict[Card, dict[float, set[Fact]]] = defaultdict(lambda: defaultdict(set))
        rates: dict[Card, dict[str, Rates]] = defaultdict(dict)
        for metric in (*FACTS, *PRESENCE, *ACTIVITY):
            for origin, points in raw.get(metric, ()):
                if not origin.uuid:
                    continue
                card, source = self._card(origin), origin.source
                node = card.node
                if only is not None and (card not in only or source != node.source):
                    continue
                own = points if node.scrapes else [point for point in points if node.sources.get(point[0]) == source]
                said, least = facts[card], LEAST.get(metric, 0)
                fact = self._fact(metric, origin) if metric in FACTS else None
                for time_s, value in own:
                    then = said[time_s]
                    if fact and value > least:
                        then.add(fact)
                if metric in ACTIVITY:
                    instance = origin.labels.get("gpu_instance", "")
                    found = busy_rates(points, metric is gpu.BUSY, node.gap_s)
                    rates[card][instance] = found | rates[card].get(instance, {})
        for card, said in facts.items():
            for stretch in stretches(said, rates[card], card.node, self._window):
                self._bill(card, stretch)

    def _bill(self, card: Card, stretch: Stretch) -> None:
        held_s, busy_s = card.bill(stretch, self._ledger, len(self.steps) - 1 if self._plots_rows else None)
        step = self.steps[-1]
        step.seen_s += stretch.end_s - stretch.start_s
        step.held_s += held_s
        if busy_s is not None or not held_s:
            step.busy_s = (step.busy_s or 0) + (busy_s or 0)

    def _identity(self, origin: Origin) -> _Identity:
        node = self._nodes.of[origin.source]
        return node, origin.workload, origin.own("container"), origin.uuid, origin.labels.get("mode", "")

    def _count(self, kind: Kind, survey: Survey, raw: Samples) -> None:
        """Enter the rise of every counter of a kind. `raw` has the samples of the nodes that missed a scrape."""
        counts, highest = self._counts[kind], survey.highest[kind.metric]
        lowest = {origin.key: value for origin, value in survey.lowest.get(kind.metric, {}).items()}
        fallen = {origin.key for origin in survey.resets.get(kind.metric, ())}
        series: dict[_Identity, list[Origin]] = defaultdict(list)
        for origin in highest:
            if (identity := self._identity(origin))[0].scrapes:
                series[identity].append(origin)
        unclear: dict[_Identity, Origin] = {}
        for identity, origins in series.items():
            count = counts.get(identity) or counts.setdefault(identity, Count(kind, identity[0], origins[0]))
            own = next((origin for origin in origins if origin.key == count.origin.key), origins[0])
            low = lowest.get(own.key, None if highest[own] else 0)  # of kills, only a count of 0 is clear
            is_sole = len(origins) == 1 or len({origin.source for origin in origins}) == len(origins)
            is_followed = is_sole and own.key == count.origin.key and own.source in self._whole
            if is_followed and low is not None and low >= 0 and own.key not in fallen:
                self._enter(count, count.follow_summary(low, highest[own], self._window))
            else:
                unclear[identity] = own
        self._count_samples(kind, [*raw, *self._counter_samples(kind, unclear)])
        if kind.of_workload:
            for identity in [identity for identity in counts.keys() - series.keys() if identity[0].scrapes]:
                del counts[identity]

    def _counter_samples(self, kind: Kind, wanted: Mapping[_Identity, Origin]) -> Samples:
        if not wanted:
            return []
        label = "workload" if kind.of_workload else "uuid"
        names = one_of(label, (origin.labels.get(label, "") for origin in wanted.values()))
        found = self._samples(kind.metric, (origin.source for origin in wanted.values()), names)
        return [(origin, points) for origin, points in found if self._identity(origin) in wanted]

    def _count_samples(self, kind: Kind, raw: Samples) -> None:
        series: dict[_Identity, Samples] = defaultdict(list)
        for origin, points in raw:
            series[self._identity(origin)].append((origin, points))
        is_last = self._window.end_s == self._period.end_s
        for identity, own in series.items():
            node, (origin, points) = identity[0], min(own, key=lambda each: (each[1][0][0], each[0].source))
            if identity not in self._counts[kind]:
                is_over = max(each[-1][0] for _, each in own) <= self._window.start_s
                if points[0][0] > self._window.end_s or (is_over and self._windows > 1):
                    continue
            count = self._counts[kind].setdefault(identity, Count(kind, node, origin))
            rise = count.follow_samples(own, self._window.end_s + is_last * node.gap_s, self._period)
            if count.time_s > self._window.start_s:
                self._enter(count, rise)

    def _enter(self, count: Count, rise: float) -> None:
        kind, origin, model = count.kind, count.origin, ""
        if origin.uuid:
            card = self._card(origin)
            card.counted[kind.figure], model = card.counted.get(kind.figure, 0) + rise, card.model
        if kind.of_workload:
            counted = self._ledger.totals(self._ledger.owner(count.node, origin), count.node, model).counted
            counted[kind.figure] = counted.get(kind.figure, 0) + rise
