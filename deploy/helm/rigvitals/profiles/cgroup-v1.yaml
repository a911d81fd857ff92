# For a cluster in which every node has cgroup v1. Each hierarchy gets a mount of its own, which any runtime makes
# read-only. Add `unified` if the nodes have /sys/fs/cgroup/unified, for the pods' pressure, and `perf_event` for access.perf.
hostPaths:
  cgroupV1: [memory, cpu, cpuacct, cpuset, blkio]
