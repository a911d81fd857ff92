"""One fault is one page: the inhibit rules, in both their forms, in a real Alertmanager."""

import json
import subprocess

import pytest
import yaml

from deploy.generate import CHART
from tests.deploy.alertmanager import Alertmanager, shipped_config
from tests.deploy.chart import ALERTS, rendered
from tests.support.needs import program
from tests.support.scrapes import eventually

OPERATOR = "--api-versions=monitoring.coreos.com/v1alpha1/AlertmanagerConfig"
OBJECT = ("AlertmanagerConfig", "rigvitals")


def alert(name, node, **labels):
    return {"alertname": name, "severity": ALERTS[name]["labels"]["severity"], "node": node} | labels


def on_gpu(name, node, gpu="0", uuid="GPU-0", **labels):
    return alert(name, node, gpu=gpu, uuid=uuid, **labels)


TEAM = {"namespace": "ml", "pod": "train", "workload": "ml/train", "kind": "pod"}
NOTIFIED = [
    on_gpu("GpuLost", "lost"),
    on_gpu("GpuNeedsReplacement", "lost", uuid="GPU-1"),  # another card, which has taken the index
    on_gpu("GpuNeedsReplacement", "worn"),
    on_gpu("GpuNeedsReset", "stuck"),
    on_gpu("GpuHot", "stuck", gpu="1", uuid="GPU-1"),
    alert("GpuDriverDown", "dead"),
    alert("WorkloadOomKilled", "full", **TEAM),
    *(on_gpu("WorkloadOnBrokenGpu", node, **TEAM) for node in ("lost", "worn", "stuck")),
]
INHIBITED = [
    on_gpu("GpuNeedsReset", "lost"),
    on_gpu("GpuXid", "lost", xid="79"),
    on_gpu("GpuLinkDegraded", "lost", gpu="2", uuid="GPU-2", reason="nvlink_down"),
    alert("GpuMissing", "lost"),
    on_gpu("GpuNeedsReset", "worn"),
    on_gpu("GpuXid", "stuck", xid="48"),
    alert("GpuMissing", "dead"),
    alert("RigvitalsCollectorDown", "dead", collector="gpu"),
    alert("HostOomKilled", "full"),
]


def as_the_operator_does(more_matchers=()):
    def matchers(rows):
        return [*(f"{row['name']}{row['matchType']}{json.dumps(row['value'])}" for row in rows), *more_matchers]

    return [
        {f"{side}_matchers": matchers(rule[f"{side}Match"]) for side in ("source", "target")} | {"equal": rule["equal"]}
        for rule in rendered(OPERATOR)[OBJECT]["spec"]["inhibitRules"]
    ]


def inhibited_of(folder, rules, alerts):
    with Alertmanager(folder, shipped_config() | {"inhibit_rules": rules}) as server:
        server.wait_for("/-/ready")
        for labels in alerts:
            command = [program("amtool"), f"--alertmanager.url=http://127.0.0.1:{server.port}", "alert", "add"]
            subprocess.run([*command, *(f"{name}={value}" for name, value in labels.items())], check=True)
        eventually(lambda: len(server.alerts(True) + server.alerts(False)) == len(alerts))
        return unordered(server.alerts(inhibited=True))


def unordered(alerts):
    return {frozenset(labels.items()) for labels in alerts}


@pytest.mark.parametrize("cluster", [{}, {"cluster": "a"}], ids=["no label", "a label"])
@pytest.mark.parametrize("form", ["file", "chart"])
def test_the_gravest_alert_stands_for_the_rest_but_not_for_a_teams_or_another_clusters(tmp_path, form, cluster):
    rules = shipped_config()["inhibit_rules"] if form == "file" else as_the_operator_does()
    notified, inhibited = ([labels | cluster for labels in alerts] for alerts in (NOTIFIED, INHIBITED))
    elsewhere = [labels | {"cluster": f"b{number}"} for number, labels in enumerate(INHIBITED)]
    assert inhibited_of(tmp_path, rules, notified + elsewhere + inhibited) == unordered(inhibited)


def test_the_namespace_matcher_that_the_operator_adds_by_default_defeats_them(tmp_path):
    """Hence the setting that docs/alerts.md asks for."""
    assert inhibited_of(tmp_path, as_the_operator_does(['namespace="rigvitals"']), NOTIFIED + INHIBITED) == set()


def test_the_example_has_the_charts_rules_and_keeps_clusters_apart():
    config = shipped_config()
    assert config["inhibit_rules"] == yaml.safe_load((CHART / "rules/inhibit.yaml").read_text())["inhibit_rules"]
    routes = [config["route"], *config["route"]["routes"]]
    lists = [rule["equal"] for rule in config["inhibit_rules"]] + [r["group_by"] for r in routes if "group_by" in r]
    assert [labels for labels in lists if "cluster" not in labels] == []


def test_the_chart_makes_the_object_where_the_kind_is_known_and_in_the_namespace_asked_for():
    assert OBJECT not in rendered()
    assert OBJECT not in rendered(OPERATOR, "--set=inhibitRules.enabled=false")
    assert rendered("--set=inhibitRules.enabled=true")[OBJECT]["metadata"]["namespace"] == "rigvitals"
    metadata = rendered(OPERATOR, "--set=inhibitRules.namespace=monitoring,inhibitRules.labels.for=main")[OBJECT][
        "metadata"
    ]
    assert (metadata["namespace"], metadata["labels"]["for"]) == ("monitoring", "main")
