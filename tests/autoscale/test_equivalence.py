"""Prometheus' own engine, fed the readings of a simulated fleet, must always decide as the simulator did."""

import math
import random
from dataclasses import replace

import pytest

from benchmarks.autoscale import TRACES, load
from rigvitals.autoscale.controller import Rigvitals
from rigvitals.autoscale.simulation import Change, simulate, stretches
from rigvitals.autoscale.trace import Reading, Trace, build_trace
from tests.autoscale.support import VLLM, check_rules, make_policy, make_scenario, make_trace, node_memory, vllm
from tests.support.needs import shared_data

_JUDGE = [
    {"record": "agrees", "expr": "max(rigvitals:autoscale_desired_replicas) == max(simulated)"},
    {"record": "agreements", "expr": "(max(agreements) or vector(0)) + (count(agrees) or vector(0))"},
]


def replay(folder, scenario, changes, timeout_s=170):
    policy = scenario.policy
    parts = list(stretches(scenario, changes))
    count = math.ceil(parts[-1].end_s / policy.interval_s)
    fleets, wanted = [[] for _ in range(count)], []
    for part in parts:
        load = scenario.baseline + part.demand / part.ready
        for index in range(math.ceil(part.start_s / policy.interval_s), math.ceil(part.end_s / policy.interval_s)):
            fleets[index] = [min(load, 1) if scenario.saturate else load] * part.ready
    at = dict(changes)
    for index in range(count):
        before = wanted[-1] if wanted else scenario.initial_replicas
        wanted.append(at.get(index * policy.interval_s, before))
        if wanted[-1] < before:  # what the decision was made on: the replicas that it removes were still there
            demand = (fleets[index][0] - scenario.baseline) * len(fleets[index])
            fleets[index] = [scenario.baseline + demand / before] * before
    warm_up = policy.window_s // policy.interval_s
    fleets = [fleets[0]] * warm_up + fleets
    nodes = {n: [fleet[n] if n < len(fleet) else None for fleet in fleets] for n in range(max(map(len, fleets)))}
    series = node_memory(nodes) | {"simulated": [None] * warm_up + wanted}
    check_rules(folder, policy, series, [(len(fleets) - 1, "agreements", count)], (), _JUDGE, timeout_s)


def check(folder, scenario, fewest_changes, timeout_s=170):
    changes = simulate(scenario, Rigvitals(scenario.policy, scenario.baseline)).changes
    assert len(changes) >= fewest_changes
    replay(folder, scenario, changes, timeout_s)


def first(trace, hours):
    return Trace(trace.origin_s, [span for span in trace.spans if span.end_s <= hours * 3600])


def test_the_classic_case(tmp_path):
    check(tmp_path, make_scenario(make_policy(tmp_path), make_trace([0.3] * 10 + [0.5] * 20 + [0.3] * 70)), 2)


def test_the_judge_notices_a_decision_that_is_one_evaluation_late(tmp_path):
    scenario = make_scenario(make_policy(tmp_path), make_trace([0.3] * 2 + [0.5] * 8))
    (change,) = simulate(scenario, Rigvitals(scenario.policy, scenario.baseline)).changes
    with pytest.raises(AssertionError, match="agreements"):
        replay(tmp_path, scenario, [Change(change.time_s + 15, change.replicas)])


@pytest.mark.parametrize(
    ("name", "hours", "interval", "saturate"),
    [
        ("conv_10s", 1, "15s", False),
        ("code_10s", 1, "15s", True),
        ("elb_request_count_8c0756", 30, "1m", False),
        ("ec2_cpu_utilization_fe7f93", 30, "1m", True),
    ],
)
def test_real_traces(tmp_path, name, hours, interval, saturate):
    trace = first(load(shared_data("traces"), name, peak=5), hours)
    policy = make_policy(tmp_path, max_replicas=12, interval=interval)
    check(tmp_path, make_scenario(policy, trace, saturate=saturate), 2)


@pytest.mark.parametrize("seed", range(4))
def test_random_policies_on_loads_with_gaps_and_values_on_the_lines(tmp_path, seed):
    dice = random.Random(seed)
    times = {key: f"{dice.choice([30, 60, 100, 420])}s" for key in ("scale_out_cooldown", "scale_in_cooldown")}
    times |= {"startup": f"{dice.choice([20, 30, 200])}s", "window": f"{dice.choice([30, 90, 180])}s"}
    policy = make_policy(tmp_path, max_replicas=6, baseline=0.3, lookback="4m", interval="30s", **times)
    readings, time_s = [], 0
    for level in (dice.choice([0, 0.5, 0.6, 1.2, 1.4, 1.5, 2.1, 3, 5, dice.uniform(0, 3)]) for _ in range(30)):
        for _ in range(dice.choice([1, 2, 8, 20])):
            readings.append(Reading("", time_s, level))
            time_s += 60
        time_s += 2000 * (dice.random() < 0.06)
    policy = replace(policy, min_replicas=1 + seed % 2)
    check(tmp_path, make_scenario(policy, build_trace("", readings, lambda _: None), saturate=seed > 1), 8)


@pytest.mark.parametrize(("seed", "wake"), [(0, None), (1, "held"), (2, "held"), (3, "held")])
def test_requests_that_queue_and_fleets_that_go_to_zero(tmp_path, seed, wake):
    dice, seen = random.Random(seed), []
    keys = VLLM | dict(max_replicas=9, interval="30s", window="1m", lookback="3m", scale_in_cooldown="2m")
    policy = make_policy(tmp_path, **keys, startup=f"{dice.choice([30, 200])}s", wake=wake, min_replicas=int(not wake))
    levels = [dice.choice([0, 0, 0, 0.8, 0.9, 1, 2, 6, dice.uniform(0, 3)]) for _ in range(24)]
    trace = make_trace([1, *(level for level in levels for _ in range(dice.choice([1, 3, 12, 20])))])

    class Watched(Rigvitals):
        def decide(self, now_s, demand, ready, replicas):
            seen.append((demand, ready, wanted := super().decide(now_s, demand, ready, replicas)))
            return wanted

    changes = simulate(make_scenario(policy, trace, service_s=5), Watched(policy, 0)).changes
    assert len(changes) > 8
    assert any(change.replicas == 0 for change in changes) == bool(wake)
    steps = [(*seen[0][:2], None)] * 2 + seen
    series = vllm({n: [16 * demand / ready if n < ready else None for demand, ready, _ in steps] for n in range(9)})
    series |= {"held": [demand for demand, _, _ in steps], "simulated": [wanted for _, _, wanted in steps]}
    check_rules(tmp_path, policy, series, [(len(steps) - 1, "agreements", len(seen))], (), _JUDGE)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", TRACES)
def test_every_trace_from_end_to_end(tmp_path, name):
    policy = make_policy(tmp_path, max_replicas=12, interval="2m", window="6m")
    check(tmp_path, make_scenario(policy, load(shared_data("traces"), name, peak=5)), 0, timeout_s=880)
