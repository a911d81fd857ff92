"""Against node_exporter's own tree of files and its golden scrape."""

import re
import subprocess

import pytest

from rigvitals.daemon.host_collectors import HOST_COLLECTORS
from rigvitals.failures import Cause
from tests.support.needs import shared_data
from tests.support.scrapes import Scrape, collected, write_tree

NAMES = [name for name, entry in HOST_COLLECTORS.items() if entry.default]
OFF_BY_DEFAULT = r"node_(mountstats|pcidevice|processes|systemd|interrupts|tcp_connection)_"
UPSTREAM_FLAGS = {
    "arp.device-exclude": "nope",
    "netclass.ignored-devices": "dmz|int",
    "hwmon.chip-exclude": "bogus",
}
# Left out on purpose, with how many samples each has.
LEFT_OUT = {
    "node_cpu_frequency_hertz": 8,  # from /proc/cpuinfo, which takes a flag
    "node_softnet_backlog_len": 4,  # a 0 for a column that this kernel does not have
    "node_nvme_namespace_size_bytes": 1,  # 8 times too large
    "node_nvme_namespace_capacity_bytes": 1,
}
SWAPPED = {("method", "LayoutGet"), ("method", "GetDeviceInfo")}  # against their order in the kernel's nfs4.h


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("host")
    subprocess.run(["tar", "-xzf", shared_data("node-fixtures/whole-host.tar.gz"), "-C", folder], check=True)
    return folder


def scrape_of(collector, tree, names):
    trees = {"procfs": tree / "proc", "sysfs": tree / "sys", "rootfs": tree}
    return [collected(collector(name, UPSTREAM_FLAGS, **trees)) for name in names]


def test_over_97_percent_of_the_golden_scrape_is_there_and_no_value_differs(collector, tree):
    text = shared_data("node-fixtures/expected-whole-host.prom").read_text()
    golden = Scrape(text.replace("collector/fixtures", str(tree)))
    expected = {key: value for key, value in golden.series.items() if not re.match(OFF_BY_DEFAULT, key[0])}
    scrapes = scrape_of(collector, tree, NAMES)
    ours = {key: value for scrape in scrapes for key, value in scrape.series.items() if key[0] in golden.names}
    assert ours.keys() == {key for key in expected if key[0] not in LEFT_OUT and not key[1] & SWAPPED}
    assert ours == pytest.approx({key: expected[key] for key in ours}, rel=1e-9)
    assert (len(expected), len(ours)) == (980, 980 - sum(LEFT_OUT.values()) - len(SWAPPED))
    assert len(ours) >= 0.97 * len(expected)
    kinds = {family.name: family.type for scrape in scrapes for family in scrape.families}
    assert {f.name: f.type for f in golden.families if f.name in kinds}.items() <= kinds.items()


def test_every_name_that_panels_and_alerts_need_of_a_default_collector_is_given(collector, tree, tmp_path):
    lines = shared_data("node-fixtures/names-in-use.txt").read_text().split("\n")
    needed = {line for line in lines if line and not re.match(f"#|{OFF_BY_DEFAULT}|node_scrape_", line)}
    # What the fixtures' machine lacks:
    sensors = {f"sys/class/hwmon/hwmon0/temp1_{item}": 1 for item in ("crit_hyst", "alarm")}
    network = {"proc/net/netstat": "TcpExt: TCPSynRetrans\nTcpExt: 1\n", "proc/net/dev": "\n\neth0:" + " 0" * 16}
    write_tree(tmp_path, sensors | network | {"sys/class/net/eth0/statistics/rx_nohandler": 0})
    scrapes = scrape_of(collector, tree, [*NAMES, "process"]) + scrape_of(
        collector, tmp_path, ["hwmon", "netstat", "netdev"]
    )
    given = {name for scrape in scrapes for name in scrape.names}
    # node_exporter gives neither: its default pattern leaves out the first, and the second ends in `_total`.
    assert needed - given == {"node_netstat_Tcp_MaxConn", "node_kernel_hung_tasks"}
    assert "node_kernel_hung_tasks_total" in given
    limit = collected(collector("netstat", {"netstat.fields": "^Tcp_MaxConn$"}, procfs=tree / "proc"))
    assert [(sample.name, sample.value) for sample in limit.samples] == [("node_netstat_Tcp_MaxConn", -1)]


@pytest.mark.parametrize("junk", [b"", b"\xff\x00 x:\n\x00", b"9" * 400, b"-1 nan\n" * 3, "\u00b2 \u0663".encode()])
def test_junk_in_every_file_is_no_bug_and_gives_a_valid_scrape(collector, tree, tmp_path, junk):
    subprocess.run(["cp", "-a", f"{tree}/.", tmp_path], check=True)
    for path in [path for path in tmp_path.rglob("*") if path.is_file() and not path.is_symlink()]:
        path.write_bytes(junk)
    assert [scrape.said for scrape in scrape_of(collector, tmp_path, NAMES) if Cause.BUG in scrape.causes] == []
