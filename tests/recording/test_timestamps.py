import pytest

from rigvitals.inputs.timestamps import TimeReader

AFTERNOON_S = 1710513000  # date -ud '2024-03-15 14:30' +%s


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-15 14:30:00",
        "2024-03-15T14:30:00.000Z",
        "2024-03-15T16:30:00+02:00",
        "2024-03-15 09:00:00 -0530",
        "2024/03/15 14:30",
        "15.03.2024 14:30",
        "15/03/2024 14:30:00",
        "3/15/24 2:30 PM",
        "15-Mar-2024 14:30",
        "March 15, 2024, 2:30\u202fpm",
        "Fri, 15 Mar 2024 14:30:00 GMT",
        "1710513000",
        "1710513000,0",
    ],
)
def test_every_spelling_gives_the_same_moment(text):
    assert TimeReader().seconds(text) == AFTERNOON_S


@pytest.mark.parametrize("text", ["2024-02-30", "2024-03-15 25:00", "15 Foo 2024", "week 9", "01/02/2024"])
def test_an_impossible_unknown_or_ambiguous_date_is_none(text):
    assert TimeReader().seconds(text) is None


@pytest.mark.parametrize(("earlier", "days"), [("31/01/2024", 1), ("01/31/2024", -29)])
def test_an_earlier_date_settles_whether_the_day_comes_first(earlier, days):
    reader = TimeReader()
    start_s = reader.seconds(earlier)
    assert reader.seconds("01/02/2024") - start_s == days * 86400
