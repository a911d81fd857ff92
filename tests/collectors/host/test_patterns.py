import pytest

from tests.support.scrapes import collected, write_tree

FILES = {
    "proc/diskstats": "".join(f"8 0 {name}" + " 0" * 11 + "\n" for name in ("sda", "sda1", "loop0")),
    "proc/net/dev": "\n\n" + "".join(f"{name}:" + " 0" * 16 + "\n" for name in ("eth0", "veth1", "veth2")),
    "proc/net/arp": "IP address Device\n10.0.0.1 * eth0\n10.0.0.2 * ib0\n",
    "proc/1/mountinfo": "1 1 8:1 / / rw - ext4 a rw\n2 1 0:2 / /dev/shm rw - tmpfs b rw\n"
    "3 1 0:3 / /o rw - overlay c rw\n",
    "proc/vmstat": "nr_free_pages 1\npgfault 2\n",
    **{f"sys/class/net/{name}/operstate": "up" for name in ("eth0", "eth1", "veth1")},
    **{f"sys/class/hwmon/hwmon{chip}/fan{fan}_input": 1 for chip in (0, 1) for fan in (chip, 2)},
    **{f"sys/class/infiniband/mlx5_{n}/fw_ver": 1 for n in (0, 1)},
    **{f"sys/class/power_supply/{name}/online": 1 for name in ("AC", "BAT0")},
}
SERIES = {  # by the first part of a pattern's name: its collector, and a label of one of that one's metrics
    "diskstats": ("diskstats", "device", "node_disk_info"),
    "netdev": ("netdev", "device", "node_network_receive_bytes_total"),
    "netclass": ("netclass", "device", "node_network_up"),
    "arp": ("arp", "device", "node_arp_entries"),
    "filesystem": ("filesystem", "mountpoint", "node_filesystem_mount_info"),
    "hwmon": ("hwmon", "sensor", "node_hwmon_fan_rpm"),
    "infiniband": ("infiniband", "device", "node_infiniband_info"),
    "powersupply": ("powersupplyclass", "power_supply", "node_power_supply_online"),
}


@pytest.mark.parametrize(
    ("pattern", "value", "settings", "left"),
    [
        ("diskstats.device-include", "^sda", {}, "sda sda1"),
        ("diskstats.device-include", "^sda", {"disk_exclude": "a$"}, "sda1"),
        ("netdev.device-include", "veth1", {}, "veth1"),
        ("netclass.ignored-devices", "^eth1$", {}, "eth0 veth1"),
        ("arp.device-include", "ib", {}, "ib0"),
        ("arp.device-exclude", "ib", {}, "eth0"),
        ("filesystem.mount-points-include", "^/dev", {}, "/dev/shm"),
        ("filesystem.fs-types-include", "overlay", {}, "/o"),
        ("hwmon.chip-include", "hwmon1", {}, "fan1 fan2"),
        ("hwmon.chip-exclude", "hwmon1", {}, "fan0 fan2"),
        ("hwmon.sensor-include", "^hwmon0;fan0$", {}, "fan0"),
        ("hwmon.sensor-exclude", ";fan2", {}, "fan0 fan1"),
        ("infiniband.device-include", "_1", {}, "mlx5_1"),
        ("infiniband.device-exclude", "_1", {}, "mlx5_0"),
        ("powersupply.ignored-supplies", "^BAT", {}, "AC"),
    ],
)
def test_a_pattern_chooses_the_series_and_an_include_beats_our_default(
    collector, tmp_path, pattern, value, settings, left
):
    name, label, metric = SERIES[pattern.partition(".")[0]]
    scrape = collected(collector(name, {pattern: value}, rootfs=write_tree(tmp_path, FILES), **settings))
    assert sorted(scrape.by(label, metric)) == left.split()


def test_vmstat_gives_the_fields_that_are_asked_for(collector, tmp_path):
    write_tree(tmp_path, FILES)
    assert collected(collector("vmstat")).names == {"node_vmstat_pgfault"}
    assert collected(collector("vmstat", {"vmstat.fields": "^nr_"})).names == {"node_vmstat_nr_free_pages"}
