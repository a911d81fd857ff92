"""The estimate, on traces of a simulated card whose true energy is known."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.training.energy import NoEnergy, Trace, estimate


def steps(length_s, pause_s, total_s=2.0):
    cycle_s = length_s + pause_s
    return [(1 + i * cycle_s, 1 + i * cycle_s + length_s) for i in range(max(1, round(total_s / length_s)))]


def points(spans, period_s, phase=0.37, seed=0):
    """300 W in the steps and 100 W out of them, read about every 5 ms from just before the first."""
    jitter, at = random.Random(seed), spans[0][0] - 0.001
    while at < spans[-1][1] + 0.3:
        moved = (at // period_s + phase - (at / period_s % 1 < phase)) * period_s if period_s else at
        joules = 100 * moved + 200 * sum(min(end, moved) - start for start, end in spans if start < moved)
        yield at, 5e6 + joules, 300 if any(start <= at <= end for start, end in spans) else 100
        at += jitter.uniform(0.005, 0.006)


def traced(points, counter=True, power=True):
    trace = Trace()
    trace.extend([(at, joules if counter else None, watts if power else None) for at, joules, watts in points])
    return trace


def truth(spans):
    return 300 * sum(end - start for start, end in spans)


@pytest.mark.parametrize("period_s", [0, 0.02, 0.1])
@pytest.mark.parametrize(("length_s", "pause_s"), [(0.003, 0), (0.007, 0.006), (0.03, 0.05), (0.25, 0.12), (2, 0)])
@pytest.mark.parametrize("source", ["counter", "power"])
def test_two_seconds_of_steps_are_within_two_percent(period_s, length_s, pause_s, source):
    spans = steps(length_s, pause_s)
    found = estimate(traced(points(spans, period_s), counter=source == "counter"), spans, 700)
    assert found.joules == pytest.approx(truth(spans), rel=0.02)
    assert found.source == source


@given(
    length_s=st.floats(0.004, 0.4),
    pause_s=st.floats(0, 0.2),
    period_s=st.floats(0.02, 0.1),
    phase=st.floats(0, 0.99),
    count=st.integers(1, 8),
)
def test_the_truth_is_within_the_uncertainty_even_without_power_readings(length_s, pause_s, period_s, phase, count):
    spans = steps(length_s, pause_s, count * length_s)
    with_both = list(points(spans, period_s, phase))
    for trace in (traced(with_both), traced(with_both, power=False)):
        found = estimate(trace, spans, 700)
        assert abs(found.joules - truth(spans)) <= found.uncertainty_joules + 1e-6


def test_the_uncertainty_of_unbroken_steps_is_that_of_their_two_ends():
    short, long = (steps(0.01, 0, total_s) for total_s in (0.5, 5))
    found = [estimate(traced(points(spans, 0.1)), spans, 700) for spans in (short, long)]
    assert all(0 < each.uncertainty_joules < 2 * 30 for each in found)  # 30 J between two moves of the counter
    assert found[1].resolution_s == pytest.approx(0.1, abs=0.006)


def test_the_counter_bridges_a_gap_in_the_readings_and_power_does_not():
    spans = steps(0.5, 0, 4)
    broken = [point for point in points(spans, 0.1) if not 2 < point[0] < 4]
    assert estimate(traced(broken), spans, 700).joules == pytest.approx(1200, rel=0.02)
    with pytest.raises(NoEnergy, match="could not be read throughout"):
        estimate(traced(broken, counter=False), spans, 700)


@pytest.mark.parametrize(
    ("spoil", "words"), [(lambda at, joules: joules - 5e6 * (at > 2), "was reset"), (lambda *_: 7, "stood still")]
)
def test_a_counter_that_misbehaves_gives_way_to_power(spoil, words):
    spans = steps(0.1, 0)
    spoilt = [(at, spoil(at, joules), watts) for at, joules, watts in points(spans, 0.1)]
    assert estimate(traced(spoilt), spans, 700)[::3] == (pytest.approx(600, rel=0.02), "power")
    with pytest.raises(NoEnergy, match=words):
        estimate(traced(spoilt, power=False), spans, 700)


@pytest.mark.parametrize("until", [1.001, 4.9])
def test_a_trace_that_ends_before_the_steps_do_gives_nothing(until):
    spans = steps(0.1, 0, 4)
    with pytest.raises(NoEnergy):
        estimate(traced(point for point in points(spans, 0.1) if point[0] < until), spans, 700)


def test_sensors_that_read_zero_give_no_energy():
    spans = steps(0.1, 0)
    with pytest.raises(NoEnergy, match="zero"):
        estimate(traced((at, 0, 0) for at, _, _ in points(spans, 0.1)), spans, None)
