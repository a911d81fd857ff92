"""The collectors that node_exporter has too, under its names for them."""

from rigvitals.collectors.host import filesystems, hwmon, infiniband, network, readings, system
from rigvitals.daemon.config import Config
from rigvitals.daemon.entries import Entry
from rigvitals.system.host import HostSampler


def _host(c: Config, _: object) -> tuple[object, ...]:
    return (HostSampler(c.procfs, c.disk_exclude, c.network_exclude),)


def _filesystem_arguments(c: Config, _: object) -> tuple[object, ...]:
    return c.procfs, c.rootfs, c.mount_exclude, c.fstype_exclude, min(1, min(c.timing("filesystem")) / 2)


HOST_COLLECTORS = {
    "cpu": Entry(readings.collect_cpu, lambda c, _: (HostSampler(c.procfs),)),
    "stat": Entry(system.collect_stat, lambda c, _: (c.procfs,)),
    "loadavg": Entry(system.collect_load, lambda c, _: (c.procfs,)),
    "meminfo": Entry(readings.collect_meminfo, _host),
    "vmstat": Entry(system.collect_vmstat, lambda c, _: (c.procfs,)),
    "pressure": Entry(system.collect_pressure, lambda c, _: (c.procfs,)),
    "diskstats": Entry(readings.collect_disks, _host),
    "filesystem": Entry(filesystems.FilesystemCollector, _filesystem_arguments),
    "netdev": Entry(readings.collect_traffic, _host),
    "netclass": Entry(network.collect_links, lambda c, _: (c.sysfs, c.network_exclude)),
    "infiniband": Entry(infiniband.InfinibandCollector, lambda c, _: (c.sysfs,)),
    "hwmon": Entry(hwmon.collect_hwmon, lambda c, _: (c.sysfs,)),
    "rapl": Entry(system.collect_rapl, lambda c, _: (c.sysfs,)),
    "filefd": Entry(system.collect_filefd, lambda c, _: (c.procfs,)),
    "uname": Entry(system.collect_uname, lambda c, _: (c.procfs, c.rootfs)),
    "time": Entry(system.collect_time, lambda c, _: ()),
}
