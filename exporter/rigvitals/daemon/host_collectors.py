"""The collectors that node_exporter has too, under its names for them."""

import math

from rigvitals.collectors.host import (
    clock,
    filesystems,
    hardware,
    hwmon,
    identity,
    infiniband,
    network,
    nfs,
    protocols,
    readings,
    storage,
    system,
)
from rigvitals.collectors.host.cadence import LAYOUT_S, SETTINGS_S, Seldom
from rigvitals.collectors.host.patterns import Filter
from rigvitals.collectors.host.sysfs import EachDevice
from rigvitals.daemon.config import Config
from rigvitals.daemon.entries import Entry
from rigvitals.system.host import HostSampler, net_folder


def _filter(c: Config, stem: str) -> Filter:
    return Filter(c.pattern(f"{stem}-include"), c.pattern(f"{stem}-exclude"))


def _filter_with_setting(c: Config, include: str, exclude_setting: str) -> Filter:
    """What a user includes is not then left out by a default of ours."""
    wanted, unwanted = c.pattern(include), getattr(c, exclude_setting)
    return Filter(wanted, None if wanted and unwanted == getattr(Config, exclude_setting) else unwanted)


def _disk_arguments(c: Config, _: object) -> tuple[object, ...]:
    disks = _filter_with_setting(c, "diskstats.device-include", "disk_exclude")
    sampler = HostSampler(c.procfs, disk_include=disks.include, disk_exclude=disks.exclude)
    return sampler, c.sysfs, c.udev_data or c.rootfs / "run/udev/data"


def _traffic_arguments(c: Config, _: object) -> tuple[object, ...]:
    links = _filter_with_setting(c, "netdev.device-include", "network_exclude")
    return HostSampler(c.procfs, network_include=links.include, network_exclude=links.exclude), c.sysfs


def _link_arguments(c: Config, _: object) -> tuple[object, ...]:
    return f"{c.sysfs}/class/net", network.study_link, c.pattern("netclass.ignored-devices") or c.network_exclude


def _filesystem_arguments(c: Config, _: object) -> tuple[object, ...]:
    points = _filter_with_setting(c, "filesystem.mount-points-include", "mount_exclude")
    types = _filter_with_setting(c, "filesystem.fs-types-include", "fstype_exclude")
    return c.procfs, c.rootfs, points, types, min(1, min(c.timing("filesystem")) / 2)


def _conntrack_arguments(c: Config, _: object) -> tuple[object, ...]:
    proc, net = str(c.procfs), net_folder(c.procfs)
    return proc, net, protocols.is_our_namespace(proc, net)


def _supply_arguments(c: Config, _: object) -> tuple[object, ...]:
    return f"{c.sysfs}/class/power_supply", hardware.study_power_supply, c.pattern("powersupply.ignored-supplies")


def _net(c: Config, _: object) -> tuple[object, ...]:
    return (net_folder(c.procfs),)


def _each_device(folder: str, study: object) -> Entry:
    return Entry(EachDevice, lambda c, _: (f"{c.sysfs}/{folder}", study))


HOST_COLLECTORS = {
    "cpu": Entry(readings.CpuCollector, lambda c, _: (HostSampler(c.procfs), c.sysfs)),
    "stat": Entry(system.collect_stat, lambda c, _: (c.procfs,)),
    "loadavg": Entry(system.collect_load, lambda c, _: (c.procfs,)),
    "meminfo": Entry(readings.collect_meminfo, lambda c, _: (HostSampler(c.procfs),)),
    "vmstat": Entry(system.collect_vmstat, lambda c, _: (c.procfs, c.pattern("vmstat.fields"))),
    "pressure": Entry(system.collect_pressure, lambda c, _: (c.procfs,)),
    "diskstats": Entry(readings.DiskCollector, _disk_arguments),
    "filesystem": Entry(filesystems.FilesystemCollector, _filesystem_arguments),
    "netdev": Entry(readings.TrafficCollector, _traffic_arguments),
    "netclass": Entry(EachDevice, _link_arguments),
    "infiniband": Entry(infiniband.InfinibandCollector, lambda c, _: (c.sysfs, _filter(c, "infiniband.device"))),
    "hwmon": Entry(hwmon.HwmonCollector, lambda c, _: (c.sysfs, _filter(c, "hwmon.chip"), _filter(c, "hwmon.sensor"))),
    "rapl": Entry(system.RaplCollector, lambda c, _: (c.sysfs,)),
    "filefd": Entry(system.collect_filefd, lambda c, _: (c.procfs,)),
    "uname": Entry(system.collect_uname, lambda c, _: (c.procfs, c.rootfs)),
    "time": Entry(clock.TimeCollector, lambda c, _: (c.sysfs,)),
    "netstat": Entry(protocols.collect_netstat, lambda c, _: (net_folder(c.procfs), c.pattern("netstat.fields"))),
    "sockstat": Entry(protocols.collect_sockstat, _net),
    "softnet": Entry(protocols.collect_softnet, _net),
    "conntrack": Entry(protocols.collect_conntrack, _conntrack_arguments),
    "arp": Entry(protocols.collect_arp, lambda c, _: (net_folder(c.procfs), _filter(c, "arp.device"))),
    "udp_queues": Entry(protocols.collect_udp_queues, _net),
    "bonding": Entry(network.collect_bonds, lambda c, _: (f"{c.sysfs}/class/net",)),
    "nfs": Entry(nfs.collect_client, _net),
    "nfsd": Entry(nfs.collect_server, _net),
    "schedstat": Entry(system.collect_schedstat, lambda c, _: (c.procfs,)),
    "entropy": Entry(system.collect_entropy, lambda c, _: (c.procfs,)),
    "kernel_hung": Entry(system.collect_hung_tasks, lambda c, _: (c.procfs,)),
    "timex": Entry(clock.collect_timex, lambda c, _: ()),
    "os": Entry(Seldom, lambda c, _: (LAYOUT_S, identity.collect_os, c.rootfs)),
    "selinux": Entry(Seldom, lambda c, _: (SETTINGS_S, identity.collect_selinux, c.sysfs, c.rootfs)),
    "dmi": Entry(Seldom, lambda c, _: (math.inf, identity.collect_dmi, c.sysfs)),
    "cpufreq": _each_device("devices/system/cpu", hardware.study_cpu_clock),
    "thermal_zone": _each_device("class/thermal", hardware.study_thermal),
    "edac": _each_device("devices/system/edac/mc", hardware.study_memory_controller),
    "powersupplyclass": Entry(EachDevice, _supply_arguments),
    "watchdog": _each_device("class/watchdog", hardware.study_watchdog),
    "mdadm": Entry(storage.collect_mdadm, lambda c, _: (c.procfs, c.sysfs)),
    "nvme": _each_device("class/nvme", storage.study_nvme),
}
