"""Real Prometheus servers that hold the made-up clusters and run the shipped rules, and Grafana's libraries."""

import json
import re
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.deploy.stack import ShippedPrometheus
from tests.panels.series import CENTRAL, CLUSTERS, labelled, recorded, scraped
from tests.panels.viewer import STEP_S, Libraries, Viewer
from tests.support.needs import ROOT, program
from tests.support.scrapes import eventually

_PAST_S = 7200


def _write_past(folder, series, now):
    """Nothing is scraped. For one more step, Prometheus extrapolates these samples to exact rates."""
    with (folder / "past.txt").open("w") as file:
        for name, labels, value in series:
            text = ",".join(f"{label}={json.dumps(words)}" for label, words in labels.items())
            for t in range(-_PAST_S, 1, STEP_S):
                if (number := value(t) if callable(value) else value) is not None:
                    file.write(f"{name}{{{text}}} {number} {now + t}\n")
        file.write("# EOF\n")
    command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "past.txt", "tsdb"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def _rules_have_run(prometheus):
    rules = [rule for group in prometheus.wait_for("/-/ready").api("rules")["groups"] for rule in group["rules"]]
    return all(rule["health"] != "unknown" for rule in rules)


@pytest.fixture(scope="session")
def libraries():
    with Libraries() as started:
        yield started


@pytest.fixture(scope="session")
def viewers(libraries, tmp_path_factory):
    """`east` and `west` hold one cluster each, with no `cluster` label. `both` has the two, and `empty` has none."""
    rules = re.sub(r"interval: \w+", "interval: 1s", (ROOT / "deploy/prometheus/rules.yaml").read_text())
    # Usage would add these up for as long as each server has run. It reads their past in series.py instead.
    rules = re.sub(r"record: (row|fleet):rigvitals_usage:step", r"\g<0>_unread", rules)
    now = int(time.time())
    held = {name: [*scraped(cluster, now), *recorded(cluster)] for name, cluster in CLUSTERS.items()}
    held["both"] = [one for name, series in held.items() for one in labelled(series, cluster=name)]
    held["both"] += CENTRAL
    held["empty"] = []
    with ExitStack() as stack:
        servers = {}
        for name, series in held.items():
            folder = tmp_path_factory.mktemp(name)
            _write_past(folder, series, now)
            servers[name] = stack.enter_context(ShippedPrometheus(folder, {}, rules))
        eventually(lambda: all(map(_rules_have_run, servers.values())), 50, 0.3)
        moment = int(time.time()) + 1.5  # off the minute, where a subquery would have one more step
        eventually(lambda: time.time() > moment)
        for server in servers.values():
            assert server.rule_errors() == {}
        yield {name: Viewer(libraries, server, moment) for name, server in servers.items()}


@pytest.fixture
def east(viewers):
    return viewers["east"]


@pytest.fixture
def both(viewers):
    return viewers["both"]
