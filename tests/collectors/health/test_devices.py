"""Each fault that files tell of, beside what is healthy and looks like it."""

import json
import shutil
import tarfile
import threading
from pathlib import Path

import pytest

from rigvitals.collectors.health import network
from rigvitals.collectors.health.collector import HealthCollector, Settings, Sources
from rigvitals.collectors.health.marks import add_marks
from rigvitals.collectors.health.policy import Expected, Policy
from tests.support.hardware import NO_GID, ROOT_MOUNT, aer
from tests.support.needs import shared_data
from tests.support.scrapes import collected, eventually

IB, ROCE, ETH = "class/infiniband/mlx5_0/ports/1", "class/infiniband/mlx5_9/ports/1", "class/net/eth0"
HCA, MD, MC = "bus/pci/devices/0000:40:00.0", "block/md0/md", "devices/system/edac/mc/mc1"
# fmt: off
FAULTS = [
    (f"{IB}/state", "1: DOWN", "infiniband mlx5_0/1 link_down repair"),
    (f"{IB}/state", "2: INIT", "infiniband mlx5_0/1 link_down repair"),
    (f"{IB}/rate", "200 Gb/sec (4X HDR)", "infiniband mlx5_0/1 link_speed_degraded repair"),
    (f"{ROCE}/state", "1: DOWN", "roce mlx5_9/1 link_down repair"),
    (f"{ROCE}/gids/3", NO_GID, "roce mlx5_9/1 roce_address_lost repair"),
    (f"{ETH}/operstate", "down", "ethernet eth0 link_down repair"),
    (f"{ETH}/speed", 1000, "ethernet eth0 link_speed_degraded repair"),
    (f"{HCA}/current_link_width", 8, "pcie 0000:40:00.0 pcie_width_degraded repair"),
    (f"{HCA}/aer_dev_fatal", aer("fatal", 1), "pcie 0000:40:00.0 pcie_fatal_error repair"),
    (f"{MC}/ue_count", 1, "memory mc1 memory_uncorrected repair"),
    ("class/nvme/nvme0/state", "dead", "storage nvme0 nvme_dead repair"),
    (f"{MD}/degraded", 1, "storage md0 array_degraded repair"),
    (f"{MD}/array_state", "broken", "storage md0 array_broken repair"),
    ("fs/ext4/md0/errors_count", 8, "storage md0 filesystem_errors repair"),
    ("../proc/1/mountinfo", ROOT_MOUNT.replace("rw,err", "ro,err"), "storage md0 filesystem_stopped repair"),
    ("../proc/1/mountinfo", ROOT_MOUNT.replace(",err", ",emergency_ro,err"), "storage md0 filesystem_stopped repair"),
]
LOOK_ALIKES = {
    "a deferred port": {f"{IB}/state": "5: ACTIVE_DEFER"},
    "the filler rate of a port with no cable": {"class/infiniband/mlx5_8/ports/1/rate": "2.5 Gb/sec (1X SDR)"},
    "a state that the driver does not tell": {f"{ETH}/operstate": "unknown", f"{ETH}/speed": -1},
    "an interface that was switched off": {f"{ETH}/operstate": "down", f"{ETH}/flags": "0x1002"},
    "an address that has moved": {f"{ROCE}/gids/3": NO_GID, f"{ROCE}/gids/7": NO_GID[:-14] + "ffff:c000:0208",
                                  f"{ROCE}/gid_attrs/types/7": "RoCE v2"},
    "one flap": {f"{IB}/counters/link_downed": 1},
    "a virtual interface that is down": {"class/net/veth0/operstate": "down"},
    "corrected PCIe errors": {f"{HCA}/aer_dev_correctable": aer("cor", 900)},
    "a few corrected memory errors": {f"{MC}/ce_count": 20},
    "a drive that is being reset": {"class/nvme/nvme0/state": "resetting"},
    "a scrub": {f"{MD}/sync_action": "check"},
    "a read-only mount": {"../proc/1/mountinfo": ROOT_MOUNT.replace("rw,", "ro,")},
    "a user's image": {"../proc/1/mountinfo": "26 1 7:0 / /mnt rw - ext4 /dev/loop0 ro"},
}
# fmt: on


@pytest.mark.parametrize(("file", "value", "expected"), FAULTS)
def test_a_fault_shows_within_two_rounds_outlasts_the_daemon_and_ends_with_its_cause(node, file, value, expected):
    sound = (node.sys / file).read_text().strip()
    node.write({file: value})
    assert (node.problems(), node.healthy) == ({expected}, 0)
    assert node.start() == {expected}
    node.write({file: sound})
    assert (node.problems(), node.healthy) == (set(), 1)


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_what_only_looks_like_a_fault_is_none(node, name):
    node.write(LOOK_ALIKES[name])
    assert (node.problems(4), node.healthy) == (set(), 1)


@pytest.mark.parametrize(
    ("file", "value", "expected"),
    [
        (f"{IB}/counters/link_downed", 3, "infiniband mlx5_0/1 link_flapping repair"),
        (f"{ETH}/carrier_down_count", 4, "ethernet eth0 link_flapping repair"),
        (f"{MC}/ce_count", 500, "memory mc1 memory_corrected_rising watch"),
        (f"{HCA}/aer_dev_nonfatal", aer("nonfatal", 2), "pcie 0000:40:00.0 pcie_nonfatal_error watch"),
    ],
)
def test_a_fast_rise_is_a_problem_for_an_hour_and_an_old_count_is_none(node, file, value, expected):
    node.write({file: value})
    assert (node.problems(), node.healthy) == ({expected}, expected.endswith("watch"))
    node.now += 3600
    assert node.problems() == node.start() == set()


def test_an_array_that_is_being_rebuilt_only_needs_watching(node):
    node.write({f"{MD}/degraded": 1, f"{MD}/sync_action": "recover"})
    assert (node.problems(), node.healthy) == ({"storage md0 array_degraded watch"}, 1)


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("0000:40:00.0", {"infiniband mlx5_0/1 device_missing repair"}),
        ("0000:50:00.0", {"ethernet eth0 device_missing repair"}),
        ("0000:60:00.0", {"storage 0000:60:00.0 device_missing repair"}),
        ("0000:70:00.0", {"nvswitch 0000:70:00.0 device_missing repair"}),
        ("0000:48:00.0", set()),  # never cabled
    ],
)
def test_a_card_that_is_gone_is_missed_after_a_reboot_too(node, address, expected):
    node.remove(address)
    assert node.problems() == expected
    node.boot("second")
    assert node.start() == expected


def test_a_card_that_keeps_its_folder_and_reads_as_all_ones_is_gone(node):
    node.unlist("0000:40:00.0")
    (node.sys / HCA / "config").write_bytes(b"\xff" * 64)
    node.set("0000:40:00.0", current_link_width=63)
    assert node.problems() == {"infiniband mlx5_0/1 device_missing repair"}


def test_cards_in_a_pod_or_a_virtual_machine_and_a_virtual_interface_that_goes_are_no_fault(node):
    node.bind("0000:40:00.0", "vfio-pci")
    node.bind("0000:60:00.0", "vfio-pci")
    node.unlist("0000:41:00.0")
    node.unlist("0000:50:00.0")
    node.unlist("0000:49:00.0", ["net"])
    node.write({f"{ROCE}/gids/3": NO_GID})
    (node.sys / "class/net/veth0").unlink()
    assert node.problems(4) == set()


@pytest.mark.parametrize("mark", [{"physfn/.keep": ""}, {"vpd": "..SMDL=SW_MNG.."}], ids=["virtual", "management"])
def test_virtual_functions_and_the_cards_that_manage_nvlink_are_not_judged(node, mark):
    node.add_hca("0000:4a:00.0", "mlx5_10")
    node.set("0000:4a:00.0", **mark)
    node.problems()
    node.write({"class/infiniband/mlx5_10/ports/1/state": "1: DOWN"})
    assert node.problems() == set()


def test_a_card_that_sleeps_is_not_asked_for_its_width(node):
    node.set("0000:60:00.0", **{"power/control": "auto", "power/runtime_status": "suspended", "current_link_width": 1})
    assert node.start() == set()


def test_a_card_with_a_new_address_and_name_is_not_missed(node):
    node.remove("0000:40:00.0")
    node.add_hca("0000:4b:00.0", "mlx5_5")
    node.boot("second")
    assert node.start() == set()


def test_a_port_that_is_down_just_after_the_boot_gives_no_verdict_yet(node):
    node.write({f"{IB}/state": "2: INIT"})
    node.boot("second", uptime_s=60)
    assert (node.start(), node.healthy) == (set(), None)
    node.now += 120
    assert (node.problems(), node.healthy) == ({"infiniband mlx5_0/1 link_down repair"}, 0)


@pytest.mark.parametrize(
    ("expected", "found"),
    [
        (Expected(ports={"mlx5_8": 0}), {"infiniband mlx5_8/1 link_down repair"}),
        (Expected(ports={"eth0": 100}), {"ethernet eth0 link_speed_degraded repair"}),
        (Expected(ports={"mlx5_7/1": 400}), {"infiniband mlx5_7/1 device_missing repair"}),
        (Expected(infiniband_ports=4), {"infiniband  ports_missing repair"}),
        (Expected(pcie_widths={"0000:50:00.0": 16}), {"pcie 0000:50:00.0 pcie_width_degraded repair"}),
        (Expected(infiniband_ports=3, ports={"mlx5_0/1": 400, "eth0": 25}, pcie_widths={"0000:50:00.0": 8}), set()),
    ],
)
def test_what_is_expected_counts_though_it_was_never_seen(node, expected, found):
    node.policy = Policy(expected)
    assert node.problems() == found


@pytest.mark.parametrize("name", ["mlx5_0", "mlx5_0/1", "mlx5_*", "link_down", "link_down@mlx5_0"])
def test_ignore_silences_a_device_or_a_reason_and_nothing_else(node, name):
    node.write({f"{IB}/state": "1: DOWN", f"{MD}/degraded": 1})
    node.policy = Policy(ignored=frozenset([name]))
    assert node.problems() == {"storage md0 array_degraded repair"}


def test_a_mark_forgives_the_past_of_one_device_or_of_all_but_not_what_is_still_broken(node):
    node.write({f"{IB}/rate": "200 Gb/sec", f"{MC}/ue_count": 2, f"{MD}/degraded": 1})
    node.remove("0000:60:00.0")
    assert len(node.problems()) == 4
    add_marks(node.root / "state", ["mlx5_0"])
    assert len(node.problems(1)) == 3
    add_marks(node.root / "state", [""])
    assert node.problems(1) == {"storage md0 array_degraded repair"}
    assert node.marked == ["mlx5_0", ""]
    node.write({f"{MC}/ue_count": 3, f"{MD}/degraded": 0})
    assert (node.start(), node.marked) == ({"memory mc1 memory_uncorrected repair"}, [])


def test_a_check_that_cannot_run_is_listed_and_leaves_the_node_healthy(node):
    shutil.rmtree(node.sys / "devices/system/edac")
    shutil.rmtree(node.sys / "bus")
    node.log.unlink()
    assert (node.start(), node.healthy) == (set(), 1)
    unchecked = {found.check for found in node.scrape.reading.unchecked}
    assert unchecked == {"memory", "PCIe", "kernel log", "fans and power supplies"}


def test_a_card_that_hangs_holds_up_no_other_check(node, monkeypatch):
    answers, is_up = threading.Event(), network.Port.is_up
    monkeypatch.setattr(network.Port, "is_up", lambda port: answers.wait(60) and is_up(port))
    node.say("mlx5_core 0000:40:00.0: poll_health:971:(pid 0): device's health compromised - reached miss count")
    assert (node.problems(), node.healthy) == ({"network 0000:40:00.0 firmware_fault reboot"}, 0)
    assert "network ports" in {found.check for found in node.scrape.reading.unchecked}
    answers.set()
    eventually(lambda: node.problems() and len(node.scrape.reading.unchecked) == 1)


@pytest.mark.parametrize("damage", [{"held": 7}, {"zeros": {"mc1": {"uncorrected": "x"}}}, {"log_sequence": None}])
def test_the_good_part_of_a_damaged_file_is_used_and_the_original_kept(node, damage):
    path = node.root / "state/node-health.json"
    path.write_text(content := json.dumps(json.loads(path.read_text()) | damage))
    node.write({f"{IB}/state": "1: DOWN"})
    assert node.start() == {"infiniband mlx5_0/1 link_down repair"}
    assert "node-health.json is damaged" in node.scrape.said
    assert [aside.read_text() for aside in path.parent.glob("*.damaged-*")] == [content]


def test_a_file_of_a_later_release_is_left_alone(node):
    (path := node.root / "state/node-health.json").write_text('{"version": 2}')
    assert (node.start(), node.healthy, path.read_text()) == (set(), 1, '{"version": 2}')
    assert "from a later release" in node.scrape.said


def problems_under(root, log=None):
    collector = HealthCollector(
        Settings(root / "proc", root / "sys", root, log, None), Sources(Policy, list, list, print)
    )
    found = {problem[1:3] for _ in range(4) for problem in collected(collector).reading.problems}
    collector.close()
    return found


def test_this_machine_has_no_problem():
    assert problems_under(Path("/"), Path("/dev/kmsg")) == set()


def test_node_exporters_fixtures_have_only_the_faults_that_were_written_into_them(tmp_path):
    assert problems_under(shared_data("node-fixtures")) == set()
    with tarfile.open(shared_data("node-fixtures/whole-host.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    (root,) = {path.parent for path in tmp_path.glob("**/sys") if (path.parent / "proc").is_dir()}
    assert (root / "sys/devices/system/edac/mc/mc0/ue_count").read_text().strip() == "5"
    assert problems_under(root) == {("mc0", "memory_uncorrected"), ("md5", "array_degraded"), ("md6", "array_degraded")}


def test_flapping_outlasts_a_restart(node):
    node.write({f"{IB}/counters/link_downed": 3})
    assert node.problems() == node.start() == {"infiniband mlx5_0/1 link_flapping repair"}


@pytest.mark.parametrize("cause", ["pod", "switched off", "boot"])
def test_a_link_that_goes_down_on_purpose_does_not_flap(node, cause):
    if cause == "boot":
        node.boot("second", uptime_s=20)
        node.start()
    for count in range(3, 11, 2):
        if cause == "pod":
            node.unlist("0000:50:00.0")
        elif cause == "switched off":
            node.write({f"{ETH}/operstate": "down", f"{ETH}/flags": "0x1002", f"{ETH}/carrier_down_count": count})
        assert node.problems() == set()
        node.add_interface("0000:50:00.0", "eth0", carrier_down_count=count)
        assert node.problems() == set()


def test_a_dead_card_that_is_still_listed_is_missing(node):
    (node.sys / IB / "state").unlink()
    (node.sys / HCA / "config").write_bytes(b"\xff" * 64)
    assert node.problems() == {"infiniband mlx5_0/1 device_missing repair"}


def test_a_port_whose_module_did_not_load_is_not_taken_to_be_in_a_pod(node):
    node.unlist("0000:40:00.0")
    (node.sys / HCA / "infiniband").rmdir()
    assert node.problems() == set()
    node.boot("second")
    assert node.start() == {"infiniband mlx5_0/1 driver_not_loaded repair"}


def test_a_virtual_interface_is_judged_if_it_is_expected(node):
    node.policy = Policy(Expected(ports={"veth0": 0}))
    assert node.problems() == set()
    node.write({"class/net/veth0/operstate": "down"})
    assert node.problems() == {"ethernet veth0 link_down repair"}
    (node.sys / "class/net/veth0").unlink()
    assert node.problems() == {"ethernet veth0 device_missing repair"}


def test_an_old_mark_forgives_nothing_when_the_state_is_lost(node):
    add_marks(node.root / "state", [""])
    node.problems()
    (node.root / "state/node-health.json").unlink()
    node.write({f"{MC}/ue_count": 3})
    assert node.start() == node.start() == {"memory mc1 memory_uncorrected repair"}


def test_a_virtual_machine_that_was_resized_has_lost_nothing(node):
    node.write({"class/dmi/id/product_name": "large"})
    node.start()
    node.remove("0000:60:00.0")
    assert len(node.start()) == 1
    node.write({"class/dmi/id/product_name": "small"})
    assert node.start() == set()


def test_the_old_errors_of_another_filesystem_of_the_same_name_are_no_news(node):
    for mounts, count in (("", 0), (ROOT_MOUNT, 9)):
        node.write({"../proc/1/mountinfo": mounts, "fs/ext4/md0/errors_count": count})
        assert node.problems() == set()
