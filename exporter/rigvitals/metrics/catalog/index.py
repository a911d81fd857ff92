"""The name of every collector, with the module or class that declares its metrics."""

from rigvitals.metrics.catalog import analysis, daemon, gpu, health, infiniband, node, perf, workloads

BY_COLLECTOR: dict[str, object] = {
    "cpu": node.Cpu,
    "stat": node.Stat,
    "loadavg": node.Load,
    "meminfo": node.Meminfo,
    "vmstat": node.Vmstat,
    "pressure": node.Pressure,
    "diskstats": node.Disks,
    "filesystem": node.Filesystem,
    "netdev": node.Netdev,
    "netclass": node.Netclass,
    "infiniband": infiniband,
    "hwmon": node.Hwmon,
    "rapl": node.Rapl,
    "filefd": node.Filefd,
    "uname": node.Uname,
    "time": node.Time,
    "textfile": node.Textfile,
    "gpu": gpu,
    "kubelet": daemon.Kubelet,
    "slurm": daemon.Slurm,
    "workloads": workloads,
    "processes": daemon.TopProcesses,
    "perf": perf,
    "ipmi": health.Ipmi,
    "health": health,
    "analysis": analysis,
    "process": daemon.Process,
}

# The collectors that feed no verdict, and so need run no more often than a usual scrape.
UNHURRIED: frozenset[str] = frozenset()
