"""The time that a report covers, and the ways to write its ends."""

import re
from datetime import datetime, timezone
from typing import NamedTuple

from rigvitals.errors import InputError
from rigvitals.inputs.timestamps import TimeReader

DEFAULT_SPAN_S = 30 * 86_400
_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_PART = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)([smhdwy])", re.ASCII)
_EARLIEST_S = 10**9  # September 2001; a smaller number is a duration with no unit, or a date with no dashes
_LATEST_S = 10**11  # a larger one is in milliseconds, or finer
_SPELLINGS = "write Unix seconds, an ISO time such as 2025-03-01 or 2025-03-01T08:00+01:00, or a time ago such as 7d"


class Period(NamedTuple):
    start_s: float
    end_s: float


def parse_period(start: str | None, end: str | None, now_s: float) -> Period:
    """Read `--from` and `--to`. The period ends now at the latest, and by default begins 30 days before its end."""
    end_s = now_s if end is None else _parse_time("--to", end, now_s)
    start_s = end_s - DEFAULT_SPAN_S if start is None else _parse_time("--from", start, now_s)
    if start_s >= now_s:
        raise InputError(
            f"the period would begin at {spell(start_s)}, and it is only {spell(now_s)}; give an earlier --from"
        )
    if start_s >= end_s:
        raise InputError(f"--from ({spell(start_s)}) is not before --to ({spell(end_s)}); give the earlier time first")
    return Period(start_s, min(end_s, now_s))


def duration_s(text: str) -> float | None:
    """Return the seconds in a duration such as `1h30m`, or None if it is not one."""
    if not text or _PART.sub("", text):
        return None
    return sum(float(count) * _UNITS_S[unit] for count, unit in _PART.findall(text))


def spell(time_s: float) -> str:
    """Return a time as people read it, and as `--from` takes it."""
    return f"{datetime.fromtimestamp(time_s, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"


def _parse_time(flag: str, text: str, now_s: float) -> float:
    text = text.strip()
    place = f"{flag} {text[:60]!r}"
    if text == "now":
        return now_s
    if len(text) > 60:
        raise InputError(f"{place} is too long for a time; {_SPELLINGS}")
    ago_s = duration_s(text.removeprefix("now-").removeprefix("-"))
    time_s = TimeReader().seconds(text) if ago_s is None else now_s - ago_s
    if time_s is None:
        raise InputError(f"{place} is not a time; {_SPELLINGS}")
    if time_s < _EARLIEST_S:
        raise InputError(f"{place} is before the year 2002; {_SPELLINGS}")
    if time_s >= _LATEST_S:
        finer = "looks like milliseconds, or a finer unit" if text[:12].isdigit() else "is thousands of years away"
        raise InputError(f"{place} {finer}; {_SPELLINGS}")
    return time_s
