# Made from the daemon's settings by `make generate`. Do not edit.
config:
  keys:
    also_listen:
      expected: a single value
      items: &id001
        expected: a single value
        pattern: ''
      pattern: ''
    cgroupfs: *id001
    collectors:
      keys:
        analysis: &id003
          keys:
            interval: &id002
              expected: a duration, such as 500ms, 5s or 1m
              pattern: ^\s*(([0-9]+(\.[0-9]+)? ?(ms|s|m|h|d))+)\s*$
            timeout: *id002
        arp: *id003
        bonding: *id003
        conntrack: *id003
        cpu: *id003
        cpufreq: *id003
        diskstats: *id003
        dmi: *id003
        edac: *id003
        entropy: *id003
        filefd: *id003
        filesystem: *id003
        gpu: *id003
        health: *id003
        hwmon: *id003
        infiniband: *id003
        interrupts: *id003
        ipmi: *id003
        kernel_hung: *id003
        kubelet: *id003
        loadavg: *id003
        mdadm: *id003
        meminfo: *id003
        mountstats: *id003
        netclass: *id003
        netdev: *id003
        netstat: *id003
        nfs: *id003
        nfsd: *id003
        nvme: *id003
        os: *id003
        perf: *id003
        powersupplyclass: *id003
        pressure: *id003
        process: *id003
        process_counts: *id003
        processes: *id003
        rapl: *id003
        schedstat: *id003
        selinux: *id003
        slurm: *id003
        sockstat: *id003
        softnet: *id003
        stat: *id003
        systemd: *id003
        tcpstat: *id003
        textfile: *id003
        thermal_zone: *id003
        time: *id003
        timex: *id003
        udp_queues: *id003
        uname: *id003
        vmstat: *id003
        watchdog: *id003
        workloads: *id003
    compat:
      expected: one of none, dcgm
      pattern: ^\s*(none|dcgm)\s*$
    dcgm_counters: *id001
    dcgm_pod_labels: &id004
      expected: true or false
      pattern: ^\s*((?i:true|false|yes|no|on|off|1|0))\s*$
    demo: *id004
    disable:
      expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, netstat, sockstat, softnet, conntrack, arp, udp_queues, bonding, nfs, nfsd, schedstat, entropy, kernel_hung, timex, os, selinux, dmi, cpufreq, thermal_zone, edac, powersupplyclass, watchdog, mdadm, nvme, systemd, process_counts, tcpstat, interrupts, mountstats, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
      items:
        expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, netstat, sockstat, softnet, conntrack, arp, udp_queues, bonding, nfs, nfsd, schedstat, entropy, kernel_hung, timex, os, selinux, dmi, cpufreq, thermal_zone, edac, powersupplyclass, watchdog, mdadm, nvme, systemd, process_counts, tcpstat, interrupts, mountstats, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
        pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|netstat|sockstat|softnet|conntrack|arp|udp_queues|bonding|nfs|nfsd|schedstat|entropy|kernel_hung|timex|os|selinux|dmi|cpufreq|thermal_zone|edac|powersupplyclass|watchdog|mdadm|nvme|systemd|process_counts|tcpstat|interrupts|mountstats|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
      pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|netstat|sockstat|softnet|conntrack|arp|udp_queues|bonding|nfs|nfsd|schedstat|entropy|kernel_hung|timex|os|selinux|dmi|cpufreq|thermal_zone|edac|powersupplyclass|watchdog|mdadm|nvme|systemd|process_counts|tcpstat|interrupts|mountstats|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
    disk_exclude: *id001
    enable:
      expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, netstat, sockstat, softnet, conntrack, arp, udp_queues, bonding, nfs, nfsd, schedstat, entropy, kernel_hung, timex, os, selinux, dmi, cpufreq, thermal_zone, edac, powersupplyclass, watchdog, mdadm, nvme, systemd, process_counts, tcpstat, interrupts, mountstats, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
      items:
        expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, netstat, sockstat, softnet, conntrack, arp, udp_queues, bonding, nfs, nfsd, schedstat, entropy, kernel_hung, timex, os, selinux, dmi, cpufreq, thermal_zone, edac, powersupplyclass, watchdog, mdadm, nvme, systemd, process_counts, tcpstat, interrupts, mountstats, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
        pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|netstat|sockstat|softnet|conntrack|arp|udp_queues|bonding|nfs|nfsd|schedstat|entropy|kernel_hung|timex|os|selinux|dmi|cpufreq|thermal_zone|edac|powersupplyclass|watchdog|mdadm|nvme|systemd|process_counts|tcpstat|interrupts|mountstats|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
      pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|netstat|sockstat|softnet|conntrack|arp|udp_queues|bonding|nfs|nfsd|schedstat|entropy|kernel_hung|timex|os|selinux|dmi|cpufreq|thermal_zone|edac|powersupplyclass|watchdog|mdadm|nvme|systemd|process_counts|tcpstat|interrupts|mountstats|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
    expect:
      keys:
        gpus: &id005
          expected: a whole number
          pattern: ^\s*([0-9]{1,9})\s*$
        infiniband_ports: *id005
        pcie_widths:
          each:
            expected: a number of lanes
            pattern: ^\s*([xX]?(1|2|4|8|16|32))\s*$
        ports:
          each:
            expected: a speed in Gb/s
            pattern: ^\s*((?i:[0-9]{1,4}(\.[0-9]{1,3})? ?(g|gb/s|gb/sec|gbps|gbit/s)?))\s*$
    fstype_exclude: *id001
    gpu_fast_sample: *id002
    gpu_pcie_sample: *id004
    gpu_peak_window: *id002
    gpu_required: *id004
    gpu_timeout: *id002
    ignore:
      expected: a single value
      items: *id001
      pattern: ''
    interval: *id002
    ipmi_options: *id001
    kernel_log: *id001
    listen: *id001
    log_format:
      expected: one of text, json, logfmt
      pattern: ^\s*(text|json|logfmt)\s*$
    log_level:
      expected: one of debug, info, warning, error
      pattern: ^\s*(debug|info|warning|error)\s*$
    max_workloads: *id005
    metrics_path: *id001
    monitoring_pods: *id001
    mount_exclude: *id001
    network_exclude: *id001
    patterns:
      keys:
        arp.device-exclude: *id001
        arp.device-include: *id001
        diskstats.device-include: *id001
        filesystem.fs-types-include: *id001
        filesystem.mount-points-include: *id001
        hwmon.chip-exclude: *id001
        hwmon.chip-include: *id001
        hwmon.sensor-exclude: *id001
        hwmon.sensor-include: *id001
        infiniband.device-exclude: *id001
        infiniband.device-include: *id001
        interrupts.name-exclude: *id001
        interrupts.name-include: *id001
        netclass.ignored-devices: *id001
        netdev.device-include: *id001
        netstat.fields: *id001
        powersupply.ignored-supplies: *id001
        systemd.unit-exclude: *id001
        systemd.unit-include: *id001
        vmstat.fields: *id001
    pod_logs: *id001
    pod_resources_socket: *id001
    procfs: *id001
    rootfs: *id001
    slurm_jobs_dir: *id001
    slurm_squeue: *id004
    state_dir: *id001
    sysfs: *id001
    systemd_socket: *id004
    textfile_dir:
      expected: a single value
      items: *id001
      pattern: ''
    top_processes: *id005
    udev_data: *id001
    web_config_file: *id001
    workloads:
      expected: one of all, gpu
      pattern: ^\s*(all|gpu)\s*$
mountExclude: ^/(dev|proc|sys|run/(credentials|containerd|k3s|docker|netns|user|nvidia/driver)/.+|var/lib/(docker|containerd|containers/storage)/.+)($|/)|/kubelet/(pods|plugins)/
notOnNodePod:
- gpu
- kubelet
- slurm
- workloads
- processes
- perf
- ipmi
- health
- analysis
onlyOnNodePod:
- stat
- loadavg
- vmstat
- pressure
- filesystem
- netclass
- infiniband
- hwmon
- rapl
- filefd
- uname
- time
- netstat
- sockstat
- softnet
- conntrack
- arp
- udp_queues
- bonding
- nfs
- nfsd
- schedstat
- entropy
- kernel_hung
- timex
- os
- selinux
- dmi
- cpufreq
- thermal_zone
- edac
- powersupplyclass
- watchdog
- mdadm
- nvme
- systemd
- process_counts
- tcpstat
- interrupts
- mountstats
- textfile
