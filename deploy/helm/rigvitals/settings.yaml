# Made from the daemon's settings by `make generate`. Do not edit.
config:
  keys:
    cgroupfs:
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
        hwmon: *id002
        infiniband: *id002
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
    dcgm_counters:
      expected: a single value
      pattern: ''
    demo: &id003
      expected: true or false
      pattern: ^\s*((?i:true|false|yes|no|on|off|1|0))\s*$
    disable:
      expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, analysis, process
      items:
        expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, analysis, process
        pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|analysis|process)\s*$
      pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|analysis|process)\s*$
    disk_exclude:
      expected: a single value
      pattern: ''
    enable:
      expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, analysis, process
      items:
        expected: one of cpu, stat, loadavg, meminfo, vmstat, pressure, diskstats, filesystem, netdev, netclass, infiniband, hwmon, rapl, filefd, uname, time, textfile, gpu, kubelet, slurm, workloads, processes, perf, analysis, process
        pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|analysis|process)\s*$
      pattern: ^\s*(cpu|stat|loadavg|meminfo|vmstat|pressure|diskstats|filesystem|netdev|netclass|infiniband|hwmon|rapl|filefd|uname|time|textfile|gpu|kubelet|slurm|workloads|processes|perf|analysis|process)\s*$
    fstype_exclude:
      expected: a single value
      pattern: ''
    gpu_fast_sample: *id001
    gpu_pcie_sample: *id003
    gpu_peak_window: *id001
    gpu_required: *id003
    gpu_timeout: *id001
    interval: *id001
    kernel_log:
      expected: a single value
      pattern: ''
    listen:
      expected: a single value
      pattern: ''
    log_format:
      expected: one of text, json
      pattern: ^\s*(text|json)\s*$
    log_level:
      expected: one of debug, info, warning, error
      pattern: ^\s*(debug|info|warning|error)\s*$
    max_workloads: &id004
      expected: a whole number
      pattern: ^\s*([0-9]{1,9})\s*$
    monitoring_pods:
      expected: a single value
      pattern: ''
    mount_exclude:
      expected: a single value
      pattern: ''
    network_exclude:
      expected: a single value
      pattern: ''
    pod_logs:
      expected: a single value
      pattern: ''
    pod_resources_socket:
      expected: a single value
      pattern: ''
    procfs:
      expected: a single value
      pattern: ''
    rootfs:
      expected: a single value
      pattern: ''
    slurm_jobs_dir:
      expected: a single value
      pattern: ''
    slurm_squeue: *id003
    state_dir:
      expected: a single value
      pattern: ''
    sysfs:
      expected: a single value
      pattern: ''
    textfile_dir:
      expected: a single value
      pattern: ''
    top_processes: *id004
    web_config_file:
      expected: a single value
      pattern: ''
    workloads:
      expected: one of all, gpu
      pattern: ^\s*(all|gpu)\s*$
mountExclude: ^/(dev|proc|sys|run/(credentials|containerd|k3s|docker|netns|user|nvidia/driver)/.+|var/lib/(docker|containerd|containers/storage)/.+)($|/)|/kubelet/(pods|plugins)/
