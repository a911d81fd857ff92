import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.autoscale import TRACES, Setting, score, total
from rigvitals.autoscale.comparison import compare, tune_hpa
from rigvitals.autoscale.controller import Rigvitals
from rigvitals.autoscale.peers import Hpa
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.simulation import simulate
from tests.autoscale.support import make_scenario, make_trace
from tests.support.needs import ROOT, shared_data

SMALL, LARGE = (Policy({"memory": 0.45}, most, 0.9, 0.8) for most in (2, 40))
NO_BASELINE = Policy({"cpu": 0}, 100, 0.9, 0.8)
LOADS = st.lists(st.floats(0, 8), min_size=2, max_size=40)


def ours(policy, values, step_s=60, **options):
    scenario = make_scenario(policy, make_trace(values, step_s), **options)
    return simulate(scenario, Rigvitals(policy, scenario.baseline))


def hpa(values, initial, target=0.5):
    return simulate(make_scenario(NO_BASELINE, make_trace(values), initial), Hpa(NO_BASELINE, 0, target)).changes


def test_in_the_classic_case_the_guard_never_scales_in_and_ours_does_without_a_flap():
    outcomes = compare(make_scenario(SMALL, make_trace([0.3] * 30 + [0.5] * 60 + [0.3] * 600))).outcomes
    summary = {name: (o.scale_outs, o.scale_ins, o.flaps) for name, o in outcomes.items()}
    assert (summary["rigvitals"], summary["guarded"]) == ((1, 1, 0), (1, 0, 0))
    assert outcomes["rigvitals"].changes[1].time_s == 90 * 60 - 15 + 65 * 60  # a lookback after the last high reading


def test_without_a_guard_a_steady_load_oscillates_and_ours_holds():
    outcomes = compare(make_scenario(SMALL, make_trace([0.5] * 600))).outcomes
    assert outcomes["threshold"].flaps > 10
    assert outcomes["rigvitals"].changes == []


def test_a_short_excursion_waits_for_the_window_but_an_overload_does_not():
    assert ours(SMALL, [0.3] * 10 + [0.5] * 2 + [0.3] * 10).changes == []
    assert ours(SMALL, [0.3] * 10 + [0.6] * 2 + [0.3] * 10).changes == [(600, 2)]


def test_a_step_from_20_to_21():
    assert [change.replicas for change in ours(LARGE, [8.9] * 10 + [9.2] * 30).changes] == [21]


def test_a_gauge_at_its_end_is_taken_to_hide_more_demand():
    changes = ours(NO_BASELINE, [8.5] * 5 + [20] * 10, saturate=True).changes
    assert changes == [(300, 17), (420, 29)]  # 10 x 1.5 / 0.9, and after the start-up 17 x 1.5 / 0.9


def test_an_hourly_job_keeps_its_replicas():
    assert ours(LARGE, ([3] + [0.5] * 11) * 24, step_s=300).changes == []


def test_a_job_every_two_hours_is_learnt_and_then_forgotten():
    changes = ours(LARGE, ([3] + [0.5] * 23) * 6 + [0.5] * 48, step_s=300).changes
    assert [change.replicas for change in changes] == [2, 7, 2]


@given(LOADS, st.sampled_from([10, 300, 1200]))
@settings(max_examples=40)
def test_no_scale_in_leaves_the_load_above_the_lower_line_or_follows_a_change_within_half_an_hour(values, step_s):
    count, changed_s = LARGE.clamp(math.ceil(values[0] / 0.45 - 1e-9)), -math.inf
    for time_s, replicas in ours(LARGE, values, step_s).changes:
        assert 1 <= replicas <= 40
        if replicas < count:
            assert 0.45 + values[int(time_s // step_s)] / replicas <= 0.8 + 1e-6
            assert time_s - changed_s > 1800
        count, changed_s = replicas, time_s


@pytest.mark.parametrize(
    ("values", "initial", "changes"),
    [
        ([10.5] * 10, 20, []),  # 5 % above the target is within the tolerance
        ([11.5] * 10, 20, [(0, 23)]),
        ([10] * 3, 2, [(0, 6), (15, 12), (30, 20)]),  # 4 pods or 100 % at a time; starting pods count as idle
        ([10] * 10 + [2] * 10, 20, [(885, 4)]),  # five minutes after the last high proposal
    ],
)
def test_the_hpa_behaves_as_kubernetes_documents(values, initial, changes):
    assert hpa(values, initial) == changes


@given(LOADS, st.floats(0.3, 1.2), st.sampled_from([10, 100, 300]), st.booleans())
@settings(max_examples=60)
def test_skipping_the_hpas_idle_passes_changes_nothing(values, target, step_s, saturate):
    class Sleepless(Hpa):
        def wake_s(self, now_s):
            return now_s

    scenario = make_scenario(LARGE, make_trace(values, step_s), saturate=saturate)
    assert simulate(scenario, Hpa(LARGE, 0.45, target)) == simulate(scenario, Sleepless(LARGE, 0.45, target))


def test_a_cost_that_no_target_reaches_is_said_to_be_unequal():
    scenario = make_scenario(SMALL, make_trace([0.3] * 600))
    assert tune_hpa(scenario, replica_hours=20).equal_cost
    assert not tune_hpa(scenario, replica_hours=15).equal_cost


def test_on_the_real_traces_a_tenth_of_the_hpas_flaps_and_no_more_overload_at_equal_cost():
    sums = total(score(shared_data("traces"), name, Setting(), long_windows=False) for name in TRACES)
    assert sums["rigvitals"].flaps <= sums["hpa"].flaps / 10
    assert sums["rigvitals"].overloaded_minutes <= sums["hpa"].overloaded_minutes
    assert sums["hpa"].replica_hours == pytest.approx(sums["rigvitals"].replica_hours, rel=0.05)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_manual_has_the_tables_that_the_benchmark_prints():
    command = [sys.executable, "-m", "benchmarks.autoscale", "--data", shared_data("traces")]
    tables = subprocess.check_output(command, cwd=ROOT, text=True).strip().split("\n\n")
    manual = (ROOT / "docs/autoscaling.md").read_text()
    assert [table in manual for table in tables] == [True, True], tables
