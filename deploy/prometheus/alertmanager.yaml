# One dead GPU is one page. Give `pager` and `tickets` your own integrations.
route:
  receiver: tickets
  group_by: [cluster, alertname, node]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: [severity = info]
      receiver: nobody
    - matchers: [severity = critical]
      receiver: pager
      group_by: [cluster, node]  # a board that takes eight GPUs with it is one page too
      repeat_interval: 4h
    - matchers: ['alertname =~ "RigvitalsDown|RigvitalsCollectorDown"']
      group_by: [cluster, alertname]  # a bad rollout is one ticket

receivers:
  - name: pager
  - name: tickets
  - name: nobody

# The same as the chart's rules/inhibit.yaml.
inhibit_rules:
  # On one GPU, the graver finding stands for the rest. By uuid too: when a GPU drops out, the next may take its index.
  - source_matchers: [alertname = GpuLost]
    target_matchers: ['alertname =~ "Gpu.+"', alertname != GpuLost]
    equal: [cluster, node, gpu, uuid]
  - source_matchers: [alertname = GpuNeedsReplacement]
    target_matchers: ['alertname =~ "Gpu.+"', 'alertname !~ "GpuLost|GpuNeedsReplacement"']
    equal: [cluster, node, gpu, uuid]
  - source_matchers: [alertname = GpuNeedsReset]
    target_matchers: ['alertname =~ "Gpu.+"', severity != critical]
    equal: [cluster, node, gpu, uuid]
  - source_matchers: [alertname = GpuThrottled]
    target_matchers: ['alertname =~ "GpuHot|GpuStraggler"']
    equal: [cluster, node, gpu, uuid]

  # On one node.
  - source_matchers: [alertname = GpuLost]
    target_matchers: ['alertname =~ "GpuMissing|GpuDriverDown"']
    equal: [cluster, node]
  - source_matchers: [alertname = GpuDriverDown]  # an exporter that starts on a dead driver finds no GPU
    target_matchers: [alertname = GpuMissing]
    equal: [cluster, node]
  - source_matchers: ['alertname =~ "GpuLost|GpuMissing|GpuDriverDown"']
    target_matchers: [alertname = RigvitalsCollectorDown, collector = gpu]
    equal: [cluster, node]
  - source_matchers: ['alertname =~ "GpuLost|GpuMissing"']  # its peers lose their NVLinks to it
    target_matchers: [alertname = GpuLinkDegraded, 'reason =~ "nvlink_down|fabric_failed"']
    equal: [cluster, node]
  - source_matchers: ['alertname =~ "GpuLost|GpuThrottled|GpuStraggler"']
    target_matchers: [alertname = PodStraggler]
    equal: [cluster, node]
  - source_matchers: ['alertname =~ "GpuLost|GpuDriverDown"']
    target_matchers: [alertname = NodeNeedsRepair, 'component =~ "gpu|driver"']
    equal: [cluster, node]
  - source_matchers: [alertname = NodeNeedsRepair, 'component =~ "gpu|driver"']
    target_matchers: ['alertname =~ "GpuMissing|GpuLinkDegraded"']
    equal: [cluster, node]
  - source_matchers: [alertname = NodeNeedsRepair, component = driver]
    target_matchers: [alertname = RigvitalsCollectorDown, collector = gpu]
    equal: [cluster, node]
  - source_matchers: [alertname = NodeNeedsRepair]
    target_matchers: [alertname = NodeDegraded]
    equal: [cluster, node, component]
  - source_matchers: [alertname = HostMemoryRunningOut]
    target_matchers: [alertname = HostMemoryHigh]
    equal: [cluster, node]
  - source_matchers: [alertname = WorkloadOomKilled]
    target_matchers: [alertname = HostOomKilled]
    equal: [cluster, node]

  - source_matchers: [alertname = WorkloadMemoryRunningOut]
    target_matchers: [alertname = WorkloadMemoryHigh]
    equal: [cluster, node, workload, container]
  - source_matchers: [alertname = HostDiskFilling]
    target_matchers: [alertname = HostDiskAlmostFull]
    equal: [cluster, node, mountpoint]
