"""Tells when the next scrape is likely, so that its reply can be encoded beforehand and no other need be."""

from collections import deque

_GAPS_KEPT = 4  # several servers that scrape in turn leave gaps of several lengths
_JITTER = 0.05  # of a gap


class ScrapeRhythm:
    def __init__(self, now: float) -> None:
        self._last_s = now
        self._gaps: deque[float] = deque(maxlen=_GAPS_KEPT)

    def see(self, now: float) -> None:
        self._gaps.append(now - self._last_s)
        self._last_s = now

    def expects_one(self, now: float, until_s: float) -> bool:
        since, until = now - self._last_s, until_s - self._last_s
        return any(since <= gap * (1 + _JITTER) and gap * (1 - _JITTER) <= until for gap in self._gaps)
