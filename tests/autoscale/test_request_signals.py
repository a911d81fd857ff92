"""The rules on model servers' metrics and on a user's own queries, judged by Prometheus' engine."""

import re

import pytest
import yaml

from tests.autoscale.support import HIGHEST, LOWEST, VLLM, firing, pod_name, vllm
from tests.support.needs import ROOT

A, B = (f'namespace="ml", pod="{pod_name("llm", number)}"' for number in range(2))
OWN = VLLM | dict(signal=None)


def test_demand_is_running_plus_waiting_over_capacity(check):
    series = vllm({0: [20], 1: [4], pod_name("llm-small", 0): [99]}) | vllm({0: [99]}, 'namespace="other"')
    check(series, [(0, "@demand", 1.5), (0, "@observed_replicas", 2), (0, "@load_ratio", 0.75)], **VLLM)


def test_engines_add_up_but_a_pod_that_is_scraped_twice_counts_once(check):
    series = {
        f'vllm:num_requests_{state}{{{A}, job="{job}", instance="{job}:8000", engine="{engine}"}}': [count]
        for job in "ab"
        for engine in (0, 1)
        for state, count in [("running", 3), ("waiting", 1)]
    }
    check(series, [(0, "@demand", 0.5), (0, "@observed_replicas", 1)], **VLLM)


def test_a_pod_with_half_of_its_gauges_is_missing(check):
    series = vllm({0: [8]}) | {f"vllm:num_requests_waiting{{{B}}}": [0]}
    check(series, [(0, "@observed_replicas", 1)], **VLLM)


@pytest.mark.parametrize("prefix", ["sglang:", "sglang_"])
def test_sglang_counts_each_request_once_whatever_its_ranks_and_priorities(check, prefix):
    series = {
        f'{prefix}{name}{{{A}, dp_rank="{dp}", tp_rank="{tp}", priority="{priority}"}}': [count // part]
        for name, count in [("num_running_reqs", 8), ("num_queue_reqs", 2)]
        for dp in (0, 1)
        for tp in (0, 1)
        for priority, part in [("", 1), ("0", 2), ("1", 2)]
    }
    check(series, [(0, "@demand", 1.25), (0, "@observed_replicas", 1)], **VLLM | {"signal": "sglang"})


def test_a_tgi_pod_that_has_had_no_request_is_idle_but_one_that_is_down_is_missing(check):
    series = {f"tgi_batch_current_size{{{A}}}": [6, 6, None], f"tgi_queue_size{{{A}}}": [2, 2, None]}
    series |= {f"up{{{A}}}": [1, 1, 0], f'up{{{B}, job="tgi"}}': [1, 0, 1], f'up{{{B}, job="sidecar"}}': [1, 1, 1]}
    expected = [(0, "@demand", 0.5), *((minute, "@observed_replicas", n) for minute, n in enumerate([2, 1, 0]))]
    check(series, expected, **VLLM | {"signal": "tgi"})


def test_servers_on_plain_machines_are_told_apart_by_instance(check):
    series = {
        f'vllm:num_requests_{state}{{instance="{node}:8000", job="{job}"}}': [4]
        for state in ("running", "waiting")
        for node, job in ["ax", "bx", "cy"]
    }
    keys = VLLM | dict(namespace=None, deployment=None, nodes={"job": "x"})
    check(series, [(0, "@demand", 1), (0, "@observed_replicas", 2)], **keys)


def test_a_backlog_at_most_doubles_the_replicas_that_serve(check):
    """Two more are asked for at minute 4. They come late, at minute 12."""
    requests = {n: [12] * 4 + [760] * 12 for n in (0, 1)} | {n: [None] * 12 + [16] * 4 for n in (2, 3)}
    expected = [(3, "@desired_replicas", 2), (4, "@demand", 95), (4, "@desired_replicas", 4), (11, HIGHEST, 4)]
    check(vllm(requests), [*expected, (12, "@desired_replicas", 8), (15, HIGHEST, 8)], **VLLM)


def test_a_backlog_doubles_a_fleet_most_of_which_is_too_busy_to_report(check):
    requests = {0: [12] * 4 + [760] * 16} | {n: [12] * 4 + [None] * 16 for n in range(1, 6)}
    check(vllm(requests), [(19, LOWEST, 6), (4, "@desired_replicas", 12), (19, "@desired_replicas", 12)], **VLLM)


def test_a_full_batch_hides_no_demand(check):
    check(vllm({n: [16] * 4 for n in range(4)}), [(3, "@desired_replicas", 5)], **VLLM)


def test_an_empty_queue_is_no_reason_to_scale_in_but_few_requests_are(check):
    requests = {n: [12] * 20 + [2] * 10 for n in range(3)}
    check(vllm(requests), [(19, LOWEST, 3), (29, "@desired_replicas", 1)], **VLLM)


def test_another_signal_beside_the_requests_is_not_held_to_doubling(check):
    series = vllm({0: [1] * 4}) | {
        f"workload_memory_bytes{{{A}}}": [97] * 4,
        f"workload_memory_limit_bytes{{{A}}}": [100] * 4,
    }
    keys = VLLM | dict(signal=["vllm", "memory"], baseline={"memory": 0.6}, scale_out_above=0.7, scale_in_below=0.65)
    check(series, [(3, "@desired_replicas", 4)], **keys)


def test_the_manuals_policy_for_triton(check):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/model-servers.md").read_text(), re.DOTALL)
    (keys,) = [yaml.safe_load(block) for block in blocks if "nv_inference" in block]
    series = {}
    for number in range(2):
        labels = f'{{namespace="ml", pod="{pod_name("triton", number)}", model="bert", version="1"}}'
        # 100 requests a second, each of which spends 50 ms in the server, 10 of them in its queue.
        series[f"nv_inference_request_duration_us{labels}"] = [300e6 * minute for minute in range(4)]
        series[f"nv_inference_queue_duration_us{labels}"] = [60e6 * minute for minute in range(4)]
        series[f"nv_inference_pending_request_count{labels}"] = [1] * 4
    expected = [(3, "@demand", 2 * 5 / keys["capacity"]), (3, "@observed_replicas", 2)]
    check(series, expected, **{"signal": None, "baseline": None} | keys)


def test_a_query_is_narrowed_to_the_policys_own_replicas(check):
    mine = f'{A}, cluster="a"'
    others = [mine.replace('"ml"', '"ml2"'), mine.replace("llm-", "llm-small-"), mine.replace('"a"', '"b"')]
    series = {f'jobs{{{labels}, model="x"}}': [99] for labels in others}
    series |= {f'jobs{{{mine}, model="{model}"}}': [count] for model, count in [("x", 3), ("y", 5), ("z", 0)]}
    keys = OWN | dict(queries={"jobs": "jobs * jobs / jobs  # NaN for z"}, cluster="a")
    check(series, [(0, '@demand{signal="jobs"}', 0.5), (0, "@observed_replicas", 1)], **keys)


def test_a_query_has_a_baseline_doubles_at_most_and_holds_when_it_is_lost(check):
    series = {f"jobs{{{pod}}}": [14] * 4 + [900] + [None] * 20 for pod in (A, B)}
    expected = [(3, "@demand", 1.25), (4, "@desired_replicas", 4), (24, "@desired_replicas", 4)]
    keys = OWN | dict(queries={"jobs": "sum by (pod) (jobs)"}, baseline={"jobs": 0.25})
    check(series, [*expected, (24, firing("ScaleInBlocked", 'reason="missing_data"'), 1)], **keys)


@pytest.mark.parametrize(
    "counter",
    [
        {'kube_deployment_spec_replicas{namespace="ml", deployment="llm"}': [3] * 12},
        {f'workload_memory_bytes{{namespace="ml", pod="{pod_name("llm", n)}"}}': [1] * 12 for n in range(3)},
    ],
    ids=["kube-state-metrics", "daemon"],
)
def test_a_query_for_the_whole_fleet_is_not_taken_for_one_replica(check, counter):
    expected = [
        (2, "@observed_replicas", 3),
        (2, "@load_ratio", 0.5),
        (2, "@demand", 1.2),
        (11, "@desired_replicas", 2),
    ]
    keys = OWN | dict(queries={"router": "sum(in_flight)"}, baseline=0.1)
    check({'in_flight{pod="router-0"}': [24] * 12} | counter, expected, **keys)


def test_a_query_for_a_fleet_of_unknown_size_decides_nothing(check):
    expected = [(5, "@demand", 1.5), (5, "@load_ratio", None), (5, "@requested_replicas", None)]
    check({"in_flight": [24] * 6}, expected, **OWN | dict(queries={"router": "in_flight"}))


GROUPS = VLLM | dict(deployment=None, leaderworkerset="llm")


@pytest.mark.parametrize(
    "requests", [{"llm-0": 20, "llm-1": 12}, {"llm-0": 10, "llm-0-1": 10, "llm-1": 6, "llm-1-1": 6}]
)
def test_a_leader_worker_set_is_counted_in_groups(check, requests):
    series = vllm({pod: [count] * 5 for pod, count in (requests | {"llm-2-0": 99}).items()})
    series['kube_statefulset_replicas{namespace="ml", statefulset="llm"}'] = [2] * 5
    expected = [(4, "@observed_replicas", 2), (4, "@demand", 2), (4, "@requested_replicas", 3)]
    check(series, [*expected, (4, '@replica_load_ratio{leader="llm-0"}', 1.25)], **GROUPS)


def test_groups_whose_leaders_are_all_lost_are_missing(check):
    requests = {
        f"llm-{n}{worker}": [0] * 20 if worker else [12] * 4 + [None] * 16 for n in range(3) for worker in ("", "-1")
    }
    check(vllm(requests), [(19, LOWEST, 3), (19, "@observed_replicas", 0)], **GROUPS)


def test_sglangs_ranks_count_once_across_the_pods_of_a_group(check):
    series = {
        f'sglang:{name}{{namespace="ml", pod="{pod}", dp_rank="{dp}", pp_rank="{pp}"}}': [count]
        for name, count in [("num_running_reqs", 8), ("num_queue_reqs", 2)]
        for pp, pod in enumerate(["llm-0", "llm-0-1"])
        for dp in (0, 1)
    }
    check(series, [(0, "@demand", 1.25), (0, "@observed_replicas", 1)], **GROUPS | {"signal": "sglang"})


def test_a_group_is_as_full_as_its_fullest_pod_and_is_missing_while_one_of_them_is(check):
    series = {}
    for pod, loads in {"llm-0": [2, 2], "llm-0-1": [7, None], "llm-1": [2, 2], "llm-1-1": [5, 5]}.items():
        labels = f'{{namespace="ml", pod="{pod}"}}'
        series |= {f"workload_memory_bytes{labels}": loads, f"workload_memory_limit_bytes{labels}": [10, 10]}
    expected = [(0, "@observed_replicas", 2), (0, "@demand", 1.2), (1, "@observed_replicas", 1)]
    check(series, expected, **GROUPS | dict(signal="memory", capacity=None))
