"""Which replies to encode ahead of their scrape. Doing so after every round would be wasted on most."""

from collections import deque

from rigvitals.metrics.encoding import Format

_PERIOD_S = 60  # every usual scrape interval divides it
_JITTER_S = 0.25


class Habits:
    def __init__(self) -> None:
        self._scrapes: deque[tuple[float, tuple[Format, bool]]] = deque(maxlen=512)

    def see(self, now: float, format: Format, gzip: bool) -> None:
        self._scrapes.append((now, (format, gzip)))

    def expected(self, now: float, until: float) -> set[tuple[Format, bool]]:
        """What was asked for in the same span a minute ago; all of it if most spans have a scrape, or at first."""
        scrapes = self._scrapes
        while scrapes and scrapes[0][0] < now - 2 * _PERIOD_S:
            scrapes.popleft()
        if scrapes and (scrapes[0][0] > now - _PERIOD_S or 2 * len(scrapes) * (until - now) > now - scrapes[0][0]):
            return {form for _, form in scrapes}
        return {form for when, form in scrapes if now - _JITTER_S <= when + _PERIOD_S <= until + _JITTER_S}
