"""The network stack, the clock and the system's identity, where node_exporter's fixtures have no example."""

import os
import resource
import struct

import psutil
import pytest

from rigvitals.system.timex import parse_timex
from tests.support.scrapes import collected, write_tree


def test_in_another_namespace_the_hosts_connections_and_sockets_are_counted(collector, tmp_path):
    ours = {"net/dev": "", "net/sockstat": "TCP: inuse 1\n", "sys/net/netfilter/nf_conntrack_count": 1}
    hosts = {"1/net/dev": "", "1/net/sockstat": "TCP: inuse 70\n", "sys/net/netfilter/nf_conntrack_max": 999}
    proc = write_tree(tmp_path / "proc", ours | hosts)
    assert collected(collector("sockstat")).get("node_sockstat_TCP_inuse") == 70
    assert collected(collector("conntrack")).names == {"node_nf_conntrack_entries_limit"}
    write_tree(proc, {"1/net/stat/nf_conntrack": "entries drop\n00000100 00000001\n00000100 0000000a\n"})
    scrape = collected(collector("conntrack"))
    assert (scrape.get("node_nf_conntrack_entries"), scrape.get("node_nf_conntrack_stat_drop")) == (256, 11)


def test_the_hosts_proc_seen_from_its_own_namespace_gives_the_count(collector, tmp_path):
    files = {"1/net/dev": "", "sys/net/netfilter/nf_conntrack_max": 9, "sys/net/netfilter/nf_conntrack_count": 7}
    (write_tree(tmp_path / "proc", files) / "net").symlink_to("1/net")
    assert collected(collector("conntrack")).get("node_nf_conntrack_entries") == 7


def test_softnet_names_each_cpu_rightly_when_one_is_offline(collector, tmp_path):
    lines = [f"{count:08x}" + " 00000000" * 10 + f" {count:08x} {cpu:08x}\n" for cpu, count in ((0, 5), (16, 26))]
    write_tree(tmp_path, {"proc/net/softnet_stat": "".join(lines)})
    assert collected(collector("softnet")).by("cpu", "node_softnet_backlog_len") == {"0": 5, "16": 26}


def test_udp_queues_are_summed_over_many_sockets_of_either_version(collector, tmp_path):
    line = "  9: {0}:0035 {0}:0000 07 00000010:00000{1:03X} 00:00000000 00000000  0  0 1 2 0 0\n"
    files = {"udp": line.format("0100007F", 0x300) * 5000, "udp6": line.format("F" * 32, 0)}
    write_tree(tmp_path / "proc/net", {name: "sl local_address\n" + text for name, text in files.items()})
    scrape = collected(collector("udp_queues"))
    assert scrape.by("ip", "node_udp_queues", queue="rx") == {"v4": 768 * 5000, "v6": 0}
    assert scrape.by("ip", "node_udp_queues", queue="tx") == {"v4": 16 * 5000, "v6": 16}


@pytest.mark.parametrize(("status", "offset_s"), [(0x0001, -0.0025), (0x2001, -0.0000025)])
def test_the_clocks_offset_is_in_nanoseconds_only_if_the_kernel_says_so(status, offset_s):
    head = struct.pack("@Illlli", 0, -2500, 10 << 16, 500_000, 20, status)  # a correction of 10 ppm
    fields = parse_timex(head.ljust(256, b"\0"))
    assert (fields["offset"], fields["freq"], fields["maxerror"]) == pytest.approx((offset_s, 1.00001, 0.5), rel=1e-12)


def test_os_release_is_the_hosts_through_an_absolute_link_and_as_an_editor_saved_it(collector, tmp_path):
    text = '\ufeffID=fedora\r\n# NAME=x\r\nNAME="A \\"B\\""\r\nVERSION_ID=\'9.4.1\'\r\nSUPPORT_END=2025-05-13\r\n'
    root = write_tree(tmp_path / "root", {"nix/release": text, "etc/hostname": ""})
    (root / "etc/os-release").symlink_to("/nix/release")
    scrape = collected(collector("os", rootfs=root))
    assert scrape.get("node_os_version", id="fedora", name='A "B"') == 9.4
    assert scrape.get("node_os_support_end_timestamp_seconds") == 1747094400


def test_selinux_that_was_made_permissive_since_boot(collector, tmp_path):
    write_tree(
        tmp_path, {"sys/fs/selinux/enforce": 0, "etc/selinux/config": "SELINUX=enforcing\nSELINUXTYPE=targeted\n"}
    )
    scrape = collected(collector("selinux", rootfs=tmp_path))
    assert [scrape.get(f"node_selinux_{name}") for name in ("enabled", "config_mode", "current_mode")] == [1, 1, 0]


def test_the_process_gives_its_own_size_and_limits(collector):
    scrape, process = collected(collector("process")), psutil.Process(os.getpid())
    assert scrape.get("process_max_fds") == process.rlimit(resource.RLIMIT_NOFILE)[0]
    assert scrape.get("process_virtual_memory_bytes") == pytest.approx(process.memory_info().vms, rel=0.2)
    assert scrape.get("process_virtual_memory_max_bytes") >= scrape.get("process_virtual_memory_bytes")
