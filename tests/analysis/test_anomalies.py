import functools
import math
import pickle
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.analysis.anomalies import MEMORY, Detector
from rigvitals.analysis.signals import Signals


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


def hump(height, rise):
    return [height * (1 - abs(row - rise) / rise) for row in range(1, 2 * rise)]


def drawn(draw, seed):
    generator = random.Random(seed)
    return [draw(generator) for _ in range(40)]


# What comes first, the level that it leaves, and the larger burst. All are added to a noisy level.
LARGER_BURSTS = {
    "ten times": ([20] * 12, 0, [200] * 12),
    "four times": ([20] * 12, 0, [80] * 12),
    "taller but shorter": ([20] * 36, 0, [200] * 2),
    "a deeper drop": ([-20] * 12, 0, [-200] * 12),
    "a drop after a burst": ([40] * 12, 0, [-70] * 12),
    "a burst after a drop": ([-20] * 12, 0, [200] * 12),
    "on a change of level": ([20] * 12, 20, [150] * 12),
    "gradual": (hump(30, 8), 0, hump(300, 30)),
    "gradual on a change of level": ([20] * 12, 20, [20 + height for height in hump(200, 8)]),
}
ONE_INCIDENT = {
    "a plateau and its end": [50] * 30,
    "an end that undershoots": [60] * 20 + [-30, -15, -7],
    "a front of several samples": [10, 50, 200] + [400] * 20,
    "a second burst a little larger": [40] * 12 + [0] * 5 + [60] * 12,
    "a slow ramp": [0.5 * row for row in range(150)],
    "a steep ramp": [20 * row for row in range(150)],
    "a ramp that speeds up": [0.05 * row**2 for row in range(150)],
    "growth by a tenth a sample": [1.1**row for row in range(100)],
    "growth by a third a sample": [1.33**row for row in range(60)],
    "stairs": [20 * (1 + row // 5) for row in range(150)],
}
WILD_PLATEAUS = {
    "noisy": lambda generator: generator.gauss(50, 20),
    "both ways": lambda generator: generator.gauss(0, 20),
    "heavy-tailed": lambda generator: 30 * generator.lognormvariate(0, 1),
}


@functools.cache
def _pickled_after(rounds):
    detector, signals = Detector(), Signals()
    for value in noise(rounds, 300, 1):
        detector.update(value)
        signals.update("gpu_temperature", value)
    return pickle.dumps((detector, signals))


def file_alarms(shape, seed=1):
    """The rows of `shape` that alarm when it follows 600 quiet samples."""
    detector, _ = pickle.loads(_pickled_after(600))
    values = map(sum, zip(shape, noise(len(shape), 300, 1, seed), strict=True))
    return [row for row, value in enumerate(values) if detector.update(value).anomaly]


def daemon_counts(rounds, shape):
    """The daemon's count of anomalies after each row of `shape`, which follows so many quiet rounds."""
    _, signals = pickle.loads(_pickled_after(rounds))
    counts = []
    for height, level in zip(shape, noise(len(shape), 300, 1, seed=1), strict=True):
        signals.update("gpu_temperature", level + height)
        counts.append(signals.anomalies["gpu_temperature"])
    return counts


@pytest.mark.parametrize("name", LARGER_BURSTS)
def test_a_much_larger_burst_soon_after_a_first_alarms_once_more(name):
    first, level, second = LARGER_BURSTS[name]
    for gap in (2, 5, 20, 45, 150):
        found = file_alarms(first + [level] * gap + second + [level] * 20)
        start = len(first) + gap
        assert len(found) == 2, gap
        assert found[0] < len(first), gap
        assert start <= found[1] <= start + len(second) // 3, gap


def test_single_samples_are_bursts_too_and_each_larger_one_alarms():
    assert file_alarms([20, 0, 0, 200] + [0] * 10 + [2000] + [0] * 10 + [200, 0, 0, 2500]) == [0, 3, 14]


@pytest.mark.parametrize(("first", "second"), [(30, 300), (30, 120), (-30, -300), (30, -300)])
def test_one_quiet_sample_parts_a_spike_from_a_larger_one(first, second):
    assert file_alarms([first, 0, second]) == [0, 2]
    assert file_alarms([first, 0, second / abs(second) * 30]) == [0]


def test_a_burst_far_above_a_noisy_plateau_alarms():
    assert file_alarms([*noise(25, 30, 6), 300]) == [0, 25]


def test_a_larger_burst_must_also_be_larger_by_min_change():
    values = [0] * 300 + [6, 0, 0, 18]
    assert (alarms(values, min_change=1), alarms(values, min_change=5)) == ([300, 303], [300])


@pytest.mark.parametrize("name", ONE_INCIDENT)
def test_one_incident_alarms_once(name):
    shape = ONE_INCIDENT[name] + [0] * 40
    assert [len(file_alarms(shape, seed)) for seed in range(3)] == [1, 1, 1]
    assert daemon_counts(1500, [0] * 7 + shape)[-1] == 1


@pytest.mark.parametrize("name", WILD_PLATEAUS)
def test_a_wild_plateau_seldom_alarms_again(name):
    """Now and then one does hold a sample many times the size of all before it."""
    assert sum(len(file_alarms(drawn(WILD_PLATEAUS[name], seed))) > 1 for seed in range(30)) <= 5


@pytest.mark.parametrize("rounds", [200, 345, 1500], ids=["every round", "at the handover", "means"])
@pytest.mark.parametrize("name", LARGER_BURSTS)
def test_the_daemon_counts_a_much_larger_burst_once(name, rounds):
    first, level, second = LARGER_BURSTS[name]
    for offset, gap in [(0, 2), (10, 2), (5, 20), (3, 250)]:
        before = [0] * offset + first + [level] * gap
        counts = daemon_counts(rounds, before + second + [level] * 26)
        assert counts[len(before) - 1] <= 1, gap
        assert counts[-1] == 2, gap


def test_the_daemon_counts_two_bursts_that_fall_into_one_mean():
    assert daemon_counts(1500, [30] * 3 + [0] * 3 + [300] * 3 + [0] * 60)[-1] == 2


def test_the_daemon_counts_a_burst_that_is_much_larger_only_in_the_mean():
    assert daemon_counts(1500, [100] * 2 + [0] * 100 + [100] * 60)[-1] == 2


@pytest.mark.parametrize("gap", [2, 30, 250])
def test_the_daemon_does_not_count_a_second_burst_of_like_size(gap):
    assert daemon_counts(1500, [0] * 6 + [40] * 12 + [0] * gap + [45] * 12 + [0] * 40)[-1] == 1


def test_an_anomaly_that_never_ends_takes_bounded_memory():
    detector = Detector()
    detector.calm = 10**6
    for value in [50.0] * 100 + [90.0] * 3000:
        detector.update(value)
    assert detector.anomaly_age == 3000
    assert len(pickle.dumps(detector)) < 6_000
