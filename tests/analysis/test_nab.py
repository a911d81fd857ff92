import pytest

from benchmarks.anomalies import evaluate, load, rigvitals, tally, total
from tests.support.needs import shared_data


@pytest.fixture(scope="module")
def data():
    return list(load(shared_data("traces/nab")))


def test_the_scorer_gives_the_worked_example_of_the_scoring_rule():
    result = tally([100, 800, 1050, 1060, 1149], rows=4032, windows=[(1000, 1099)])
    assert result.raw == pytest.approx(0.6561, abs=1e-4)
    assert result.score == pytest.approx(82.80, abs=0.01)
    assert (result.caught, result.false_alarms) == (1, 2)


def test_silence_scores_0_and_an_alarm_at_the_start_of_each_window_100():
    windows = [(1000, 1099), (2000, 2099)]
    assert tally([], 4032, windows).score == 0
    assert tally([1000, 2000], 4032, windows).score == pytest.approx(100)


def test_the_whole_set_is_read(data):
    assert sum(len(series.values) for series in data) == 85_790
    assert sum(len(series.windows) for series in data) == 31


def test_the_detector_beats_the_best_published_score(data):
    assert total(evaluate(rigvitals, data)).score > 72.3
