"""To zero and back. KEDA empties a fleet only if both of its triggers are 0, and wakes it if either is above."""

import pytest
import yaml

from rigvitals.autoscale.manifests import render
from tests.autoscale.support import HIGHEST, LOWEST, QUICK, VLLM, check_rules, firing, make_policy, pod_name, vllm
from tests.support.needs import ROOT

ZERO = VLLM | dict(min_replicas=0, wake="held")
SPEC = 'kube_deployment_spec_replicas{namespace="ml", deployment="llm"}'
EVER_EMPTIED = "min_over_time(@active[2h]) == 0"


def test_an_unused_fleet_goes_to_zero_and_one_request_brings_it_back(check):
    series = vllm({0: [8] * 5 + [0] * 8 + [None] * 12 + [1] * 3, 1: [8] * 5 + [0] * 8 + [None] * 15})
    series["held"] = [0] * 20 + [1] + [0] * 7
    expected = [(9, "@desired_replicas", 2), (9, "@active", 1)]
    expected += [(minute, f"@{name}", 0) for minute in (10, 19) for name in ("requested_replicas", "active")]
    # It stays awake while its pod loads, though the request has gone.
    expected += [(minute, f"@{name}", 1) for minute in (20, 24) for name in ("desired_replicas", "active")]
    expected += [(24, "@requested_replicas", None), (27, "@requested_replicas", 1)]
    expected += [(27, f"max_over_time({firing(alert)}[17m])", None) for alert in ("ScaleInBlocked", "NoWakeSignal")]
    check(series, expected, **ZERO)


@pytest.mark.parametrize(
    ("requests", "held"),
    [
        ([None] * 80, [0] * 80),
        ([0] * 80, [None] * 80),
        ([None] * 80, [None] * 80),
        ([0] * 80, [0, None] * 40),
        ([0] * 80, [0, 0, 0, 0, 1] * 16),
        ([0, 0, 0, 0, 1] * 16, [0] * 80),
    ],
    ids=["pods lost", "signal lost", "both lost", "signal flickers", "short requests", "requests past the router"],
)
def test_lost_scrapes_and_rare_requests_never_empty_a_fleet(check, requests, held):
    series = vllm({0: [8] * 5 + requests}) | {"held": [1] * 5 + held}
    check(series, [(84, LOWEST, 1), (84, EVER_EMPTIED, None), (84, "@active", 1)], **ZERO)


def test_a_wake_signal_that_is_not_a_number_is_lost(check):
    expected = [(19, LOWEST, 1), (19, firing("NoWakeSignal"), 1)]
    check(vllm({0: [0] * 20}) | {"held": [0] * 20}, expected, **ZERO | {"wake": "held / held"})


def test_a_lost_signal_neither_wakes_a_fleet_nor_empties_one_that_was_started_by_hand(check):
    series = vllm({0: [0] * 10 + [None] * 10}) | {"held": [0] * 12 + [None] * 8}
    expected = [(11, "@active", 0), (19, "@desired_replicas", 0), (19, "@active", None)]
    check(series, [*expected, (19, "@requested_replicas", None), (19, firing("NoWakeSignal"), 1)], **ZERO)


@pytest.mark.parametrize(("requests", "held", "wanted"), [(12, None, 4), (12, 1, 4), (None, 0, None)])
def test_four_replicas_that_were_started_by_hand_are_kept(check, requests, held, wanted):
    series = vllm({n: [None if n else 0] * 10 + [None] * 5 + [requests] * 5 for n in range(4)})
    series |= {"held": [0] * 12 + [None] * 3 + [held] * 5, SPEC: [1] * 10 + [0] * 3 + [4] * 7}
    expected = [(11, "@active", 0), (15, "@requested_replicas", wanted), (19, "@requested_replicas", wanted)]
    check(series, [*expected, (19, "min_over_time(@active[6m]) == 0", None)], **ZERO)


@pytest.mark.parametrize("known", [{}, {SPEC: [0] * 12}])
def test_a_fleet_that_is_installed_asleep_raises_no_alert(check, known):
    expected = [(11, 'ALERTS{alertstate="firing"}', None), (11, "@active", 0 if known else None)]
    check({"held": [0] * 12} | known, expected, **ZERO)


def test_a_fleet_is_watched_for_a_window_after_prometheus_was_away(tmp_path):
    """No rule gives anything from minute 10 to 17. The lookback is free of requests from minute 16."""
    policy = make_policy(tmp_path, **QUICK | ZERO | {"window": "5m", "lookback": "16m"})
    series = vllm({0: [1] + [0] * 24}) | {"held": [0] * 25}
    expected = [(20, "@desired_replicas", 1), (24, "@desired_replicas", 0)]
    check_rules(tmp_path, policy, series, expected, only_while="vector(time()) < 600 or vector(time()) >= 1080")


def test_a_fleet_that_never_had_a_pod_is_woken_and_none_of_unknown_size_is_shrunk(check):
    expected = [(4, "@active", None), (5, "@active", 1), (6, "@active", 1), (9, EVER_EMPTIED, None)]
    check({"held": [0] * 5 + [1] + [0] * 4}, [*expected, (9, "max_over_time(@requested_replicas[1h])", None)], **ZERO)


def test_a_signal_that_is_never_quite_zero_lets_a_fleet_sleep_unless_it_needs_two_replicas(check):
    keys = ZERO | dict(signal="memory", capacity=None)
    for used, lowest in (1, 0), (6, 2):
        labels = [f'{{namespace="ml", pod="{pod_name("llm", number)}"}}' for number in range(2)]
        series = {
            f"workload_memory_{name}{own}": [x] * 15
            for own in labels
            for name, x in [("bytes", used), ("limit_bytes", 10)]
        }
        check(series | {"held": [0] * 15}, [(14, LOWEST, lowest), (14, HIGHEST, 2)], **keys)


def test_the_examples_wake_signal_sees_a_first_request_and_a_restart_of_the_router(check):
    wake = yaml.safe_load((ROOT / "deploy/autoscaling/vllm/policy.yaml").read_text())["wake"]
    series = {'vllm:num_incoming_requests_total{model="llama"}': [None] * 3 + [1] * 4 + [9] * 4 + [None, 1, None]}
    series |= {'vllm:num_incoming_requests_total{model="other"}': list(range(14)), 'up{job="router"}': [1] * 13 + [0]}
    wanted = [None, None, None, 1, 1, 0, 0, 1, 1, 0, 0, 0, 1, None]
    check(series, [(minute, "@wake", value) for minute, value in enumerate(wanted)], **ZERO | {"wake": wake})


def test_keda_takes_no_data_for_an_error_and_waits_out_a_start(tmp_path):
    spec = yaml.safe_load(render(make_policy(tmp_path, **ZERO, startup="8m"), "keda"))["spec"]
    assert (spec["minReplicaCount"], spec["cooldownPeriod"] > 480, "fallback" in spec) == (0, True, False)
    assert [trigger["metadata"]["ignoreNullValues"] for trigger in spec["triggers"]] == ["false"] * 2
