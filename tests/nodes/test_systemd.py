"""The shipped unit under a real systemd."""

import pytest

from tests.nodes.vm import MARKS, booted_node
from tests.support.driver import MIB, uuid
from tests.support.scrapes import eventually

pytestmark = MARKS


@pytest.fixture
def node(request):
    return booted_node(request.config)


def test_the_kernels_own_word_of_a_failed_filesystem_counts_and_a_programs_xid_does_not(node):
    def problems(scrape):
        return {(s.labels["device"], s.labels["reason"]) for s in scrape.select("rigvitals_node_problem")}

    node.run("echo 'NVRM: Xid (PCI:0000:1c:00): 79, from a program' >/dev/kmsg")
    node.run("mount -o errors=remount-ro /dev/vdc /mnt")
    node.after_a_round()
    scrape = node.after_a_round()
    assert (scrape.get("gpu_xid_errors_total", uuid=uuid(2), xid=79), problems(scrape)) == (0, set())
    node.run("echo test >/sys/fs/ext4/vdc/trigger_fs_error")
    node.until(lambda scrape: problems(scrape) == {("vdc", "filesystem_stopped"), ("vdc", "filesystem_errors")})
    assert '"vdc", "filesystem_stopped"' in node.run("cat /var/lib/rigvitals/node-health.json")  # from the log
    node.run("rigvitals repaired vdc; umount /mnt")
    node.until(lambda scrape: scrape.get("rigvitals_node_healthy") == 1)


def test_the_sandbox_lets_the_kernel_log_be_read_and_no_more(node):
    status = dict(line.split(":\t") for line in node.run(f"cat /proc/{node.daemon_pid()}/status").splitlines())
    assert {int(status[f"Cap{set}"], 16) for set in ("Eff", "Prm", "Bnd")} == {1 << 34}  # CAP_SYSLOG
    assert "0" not in status["Uid"].split()
    checks = {
        "dmesg": True,
        "dmesg --clear": False,
        "echo x >/dev/kmsg": False,
        "grep -q . /proc/kallsyms": False,
        "touch /var/lib/rigvitals/x && rm /var/lib/rigvitals/x": True,
        **{f"touch {folder}/x": False for folder in ("/tmp", "/var/tmp", "/etc", "/run", "/opt/rigvitals")},
    }
    node.write("/run/checks", "".join(f"({check}) >/dev/null 2>&1; echo $?\n" for check in checks))
    with node.daemon_with("ExecStartPre=/bin/sh -c 'sh /run/checks >/var/lib/rigvitals/checked'"):
        allowed = [status == "0" for status in node.run("cat /var/lib/rigvitals/checked").split()]
    assert dict(zip(checks, allowed, strict=True)) == checks


def sizes(scrape):
    found = scrape.by("mountpoint", "node_filesystem_size_bytes")
    return {point: size / MIB for point, size in found.items() if "/tmp" in point}


@pytest.fixture
def later_mounts(node):
    """Mount filesystems of known sizes while the daemon runs."""
    wanted = {"/tmp": 200, "/tmp/below": 30, "/var/tmp/below": 10}
    yield (
        lambda: [node.run(f"mkdir -p {p}; mount -t tmpfs -o size={n}M none {p}") for p, n in wanted.items()] and wanted
    )
    node.run("umount --lazy /tmp /var/tmp/below")
    node.restart_daemon()


def test_the_hosts_tmp_is_reported_whether_it_is_mounted_before_the_start_or_after(node, later_mounts):
    wanted = later_mounts()
    assert sizes(node.after_a_round()) == wanted
    node.restart_daemon()
    assert sizes(node.after_a_round()) == wanted


def test_a_unit_with_a_private_tmp_and_no_capability_works_and_gives_no_figures_for_the_hosts(node, later_mounts):
    plain = ["BindReadOnlyPaths=", "CapabilityBoundingSet=", "AmbientCapabilities=", "ProtectKernelLogs=yes"]
    with node.daemon_with(*plain):
        wanted = later_mounts()
        scrape = node.after_a_round()
    assert sizes(scrape) == {}
    assert [scrape.get("node_filesystem_device_error", mountpoint=point) for point in wanted] == [1, 1, 1]
    assert scrape.get("node_filesystem_size_bytes", mountpoint="/") > 2000 * MIB


FAMILY = """
import os, time
for _ in range(4):
    if not os.fork():
        held = b"x" * (160 << 20)
        os.write(1, b"ready\\n")
        break
time.sleep(600)
"""


def test_a_plain_gpu_process_counts_with_its_descendants_and_has_its_user_and_unit(node):
    node.write("/srv/train.py", FAMILY)
    node.run("systemd-run --unit train --uid grace -p StandardOutput=file:/run/train.out python3 /srv/train.py")
    try:
        eventually(lambda: node.run("cat /run/train.out").count("ready") == 4, 120, 1)
        name = f"python3/{(pid := node.run('systemctl show --value -p MainPID train'))}"
        node.install_gpus({"compute.0": f"{pid} {MIB}"})
        scrape = node.until(lambda scrape: (scrape.get("workload_memory_bytes", workload=name) or 0) > 600 * MIB)
    finally:
        node.run("systemctl stop train")
        node.install_gpus()
    assert scrape.get("workload_memory_bytes", workload=name) == pytest.approx(650 * MIB, abs=20 * MIB)
    assert scrape.get("workload_info", kind="process", workload=name, user="grace", unit="train.service") == 1
