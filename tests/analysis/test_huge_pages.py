"""A pool of huge pages is neither used nor available: in the daemon, the alerts and the autoscaling rules alike."""

import pytest

from rigvitals.analysis.analyzer import Analyzer, Readings
from rigvitals.system.host import HostReading, MemoryReading, parse_meminfo
from rigvitals.ui.overview import overview
from rigvitals.ui.status import status
from tests.autoscale.support import check_rules, make_policy
from tests.deploy.promtool import firing, needed_by, promtool
from tests.support.cluster import GIB

# Each host has 80 GiB for ordinary work. Sizes are in GiB.
HOSTS = {
    "92 % in pages of 1 GiB": {"MemTotal": 1000, "HugePages_Total": 920, "Hugepagesize": 1, "Hugetlb": 920},
    "pages that are not of the default size": {
        "MemTotal": 1000,
        "HugePages_Total": 0,
        "Hugepagesize": 1,
        "Hugetlb": 920,
    },
    "before Linux 4.16": {"MemTotal": 1000, "HugePages_Total": 920, "Hugepagesize": 1},
    "the host's pool under lxcfs": {"MemTotal": 80, "HugePages_Total": 920, "Hugepagesize": 1, "Hugetlb": 920},
    "an empty pool": {"MemTotal": 80, "HugePages_Total": 0, "Hugepagesize": 1, "Hugetlb": 0},
    "a kernel without huge pages": {"MemTotal": 80},
}
each_host = pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)


def meminfo(host, available):
    sizes = host | {"MemAvailable": available}
    return parse_meminfo("".join(f"{n}: {v}\n" if "_" in n else f"{n}: {v * 2**20} kB\n" for n, v in sizes.items()))


def series(host, available, labels=""):
    """`available` has the GiB of each minute."""
    return {f"node_memory_{name}{labels}": [meminfo(host, gib)[name] for gib in available] for name in meminfo(host, 1)}


@each_host
@pytest.mark.parametrize(("available", "level"), [(40, "ok"), (2, "warning")])
def test_the_page_warns_only_when_the_rest_runs_short(host, available, level):
    findings = Analyzer().update(Readings(HostReading(memory=MemoryReading(0, meminfo(host, available)))))
    view = overview(findings)
    assert view["machine"]["memory_total_bytes"] == 80 * GIB
    assert view["machine"]["memory_used_bytes"] == findings.baseline_bytes == (80 - available) * GIB
    assert status(view, {})["level"] == level


@each_host
def test_the_alerts_fire_only_when_the_rest_runs_short(host):
    high, running_out = "HostMemoryHigh", "HostMemoryRunningOut"
    given = series(host, [40] * 20 + [5] * 20) | {"rigvitals_memory_exhaustion_seconds": [100] * 40}
    values = [(19, "node:rigvitals_memory_used:ratio", 0.5), (19, firing(high), None), (19, firing(running_out), None)]
    promtool(needed_by(high, running_out), given, values=[*values, (39, firing(high), 1), (39, firing(running_out), 1)])


@each_host
def test_the_autoscaling_load_and_baseline_are_shares_of_the_rest(host, tmp_path):
    given = series(host, [20] * 5, '{instance="a", job="node-exporter"}')
    given['rigvitals_memory_baseline_bytes{instance="a", job="rigvitals"}'] = [8 * GIB] * 5
    policy = make_policy(tmp_path, interval="1m", window="2m", baseline="measured")
    check_rules(tmp_path, policy, given, [(4, "@replica_load_ratio", 0.75), (4, "@baseline_ratio", 0.1)])
