import time

import pytest

from rigvitals.errors import InputError
from rigvitals.usage.period import parse_period, spell

NOW, DAY = 1_750_000_000, 86_400  # 2025-06-15 15:06:40 UTC
MARCH = 1_740_787_200  # by `date -ud 2025-03-01 +%s`


@pytest.fixture(autouse=True)
def far_from_greenwich(monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "1740787200.5": MARCH + 0.5,
        "2025-03-01": MARCH,
        "2025-03-01T01:00": MARCH + 3600,
        "2025-03-01T00:00:00Z": MARCH,
        "2025-03-01T00:00:00-05:30": MARCH + 19_800,
        spell(MARCH): MARCH,
        "7d": NOW - 7 * DAY,
        "now-7d": NOW - 7 * DAY,
        "1h30m": NOW - 5400,
        "1.5w": NOW - 10.5 * DAY,
        None: NOW - 30 * DAY,
    }.items(),
)
def test_spellings_of_a_time(text, expected):
    assert parse_period(text, None, NOW) == parse_period(text, "now", NOW) == (expected, NOW)


def test_the_default_start_goes_by_the_end_and_no_end_is_in_the_future():
    assert parse_period(None, "2025-03-01", NOW) == (MARCH - 30 * DAY, MARCH)
    assert parse_period("2025-03-01", "2026-01-01", NOW) == (MARCH, NOW)


@pytest.mark.parametrize(
    ("start", "end", "words"),
    [
        ("1d", "2d", r"--from \(2025-06-14 15:06:40 UTC\) is not before --to"),
        ("1d", "1d", "is not before"),
        ("2026-01-01", "2026-02-01", "it is only 2025-06-15"),
        (None, "2026-02-01", "it is only 2025-06-15"),
        ("1740787200000", None, "--from '1740787200000' looks like milliseconds"),
        ("7d", "9999-01-01", "--to .* thousands of years"),
        *((text, None, "before the year 2002") for text in ("30", "20250301", "-5", "99y")),
        *((text, None, "is not a time") for text in ("", "1M", "7 days", "now+1h", "nan", "1e9", "2025-02-30")),
        ("1" * 100_000, None, "too long"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_wrong_period_is_refused(start, end, words):
    with pytest.raises(InputError, match=words):
        parse_period(start, end, NOW)
