import math
import pickle
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.analysis.anomalies import MEMORY, Detector


def alarms(values, min_change=0.0):
    detector = Detector(min_change)
    return [row for row, value in enumerate(values) if detector.update(value).anomaly]


def noise(count, mean=50.0, sigma=2.0, seed=0):
    generator = random.Random(seed)
    return [generator.gauss(mean, sigma) for _ in range(count)]


def days(count, period, seed=0):
    jitter = noise(count * period, 0, 1, seed)
    return [60 - 40 * math.cos(2 * math.pi * row / period) + e for row, e in enumerate(jitter)]


def test_the_zscore_is_unknown_at_first_then_counts_standard_deviations():
    detector = Detector()
    verdicts = [detector.update(value) for value in [48.0, 52.0] * 500]
    assert {verdict.zscore for verdict in verdicts[:30]} == {None}
    assert verdicts[30].zscore == pytest.approx(-1)
    assert detector.update(60.0).zscore == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize("level", [0.0, 1e-9, 0.5, -40.0, 8e10])
def test_a_flat_signal_has_a_zscore_of_zero(level):
    detector = Detector()
    assert [detector.update(level) for _ in range(200)][30:] == [(0.0, False)] * 170


@pytest.mark.parametrize(("level", "wobble"), [(50, 0.01), (100, 1), (8e10, 4096), (0, 1e-3), (-5, 0.01)])
def test_a_tiny_wobble_on_a_flat_signal_does_not_alarm(level, wobble):
    assert alarms([level] * 500 + [level + wobble, level] * 300 + [level] * 500) == []


@pytest.mark.parametrize("level", [0, 20])
def test_a_spike_on_a_flat_signal_alarms_at_once(level):
    assert alarms([level] * 60 + [90] + [level] * 500) == [60]


@pytest.mark.parametrize("sigma", [0, 1])
@pytest.mark.parametrize("after", [0, 40, 62, 5000])
def test_a_lasting_change_of_level_alarms_once_even_when_the_old_level_is_forgotten(sigma, after):
    assert alarms(noise(1000, 50, sigma) + noise(MEMORY + 3000, after, sigma, seed=1)) == [1000]


def test_white_noise_alarms_less_than_once_in_ten_thousand_samples():
    assert sum(len(alarms(noise(5000, seed=seed))) for seed in range(8)) < 4


def test_a_regular_spike_alarms_only_the_first_time():
    assert alarms([90 if row % 288 == 200 else value for row, value in enumerate(noise(3000))]) == [200]


@pytest.mark.parametrize("period", [24, 48, 288])
def test_a_daily_cycle_is_learnt_and_a_day_stuck_at_an_ordinary_value_alarms(period):
    values = days(22, period)
    start = 20 * period + period // 4
    values[start : start + period] = [60.0] * period
    found = [row for row in alarms(values) if row > 2 * period]
    assert any(start <= row < start + period for row in found)
    assert sum(row < start for row in found) <= 1


def test_a_night_at_the_load_of_noon_alarms():
    values = days(12, 288)
    values[10 * 288] = 95.0
    assert [row for row in alarms(values) if row > 8 * 288] == [10 * 288]


def test_an_old_extreme_fades():
    values = noise(MEMORY + 6000)
    values[500] = 5000.0
    values[-100] = 75.0
    assert alarms(values) == [500, len(values) - 100]


def test_min_change_silences_smaller_changes_only():
    values = [0.01] * 300 + [0.05] * 300 + [0.5] * 300
    assert alarms(values) == [300, 600]
    assert alarms(values, min_change=0.05) == [600]


def test_the_units_do_not_matter():
    values = days(6, 288) + noise(500)
    assert alarms([value * 2**30 for value in values]) == alarms(values) != []


def test_samples_that_are_not_numbers_are_left_out():
    clean, dirty = Detector(), Detector()
    for value in noise(100):
        assert [dirty.update(bad) for bad in (math.nan, math.inf, -1e300)] == [(None, False)] * 3
        assert dirty.update(value) == clean.update(value)


def test_memory_is_bounded():
    detector = Detector()
    generator = random.Random(0)
    for _ in range(3 * MEMORY):
        detector.update(generator.lognormvariate(0, 1))
    assert len(pickle.dumps(detector)) < 16_000


@given(st.lists(st.floats(), min_size=1, max_size=30), st.integers(0, 60))
def test_any_floats_give_a_finite_zscore_or_none(values, flat):
    detector = Detector()
    zscores = [detector.update(value).zscore for value in values[:1] * flat + values * 3]
    assert all(zscore is None or math.isfinite(zscore) for zscore in zscores)


@given(st.lists(st.floats(0, 0.049), min_size=1, max_size=40))
def test_a_signal_that_stays_within_min_change_never_alarms(values):
    assert alarms([0.001] * 200 + [value for value in values for _ in range(4)], min_change=0.05) == []
