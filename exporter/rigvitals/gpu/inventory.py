"""Which GPUs this machine has, and under which labels."""

from rigvitals.gpu.card import Card
from rigvitals.gpu.health import UNRESPONSIVE
from rigvitals.gpu.nvidia.protocol import FORBIDDEN, LOST, Report
from rigvitals.gpu.nvidia.supervisor import Round


class Roster:
    """When a GPU drops out, the driver may renumber the rest. Labels follow only once all are there."""

    def __init__(self) -> None:
        self.cards: list[Card] = []
        self.released = False
        self._most = 0
        self._holders: dict[int, Card] = {}  # who gave each slot's latest report

    def update(self, round: Round, fresh_since: float) -> None:
        # Nameless reports last: they belong to whichever known GPU has not turned up elsewhere.
        for report in sorted(round.reports, key=lambda report: not report.uuid):
            card = self._identify(report)
            if card.report is None or not card.uuid or report.started >= card.report.started:
                card.take_report(report)
                self._holders[report.slot] = card
        self._holders = {s: c for s, c in self._holders.items() if s < round.slots and c.slot == s}
        self._most = max(self._most, round.slots)
        self.cards = [c for c in self.cards if c.uuid or self._holders.get(c.slot) is c]
        if not round.failure and len(self.cards) < round.slots:  # some have hung before telling who they are
            for slot in set(range(round.slots)) - self._holders.keys():
                self._holders[slot] = card = Card("", slot)
                card.take_report(Report(slot, fresh_since, 0, "", {}, {}, UNRESPONSIVE))
                self.cards.append(card)
        for card in self.cards:
            self._judge(card, round, fresh_since)
        present = [card for card in self._holders.values() if card.readings]
        if len(present) == self._most > 0:
            for card in present:
                card.index = card.slot
            self.cards = present
        self.cards.sort(key=lambda card: card.index)

    def visible(self) -> list[Card]:
        return [card for card in self.cards if card.uuid or card.trouble != FORBIDDEN]

    def _identify(self, report: Report) -> Card:
        if report.uuid:
            candidates = [card for card in self.cards if card.uuid == report.uuid]
        else:
            candidates = [c for c in self.cards if self._holders.get(report.slot) is c and c.slot == report.slot]
        if not candidates:
            self.cards.append(Card(report.uuid, report.slot))
        return candidates[0] if candidates else self.cards[-1]

    def _judge(self, card: Card, round: Round, fresh_since: float) -> None:
        report, card.readings = card.report, {}
        if report is None or self._holders.get(card.slot) is not card:
            # Not in the driver's list. That means lost, unless the list is still coming in.
            complete = not round.failure and len(self._holders) == round.slots
            card.trouble = LOST if complete else card.trouble
        elif round.failure or round.released:  # the driver as a whole is away: what we last knew stands
            card.trouble = report.trouble or (card.trouble if card.trouble == UNRESPONSIVE else "")
        elif report.started >= fresh_since:
            card.readings, card.trouble = report.readings, report.trouble
        else:
            card.trouble = report.trouble or UNRESPONSIVE
