"""Devices that are missing, asleep, new or gone."""

import shutil

import pytest

from rigvitals.daemon.host_collectors import HOST_COLLECTORS
from rigvitals.metrics.catalog.index import UNHURRIED
from rigvitals.training.cpu_energy import CpuEnergy
from tests.support.scrapes import collected, write_tree

NEW = [name for name, entry in HOST_COLLECTORS.items() if entry.default and name in UNHURRIED]
CARD = "devices/pci0000:00/0000:00:01.0"


def plug(sys, entry, device, files):
    """An entry of /sys/class with its link to a device."""
    write_tree(sys / "class" / entry, files)
    (sys / device).mkdir(parents=True, exist_ok=True)
    (sys / "class" / entry / "device").symlink_to(sys / device)


@pytest.fixture
def sys(tmp_path):
    return tmp_path / "sys"


@pytest.mark.parametrize("name", ["hwmon", "infiniband", "rapl", *(n for n in NEW if n != "timex")])
def test_missing_hardware_is_silent(collector, tmp_path, name):
    scrape = collected(collector(name, rootfs=tmp_path))
    assert (scrape.samples, scrape.causes) == ([], [])


@pytest.mark.parametrize(
    ("name", "entry", "files", "metric", "waking"),
    [
        ("hwmon", "hwmon/hwmon0", {"temp1_input": 1}, "node_hwmon_temp_celsius", "temp1_input"),
        ("hwmon", "hwmon/hwmon0", {"fan1_input": 1}, "node_hwmon_fan_rpm", "fan1_input"),
        ("netclass", "net/eth0", {"operstate": "down", "speed": 1}, "node_network_speed_bytes", "speed duplex"),
        ("thermal_zone", "thermal/thermal_zone0", {"temp": 1}, "node_thermal_zone_temp", "temp"),
        ("powersupplyclass", "power_supply/mouse", {"capacity": 1}, "node_power_supply_capacity", "capacity"),
        (
            *("nvme", "nvme/nvme0", {"state": "live", "nvme0n1/nuse": 1, "nvme0n1/queue/logical_block_size": 512}),
            *("node_nvme_namespace_used_bytes", "nuse"),
        ),
    ],
)
def test_a_sleeping_device_is_not_asked_and_has_no_old_value(
    collector, sys, opened, name, entry, files, metric, waking
):
    plug(sys, entry, f"{CARD}/child", files)
    write_tree(sys / CARD, {"child/power/runtime_status": "unsupported"})
    collect = collector(name)
    for status in ("suspended", "active", "suspended"):
        write_tree(sys / CARD, {"power/runtime_status": status})
        opened.clear()
        assert (metric in collected(collect).names) == (status == "active")
        assert set(opened) & set(waking.split()) == (set(waking.split()) if status == "active" else set())


def test_a_chip_on_a_dozing_smbus_is_read(collector, sys):
    plug(sys, "hwmon/hwmon0", f"{CARD}/i2c-0/0-0050", {"temp1_input": 41250})
    write_tree(sys / CARD, {"power/runtime_status": "suspended"})
    assert collected(collector("hwmon")).get("node_hwmon_temp_celsius") == 41.25


def test_a_rotating_disk_is_asked_for_its_temperature_only_while_it_works(collector, sys, wait):
    for number, rotational in enumerate([1, 0]):
        plug(sys, f"hwmon/hwmon{number}", f"devices/scsi/{number}", {"name": "drivetemp", "temp1_input": 30000})
        write_tree(sys / f"devices/scsi/{number}/block/sd", {"queue/rotational": rotational, "stat": "1 0 0"})
    hwmon = collector("hwmon")

    def asked():
        return set(collected(hwmon).by("chip", "node_hwmon_temp_celsius"))

    assert asked() == {"scsi_1"}
    for request in range(2, 100):
        wait(5)
        write_tree(sys, {"devices/scsi/0/block/sd/stat": f"{request} 0 0"})
        assert asked() == {"scsi_0", "scsi_1"}
    wait(60)
    assert asked() == {"scsi_1"}


@pytest.mark.parametrize(
    ("names", "chips"),
    [
        (["cpu", "board"], ["platform_wmi_cpu", "platform_wmi_board"]),
        (["same", "same", "other"], ["platform_wmi_hwmon0", "platform_wmi_hwmon1", "platform_wmi_other"]),
        (["alone"], ["platform_wmi"]),
    ],
)
def test_monitors_of_one_device_each_have_their_series(collector, sys, names, chips):
    for number, name in enumerate(names):
        plug(sys, f"hwmon/hwmon{number}", "devices/platform/wmi", {"name": name, "temp1_input": 1000 * number})
    assert collected(collector("hwmon")).by("chip", "node_hwmon_temp_celsius") == {c: n for n, c in enumerate(chips)}


def test_monitors_of_one_name_and_no_device_each_have_their_series(collector, sys):
    write_tree(
        sys / "class/hwmon", {f"hwmon{n}/{f}": v for n in (1, 2) for f, v in [("name", "acpitz"), ("fan1_input", n)]}
    )
    assert collected(collector("hwmon")).by("chip", "node_hwmon_fan_rpm") == {"acpitz_hwmon1": 1, "acpitz_hwmon2": 2}


def test_temperatures_follow_every_round_and_fans_every_15_seconds(collector, sys, wait):
    hwmon, seen = collector("hwmon"), []
    for turn in range(7):
        write_tree(sys / "class/hwmon/hwmon0", {"temp1_input": 1000 * turn, "fan1_input": turn})
        scrape = collected(hwmon)
        seen.append((scrape.get("node_hwmon_temp_celsius"), scrape.get("node_hwmon_fan_rpm")))
        wait(4.99)
    assert seen == [(0, 0), (1, 0), (2, 0), (3, 3), (4, 3), (5, 3), (6, 6)]


@pytest.mark.parametrize(
    ("name", "folder", "file", "metric"),
    [
        ("hwmon", "class/hwmon/hwmon", "fan1_input", "node_hwmon_fan_rpm"),
        ("netclass", "class/net/eth", "operstate", "node_network_info"),
        ("nvme", "class/nvme/nvme", "state", "node_nvme_info"),
        ("cpufreq", "devices/system/cpu/cpu", "cpufreq/scaling_cur_freq", "node_cpu_scaling_frequency_hertz"),
    ],
)
def test_a_device_that_comes_or_goes_shows_in_the_next_round(collector, sys, wait, name, folder, file, metric):
    collect = collector(name)
    for count in range(3):
        assert len(collected(collect).select(metric)) == count
        write_tree(sys, {f"{folder}{count}/{file}": 1})
    shutil.rmtree(sys / f"{folder}0")
    assert len(collected(collect).select(metric)) == 2


def test_a_links_details_are_read_again_when_it_changes_and_not_every_round(collector, sys, wait, opened):
    link = write_tree(sys / "class/net/eth0", {"operstate": "up", "carrier_changes": 1, "carrier_down_count": 0})
    netclass = collector("netclass")
    collected(netclass)
    opened.clear()
    collected(netclass)
    assert sorted(opened) == ["carrier_changes", "operstate"]
    write_tree(link, {"carrier_changes": 3, "carrier_down_count": 1})
    assert collected(netclass).get("node_network_carrier_down_changes_total") == 1
    write_tree(link, {"ifalias": "uplink"})
    wait(60)
    assert collected(netclass).select("node_network_info", ifalias="uplink")


def test_a_new_disk_is_described_at_once_from_where_udev_data_says(collector, tmp_path, wait):
    line = "8 {} sd{} " + "0 " * 11 + "\n"
    write_tree(tmp_path, {"proc/diskstats": line.format(0, "a"), "db/b8:16": "S:link\nE:ID_SERIAL=a=b\n"})
    disks = collector("diskstats", udev_data=tmp_path / "db")
    collected(disks)
    write_tree(tmp_path, {"proc/diskstats": line.format(16, "b")})
    assert [(s.labels["device"], s.labels["serial"]) for s in collected(disks).select("node_disk_info")] == [
        ("sdb", "a=b")
    ]


def test_an_nvme_namespace_of_512_byte_blocks_has_its_size(collector, sys):
    write_tree(sys / "class/nvme/nvme1/nvme0c1n2", {"size": 1953525168, "queue/logical_block_size": 512})
    assert collected(collector("nvme")).get("node_nvme_namespace_size_bytes", nsid=2) == 1_000_204_886_016


@pytest.mark.parametrize(
    ("readings", "totals"),
    [
        ([260_000, 262_000, 500, 200_000, 262_100, 57], [260_000, 262_000, 262_643, 462_143, 524_243, 524_343]),
        ([260_000, 500, 9_000, 3], [260_000, 262_643, 271_143, 3]),  # a suspend, which is no wrap
        ([260_000, "", 500], [260_000, None, 262_643]),
    ],
)
def test_rapl_goes_on_rising_by_the_true_amount_across_a_wrap(collector, sys, wait, readings, totals):
    zone = write_tree(
        sys / "class/powercap/intel-rapl:0", {"name": "package-0", "max_energy_range_uj": 262_143 * 10**6}
    )
    rapl, seen = collector("rapl"), []
    for joules in readings:
        write_tree(zone, {"energy_uj": joules and joules * 10**6})
        seen.append(collected(rapl).get("node_rapl_package_joules_total"))
        wait(5)
    assert seen == totals


@pytest.mark.parametrize(
    ("before", "after", "seconds", "outcome"),
    [(262_000, 157, 1, 300), (9_000, 3, 1, "was reset"), (9_000, 99_000, 300, 90_000), (9_000, 9_500, 900, "so long")],
)
def test_a_training_step_has_no_cpu_energy_where_rapl_cannot_tell(
    sys, wait, monkeypatch, before, after, seconds, outcome
):
    zone = write_tree(
        sys / "class/powercap/intel-rapl:0", {"name": "package-0", "max_energy_range_uj": 262_143 * 10**6}
    )
    monkeypatch.setenv("RIGVITALS_SYSFS", str(sys))
    energy = CpuEnergy()
    for joules, act in ((before, energy.start), (after, energy.stop)):
        write_tree(zone, {"energy_uj": joules * 10**6})
        act()
        wait(seconds)
    if isinstance(outcome, str):
        with pytest.raises(RuntimeError, match=outcome):
            energy.total_joules()
    else:
        assert energy.total_joules() == outcome
