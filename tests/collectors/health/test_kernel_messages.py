"""The lines follow the format strings in the kernel's and the drivers' source."""

import pytest

from rigvitals.collectors.health.marks import add_marks
from rigvitals.system.kernel_log import parse_record

SXID = "nvidia-nvswitch0: SXid (PCI:0000:70:00.0): 20034, {}, Link 30 LTSSM Fault Up"
MCE = "mce: [Hardware Error]: CPU 4: Machine Check{}: 5 Bank 7: {}00000000010090"
MLX5, FIRMWARE = "mlx5_core 0000:40:00.0: ", "network 0000:40:00.0 firmware_fault reboot"
STOPPED = "storage md0 filesystem_stopped repair"
# fmt: off
HELD = [  # with what cures it within the boot
    (SXID.format("Fatal"), "nvswitch 0000:70:00.0 sxid_fatal reboot", "nvidia-nvswitch: Probing device 0000:70:00.0"),
    (MCE.format(" Exception", "be"), "cpu CPU 4 machine_check repair", None),
    ("mce: Uncorrected hardware memory error in user-access at 3710b3400", "memory  memory_uncorrected repair", None),
    ("{1}[Hardware Error]: event severity: fatal", "cpu  hardware_error repair", None),
    ("nvme nvme0: Disabling device after reset failure: -19", "storage nvme0 nvme_dead repair",
     "nvme nvme0: 64/0/0 default/read/poll queues"),
    ("EXT4-fs (md0): Remounting filesystem read-only", STOPPED, "EXT4-fs (md0): mounted filesystem 1f-2e r/w"),
    ("XFS (md0): Corruption of in-memory data (0x8) detected.  Shutting down filesystem.", STOPPED,
     "XFS (md0): Mounting V5 Filesystem"),
    ("XFS (md0): Filesystem has been shut down due to log error (0x2).", STOPPED, None),
    (MLX5 + "poll_health:835:(pid 0): Fatal error 1 detected", FIRMWARE,
     MLX5 + "mlx5_health_try_recover:343:(pid 9): health recovery succeeded"),
    (MLX5 + "wait_func:1135:(pid 1): ACCESS_REG(0x805) timeout. Will cause a leak of a command resource", FIRMWARE,
     None),
    ("NVRM: The NVIDIA GPU 0000:18:00.0\\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\\x0aNVRM: fallen "
     "off the bus and is not responding to commands.", "gpu 0000:18:00.0 missing reboot", None),
]
PASSING = [
    (SXID.format("Non-fatal"), "nvswitch 0000:70:00.0 sxid_nonfatal watch"),
    (MCE.format("", "9c"), "cpu CPU 4 machine_check_corrected watch"),
    (MCE.format("", "ee"), "cpu CPU 4 machine_check_corrected watch"),
    ("mce: [Hardware Error]: Machine check events logged", "cpu  machine_check_corrected watch"),
    ("nvme nvme0: I/O 12 QID 3 timeout, reset controller", "storage nvme0 nvme_reset watch"),
    (MLX5 + "Port module event[error]: module 0, Cable error, High Temperature",
     "network 0000:40:00.0 module_hot watch"),
    (MLX5 + "mlx5_pcie_event:304:(pid 7): Detected insufficient power on the PCIe slot (27W).",
     "network 0000:40:00.0 slot_power_low watch"),
]
# fmt: on


@pytest.mark.parametrize(("line", "expected", "cure"), HELD)
def test_a_grave_fault_is_held_until_a_cure_or_a_mark_and_never_revived(node, line, expected, cure):
    node.say(line)
    assert (node.problems(1), node.healthy) == ({expected}, 0)
    node.now += 10**5
    assert node.problems() == node.start() == {expected}
    node.say(cure) if cure else add_marks(node.root / "state", [""])
    assert node.problems(1) == node.start() == set()
    node.say(line)
    assert node.problems(1) == {expected}
    node.boot("second")
    assert node.start() == set()


@pytest.mark.parametrize(("line", "expected"), PASSING)
def test_a_lesser_one_is_watched_for_an_hour_from_when_it_was_logged(node, line, expected):
    node.say(line, ago_s=3700)
    assert node.start() == set()
    node.say(line, ago_s=3000)
    assert (node.start(), node.healthy) == ({expected}, 1)
    node.now += 600
    assert node.problems() == set()


@pytest.mark.parametrize(
    ("line", "priority"),
    [
        (SXID.format("Fatal"), 11),  # a program's
        (f"python[7]: segfault in {SXID.format('Fatal')}", 6),
        ("{1}[Hardware Error]: event severity: corrected", 4),
        ("mce: CPU0: Thermal monitoring enabled (TM1)", 6),
        ("EXT4-fs (loop3): Remounting filesystem read-only", 2),
        ("EXT4-fs (md0): re-mounted. Quota mode: none.", 6),
        ("XFS (md0): User initiated shutdown received. Shutting down filesystem.", 1),
    ],
)
def test_what_only_looks_like_a_fault_is_none(node, line, priority):
    node.say(line, priority)
    assert node.problems() == set()


@pytest.mark.parametrize(
    ("head", "is_the_kernels"),
    [
        ("Dec 29 10:16:51 gpu07 kernel: [ 812.5] ", True),
        ("2026-12-29T10:16:51.1+01:00 gpu07 kernel: ", True),
        ("[  812.512345] ", True),
        ("Dec 29 10:16:51 gpu07 sshd[7]: Invalid user kernel: ", False),
    ],
)
def test_in_a_syslog_file_only_the_kernels_lines_count(head, is_the_kernels):
    assert (parse_record(f"{head}NVRM: Xid").text == "NVRM: Xid") == is_the_kernels


def test_a_pods_volume_a_drive_of_the_network_and_what_is_unmounted_are_not_the_nodes(node):
    mount = "30 1 8:16 / /var/lib/kubelet/plugins/csi/globalmount rw - xfs /dev/sdb rw"
    node.write({"../proc/1/mountinfo": mount, "class/nvme/nvme7/transport": "tcp", "class/nvme/nvme7/state": "dead"})
    node.problems()
    node.say("XFS (sdc): Unmounting Filesystem")
    for device in ("sdb", "sdc"):
        node.say(f"XFS ({device}): Filesystem has been shut down due to log error (0x2).")
    node.say("nvme nvme7: Removing after probe failure status: -19")
    assert node.problems() == set()
