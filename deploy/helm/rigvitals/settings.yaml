# Made from the daemon's settings by `make generate`. Do not edit.
config:
  keys:
    cgroupfs: &id003
      expected: a single value
      pattern: ''
    collectors:
      keys:
        analysis: &id002
          keys:
            interval: &id001
              expected: a duration, such as 500ms, 5s or 1m
              pattern: ^\s*(([0-9]+(\.[0-9]+)? ?(ms|s|m|h|d))+)\s*$
            timeout: *id001
        cpu: *id002
        diskstats: *id002
        filefd: *id002
        filesystem: *id002
        gpu: *id002
        health: *id002
        hwmon: *id002
        infiniband: *id002
        ipmi: *id002
        kubelet: *id002
        loadavg: *id002
        meminfo: *id002
        netclass: *id002
        netdev: *id002
        perf: *id002
        pressure: *id002
        process: *id002
        processes: *id002
        rapl: *id002
        slurm: *id002
        stat: *id002
        textfile: *id002
        time: *id002
        uname: *id002
        vmstat: *id002
        workloads: *id002
    compat:
      expected: one of none, dcgm
      pattern: ^\s*(none|dcgm)\s*$
    dcgm_counters: *id003
    demo: &id005
      expected: true or false
      pattern: ^\s*((?i:true|false|yes|no|on|off|1|0))\s*$
    disable:
      expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
      items:
        expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
        pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
      pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
    disk_exclude: *id003
    enable:
      expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
      items:
        expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, ipmi, health, analysis, process
        pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
      pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|ipmi|health|analysis|process)\s*$
    expect:
      keys:
        gpus: &id004
          expected: a whole number
          pattern: ^\s*([0-9]{1,9})\s*$
        infiniband_ports: *id004
        pcie_widths:
          each:
            expected: a number of lanes
            pattern: ^\s*([xX]?(1|2|4|8|16|32))\s*$
        ports:
          each:
            expected: a speed in Gb/s
            pattern: ^\s*((?i:[0-9]{1,4}(\.[0-9]{1,3})? ?(g|gb/s|gb/sec|gbps|gbit/s)?))\s*$
    fstype_exclude: *id003
    gpu_fast_sample: *id001
    gpu_pcie_sample: *id005
    gpu_peak_window: *id001
    gpu_required: *id005
    gpu_timeout: *id001
    ignore:
      expected: a single value
      items: *id003
      pattern: ''
    interval: *id001
    ipmi_options: *id003
    kernel_log: *id003
    listen: *id003
    log_format:
      expected: one of text, json
      pattern: ^\s*(text|json)\s*$
    log_level:
      expected: one of debug, info, warning, error
      pattern: ^\s*(debug|info|warning|error)\s*$
    max_workloads: *id004
    monitoring_pods: *id003
    mount_exclude: *id003
    network_exclude: *id003
    pod_logs: *id003
    pod_resources_socket: *id003
    procfs: *id003
    rootfs: *id003
    slurm_jobs_dir: *id003
    slurm_squeue: *id005
    state_dir: *id003
    sysfs: *id003
    textfile_dir: *id003
    top_processes: *id004
    web_config_file: *id003
    workloads:
      expected: one of all, gpu
      pattern: ^\s*(all|gpu)\s*$
mountExclude: ^/(dev|proc|sys|run/(credentials|containerd|k3s|docker|netns|user|nvidia/driver)/.+|var/lib/(docker|containerd|containers/storage)/.+)($|/)|/kubelet/(pods|plugins)/
