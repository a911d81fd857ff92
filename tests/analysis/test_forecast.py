import math
import pickle
import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.analysis.forecast import ExhaustionForecast

MIB, GIB = 2**20, 2**30
LIMIT = 16 * GIB


def forecasts(shape, count, noise=5 * MIB, step_s=5.0, limit=LIMIT, seed=0):
    generator, forecast = random.Random(seed), ExhaustionForecast()
    return [forecast.update(1.7e9 + i * step_s, shape(i) + generator.gauss(0, noise), limit) for i in range(count)]


def countdown(start, count, samples_to_limit, step_s=5.0):
    return pytest.approx([(samples_to_limit - i) * step_s for i in range(start, count)], rel=0.2)


def leak(i):
    return GIB + 10 * MIB * i  # reaches the limit at sample 1536


@pytest.mark.parametrize("step_s", [0.1, 5, 60])
def test_a_steady_leak_is_forecast_within_a_fifth_from_the_twelfth_sample_on(step_s):
    found = forecasts(leak, 500, step_s=step_s)
    assert found[:11] == [None] * 11
    assert found[11:] == countdown(11, 500, 1536, step_s)


@pytest.mark.parametrize(("noise", "share"), [(5 * MIB, 0.98), (10 * MIB, 0.9)])
def test_the_twelfth_sample_is_enough_in_nearly_every_noisy_run(noise, share):
    found = [forecasts(leak, 12, noise, seed=seed)[-1] for seed in range(400)]
    assert sum(left == pytest.approx(1525 * 5, rel=0.2) for left in found) >= share * 400


def test_a_job_is_judged_against_its_own_limit():
    assert forecasts(leak, 20, noise=0, limit=4 * GIB)[-1] == pytest.approx((307.2 - 19) * 5)


def test_a_leak_that_starts_late_is_found_in_a_dozen_samples():
    assert forecasts(lambda i: leak(max(0, i - 500)), 700)[511:] == countdown(511, 700, 2036)


def test_a_leak_that_speeds_up_is_followed():
    found = forecasts(lambda i: GIB + MIB * i + 9 * MIB * max(0, i - 500), 700, noise=MIB)
    assert found[511:] == countdown(511, 700, 1986)


def test_a_slow_leak_far_below_the_noise_is_found_over_hours_and_does_not_flicker():
    found = forecasts(lambda i: GIB + 0.2 * MIB * i, 8000, noise=50 * MIB)
    assert found[3000:] == countdown(3000, 8000, 76_800)
    assert sum((a is None) != (b is None) for a, b in pairwise(found)) == 1


def test_a_leak_in_chunks_is_found():
    assert forecasts(lambda i: GIB + 64 * MIB * (i // 20), 1500)[200:] == countdown(200, 1500, 4800)


def test_a_passing_burst_does_not_interrupt_the_forecast():
    assert forecasts(lambda i: leak(i) + GIB * (200 < i < 205), 500)[11:] == countdown(11, 500, 1536)


@pytest.mark.parametrize("job_start", [0, 100])
def test_a_finished_job_does_not_hide_a_later_leak(job_start):
    found = forecasts(lambda i: leak(max(0, i - 1000)) + 8 * GIB * (job_start <= i < 900), 1300)
    assert found[1020:] == countdown(1020, 1300, 2536)


@pytest.mark.parametrize("period", [10, 40, 200])
def test_a_leak_under_a_sawtooth_counts_down_to_the_first_top_that_hits_the_limit(period):
    found = forecasts(lambda i: 2 * GIB + 2 * GIB * (i % period) / period + GIB * i / period / 10, 30 * period)
    assert found[13 * period :] == countdown(13 * period, 30 * period, 120 * period)


@pytest.mark.parametrize("noise", [0, 5 * MIB, 200 * MIB])
@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(lambda i: 8 * GIB, id="flat"),
        pytest.param(lambda i: LIMIT, id="at the limit"),
        pytest.param(lambda i: GIB + 4 * GIB * (i > 5), id="early step"),
        pytest.param(lambda i: GIB + 4 * GIB * (i > 333), id="late step"),
        pytest.param(lambda i: 15 * GIB - 5 * MIB * i, id="shrinking"),
    ],
)
def test_memory_that_is_not_growing_gives_none(shape, noise):
    assert set(forecasts(shape, 2000, noise)) == {None}


@pytest.mark.parametrize("noise", [0, 5 * MIB])
@pytest.mark.parametrize("phase", [0, 0.3, 0.8, 0.95])
@pytest.mark.parametrize("period", [4.02, 7.3, 12, 15, 20.05, 60, 400])
def test_a_sawtooth_gives_none_from_its_first_fall_on(period, phase, noise):
    found = forecasts(lambda i: 4 * GIB + 11 * GIB * ((i / period + phase) % 1), 1500, noise)
    assert set(found[math.ceil(period * (1 - phase)) + 1 :]) == {None}


def test_a_wave_gives_none_after_its_first_crest():
    assert set(forecasts(lambda i: 4 * GIB - GIB * math.cos(i / 20), 2000)[70:]) == {None}


def test_a_sawtooth_that_stops_falling_is_a_leak():
    found = forecasts(lambda i: leak(i % 50 if i < 500 else i - 500), 800)
    assert found[620:] == countdown(620, 800, 2036)


@pytest.mark.parametrize("ramp", [5, 30, 300])
def test_a_pool_gives_none_soon_after_it_has_taken_its_memory(ramp):
    found = forecasts(lambda i: GIB + 14 * GIB * min(1, i / ramp), 2000)
    assert set(found[ramp + ramp // 10 + 4 :]) == {None}


def test_growth_that_would_take_months_gives_none():
    assert set(forecasts(lambda i: GIB + 1000 * i, 500, noise=0)) == {None}


@pytest.mark.parametrize("limit", [0, math.inf, math.nan])
def test_no_limit_gives_none(limit):
    assert set(forecasts(leak, 30, limit=limit)) == {None}


def test_a_clock_that_goes_back_starts_afresh():
    forecast = ExhaustionForecast()
    found = [forecast.update(i % 20, leak(i), LIMIT) for i in range(40)]
    assert [i for i, left in enumerate(found) if left] == [*range(11, 20), *range(31, 40)]


def test_memory_is_bounded():
    forecast = ExhaustionForecast()
    for i in range(30_000):
        forecast.update(i, GIB + MIB * (i % 50), LIMIT)
    assert len(pickle.dumps(forecast)) < 10_000


@given(st.lists(st.tuples(st.floats(0.1, 60), st.integers(-GIB, GIB), st.integers(1, 20)), max_size=15))
def test_any_path_gives_none_or_a_finite_time_that_is_not_negative(legs):
    forecast, time_s, used = ExhaustionForecast(), 0.0, 0
    for step_s, change, count in legs:
        for _ in range(count):
            time_s, used = time_s + step_s, max(0, used + change)
            left = forecast.update(time_s, used, LIMIT)
            assert left is None or 0 <= left < math.inf
