"""Beside Debian's node_exporter, on this machine and on a made-up /sys."""

import re
import subprocess

import pytest

from rigvitals.daemon.host_collectors import HOST_COLLECTORS
from tests.support.needs import shared_data
from tests.support.programs import node_exporter
from tests.support.scrapes import write_tree

# The packaged node_exporter is 1.5.0. These collectors, metrics and labels came later.
OURS = [n for n, entry in HOST_COLLECTORS.items() if entry.default and n not in ("kernel_hung", "watchdog")]
NEWER = r"node_(pressure_irq|filesystem_mount_info|softnet_(?!processed|dropped|times)|netstat_TcpExt_TCP(OFO|RcvQ)"
NEWER += r"|cpu_scaling_governor|edac_channel|md_(degraded|raid)|nvme_namespace|os_support|hwmon_freq)"
NEWER_LABELS = ("adminstate", "rotational", "cntlid")
NOT_OFFERED = r"node_(scrape_|exporter_|cpu_frequency_hertz)"
STEADY = r"node_(boot_time|uname|time_zone|filefd_max|memory_(Mem|Swap)Total|filesystem_(size|readonly|device|files$)"
STEADY += (
    r"|timex_(tick|tai|status|sync|loop)|os_|selinux|entropy_pool|nf_conntrack_entries_limit|network_.*(?<!_total)$)"
)
RISING = r"node_(?!.*(nohandler|throttles|hwmon)).*_total$|node_(vmstat|time_seconds|netstat_(?!Tcp_CurrEstab))"


def node_series(scrape):
    """Without what only one of the two gives. An unknown speed is negative in node_exporter's scrape."""
    return {
        (name, frozenset(label for label in labels if label[0] not in NEWER_LABELS)): value
        for (name, labels), value in scrape.series.items()
        if name.startswith("node_") and not re.match(f"{NEWER}|{NOT_OFFERED}", name)
        if not (name == "node_network_speed_bytes" and value < 0)
        if not labels & {("method", "LayoutGet"), ("method", "GetDeviceInfo")}
    }


def only(names):
    return "?" + "&".join(f"collect[]={name}" for name in names)


def test_we_give_over_95_percent_of_the_names_that_it_gives_here(serve, tmp_path):
    ours = serve("--demo").scrape().names
    with node_exporter(tmp_path / "peer.log", "--no-collector.xfs") as peer:
        theirs = {name for name in peer.wait_for("/metrics").scrape().names if name.startswith("node_")}
    print(len(theirs), "names, without", theirs - ours)
    assert len(theirs & ours) >= 0.95 * len(theirs) > 100


def test_a_live_scrape_agrees(serve, tmp_path):
    filters = {"disk": "^(z?ram|loop)", "network": "^veth", "mount": "^/(dev|proc|sys|run|mnt|tmp)($|/)"}
    file = write_tree(
        tmp_path, {"quick.yaml": "collectors:\n" + "".join(f"  {n}: {{interval: 200ms}}\n" for n in OURS)}
    )
    daemon = serve(
        "--config", file / "quick.yaml", "--demo", *(f"--{n}-exclude={value}" for n, value in filters.items())
    )
    flags = ["--collector.disable-defaults", *(f"--collector.{name}" for name in OURS)]
    flags += [f"--collector.diskstats.device-exclude={filters['disk']}"]
    flags += [
        f"--collector.{flag}={filters['network']}" for flag in ("netdev.device-exclude", "netclass.ignored-devices")
    ]
    flags += [f"--collector.filesystem.mount-points-exclude={filters['mount']}"]
    with node_exporter(tmp_path / "peer.log", *flags) as peer:
        first = peer.wait_for("/metrics").scrape()
        since = first.get("node_time_seconds") + 0.5
        ours = daemon.until(lambda s: (s.get("node_time_seconds") or 0) > since and "node_load1" in s.names, only(OURS))
        last = peer.scrape()
    before, between, after = node_series(first), node_series(ours), node_series(last)
    assert {key for key in between.keys() ^ after.keys() if key[0] != "node_arp_entries"} == set()  # those expire
    for key in between.keys() & after.keys():
        if re.match(STEADY, key[0]):
            assert between[key] == pytest.approx(after[key], rel=1e-12), key
        elif re.match(RISING, key[0]):
            assert before[key] - 0.05 <= between[key] <= after[key] + 0.05, key


def test_what_the_golden_scrape_leaves_out_agrees_on_its_tree(serve, tmp_path):
    subprocess.run(["tar", "-xzf", shared_data("node-fixtures/whole-host.tar.gz"), "-C", tmp_path], check=True)
    stats = tmp_path / "proc/net/rpc/nfsd"
    lines = [line for line in stats.read_text().split("\n") if not line.startswith(("proc4ops", "wdeleg"))]
    stats.write_text("\n".join(lines) + "proc4ops 72 " + " ".join(map(str, range(100, 172))) + "\n")
    write_tree(tmp_path / "sys/devices/system/cpu/cpu0/cpufreq", {"cpuinfo_min_freq": 800, "cpuinfo_max_freq": 3700})
    files = {"temp": -55, "temp_max": 600, "current_now": -1500000, "charge_now": 3, "time_to_empty_now": 60}
    write_tree(tmp_path / "sys/class/power_supply/BAT0", files)
    names = ["nfsd", "cpufreq", "powersupplyclass"]
    ours = node_series(serve("--sysfs", tmp_path / "sys", "--procfs", tmp_path / "proc", "--demo").scrape(only(names)))
    flags = [f"--path.sysfs={tmp_path}/sys", f"--path.procfs={tmp_path}/proc", "--collector.disable-defaults"]
    with node_exporter(tmp_path / "peer.log", *flags, *(f"--collector.{name}" for name in names)) as peer:
        theirs = node_series(peer.wait_for("/metrics").scrape())
    # 1.5.0 lacks two operations of RFC 7530, and so gives the three after them the wrong counts.
    for number, method in enumerate(["SetClientID", "SetClientIDConfirm", "Verify", "Write", "RelLockOwner"], 35):
        theirs["node_nfsd_requests_total", frozenset({("method", method), ("proto", "4")})] = 100 + number
    assert ours == pytest.approx(theirs)


def test_sensors_energy_and_links_agree(serve, tmp_path):
    chip, drive = "devices/platform/coretemp.0", "devices/pci0000:00/0000:00:01.0/nvme/nvme0"
    files = {"name": "coretemp", "temp1_input": 55000, "temp1_max": 84000, "temp1_crit": 100000, "temp1_crit_alarm": 0}
    files = {f"{chip}/hwmon/hwmon0/{name}": value for name, value in (files | {"temp1_label": "Package id 0"}).items()}
    files |= {f"{drive}/hwmon1/{n}": v for n, v in {"name": "nvme", "temp2_input": 38850, "temp2_min": -5150}.items()}
    files |= {"class/hwmon/hwmon2/name": "acpitz", "class/hwmon/hwmon2/temp1_input": 27800}
    items = "in0_input in0_lcrit cpu0_vid curr1_input curr1_max_alarm power1_average power1_cap power1_accuracy pwm1"
    items += " power1_average_interval energy1_input humidity1_input fan1_div fan1_fault temp1_type temp1_crit_hyst"
    items += " temp1_alarm temp1_beep temp1_offset vrm update_interval beep_enable"
    files |= {f"class/hwmon/hwmon2/{item}": value for value, item in enumerate(reversed(items.split()), 1)}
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
    ours = serve("--sysfs", sys, "--demo").scrape(only(names))
    flags = [f"--path.sysfs={sys}", "--collector.disable-defaults", *(f"--collector.{name}" for name in names)]
    with node_exporter(tmp_path / "peer.log", *flags) as peer:
        theirs = node_series(peer.wait_for("/metrics").scrape())
    assert len(node_series(ours)) == 21 + len(items.split())
    assert node_series(ours) == pytest.approx(theirs)
