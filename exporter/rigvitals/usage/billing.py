"""Bills the time of every GPU in a window. Where its holders did not change, Prometheus' summaries are enough."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.metrics.model import Metric
from rigvitals.usage.cards import Card, Rates, Segment, busy_rates, segments
from rigvitals.usage.fetching import Origin, Samples, one_of
from rigvitals.usage.ledger import Ledger
from rigvitals.usage.nodes import Node
from rigvitals.usage.shares import Allocation
from rigvitals.usage.sources import Sources
from rigvitals.usage.summaries import ACTIVITY, ALLOCATIONS, HOLDS_ABOVE, PRESENCE, WindowSummary

_IDLE_RATIO = 0.01


@dataclass
class Step:
    """The whole fleet in one step of a plot, in GPU-seconds."""

    start_s: float
    end_s: float
    seen_s: float = 0
    unseen_s: float = 0
    held_s: float = 0
    busy_s: float | None = None


class Billing:
    def __init__(self, sources: Sources, ledger: Ledger, plots_rows: bool) -> None:
        self._sources = sources
        self._nodes = sources.nodes.of
        self._ledger = ledger
        self._plots_rows = plots_rows
        self._shared_out: set[tuple[Node, str]] = set()  # the GPUs that have shares of energy in the window
        self._with_counter: set[tuple[Node, str]] = set()  # those that have a counter of their own in it
        self._with_process: set[tuple[Node, str]] = set()  # those with a workload's memory on them
        self.cards: dict[tuple[Node, str], Card] = {}
        self.steps: list[Step] = []

    def read(self, summary: WindowSummary, raw: Mapping[Metric, Samples]) -> None:
        """Bill a window. `raw` has the samples of the nodes that missed a scrape."""
        for origin in summary.scrapes[gpu.INFO]:
            if origin.uuid:
                self.card(origin).model = origin.own("name")
        self._shared_out = self._keys(summary.highest[workloads.GPU_ENERGY])
        self._with_counter = self._keys([*summary.highest[gpu.ENERGY], *summary.highest[workloads.UNOWNED_ENERGY]])
        self._with_process = self._keys(summary.scrapes[workloads.GPU_MEMORY])
        self._bill_samples(raw)
        if changed := self._bill_steady_cards(summary):
            self._bill_samples(self._card_samples(summary, changed), changed)

    def card(self, origin: Origin) -> Card:
        key = (self._nodes[origin.source], origin.uuid)
        return self.cards.get(key) or self.cards.setdefault(key, Card(*key))

    def _keys(self, origins: Collection[Origin]) -> set[tuple[Node, str]]:
        return {(self._nodes[origin.source], origin.uuid) for origin in origins}

    def _is_metered(self, card: Card, segment: Segment) -> bool:
        """Return whether the holders' energy is known: it has series, or a metered GPU had no process to charge."""
        key = (card.node, card.uuid)
        if key in self._shared_out:
            return True
        if key in self._with_process or not (key in self._with_counter or card.counted):
            return False
        if read := [(measured_s, busy_s) for measured_s, busy_s in segment.activity.values() if measured_s]:
            return all(busy_s <= _IDLE_RATIO * measured_s for measured_s, busy_s in read)
        return workloads.GPU_ENERGY in self._sources.found  # or Prometheus may just have dropped the shares

    def _allocation(self, metric: Metric, origin: Origin) -> Allocation:
        owner = None if metric is gpu.MIG_INFO else self._ledger.owner(self._nodes[origin.source], origin)
        if metric in HOLDS_ABOVE:
            return Allocation(owner)
        return Allocation(owner, origin.labels.get("gpu_instance", ""), origin.labels.get("profile", ""))

    def _bill_steady_cards(self, summary: WindowSummary) -> set[Card]:
        """Bill the GPUs of whole nodes that had the same holders throughout, and return their other GPUs."""
        steady = {node.source: node.scrapes for node in self._nodes.values() if node.scrapes}
        allocations: dict[Card, dict[Allocation, bool]] = defaultdict(dict)
        activity: dict[Card, dict[str, tuple[float, float]]] = defaultdict(dict)
        present, changed, window = set(), set(), self._sources.window
        length_s = window.end_s - window.start_s
        for metric in (*ALLOCATIONS, *PRESENCE, *ACTIVITY):
            ratios = {origin.key: ratio for origin, ratio in summary.activity.get(metric, {}).items()}
            is_allocation, is_activity = metric in ALLOCATIONS, metric in ACTIVITY
            for origin, count in summary.scrapes[metric].items():
                if not origin.uuid or not (scrapes := steady.get(origin.source)):
                    continue
                card, is_whole = self.card(origin), count >= scrapes
                own = allocations[card]
                if is_whole:
                    present.add(card)
                if is_allocation:
                    allocation = self._allocation(metric, origin)
                    own[allocation] = is_whole or own.get(allocation, False)
                elif is_activity and (instance := origin.labels.get("gpu_instance", "")) not in activity[card]:
                    if is_whole and ratios.get(origin.key, -1) >= 0:
                        activity[card][instance] = (length_s, length_s * ratios[origin.key])
                    else:
                        changed.add(card)
        for card, own in allocations.items():
            if card in present and card not in changed and all(own.values()):
                self._bill(card, Segment(*window, tuple(own), activity[card]))
            else:
                changed.add(card)
        return changed

    def _card_samples(self, summary: WindowSummary, cards: Collection[Card]) -> dict[Metric, Samples]:
        raw: dict[Metric, Samples] = {}
        uuids = {uuid for (_, uuid), card in self.cards.items() if card in cards}
        sources = {card.node.source: card.node.scrapes for card in cards if card.node.source}
        timed: set[str] = set()  # the GPUs of which a series shows every scrape
        for metric in (*ALLOCATIONS, *ACTIVITY, *PRESENCE):
            wanted = uuids - timed if metric in PRESENCE else uuids
            found = {
                o: count for o, count in summary.scrapes[metric].items() if o.uuid in wanted and o.source in sources
            }
            if found:
                raw[metric] = self._sources.samples(metric, sources, one_of("uuid", (origin.uuid for origin in found)))
            if metric not in ALLOCATIONS:
                timed.update(origin.uuid for origin, count in found.items() if count >= sources[origin.source])
        return raw

    def _bill_samples(self, raw: Mapping[Metric, Samples], only: Collection[Card] | None = None) -> None:
        allocations: dict[Card, dict[float, set[Allocation]]] = defaultdict(lambda: defaultdict(set))
        rates: dict[Card, dict[str, Rates]] = defaultdict(dict)
        for metric in (*ALLOCATIONS, *PRESENCE, *ACTIVITY):
            for origin, points in raw.get(metric, ()):
                if not origin.uuid:
                    continue
                card, source = self.card(origin), origin.source
                node = card.node
                if only is not None and (card not in only or source != node.source):
                    continue
                own = points if node.scrapes else [point for point in points if node.sources.get(point[0]) == source]
                said, least = allocations[card], HOLDS_ABOVE.get(metric, 0)
                allocation = self._allocation(metric, origin) if metric in ALLOCATIONS else None
                for time_s, value in own:
                    then = said[time_s]
                    if allocation and value > least:
                        then.add(allocation)
                if metric in ACTIVITY:
                    instance = origin.labels.get("gpu_instance", "")
                    found = busy_rates(points, metric is gpu.BUSY, node.gap_s)
                    rates[card][instance] = found | rates[card].get(instance, {})
        for card, said in allocations.items():
            for segment in segments(said, rates[card], card.node, self._sources.window):
                self._bill(card, segment)

    def _bill(self, card: Card, segment: Segment) -> None:
        plotted = len(self.steps) - 1 if self._plots_rows else None
        held_s, busy_s = card.bill(segment, self._ledger, plotted, self._is_metered(card, segment))
        step = self.steps[-1]
        step.seen_s += segment.end_s - segment.start_s
        step.held_s += held_s
        if busy_s is not None or not held_s:
            step.busy_s = (step.busy_s or 0) + (busy_s or 0)
