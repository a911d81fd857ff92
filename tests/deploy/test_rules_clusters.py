"""One Prometheus that holds several clusters, in which nodes, pods, GPUs and jobs have the same names."""

import pytest
import yaml

from deploy.generate import rule_file
from tests.deploy.alert_cases import CASES, G, gpu, pod
from tests.deploy.chart import ALERTS, RULES
from tests.deploy.promtool import exporter, firing, labelled, needed_by, onsets, promtool, says, story
from tests.deploy.test_rules import played
from tests.support.needs import program

A, B = 'cluster="a"', 'cluster="b"'


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_fires_for_its_own_cluster_and_holds_no_alert_in_the_next(name):
    """Cluster b is only near the fault, so whatever leaks across shows as an alert or a wrong summary."""
    case = CASES[name]
    series = {}
    for cluster, phase, owner in (A, "bad", "train"), (B, "near", "other"):
        phases = ["calm"] * 10 + [phase] * 120
        own = {s.replace("train", owner): list(played(levels, phases, (), ())) for s, levels in case.series.items()}
        series |= labelled(own, cluster)
        if cluster == B:
            series |= labelled({s: list(played(v, phases, (), ())) for s, v in case.series.items()}, 'cluster="c"')
    summary = case.summary.replace("n1", "n1 in cluster a").replace("exporter answers", "exporter in cluster a answers")
    promtool(needed_by(name), series, [says(129, name, case.labels | {"cluster": "a"}, summary)])


def test_every_record_keeps_the_cluster_and_the_fleet_is_counted_for_each():
    series = {}
    for name in ALERTS:
        own = {s: list(played(levels, ["calm"] * 5 + ["bad"] * 15, (), ())) for s, levels in CASES[name].series.items()}
        series |= labelled(own, f'{A},node="{name}",instance="{name}"')
    series |= labelled(story((20, {f"gpu_up{{{gpu(index)}}}": 1 for index in range(3)})), f'{B},node="GpuLost"')
    values = [
        (19, f'count(present_over_time({rule["record"]}{{cluster=""}}[1h]))', None)
        for rule in RULES
        if "record" in rule
    ]
    values += [(19, f"fleet:rigvitals_gpus:count{{{B}}}", 3), (19, f"fleet:rigvitals_gpus_unhealthy:count{{{B}}}", 0)]
    promtool(RULES, series, values=[*values, (19, f"count(namespace:rigvitals_gpus_wasted:sum{{{A}}})", 1)])


def test_slurm_jobs_of_one_id_are_not_compared_across_clusters():
    series = {}
    for cluster, hertz in (A, 1000), (B, 2000):
        for node in "xyz":
            own = f'{cluster},node="{node}",{G}'
            series[f"gpu_up{{{own}}}"] = series[f"gpu_graphics_active_ratio{{{own}}}"] = [1, 1]
            series[f'gpu_clock_hertz{{{own},clock="sm"}}'] = [hertz] * 2
            series[f'gpu_clock_max_hertz{{{own},clock="sm"}}'] = [2000] * 2
            series[f'workload_gpu_memory_bytes{{{own},kind="slurm",workload="42"}}'] = [2**30] * 2
    lag = "gpu:rigvitals_lag:ratio_5m"
    promtool(needed_by("GpuStraggler"), series, values=[(1, f"count({lag} == 0)", 6)])


def test_a_cluster_that_falls_wholly_silent_is_noticed_until_it_is_back():
    name = "RigvitalsAbsent"
    series = labelled(story((10, exporter()), (120, {}), (10, exporter())), A) | labelled(story((140, exporter())), B)
    summary = "No rigvitals exporter in cluster a answers, so no GPU is watched"
    alerts = [says(20, name), says(129, name, {"cluster": "a"}, summary), says(139, name)]
    promtool(needed_by(name), series, alerts, [(*onsets(name, 139), 1)])


def test_when_all_clusters_fall_silent_each_has_one_alert():
    name, silent = "RigvitalsAbsent", story((10, exporter()), (30, {}))
    values = [(39, firing(name), 2), (39, firing(name, 'cluster=""'), None)]
    promtool(needed_by(name), labelled(silent, A) | labelled(silent, B), values=values)


def test_targets_that_gain_the_label_leave_no_silent_cluster_behind():
    series = story((10, exporter()), (30, {})) | labelled(story((10, {}), (30, exporter())), A)
    promtool(needed_by("RigvitalsAbsent"), series, values=[(*onsets("RigvitalsAbsent", 39), None)])


def test_a_workload_of_the_same_name_in_another_cluster_does_not_hide_a_new_kill():
    kill = {f"workload_oom_kills_total{{{pod('train')}}}": 1}
    series = labelled(story((5, exporter()), (2, exporter() | kill), (3, exporter())), A)
    series |= labelled(story((10, exporter() | kill)), B)
    values = [(9, firing("WorkloadOomKilled", A), 1), (9, firing("WorkloadOomKilled", B), None)]
    promtool(needed_by("WorkloadOomKilled"), series, values=values)


def test_a_cluster_label_that_only_the_alerts_have_does_not_stop_them_from_holding():
    groups = yaml.safe_load(rule_file(program("helm"), "--set=rules.alertLabels.cluster=prod"))["groups"]
    memory = {"node_memory_MemTotal_bytes": 100, f"gpu_up{{{G}}}": 0}
    series = story(*((10, exporter() | memory | {"node_memory_MemAvailable_bytes": n}) for n in (5, 15, 15)), (20, {}))
    values = [(29, firing("HostMemoryHigh", 'cluster="prod"'), 1), (49, firing("GpuLost", 'node="n1"'), 1)]
    promtool([rule for group in groups for rule in group["rules"]], series, values=values)
