"""The one rule for energy. Each reading is a time, the counter and the power."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.gpu.energy import EnergyMeter

BIG = 777e6


def metered(*readings):
    meter = EnergyMeter()
    for reading in readings:
        meter.add(*reading)
    return meter


@pytest.mark.parametrize("glitch", [[BIG + 1499.999], [0], [0, 0], [2e12], [0, 2e12]])
def test_a_glitch_is_dropped_and_is_no_reset(glitch):
    counts = [BIG, BIG + 1500, *glitch, BIG + 6000]
    meter = metered(*((5 * n, count) for n, count in enumerate(counts)))
    assert (meter.joules, meter.reset_s, meter.breaks) == (6000, None, 0)


def test_a_reset_is_believed_once_a_second_reading_has_counted_on_from_zero():
    meter = metered((0, BIG), (5, BIG + 1500), (10, 600))
    assert (meter.joules, meter.reset_s) == (1500, None)
    meter.add(15, 2100)
    assert (meter.joules, meter.reset_s) == (3600, 10)


@pytest.mark.parametrize("level", [BIG / 2, 2 * BIG])
def test_a_counter_that_moves_to_where_no_reset_could_have_put_it_is_followed_and_not_billed(level):
    meter = metered((0, BIG), (5, level), (10, level + 1500), (15, level + 3000))
    assert (meter.joules, meter.reset_s, meter.breaks) == (3000, None, 1)


def test_a_counter_bridges_a_gap_and_power_does_not():
    assert metered((0, BIG, 300), (5, None, 300), (60, BIG + 18_000, 300, True)).joules == 18_000
    assert metered((0, None, 300), (5, None, 100), (60, None, 300, True), (65, None, 300)).joules == 2500


@given(st.lists(st.tuples(st.floats(0.001, 100), st.none() | st.floats(0, 1e13), st.none() | st.floats(0, 2000))))
def test_whatever_the_driver_says_energy_never_falls_or_outruns_any_card(steps):
    meter, now, before = EnergyMeter(), 0, 0
    for step_s, counter, watts in steps:
        meter.add(now := now + step_s, counter, watts)
        assert before <= meter.joules <= 10_000 * (now + 2 * len(steps))
        before = meter.joules


@pytest.mark.parametrize("excess", [3000, 8000, 40_000])
def test_a_reading_that_is_too_high_once_leaves_the_total_right_and_what_is_served_never_falls(excess):
    meter, served = EnergyMeter(), []
    meter.limit_watts = 700
    for n in range(9):
        count = BIG + 1500 * n + excess * (n == 2)
        served += [count] if meter.add(5 * n, count) else []
    assert (meter.joules, meter.breaks, served) == (12_000, 0, sorted(served))
    assert (BIG + 3000 + excess in served) == (excess == 3000)  # which a 700 W card could nearly have used


def test_a_card_that_really_draws_far_more_than_its_limit_is_believed_a_reading_later():
    meter = EnergyMeter()
    meter.limit_watts = 100
    for n in range(5):
        meter.add(5 * n, BIG + 5000 * n)
    assert (meter.joules, meter.breaks) == (20_000, 0)
