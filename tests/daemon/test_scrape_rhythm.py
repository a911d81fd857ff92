import pytest

from rigvitals.daemon.scrape_rhythm import ScrapeRhythm


def rounds_before_a_scrape(scrapes, rounds):
    rhythm = ScrapeRhythm(scrapes[0])
    for now in scrapes[1:]:
        rhythm.see(now)
    return [now for now in rounds if rhythm.expects_one(now, now + 5)]


@pytest.mark.parametrize(
    ("scrapes", "rounds", "expected"),
    [
        ([2], [5, 10, 15], []),
        ([2, 17], [20, 25, 30, 35], [30]),
        ([2, 17.1, 31.9], [35, 40, 45, 50], [45]),
        ([2, 12, 32, 42], [45, 50, 55, 60, 65], [50, 60]),
    ],
    ids=["one scrape", "every 15 s", "with jitter", "two servers"],
)
def test_a_scrape_is_expected_only_in_a_round_that_a_recent_gap_ends_in(scrapes, rounds, expected):
    assert rounds_before_a_scrape(scrapes, rounds) == expected
