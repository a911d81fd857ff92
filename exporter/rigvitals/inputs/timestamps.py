"""Timestamps as programs and spreadsheets write them."""

import re
from datetime import datetime, timezone

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_PLAIN = re.compile(r"-?\d{1,20}([.,]\d+)?", re.ASCII)
_STAMP = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<a>\d{1,4}|[a-z]{3,9})(?P<between>[-/.\ ])\ ?(?P<b>\d{1,2}|[a-z]{3,9})[-/.,\ ]\ ?(?P<c>\d{1,4})
    (?:(?:t|,?\ )(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\ ?(?P<half>[ap]m)?)?
    \ ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?(?:\ utc|\ \([^()]*\))?)?""",
    re.ASCII | re.VERBOSE,
)


def has_zone(text: str) -> bool:
    """Tell whether a timestamp is the same moment everywhere, as one with a zone or in Unix time is."""
    match = _STAMP.fullmatch(" ".join(text.lower().split()))
    return bool(match["utc"] or match["sign"]) if match else bool(_PLAIN.fullmatch(text))


class TimeReader:
    """Reads the timestamps of one file, and learns from them whether the day or the month comes first."""

    def __init__(self, day_first: bool | None = None) -> None:
        self._day_first = day_first

    def seconds(self, text: str) -> float | None:
        """Seconds since 1970, in UTC unless a zone is given. A bare number is returned as it is.

        None if `text` is no known spelling, or is like 01/02/2024 and no earlier date has shown the order.
        """
        if _PLAIN.fullmatch(text):
            return float(text.replace(",", "."))
        match = _STAMP.fullmatch(" ".join(text.lower().split()))
        if not match:
            return None
        try:
            date = self._date(match["a"], match["b"], match["c"], match["between"])
            if date is None:
                return None
            hour = int(match["hour"] or 0)
            if match["half"]:
                hour = hour % 12 + (12 if match["half"] == "pm" else 0)
            moment = datetime(*date, hour, int(match["minute"] or 0), tzinfo=timezone.utc)
        except ValueError:
            return None
        zone_s = 3600 * int(match["zone_hour"] or 0) + 60 * int(match["zone_minute"] or 0)
        second = float((match["second"] or "0").replace(",", "."))
        return moment.timestamp() + second + (zone_s if match["sign"] == "-" else -zone_s)

    def _date(self, a: str, b: str, c: str, between: str) -> tuple[int, int, int] | None:
        if a.isdigit() and len(a) == 4:
            return int(a), _month(b), int(c)
        year = int(c) + (2000 if len(c) <= 2 else 0)
        if a.isalpha():
            return year, _month(a), int(b)
        if b.isalpha() or between == ".":
            return year, _month(b), int(a)
        first, second = int(a), int(b)
        if max(first, second) > 12:
            self._day_first = first > 12
        elif self._day_first is None and first != second:
            return None
        return (year, second, first) if self._day_first else (year, first, second)


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTHS.index(text[:3]) + 1
