import psutil
import pytest

from rigvitals.collectors.host import system
from rigvitals.failures import Effect
from rigvitals.system import host
from tests.support.needs import shared_data
from tests.support.scrapes import Scrape, collected, write_tree

NET_HEADER = b"Inter-|   Receive\n face |bytes\n"


def test_every_sample_of_node_exporters_fixtures_matches(collector):
    root = shared_data("node-fixtures")
    expected = Scrape((root / "expected.prom").read_text() + (root / "expected-infiniband.prom").read_text())
    ours, kinds = {}, {}
    for name in ["cpu", "stat", "loadavg", "meminfo", "vmstat", "pressure", "diskstats", "netdev", "infiniband"]:
        scrape = collected(collector(name, procfs=root / "proc", sysfs=root / "sys", network_exclude=""))
        ours |= scrape.series
        kinds |= {family.name: family.type for family in scrape.families}
    assert len(expected.series) == 479 + 51
    ours = {key: value for key, value in ours.items() if key[0] != "node_disk_info"}  # its inputs are not among these
    del kinds["node_disk_info"]
    assert ours == pytest.approx(expected.series, rel=1e-9)
    assert kinds == {family.name: family.type for family in expected.families}


def test_cpu_counters_never_step_back_and_follow_their_cpu(collector, tmp_path):
    cpu = collector("cpu")

    def read(*lines):
        write_tree(tmp_path, {"proc/stat": "cpu  1 1 1 1 1 1 1 1\n" + "\n".join(lines) + "\n"})
        return collected(cpu)

    read("cpu0 100 0 0 9000 500 0 0 0", "cpu1 200 0 0 8000 50 0 0 0", "cpu2 300 0 0 7000 0 0 0 0")
    scrape = read("cpu0 110 0 0 8990 480 0 0 0", "cpu2 310 0 0 7000 0 0 0 0")
    assert scrape.by("cpu", "node_cpu_seconds_total", mode="user") == {"0": 1.1, "2": 3.1}
    assert scrape.get("node_cpu_seconds_total", cpu=0, mode="idle") == 90
    assert scrape.get("node_cpu_seconds_total", cpu=0, mode="iowait") == 5
    scrape = read("cpu1 200 0 0 7999 49 0 0 0", "cpu2 1 0 0 20 0 0 0 0")
    assert scrape.by("cpu", "node_cpu_seconds_total", mode="idle") == {"1": 80, "2": 0.2}


def test_meminfo_without_memavailable_or_a_space_after_the_colon(collector, tmp_path):
    write_tree(tmp_path, {"proc/meminfo": "MemTotal:  4 kB\nShadowCallStack:10373888 kB\nHugePages_Free: 2\n\n"})
    assert {sample.name: sample.value for sample in collected(collector("meminfo")).samples} == {
        "node_memory_MemTotal_bytes": 4096,
        "node_memory_ShadowCallStack_bytes": 10373888 * 1024,
        "node_memory_HugePages_Free": 2,
    }


def test_a_diskstats_line_of_17_fields(collector, tmp_path):
    write_tree(tmp_path, {"proc/diskstats": "8 0 sda 1 2 3 4 5 6 7 8 9 10 11 12 13 14\n8 1 sdaa1 " + "1 " * 11})
    scrape = collected(collector("diskstats"))
    assert scrape.by("device", "node_disk_written_bytes_total") == {"sda": 7 * 512}
    assert scrape.get("node_disk_discarded_sectors_total") == 14
    assert "node_disk_discard_time_seconds_total" not in scrape.names


@pytest.mark.parametrize("name", ["pressure", "filefd"])
def test_what_the_kernel_lacks_is_no_error(collector, name):
    scrape = collected(collector(name))
    assert scrape.effects == {Effect.SKIPPED}
    assert not scrape.samples


def test_a_file_that_should_be_there_is_named(collector, tmp_path):
    scrape = collected(collector("meminfo"))
    assert scrape.effects == {Effect.DOWN}
    assert str(tmp_path / "proc/meminfo") in scrape.said


def test_interfaces_are_the_hosts_with_any_name_and_without_the_pods(collector, tmp_path):
    names = [b'a "b"\\', b"c\xff", b"c\xfe", b"lxcbr0", b"cali0123456789a", *(b"veth%d" % i for i in range(5000))]
    lines = b"".join(name + b": 5" + b" 0" * 15 + b"\n" for name in names)
    write_tree(tmp_path, {"proc/1/net/dev": NET_HEADER + lines, "proc/net/dev": NET_HEADER + b"eth0: 1\n"})
    received = collected(collector("netdev")).by("device", "node_network_receive_bytes_total")
    assert received == {'a "b"\\': 5, "c\ufffd": 5, "lxcbr0": 5}


def test_an_unknown_link_speed_is_absent(collector, tmp_path):
    files = {"eth0/operstate": "up\n", "eth0/speed": "10000\n", "eth1/operstate": "down\n", "eth1/speed": "-1\n"}
    write_tree(tmp_path / "sys/class/net", files | {"bonding_masters": "", "veth1/operstate": "up\n"})
    scrape = collected(collector("netclass"))
    assert scrape.by("device", "node_network_up") == {"eth0": 1, "eth1": 0}
    assert scrape.by("device", "node_network_speed_bytes") == {"eth0": 1.25e9}


def test_a_container_reports_the_hosts_name(collector, tmp_path):
    write_tree(tmp_path, {"root/etc/hostname": "# set at install\ngpu-node-7\n"})
    assert collected(collector("uname", rootfs=tmp_path / "root")).select("node_uname_info", nodename="gpu-node-7")


@pytest.mark.parametrize("name", ["cpu", "stat", "loadavg", "meminfo", "diskstats", "netdev"])
def test_without_proc_psutil_gives_a_subset_of_the_same_series(collector, monkeypatch, name):
    full = collected(collector(name, procfs="/proc"))
    for module in (host, system):
        monkeypatch.setattr(module, "has_proc", lambda _: False)
    subset = collected(collector(name, procfs="/proc"))
    assert subset.series
    assert subset.series.keys() <= full.series.keys()
    if name == "meminfo":
        assert subset.get("node_memory_MemTotal_bytes") == psutil.virtual_memory().total
