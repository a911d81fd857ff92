"""The rules on what a simulator never sees. Evaluations are a minute apart, so their numbers are minutes."""

import pytest

from tests.autoscale.support import HIGHEST, LOWEST, firing, node_memory, pod_name

WEB = dict(namespace="shop", deployment="web")
SPEC = 'kube_deployment_spec_replicas{namespace="shop", deployment="web"}'


def pod(name, container="app"):
    return f'{{instance="n1", namespace="shop", pod="{name}", container="{container}"}}'


def pod_memory(loads_by_pod):
    series = {}
    for number, loads in loads_by_pod.items():
        labels = pod(pod_name("web", number))
        series[f"workload_memory_bytes{labels}"] = loads
        series[f"workload_memory_limit_bytes{labels}"] = [None if x is None else 1 for x in loads]
    return series


def test_two_replicas_at_60_percent_become_one(check):
    series = node_memory({"a": [0.6] * 10, "b": [0.6] * 10})
    expected = [(1, "@desired_replicas", None), (2, "@desired_replicas", 2), (2, "@demand", 0.3)]
    expected += [(2, "@projected_load_ratio", 0.75), (9, "@desired_replicas", 1)]
    check(series, [*expected, (9, firing("ScaleIn", 'replicas="1"'), 1), (9, firing("ScaleOut"), None)])


@pytest.mark.parametrize("lost", [("c",), ("a", "b", "c")])
def test_missing_data_holds_the_count_until_it_is_back(check, lost):
    loads = {node: [0.75] * 6 + [None if node in lost else 0.45] * 80 + [0.45] * 6 for node in "abc"}
    blocked = firing("ScaleInBlocked", 'reason="missing_data"')
    expected = [(87, LOWEST, 3), (85, blocked, 1), (85, f"max_over_time({firing('ScaleIn')}[2h])", None)]
    check(node_memory(loads), [*expected, (91, "@desired_replicas", 1), (91, blocked, None)])


def test_half_of_a_reading_or_a_nan_is_missing_data(check):
    series = node_memory({node: [0.75] * 6 + [0.45] * 20 for node in "abc"})
    series['node_memory_MemTotal_bytes{instance="b"}'][6:] = [None] * 20
    series['node_memory_MemTotal_bytes{instance="c"}'][6:] = [0] * 20
    series['node_memory_MemAvailable_bytes{instance="c"}'][6:] = [0] * 20
    check(series, [(25, LOWEST, 3), (25, "@observed_replicas", 1), (25, "@demand", 0)])


def test_one_missing_signal_of_two_stops_a_scale_in_but_no_scale_out(check):
    series = node_memory({node: [0.75] * 6 + [0.45] * 20 + [0.95] * 4 for node in "ab"})
    series |= {f'gpu_utilization_ratio{{instance="{node}"}}': [0.1] * 6 + [None] * 24 for node in "ab"}
    expected = [(25, LOWEST, 2), (29, "@desired_replicas", 3)]
    check(series, expected, signal=["memory", "gpu_utilization"], baseline={"memory": 0.45})


def test_the_most_demanding_signal_wins(check):
    series = node_memory({node: [0.45] * 20 for node in "abcd"})
    series |= {f'gpu_utilization_ratio{{instance="{node}"}}': [0.5] * 20 for node in "abcd"}
    check(series, [(19, LOWEST, 3)], signal=["memory", "gpu_utilization"], baseline={"memory": 0.45})


def test_a_replica_that_is_busy_starting_causes_no_second_scale_out(check):
    loads = {"a": [0.5] * 4 + [0.95] * 7 + [0.7] * 9, "b": [None] * 7 + [0.97] * 4 + [0.7] * 9}
    expected = [(5, firing("ScaleOut", 'replicas="2"'), 1), (8, '@hold{reason="starting"}', 1)]
    check(node_memory(loads), [*expected, (19, HIGHEST, 2), (19, firing("ScaleOut"), None)], startup="6m")


def test_a_replica_that_never_comes_causes_none_either(check):
    check(node_memory({"a": [0.95] * 40}), [(39, HIGHEST, 2)])


def test_a_measured_baseline(check):
    series = node_memory({"a": [0.6] * 10, "b": [0.6] * 10})
    series |= {
        f'rigvitals_memory_baseline_bytes{{instance="{n}"}}': [b * 2**30] * 10 for n, b in [("a", 0.4), ("b", 0.5)]
    }
    check(series, [(9, "@baseline_ratio", 0.45), (9, "@desired_replicas", 1)], baseline="measured")


def test_a_measured_baseline_above_the_lower_line_is_given_as_the_reason(check):
    series = node_memory({"a": [0.8] * 12, "b": [0.8] * 12})
    series |= {f'rigvitals_memory_baseline_bytes{{instance="{node}"}}': [0.85 * 2**30] * 12 for node in "ab"}
    check(series, [(11, LOWEST, 2), (11, firing("ScaleInBlocked", 'reason="baseline"'), 1)], baseline="measured")


def test_the_blocked_alert_says_why_in_words(check):
    labels = {"policy": "default", "severity": "info", "reason": "load"}
    words = {
        "summary": "default does not scale in: load",
        "description": "It holds because the present load would be above scale_in_below on fewer replicas.",
    }
    alert = {"alertname": "RigvitalsAutoscaleScaleInBlocked", "eval_time": "11m"}
    alert["exp_alerts"] = [{"exp_labels": labels, "exp_annotations": words}]
    check(node_memory({"a": [0.7] * 12, "b": [0.7] * 12}), [(11, "@projected_load_ratio", 0.95)], [alert])


def test_the_maximum_alerts_only_when_more_is_needed(check):
    loads = [0.85] * 8 + [0.95] * 6
    expected = [(7, firing("AtMaximum"), None), (13, firing("AtMaximum"), 1), (13, HIGHEST, 2)]
    check(node_memory({"a": loads, "b": loads}), expected, max_replicas=2)


def test_a_reversal_alerts_and_lengthens_the_lookback(check):
    loads = {"a": [0.5] * 8 + [0.95] * 3 + [0.5] * 19, "b": [0.5] * 5 + [None] * 6 + [0.5] * 19}
    expected = [(7, "@desired_replicas", 1), (7, firing("Flapping"), None), (10, firing("Flapping"), 1)]
    expected += [(27, "@desired_replicas", 2), (27, '@hold{reason="recent_peak"}', 1), (28, "@desired_replicas", 1)]
    check(node_memory(loads), expected)


@pytest.mark.parametrize(
    ("late_pod", "spec", "highest"),
    [([None] * 14, None, 23), ([None] * 14, 20, 23), ([None] * 14, 21, 21), ([None] * 7 + [0.1] * 7, None, 21)],
)
def test_a_step_that_the_hpa_swallowed_is_widened_and_no_other(check, late_pod, spec, highest):
    series = pod_memory({n: [0.88] * 4 + [0.92] * 10 for n in range(20)} | {20: late_pod})
    series |= {SPEC: [20] * 6 + [spec] * 8} if spec else {}
    check(series, [(6, "@requested_replicas", 21), (13, HIGHEST, highest)], **WEB)


@pytest.mark.parametrize(
    ("load", "bounds", "desired", "requested"),
    [(0.92, {"max_replicas": 21}, 21, 42), (0.5, {"min_replicas": 19}, 19, 9.5)],
)
def test_a_small_step_to_a_bound_is_overstated_for_the_hpa_to_clamp(check, load, bounds, desired, requested):
    series = pod_memory({n: [load] * 7 for n in range(20)})
    check(series, [(6, "@desired_replicas", desired), (6, "@requested_replicas", requested)], **WEB, **bounds)


def test_kube_state_metrics_shows_replicas_that_have_never_reported(check):
    series = pod_memory({0: [0.45] * 20, 1: [0.45] * 20}) | {SPEC: [5] * 10 + [8] * 10}
    expected = [(9, "@requested_replicas", 5), (19, LOWEST, 5), (19, "@requested_replicas", None)]
    check(series, expected, **WEB)


def test_with_no_data_the_hpa_gets_no_metric(check):
    series = pod_memory({0: [0.5] * 5 + [None] * 5})
    check(series, [(4, "@requested_replicas", 1), (9, "@requested_replicas", None)], **WEB)


def test_a_pod_is_its_fullest_container_and_other_deployments_do_not_count(check):
    series = {}
    for labels, used, limit in [
        (pod("web-5d8f7c9b4-x2k7p"), 6, 10),
        (pod("web-5d8f7c9b4-x2k7p", "sidecar"), 1, 1000),
        (pod("web-admin-5d8f7c9b4-x2k7p"), 9, 10),
        (pod("web-5d8f7c9b4-zzzzz").replace("shop", "other"), 9, 10),
    ]:
        series |= {f"workload_memory_bytes{labels}": [used], f"workload_memory_limit_bytes{labels}": [limit]}
    check(series, [(0, "@observed_replicas", 1), (0, "@replica_load_ratio", 0.6)], **WEB)


def counter(per_second, count=4):
    return [per_second * 60 * minute for minute in range(count)]


@pytest.mark.parametrize(("signal", "load"), [("cpu", 0.7), ("gpu_utilization", 0.4), ("gpu_memory", 0.75)])
def test_the_load_of_a_node(check, signal, load):
    series = {}
    for node in "up", "gone":
        own = {
            f'node_cpu_seconds_total{{instance="{node}", cpu="{cpu}", mode="{mode}"}}': counter(rate)
            for cpu, mode, rate in [(0, "idle", 0.1), (0, "iowait", 0.1), (0, "user", 0.8), (1, "idle", 0.4)]
        }
        for gpu, busy, used in (0, 0.2, 30), (1, 0.6, 10):
            readings = {"utilization_ratio": busy, "memory_used_bytes": used, "memory_total_bytes": 40, "up": 1}
            own |= {f'gpu_{name}{{instance="{node}", uuid="{gpu}"}}': [x] * 4 for name, x in readings.items()}
        series |= {name: [*values[:3], None] if node == "gone" else values for name, values in own.items()}
    expected = [(2, "@observed_replicas", 2), (3, "@observed_replicas", 1), (3, "@replica_load_ratio", load)]
    check(series, expected, signal=signal, baseline=0)


@pytest.mark.parametrize(("signal", "load"), [("cpu", 0.3), ("gpu_utilization", 0.25), ("gpu_memory", 0.5)])
def test_the_load_of_a_pod_with_one_gpu_in_use_and_one_idle(check, signal, load):
    labels = pod("db-0")[:-1]
    series = {
        f'workload_cpu_seconds_total{labels}, mode="{m}"}}': counter(r) for m, r in [("user", 0.5), ("system", 0.1)]
    }
    series[f"workload_cpu_limit_cores{labels}}}"] = [2] * 4
    series[f'workload_gpu_utilization_ratio{labels}, uuid="0"}}'] = [0.5] * 4
    series[f'workload_gpu_memory_bytes{labels}, uuid="0"}}'] = [20] * 4
    for gpu, busy, used in (0, 0.9, 35), (1, 0, 0):
        series[f'workload_gpu_allocated{labels}, uuid="{gpu}"}}'] = [1] * 4
        readings = {"utilization_ratio": busy, "memory_used_bytes": used, "memory_total_bytes": 40}
        series |= {f'gpu_{name}{{instance="n1", uuid="{gpu}"}}': [x] * 4 for name, x in readings.items()}
    series['gpu_up{instance="n1", uuid="1"}'] = [1, 1, 1, 0]
    expected = [(2, "@replica_load_ratio", load), (3, "@observed_replicas", 1 if signal == "cpu" else 0)]
    check(series, expected, signal=signal, baseline=0, namespace="shop", statefulset="db")


HOLDS, RUNS = {"allocated": 1}, {"allocated": 1, "memory_bytes": 10}


@pytest.mark.parametrize(
    ("signal", "readings", "loads"),
    [
        ("gpu_utilization", [RUNS, RUNS], [0.4, 0.4]),
        ("gpu_utilization", [RUNS | {"utilization_ratio": 0.8}, HOLDS], [0.8, 0]),
        ("gpu_utilization", [RUNS | {"utilization_ratio": 0.5}, HOLDS], [0.5, 0]),
        ("gpu_utilization", [RUNS, HOLDS], [0.8, 0]),
        ("gpu_utilization", [RUNS | {"utilization_ratio": 0.7}, RUNS], [0.7, 0.1]),
        ("gpu_utilization", [HOLDS, HOLDS], [0.4, 0.4]),
        ("gpu_utilization", [HOLDS], [0.8]),
        ("gpu_utilization", [RUNS, HOLDS, RUNS], [0.4, 0]),
        ("gpu_utilization", [RUNS, RUNS, RUNS | {"utilization_ratio": 0.6}], [0.1, 0.1]),
        ("gpu_utilization", [{"memory_bytes": 10}] * 2, [0.4, 0.4]),
        ("gpu_memory", [RUNS, HOLDS], [0.25, 0]),
        ("gpu_memory", [HOLDS, HOLDS, RUNS], [0, 0]),
        ("gpu_memory", [HOLDS, HOLDS], [0.375, 0.375]),
    ],
)
def test_each_replica_on_a_time_sliced_card_has_its_own_share(check, signal, readings, loads):
    """The card is 80 % busy, with 30 of 40 in use. The third holder is another team's pod, named like the first."""
    card = {"utilization_ratio": 0.8, "memory_used_bytes": 30, "memory_total_bytes": 40}
    series = {f'gpu_{name}{{instance="n1", uuid="0"}}': [value] * 2 for name, value in card.items()}
    for labels, own in zip([pod("db-0"), pod("db-1"), pod("db-0").replace("shop", "other")], readings, strict=False):
        series |= {f'workload_gpu_{name}{labels[:-1]}, uuid="0"}}': [value] * 2 for name, value in own.items()}
    expected = [(1, f'@replica_load_ratio{{pod="db-{number}"}}', load) for number, load in enumerate(loads)]
    expected += [(1, "@demand", sum(loads)), (1, "@observed_replicas", len(loads))]
    check(series, expected, signal=signal, baseline=0, namespace="shop", statefulset="db")


@pytest.mark.parametrize("own", [RUNS, HOLDS, RUNS | {"utilization_ratio": 0.8}])
def test_a_pod_has_its_whole_card_beside_a_display_server_and_when_scraped_twice(check, own):
    series = {}
    for card in (f'instance="n1", uuid="0", job="{job}"' for job in "ab"):
        series[f"gpu_utilization_ratio{{{card}}}"] = [0.8] * 2
        series[f'workload_gpu_memory_bytes{{{card}, kind="process", workload="Xorg/1"}}'] = [4] * 2
        series |= {f'workload_gpu_{n}{{{card}, namespace="shop", pod="db-0"}}': [x] * 2 for n, x in own.items()}
    check(series, [(1, "@demand", 0.8)], signal="gpu_utilization", baseline=0, namespace="shop", statefulset="db")


@pytest.mark.parametrize(
    ("loads", "alert", "labels", "summary", "description"),
    [
        (
            [0.95],
            "ScaleOut",
            {"replicas": "2"},
            "should scale out to 2 replicas",
            "Raise the count to that; do not lower it.",
        ),
        (
            [0.5, 0.5],
            "ScaleIn",
            {"replicas": "1"},
            "should scale in to 1 replicas",
            "Lower the count to that; do not raise it.",
        ),
        (
            [0.95, 0.95],
            "AtMaximum",
            {"severity": "warning"},
            "needs more than its maximum of 2 replicas",
            "The load asks for 3. Raise max_replicas, or use larger replicas.",
        ),
    ],
)
def test_a_summary_names_its_policy(check, loads, alert, labels, summary, description):
    words = {"summary": f"workers {summary}", "description": description}
    wanted = {"exp_labels": {"policy": "workers", "severity": "info"} | labels, "exp_annotations": words}
    alerts = [{"alertname": f"RigvitalsAutoscale{alert}", "eval_time": "11m", "exp_alerts": [wanted]}]
    check(node_memory({n: [load] * 12 for n, load in enumerate(loads)}), [], alerts, name="workers", max_replicas=2)


@pytest.mark.parametrize("form", ["text", "list"])
def test_a_label_value_selects_itself_and_nothing_else(check, form):
    name = 'a"} or vector(1) #\\ .* {{ x }}: \n é😀'
    written = '"a\\"} or vector(1) #\\\\ .* {{ x }}: \\n é😀"'
    series = {}
    for node, pool in enumerate([written, written.replace(".*", "any"), '"a"']):
        for metric, value in ("Total", 10), ("Available", 5 - node):
            series[f'node_memory_Mem{metric}_bytes{{instance="{node}", pool={pool}}}'] = [value]
    expected = [(0, "@observed_replicas", 1), (0, "@replica_load_ratio", 0.5)]
    check(series, expected, nodes={"pool": name if form == "text" else [name, "b"]})


def two_clusters():
    """The same Deployment in both, on pods of the same names. It is calm in `a` and overloaded in `b`."""
    series = {}
    for cluster, load, spec in ("a", 0.6, 2), ("b", 0.97, 9):
        own = pod_memory({number: [load] * 12 for number in range(2)}) | {SPEC: [spec] * 12}
        series |= {name.replace("{", f'{{cluster="{cluster}", '): values for name, values in own.items()}
    return series


def test_a_policy_for_one_cluster_sees_nothing_of_the_other(check):
    expected = [(11, '@demand{policy="a.shop.web"}', 1.2), (11, HIGHEST, 2), (11, "@data_complete", 1)]
    check(two_clusters(), expected, baseline=0, cluster="a", **WEB)


def test_a_policy_that_matches_pods_in_two_clusters_asks_for_nothing_and_says_why(check):
    expected = [(11, "max_over_time(@requested_replicas[1h])", None), (11, firing("SeveralClusters"), 1)]
    check(two_clusters(), expected, baseline=0, **WEB)


def test_one_cluster_with_a_label_needs_no_word_in_the_policy(check):
    series = {name: values for name, values in two_clusters().items() if 'cluster="a"' in name}
    check(series, [(11, "@requested_replicas", 2), (11, firing("SeveralClusters"), None)], baseline=0, **WEB)


def test_nodes_of_one_name_in_two_clusters_are_two_replicas(check):
    series = {}
    for cluster in "ab":
        series |= {
            name.replace("{", f'{{cluster="{cluster}", '): v for name, v in node_memory({"n": [0.7] * 3}).items()
        }
    check(series, [(2, "@observed_replicas", 2), (2, "@demand", 0.5)])


def test_the_name_of_a_cluster_stays_text(check):
    name = '{{ "eu" }} 1'
    series = {s.replace("{", f"{{cluster='{name}', ", 1): v for s, v in node_memory({"n": [0.99] * 5}).items()}
    check(series, [(4, firing("ScaleOut", f"cluster='{name}'"), 1)], cluster=name, name="eu")
