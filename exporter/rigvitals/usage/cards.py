"""The time of one GPU: who held it, how busy it was, and when it was not seen."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from rigvitals.usage.fetching import Points
from rigvitals.usage.ledger import Ledger
from rigvitals.usage.nodes import Node
from rigvitals.usage.period import Period
from rigvitals.usage.shares import Allocation, Share, divide
from rigvitals.usage.summaries import OF_CARDS

Rates = dict[float, float]  # the share of time busy, by the scrape at which that time ended


@dataclass(slots=True)
class Segment:
    """A time in which nothing about a GPU's holders changed."""

    start_s: float
    end_s: float
    allocations: Collection[Allocation]
    activity: dict[str, tuple[float, float]]  # seconds measured and busy, by MIG instance; the card's is under ""


@dataclass(eq=False)
class Card:
    node: Node
    uuid: str
    model: str = ""
    first_s: float = math.inf
    last_s: float = -math.inf
    unowned_s: float = 0
    gaps: list[Period] = field(default_factory=list)
    counted: dict[str, float] = field(default_factory=dict)  # its energy counters, by their figure
    _allocations: Collection[Allocation] | None = None
    _shares: Sequence[Share] = ()

    @property
    def is_listed(self) -> bool:
        """Whether it has series of its own. If not, it is seen only while it is held."""
        return not self.node.metrics.isdisjoint(OF_CARDS)

    def bill(self, segment: Segment, ledger: Ledger, step: int | None, is_metered: bool) -> tuple[float, float | None]:
        """Enter a segment into the ledger. Return the GPU-seconds that were held and, if known, busy."""
        before, length_s = self._shares, segment.end_s - segment.start_s
        if segment.allocations != self._allocations:
            self._allocations, self._shares = segment.allocations, divide(segment.allocations, self.model)
        if before and segment.start_s - self.last_s > 1e-3:
            for gap, shares in self._gaps(Period(self.last_s, segment.start_s), before):
                self.gaps.append(gap)
                for share in shares:
                    totals = ledger.totals(share.owner, self.node, self.model)
                    totals.missing_s += share.fraction * (gap.end_s - gap.start_s) / 2
                    totals.gaps.add(gap)
        self.first_s, self.last_s = min(self.first_s, segment.start_s), segment.end_s
        held_s, all_busy_s = 0.0, None
        for owner, fraction, instance, is_estimate in self._shares:
            totals = ledger.totals(owner, self.node, self.model)
            measured_s, busy_s = segment.activity.get(instance or "", (0, 0))
            totals.held_s += fraction * length_s
            totals.measured_s += fraction * measured_s
            totals.busy_s += fraction * busy_s
            totals.estimated_s += fraction * length_s * is_estimate
            if owner:
                held_s += fraction * length_s
                all_busy_s = (all_busy_s or 0) + fraction * busy_s if measured_s else all_busy_s
                if step is not None:
                    totals.held_by_step_s[step] = totals.held_by_step_s.get(step, 0) + fraction * length_s
                if not is_metered:
                    key = (self.node, self.uuid)
                    totals.unmetered_s[key] = totals.unmetered_s.get(key, 0) + fraction * length_s
        self.unowned_s += length_s - held_s
        return held_s, all_busy_s

    def _gaps(self, unseen: Period, before: Sequence[Share]) -> Iterator[tuple[Period, Sequence[Share]]]:
        """Yield the gaps in a time in which it was not seen, each with the shares that lack half of it."""
        node, after, nobody = self.node, self._shares, [Share(None, 1)]
        if self.is_listed:
            yield unseen, (*before, *after)
        elif node.shows_every_scrape:
            for gap in node.gaps:
                if gap.start_s < unseen.end_s and gap.end_s > unseen.start_s:
                    left = before if gap.start_s - unseen.start_s < node.interval_s else nobody
                    right = after if unseen.end_s - gap.end_s < node.interval_s else nobody
                    yield gap, (*left, *right)
        elif _holders(before) & _holders(after):  # all that tells a missed scrape from an empty node
            yield unseen, (*before, *after)


def _holders(shares: Sequence[Share]) -> set[tuple[str, str]]:
    return {(share.owner.kind, share.owner.name) for share in shares if share.owner}


def busy_rates(points: Points, is_counter: bool, gap_s: float) -> Rates:
    pairs = [(t0, v0, t1, v1) for (t0, v0), (t1, v1) in pairwise(points) if t1 - t0 <= gap_s]
    if is_counter:
        return {t1: (v1 - v0) / (t1 - t0) for t0, v0, t1, v1 in pairs if v1 >= v0}
    return {t1: (v0 + v1) / 2 for _, v0, t1, v1 in pairs if v0 + v1 >= 0}


def segments(
    allocations: Mapping[float, Collection[Allocation]], rates: Mapping[str, Rates], node: Node, window: Period
) -> Iterator[Segment]:
    """Yield the segments of a window, from what each scrape said.

    A change is taken to lie halfway between two scrapes. Beside a gap, a scrape stands for half an interval.
    """
    times_s, gap_s, first = sorted(allocations), node.gap_s, 0
    for last, (time_s, next_s) in enumerate(pairwise([*times_s, math.inf])):
        if next_s - time_s <= gap_s and allocations[time_s] == allocations[next_s]:
            continue
        own_s = times_s[first : last + 1]
        before = [t for t in times_s[max(0, first - 1) : first] if own_s[0] - t <= gap_s]
        after = [t for t in times_s[last + 1 : last + 2] if t - time_s <= gap_s]
        start_s = max(window.start_s, (before[0] + own_s[0]) / 2 if before else own_s[0] - node.interval_s / 2)
        end_s = min(window.end_s, (time_s + after[0]) / 2 if after else time_s + node.interval_s / 2)
        if start_s < end_s:
            activity = {
                instance: _activity(known, times_s, first, last, Period(start_s, end_s), (bool(before), bool(after)))
                for instance, known in rates.items()
            }
            yield Segment(start_s, end_s, allocations[time_s], activity)
        first = last + 1


def _activity(
    rates: Rates, times_s: Sequence[float], first: int, last: int, segment: Period, joins: tuple[bool, bool]
) -> tuple[float, float]:
    """Return the seconds measured and busy in a segment that has the scrapes from `first` to `last`."""

    def rate(at: int) -> float | None:
        return rates.get(times_s[at]) if 0 <= at < len(times_s) else None

    opening = _side(rate(first), rate(first + 1), rate(first - 1)) if joins[0] else rate(first + 1)
    closing = _side(rate(last + 1), rate(last), rate(last + 2)) if joins[1] else rate(last)
    own_s = times_s[first : last + 1]
    start_s, end_s = segment
    measured_s = busy_s = 0.0
    for t0, t1, ratio in zip(
        [start_s, *own_s], [*own_s, end_s], [opening, *map(rates.get, own_s[1:]), closing], strict=True
    ):
        if ratio is not None and (length_s := (t1 if t1 < end_s else end_s) - (t0 if t0 > start_s else start_s)) > 0:
            measured_s += length_s
            busy_s += ratio * length_s
    return measured_s, busy_s


def _side(shared: float | None, own: float | None, other: float | None) -> float | None:
    """Return one side's rate in the interval of a change, which goes by how busy each side was next to it."""
    if shared is None or own is None or other is None or not own + other:
        return shared
    return 2 * shared * own / (own + other)
