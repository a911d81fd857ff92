"""What the chart's pod costs on a full node, by the kubelet's own figures. It prints them."""

import time
from datetime import datetime

import pytest

from tests.nodes.kubelet.node import PLUGIN_GPUS, pod
from tests.support.driver import MIB

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(1800)]

PODS, SCRAPES, SCRAPE_INTERVAL_S = 100, 6, 15


def usage(node):
    """The time of the kubelet's reading, and the container's CPU seconds and working set."""
    (own,) = [found for found in node.summary()["pods"] if found["podRef"]["namespace"] == "rigvitals"]
    cpu, memory = (own["containers"][0][part] for part in ("cpu", "memory"))
    taken = datetime.strptime(cpu["time"], "%Y-%m-%dT%H:%M:%S%z")
    return taken.timestamp(), cpu["usageCoreNanoSeconds"] / 1e9, memory["workingSetBytes"]


def test_with_100_pods_it_stays_within_100_millicores_and_96_mib(node, capsys):
    exporter = node.install(access={"watchKills": True}, config={"interval": "5s"})
    names = [f"pod-{n}" for n in range(PODS)]
    node.cluster.apply([pod(name, "take", 1, gpus=int(n in PLUGIN_GPUS)) for n, name in enumerate(names)])
    node.wait_for("Running", names, 900)
    exporter.until(lambda scrape: len(scrape.select("workload_memory_bytes", container="main")) == PODS)
    readings = [usage(node)]
    for _ in range(SCRAPES):
        time.sleep(SCRAPE_INTERVAL_S)
        scrape = exporter.scrape()
        readings.append(usage(node))
    times_s, cpu_s, working_sets = zip(*readings, strict=True)
    millicores, mib = 1000 * (cpu_s[-1] - cpu_s[0]) / (times_s[-1] - times_s[0]), max(working_sets) / MIB
    with capsys.disabled():
        print(f"\n{PODS} pods, {len(scrape.samples)} series: {millicores:.0f} millicores, {mib:.1f} MiB")
    assert all(scrape.by("collector", "rigvitals_collector_up").values())
    assert 0 < millicores <= 100
    assert mib <= 96
