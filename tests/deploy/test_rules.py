"""The shipped rule file under `promtool test rules`, with a sample and an evaluation a minute."""

import itertools
import math
import random
import re
import subprocess

import pytest

from tests.deploy.alert_cases import CASES, NODE, Counter, G, gpu, pod
from tests.deploy.chart import ALERTS, GROUPS, RULES, VALUES
from tests.deploy.promtool import firing, needed_by, onsets, promtool, says
from tests.support.needs import ROOT, program

WITH_LEVELS = [name for name, alert in VALUES["alerts"].items() if "fire" in alert]
RUNBOOKS = (ROOT / "docs/alerts.md").read_text()


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group["name"])
def test_a_rule_reads_only_what_its_own_group_has_just_recorded(group):
    recorded = set()
    for rule in group["rules"]:
        recorded.add(rule.get("record"))
        assert set(re.findall(r"\w+:rigvitals_[\w:]+", rule["expr"])) <= recorded, rule


def played(series, phases, missed, restart):
    value = None
    for minute, phase in enumerate(phases):
        level = getattr(series, phase)
        level = level[minute % len(level)] if isinstance(level, tuple) else level
        value = series.after_a_minute(level, None if isinstance(series, Counter) and minute in restart else value)
        yield None if minute in missed or minute in restart else value


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_stays_quiet_fires_once_through_gaps_and_clears(name):
    case = CASES[name]
    easing = "near" if name in WITH_LEVELS else "bad"
    phases = ["calm"] * 10 + ["near"] * 110 + ["bad"] * 120 + [easing] * 150 + ["calm"] * 130
    series = {s: played(levels, phases, {125, 300}, {330, 331, 332}) for s, levels in case.series.items()}
    alerts = [says(239, name, case.labels, case.summary), says(519, name)]
    values = [(*onsets(name, 119), None), (389, firing(name), 1), (*onsets(name, 519), 1)]
    promtool(needed_by(name), series, alerts, values)


def test_a_missed_scrape_does_not_restart_the_wait():
    series = {"node_memory_MemAvailable_bytes": [5, 5, 5, None, 5, 5], "node_memory_MemTotal_bytes": [100] * 6}
    values = [(4, firing("HostMemoryHigh"), None), (5, firing("HostMemoryHigh"), 1)]
    promtool(needed_by("HostMemoryHigh"), series, values=values)


def test_a_target_with_no_node_label_goes_by_its_instance():
    name, target = "RigvitalsDown", {"job": "rigvitals", "instance": "rig:9484"}
    series = {"up": [0] * 10, 'up{instance="other:9484"}': [1] * 10}
    alert = says(9, name, {"node": "rig:9484"}, "rigvitals on rig:9484 does not answer")
    promtool(needed_by(name), series, [alert], target=target)


def test_a_lost_gpu_stays_one_alert_when_its_pod_ends_and_a_new_exporter_never_sees_it():
    series = {
        f"gpu_up{{{G}}}": [1] * 5 + [0] * 10 + [None] * 45 + [1] * 10,
        f"gpu_up{{{gpu(1)}}}": [1] * 15 + [None] * 2 + [1] * 53,
        f"workload_gpu_allocated{{{pod('train')},{G}}}": [1] * 5 + [None],
    }
    labels = NODE | {"gpu": "0", "uuid": "GPU-0"}
    alerts = [
        says(10, "GpuLost", labels, "GPU 0 on n1 (pod ml/train) is lost or does not answer"),
        says(59, "GpuLost", labels, "GPU 0 on n1 (no known owner) is lost or does not answer"),
        says(69, "GpuLost"),
    ]
    promtool(needed_by("GpuLost"), series, alerts, [(*onsets("GpuLost", 69), 1)])


@pytest.mark.parametrize(
    ("minutes_down", "blamed", "lost", "driver"), [(3, [], None, None), (9, [], None, 1), (9, [3], 1, 1)]
)
def test_a_driver_that_is_down_is_one_alert_and_only_a_blamed_gpu_is_lost(minutes_down, blamed, lost, driver):
    ups = [1] * 2 + [0] * minutes_down + [1] * 5
    series = {f"gpu_up{{{gpu(index)}}}": ups for index in range(8)} | {'rigvitals_collector_up{collector="gpu"}': ups}
    series |= {f'gpu_problem{{{gpu(i)},reason="lost",action="reboot"}}': [None] * 2 + [1] * 9 for i in blamed}
    values = [(*onsets("GpuLost", 12), lost), (*onsets("GpuDriverDown", 12), driver)]
    promtool(needed_by("GpuLost", "GpuDriverDown"), series, values=values)


@pytest.mark.parametrize(("kind", "lag"), [("slurm", 0.5), ("process", 0)])
def test_only_a_slurm_job_is_compared_across_nodes(kind, lag):
    series = {}
    for node, hertz in {"a": 1000, "b": 2000, "c": 2000}.items():
        own = f'node="{node}",gpu="0",uuid="{node}"'
        series[f"gpu_up{{{own}}}"] = series[f"gpu_graphics_active_ratio{{{own}}}"] = [1, 1]
        series[f'gpu_clock_hertz{{{own},clock="sm"}}'] = [hertz] * 2
        series[f'gpu_clock_max_hertz{{{own},clock="sm"}}'] = [2000] * 2
        series[f'workload_gpu_memory_bytes{{{own},kind="{kind}",workload="42"}}'] = [2**30] * 2
    promtool(needed_by("GpuStraggler"), series, values=[(1, "gpu:rigvitals_lag:ratio_5m", lag)])


def test_the_fleet_counts_a_shared_gpu_once():
    series = {f"gpu_up{{{gpu(index)}}}": [index < 3] * 2 for index in range(4)}
    for index, (busy, owners) in enumerate([(0.25, "ab"), (1, "c"), (0, "")]):
        series[f"gpu_graphics_active_ratio{{{gpu(index)}}}"] = [busy] * 2
        series[f"gpu_memory_used_bytes{{{gpu(index)}}}"] = [0] * 2
        series[f"gpu_power_watts{{{gpu(index)}}}"] = [100] * 2
        series |= {f"workload_gpu_allocated{{{pod(owner)},{gpu(index)}}}": [1] * 2 for owner in owners}
    series[f'gpu_problem{{{gpu(3)},reason="lost",action="reboot"}}'] = [1] * 2
    totals = {"gpus:count": 4, "gpus_allocated:count": 2, "gpus_busy:sum": 1.25, "gpus_wasted:sum": 0.75}
    totals |= {"gpus_unhealthy:count": 1, "gpu_power_watts:sum": 300}
    values = [(1, f"fleet:rigvitals_{name}", value) for name, value in totals.items()]
    promtool(RULES, series, values=[*values, (1, "namespace:rigvitals_gpus_wasted:sum", 0.75)])


def hovering(fire, clear):
    """Past `fire` until any alert fires, then six hours about it: a slow wander, with jitter on top."""
    noise, wander, band = random.Random(0), 0.0, fire - clear
    yield from [fire + band / 10] * 61
    for _ in range(360):
        wander = 0.85 * wander + noise.gauss(0, math.sqrt(1 - 0.85**2))
        yield fire + band * (wander / 5 + noise.gauss(0, 0.03))


@pytest.mark.parametrize("name", WITH_LEVELS)
def test_a_signal_that_hovers_at_the_threshold_notifies_once(name):
    fire, clear = VALUES["alerts"][name]["fire"], VALUES["alerts"][name]["clear"]
    signal, samples = re.search(r"\(([\w:]+)\[", ALERTS[name]["expr"])[1], list(hovering(fire, clear))
    spells = [len(list(run)) for bad, run in itertools.groupby(samples, lambda v: (v > fire) == (fire > clear)) if bad]
    counts = {name: 1, "Plain": len(spells), "PlainWithFor": sum(minutes > 5 for minutes in spells)}
    plain = f"{signal} {'>' if fire > clear else '<'} {fire}"
    rules = [ALERTS[name], {"alert": "Plain", "expr": plain}, {"alert": "PlainWithFor", "expr": plain, "for": "5m"}]
    promtool(rules, {signal: samples}, values=[(*onsets(a, 420), count) for a, count in counts.items()], target=NODE)
    assert "| notifications | {} | {} | {} |".format(*counts.values()) in RUNBOOKS


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_has_a_runbook_and_a_row_with_its_defaults(name):
    assert re.search(rf"(?m)^### {name}\n\n\w.{{40}}", RUNBOOKS)
    own = VALUES["alerts"][name]
    row = f"| [{name}](#{name.lower()}) |" + "".join(
        f" {own.get(k, '')} |" for k in ("severity", "for", "fire", "clear")
    )
    assert row.replace("  ", " ") in RUNBOOKS


def test_alertmanager_names_only_alerts_that_exist_and_pages_only_for_critical_ones():
    path = ROOT / "deploy/prometheus/alertmanager.yaml"
    named = {n for names in re.findall(r'alertname \S+ "?([\w|.+]+)', path.read_text()) for n in names.split("|")}
    assert named - ALERTS.keys() == {"Gpu.+"}
    for name, rule in ALERTS.items():
        severity = rule["labels"]["severity"]
        command = [program("amtool"), "config", "routes", "test", f"--config.file={path}"]
        receiver = subprocess.check_output([*command, f"alertname={name}", f"severity={severity}"], text=True)
        assert receiver.strip() == {"critical": "pager", "warning": "tickets", "info": "nobody"}[severity]
