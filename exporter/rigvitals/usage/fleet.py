"""The walk through the period, window by window, and what is known of the fleet at its end."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rigvitals.metrics.catalog import workloads
from rigvitals.usage.billing import Billing, Step
from rigvitals.usage.cards import Card
from rigvitals.usage.counting import Counting
from rigvitals.usage.fetching import Fetcher
from rigvitals.usage.ledger import Ledger
from rigvitals.usage.nodes import Node
from rigvitals.usage.period import Period
from rigvitals.usage.sources import Sources
from rigvitals.usage.summaries import WindowSummary

_MAX_STEPS = 240  # of a plot


class Fleet:
    def __init__(self, fetcher: Fetcher, period: Period, ledger: Ledger, plots_rows: bool) -> None:
        self._window_s = fetcher.window_s
        self._windows = 0
        self._windows_a_step = 1 + int((period.end_s - period.start_s) / fetcher.window_s / _MAX_STEPS)
        self.ledger = ledger
        self.sources = Sources(fetcher, period)
        self._billing = Billing(self.sources, ledger, plots_rows)
        self._counting = Counting(self.sources, ledger, self._billing.card)
        self.cards, self.steps, self.found = self._billing.cards, self._billing.steps, self.sources.found
        self.without_holders: set[Node] = set()  # their workloads used GPUs, though no series says that any held one

    @property
    def nodes(self) -> list[Node]:
        """The nodes that were scraped in the period."""
        return [node for node in dict.fromkeys(self.sources.nodes.by_labels.values()) if node.last_s > node.first_s]

    def read(self, summary: WindowSummary) -> None:
        raw, window = self.sources.enter_window(summary), self.sources.window
        if self._windows % self._windows_a_step == 0:
            self.steps.append(Step(*window))
        self._windows += 1
        self.steps[-1].end_s = self.ledger.now_s = window.end_s
        for origin in summary.scrapes[workloads.INFO]:
            self.ledger.describe(self.sources.nodes.of[origin.source], origin)
        self._billing.read(summary, raw)
        self._counting.read(summary, raw)
        self.ledger.close(summary.end_s - 2 * self._window_s)

    def finish(self, scraped: Period) -> None:
        """Enter the time before each GPU's first scrape and after its last as missing, and plot all that is."""
        self.ledger.close(math.inf)
        for card, unseen in self._absences(scraped):
            self.ledger.totals(None, card.node, card.model).missing_s += unseen.end_s - unseen.start_s
            card.gaps.append(unseen)
        for card in self.cards.values():
            for gap in card.gaps:
                for at, length_s in overlaps(self.steps, gap):
                    self.steps[at].unseen_s += length_s

    def _absences(self, scraped: Period) -> Iterator[tuple[Card, Period]]:
        """Yield when each GPU was on no node. One that has moved is not missing from where it was."""
        places: dict[str, list[Card]] = defaultdict(list)
        for card in self.cards.values():
            if card.last_s > card.first_s and card.is_listed:
                places[card.uuid].append(card)
        for cards in places.values():
            cards.sort(key=lambda card: card.first_s)
            for at, card in enumerate(cards):
                has_come = at > 0 and cards[at - 1].last_s <= card.first_s + card.node.gap_s
                has_gone = at + 1 < len(cards) and card.last_s <= cards[at + 1].first_s + cards[at + 1].node.gap_s
                before = Period(card.first_s if has_come else scraped.start_s, card.first_s)
                after = Period(card.last_s, cards[at + 1].first_s if has_gone else scraped.end_s)
                yield from ((card, each) for each in (before, after) if each.end_s - each.start_s > card.node.gap_s)


def overlaps(steps: Sequence[Step], time: Period) -> Iterator[tuple[int, float]]:
    """Yield the index of each step that a time reaches into, and for how many seconds."""
    for at in range(bisect_right(steps, time.start_s, key=lambda step: step.end_s), len(steps)):
        if steps[at].start_s >= time.end_s:
            break
        yield at, min(time.end_s, steps[at].end_s) - max(time.start_s, steps[at].start_s)
