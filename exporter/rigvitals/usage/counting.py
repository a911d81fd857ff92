"""Enters what every counter rose by in a window: energy, CPU time and kills."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from rigvitals.metrics.model import Metric
from rigvitals.usage import counters
from rigvitals.usage.cards import Card
from rigvitals.usage.counters import Count, Kind
from rigvitals.usage.fetching import Origin, Samples, one_of
from rigvitals.usage.ledger import Ledger
from rigvitals.usage.nodes import Node
from rigvitals.usage.sources import Sources
from rigvitals.usage.summaries import WindowSummary

_KINDS = (counters.CARD_ENERGY, counters.UNOWNED_ENERGY, counters.ENERGY, counters.CPU, counters.KILLS)
_Identity = tuple[Node, tuple[str, str], str, str, str]


class Counting:
    def __init__(self, sources: Sources, ledger: Ledger, card: Callable[[Origin], Card]) -> None:
        self._sources = sources
        self._nodes = sources.nodes.of
        self._ledger = ledger
        self._card = card
        self._counts: dict[Kind, dict[_Identity, Count]] = {kind: {} for kind in _KINDS}

    def read(self, summary: WindowSummary, raw: Mapping[Metric, Samples]) -> None:
        """Count a window. `raw` has the samples of the nodes that missed a scrape."""
        for kind in _KINDS:
            self._count(kind, summary, raw.get(kind.metric, []))

    def _identity(self, origin: Origin) -> _Identity:
        node = self._nodes[origin.source]
        return node, origin.workload, origin.own("container"), origin.uuid, origin.labels.get("mode", "")

    def _count(self, kind: Kind, summary: WindowSummary, raw: Samples) -> None:
        counts, highest = self._counts[kind], summary.highest[kind.metric]
        lowest = {origin.key: value for origin, value in summary.lowest.get(kind.metric, {}).items()}
        fallen = {origin.key for origin in summary.resets.get(kind.metric, ())}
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
            is_followed = is_sole and own.key == count.origin.key and own.source in self._sources.whole
            if is_followed and low is not None and low >= 0 and own.key not in fallen:
                self._enter(count, count.follow_summary(low, highest[own], self._sources.window))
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
        found = self._sources.samples(kind.metric, (origin.source for origin in wanted.values()), names)
        return [(origin, points) for origin, points in found if self._identity(origin) in wanted]

    def _count_samples(self, kind: Kind, raw: Samples) -> None:
        series: dict[_Identity, Samples] = defaultdict(list)
        for origin, points in raw:
            series[self._identity(origin)].append((origin, points))
        window, period = self._sources.window, self._sources.period
        is_last = window.end_s == period.end_s
        for identity, own in series.items():
            node, (origin, points) = identity[0], min(own, key=lambda each: (each[1][0][0], each[0].source))
            if identity not in self._counts[kind]:
                is_over = max(each[-1][0] for _, each in own) <= window.start_s
                if points[0][0] > window.end_s or (is_over and window.start_s > period.start_s):
                    continue
            count = self._counts[kind].setdefault(identity, Count(kind, node, origin))
            rise = count.follow_samples(own, window.end_s + is_last * node.gap_s, period)
            if count.time_s > window.start_s:
                self._enter(count, rise)

    def _enter(self, count: Count, rise: float) -> None:
        kind, origin, model = count.kind, count.origin, ""
        if origin.uuid:
            card = self._card(origin)
            card.counted[kind.figure], model = card.counted.get(kind.figure, 0) + rise, card.model
        if kind.of_workload:
            totals = self._ledger.totals(self._ledger.owner(count.node, origin), count.node, model)
            totals.counted[kind.figure] = totals.counted.get(kind.figure, 0) + rise
            if kind is counters.CPU:
                totals.note_run(count.node, count.first_s, count.time_s)
