"""node_exporter's collectors on Linux, and which of ours does the work of each."""

from rigvitals.metrics.catalog.index import BY_COLLECTOR

# fmt: off
ON_BY_DEFAULT = (
    "arp", "bcache", "bcachefs", "bonding", "btrfs", "conntrack", "cpu", "cpufreq", "diskstats", "dmi", "dmmultipath",
    "edac", "entropy", "fibrechannel", "filefd", "filesystem", "hwmon", "infiniband", "ipvs", "kernel_hung", "loadavg",
    "mdadm", "meminfo", "netclass", "netdev", "netstat", "nfs", "nfsd", "nvme", "os", "powersupplyclass", "pressure",
    "rapl", "schedstat", "selinux", "sockstat", "softnet", "stat", "tapestats", "textfile", "thermal_zone", "time",
    "timex", "udp_queues", "uname", "vmstat", "watchdog", "xfs", "zfs",
)
OFF_BY_DEFAULT = (
    "buddyinfo", "cgroups", "cpu_vulnerabilities", "drbd", "drm", "ethtool", "interrupts", "ksmd", "lnstat", "logind",
    "meminfo_numa", "mountstats", "network_route", "ntp", "nvmesubsystem", "pcidevice", "perf", "processes", "qdisc",
    "runit", "slabinfo", "softirqs", "supervisord", "swap", "sysctl", "systemd", "tcpstat", "tls", "wifi", "xfrm",
    "zoneinfo",
)
# fmt: on
_OTHER_MEANINGS = {"processes": "process_counts", "perf": None}  # ours of these names measure something else

# None where we have no such collector.
OURS = {
    name: own if (own := _OTHER_MEANINGS.get(name, name)) in BY_COLLECTOR else None
    for name in ON_BY_DEFAULT + OFF_BY_DEFAULT
}
