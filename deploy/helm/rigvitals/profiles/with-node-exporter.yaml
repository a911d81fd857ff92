# For a cluster that already runs node_exporter: no node_* series is stored twice, and no host alert fires twice.
# Give node_exporter's targets a `node` label, and the dashboards show its series.
access:
  hostRoot: false
config:
  # cpu and meminfo stay on, since the host's Z-scores and memory forecast read them. The monitor drops their series.
  disable: [stat, loadavg, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl,
            filefd, uname, time, netstat, sockstat, softnet, conntrack, arp, udp_queues, bonding, nfs, nfsd, schedstat,
            entropy, kernel_hung, timex, os, selinux, dmi, cpufreq, thermal_zone, edac, powersupplyclass, watchdog,
            mdadm, nvme]
monitor:
  metricRelabelings:
    - {action: drop, sourceLabels: [__name__], regex: node_.*}
rules:
  hostJob: node-exporter
alerts:
  HostMemoryHigh: {enabled: false}
  HostOomKilled: {enabled: false}
  HostDiskAlmostFull: {enabled: false}
  HostDiskFilling: {enabled: false}
