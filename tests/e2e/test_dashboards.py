"""Every query of every dashboard, against a real Prometheus that scrapes three daemons and runs the shipped rules."""

import itertools
import re
import time

import pytest

from tests.autoscale.support import quick_groups
from tests.deploy.dashboards import ALL, DASHBOARDS, interpolated, label_values, panels, variables
from tests.deploy.stack import ShippedPrometheus
from tests.support.driver import hopper, mig_device
from tests.support.needs import ROOT
from tests.support.scrapes import write_tree

_PORT = "class/infiniband/mlx5_0/ports/1"
_INFINIBAND = {f"{_PORT}/counters/port_{way}_data": 4 for way in ("rcv", "xmit")} | {f"{_PORT}/state": "4: ACTIVE"}
_TRAINER = 'run="bert",rank="0",namespace="simulated",pod="healthy-training"'


def publish_training(folder):
    names = ("training_steps_total", "training_step_seconds_total", "training_energy_joules_total")
    text = "".join(f"# TYPE {name} counter\n{name}{{{_TRAINER}}} {time.monotonic()}\n" for name in names)
    for part in ("used", "peak", "pool"):
        text += f'training_allocator_{part}_bytes{{{_TRAINER},device="0",allocator="torch"}} 1000\n'
    write_tree(folder, {"training.new": text})
    (folder / "training.new").replace(folder / "training.prom")


@pytest.fixture
def prometheus(serve, driver, tmp_path):
    """Two demo nodes, one of them named by the bare-metal relabelling, and a node with MIG, which the demo lacks."""
    publish_training(tmp_path / "text")
    demo = "--demo", "--interval", "300ms", "--textfile-dir", tmp_path / "text"
    instance = mig_device(0, 1, "3g.40gb", 40448, 100) | {"instance1.gpm.1": 60}
    driver.install(hopper(mig=1, utilization=None, **instance))
    targets = {
        serve(*demo, "--sysfs", write_tree(tmp_path / "sys", _INFINIBAND)).port: {"node": "rig (a+b)"},
        serve(*demo).port: {},
        serve("--interval", "1s").port: {"node": "split"},
    }
    rules = (ROOT / "deploy/prometheus/rules.yaml").read_text()
    rules = rules.replace("interval: 30s", "interval: 2s").replace("[5m]", "[10s]") + quick_groups()
    with ShippedPrometheus(tmp_path, targets, rules) as server:
        yield server.wait_for("/-/ready")


def selections(prometheus, dashboard, how, chosen=None):
    """Each way to choose `how` many values of every variable. A variable's options depend on those before it."""
    chosen = chosen or {}
    if len(chosen) == len(variables(dashboard)):
        yield chosen
        return
    variable = variables(dashboard)[len(chosen)]
    path, match = label_values(variable, dashboard, chosen)
    options = prometheus.api(path, **match)
    if not options:  # no node here has a cluster, and no simulated pod has a user
        choices = [ALL] if "allValue" in variable else []
    elif how == "all" or variable.get("hide"):
        choices = [ALL if "allValue" in variable else options]
    else:
        choices = itertools.combinations(options, min(len(options), {"one": 1, "several": 2}[how]))
    for values in choices:
        yield from selections(prometheus, dashboard, how, chosen | {variable["name"]: values})


def has_data(prometheus, dashboard, target, chosen):
    query, now = interpolated(target["expr"], dashboard, chosen | {"price_gpu_hour": ["2"]}), time.time()
    if target["range"]:
        found = prometheus.api("query_range", query=query, start=now - 10, end=now, step=2)["result"]
    else:
        found = prometheus.api("query", query=query)["result"]
    for labels in (series["metric"] for series in found):
        for name, values in chosen.items():
            if values != ALL and name in labels and f"${name}" in target["expr"]:
                assert labels[name] in values, query
    legend = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) - {"cluster"}
    return any(legend <= series["metric"].keys() for series in found)


@pytest.mark.timeout(400)
def test_every_query_returns_data_with_one_several_and_all_values_chosen(prometheus, tmp_path):
    """Of one or several, some choice must give data: not every GPU has MIG, and not every workload leaks."""
    waiting = {
        (name, how): [(panel["title"], target) for panel in panels(dashboard) for target in panel["targets"]]
        for name, dashboard in DASHBOARDS.items()
        for how in ("all", "several", "one")
    }
    for targets in waiting.values():  # the demo's first kill takes two minutes; tests/panels/test_usage.py has some
        targets[:] = [(title, target) for title, target in targets if 'figure="oom_kills"' not in target["expr"]]
    deadline = time.monotonic() + 300
    while waiting := {key: targets for key, targets in waiting.items() if targets}:
        assert time.monotonic() < deadline, {key: [title for title, _ in left] for key, left in waiting.items()}
        time.sleep(2)
        publish_training(tmp_path / "text")
        for (name, how), targets in waiting.items():
            if how == "all" or (name, "all") not in waiting:  # the many choices are tried only once there is data
                for chosen in selections(prometheus, DASHBOARDS[name], how):
                    targets[:] = [t for t in targets if not has_data(prometheus, DASHBOARDS[name], t[1], chosen)]
    assert prometheus.api("label/node/values") == ["127.0.0.1", "rig (a+b)", "split"]
    assert prometheus.rule_errors() == {}
