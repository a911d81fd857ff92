"""Beside Debian's node_exporter, on this machine and on a made-up /sys."""

import re

import pytest

from tests.support.programs import node_exporter
from tests.support.scrapes import write_tree

OURS = [
    "cpu",
    "stat",
    "loadavg",
    "meminfo",
    "vmstat",
    "pressure",
    "diskstats",
    "filesystem",
    "netdev",
    "filefd",
    "uname",
    "time",
]
STEADY = r"node_(boot_time|uname|time_zone|filefd_max|memory_(Mem|Swap)Total|filesystem_(size|readonly|device|files$))"
NEWER = "node_pressure_irq_"  # than the packaged node_exporter
NOT_OFFERED = r"node_(scrape_|exporter_|time_clocksource|cpu_(?!(guest_)?seconds)"
NOT_OFFERED += r"|disk_(info|ata|filesystem|device)|network_(info|receive_nohandler))"


def node_series(scrape):
    return {key: value for key, value in scrape.series.items() if key[0].startswith("node_")}


def test_a_live_scrape_agrees(serve, tmp_path):
    filters = {"disk": "^(z?ram|loop)", "network": "^veth", "mount": "^/(dev|proc|sys|run|mnt|tmp)($|/)"}
    daemon = serve("--interval", "200ms", "--demo", *(f"--{name}-exclude={value}" for name, value in filters.items()))
    flags = ["--collector.disable-defaults", *(f"--collector.{name}" for name in OURS)]
    flags += [f"--collector.diskstats.device-exclude={filters['disk']}", "--no-collector.netdev.netlink"]
    flags += [f"--collector.netdev.device-exclude={filters['network']}"]
    flags += [f"--collector.filesystem.mount-points-exclude={filters['mount']}"]
    query = "?" + "&".join(f"collect[]={name}" for name in OURS)
    with node_exporter(tmp_path / "peer.log", *flags) as peer:
        first = peer.wait_for("/metrics").scrape()
        since = first.get("node_time_seconds") + 0.5
        ours = daemon.until(
            lambda s: (s.get("node_time_seconds") or 0) > since and s.get("node_load1") is not None, query
        )
        last = peer.scrape()
    before, between, after = node_series(first), node_series(ours), node_series(last)
    assert {key for key in between if not re.match(NEWER, key[0])} == {
        k for k in after if not re.match(NOT_OFFERED, k[0])
    }
    for key in between.keys() & after.keys():
        if re.match(STEADY, key[0]):
            assert between[key] == pytest.approx(after[key], rel=1e-12), key
        elif key[0].endswith("_total") or key[0].startswith(("node_vmstat", "node_time_")):
            assert before[key] - 0.05 <= between[key] <= after[key] + 0.05, key


def test_sensors_energy_and_links_agree(serve, tmp_path):
    chip, drive = "devices/platform/coretemp.0", "devices/pci0000:00/0000:00:01.0/nvme/nvme0"
    files = {"name": "coretemp", "temp1_input": 55000, "temp1_max": 84000, "temp1_crit": 100000, "temp1_crit_alarm": 0}
    files = {f"{chip}/hwmon/hwmon0/{name}": value for name, value in (files | {"temp1_label": "Package id 0"}).items()}
    files |= {f"{drive}/hwmon1/{n}": v for n, v in {"name": "nvme", "temp2_input": 38850, "temp2_min": -5150}.items()}
    files |= {"class/hwmon/hwmon2/name": "acpitz", "class/hwmon/hwmon2/temp1_input": 27800}
    for zone, name in {"0": "package-0", "0:0": "dram", "1": "package-1", "1:0": "dram"}.items():
        counters = {"name": name, "energy_uj": 240422366267 + len(files), "max_energy_range_uj": 262143328850}
        files |= {f"class/powercap/intel-rapl:{zone}/{file}": value for file, value in counters.items()}
    link = {"operstate": "up", "speed": 1000, "mtu": 9000, "carrier": 1, "carrier_changes": 2}
    files |= {f"class/net/eth0/{name}": value for name, value in link.items()}
    sys = write_tree(tmp_path / "sys", {name: f"{value}\n" for name, value in files.items()})
    for number, (device, folder) in enumerate([(chip, f"{chip}/hwmon/hwmon0"), (drive, f"{drive}/hwmon1")]):
        (sys / f"class/hwmon/hwmon{number}").symlink_to(sys / folder)
        (sys / folder / "device").symlink_to(sys / device)
    names = ["hwmon", "rapl", "netclass"]
    ours = serve("--sysfs", sys, "--demo").scrape("?" + "&".join(f"collect[]={name}" for name in names))
    flags = [f"--path.sysfs={sys}", "--collector.disable-defaults", *(f"--collector.{name}" for name in names)]
    with node_exporter(tmp_path / "peer.log", *flags) as peer:
        theirs = node_series(peer.wait_for("/metrics").scrape())
    assert len(node_series(ours)) == 20
    assert node_series(ours) == pytest.approx({k: v for k, v in theirs.items() if not re.match(NOT_OFFERED, k[0])})
