# One dead GPU is one page. Give `pager` and `tickets` your own integrations.
route:
  receiver: tickets
  group_by: [alertname, node]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 24h
  routes:
    - matchers: [severity = info]
      receiver: nobody
    - matchers: [severity = critical]
      receiver: pager
      group_by: [node]  # a board that takes eight GPUs with it is one page too
      repeat_interval: 4h
    - matchers: ['alertname =~ "RigvitalsDown|RigvitalsCollectorDown"']
      group_by: [alertname]  # a bad rollout is one ticket

receivers:
  - name: pager
  - name: tickets
  - name: nobody

inhibit_rules:
  # On one GPU, the graver finding stands for the rest.
  - source_matchers: [alertname = GpuLost]
    target_matchers: ['alertname =~ "Gpu.+"', alertname != GpuLost]
    equal: [node, gpu]
  - source_matchers: [alertname = GpuNeedsReplacement]
    target_matchers: ['alertname =~ "Gpu.+"', 'alertname !~ "GpuLost|GpuNeedsReplacement"']
    equal: [node, gpu]
  - source_matchers: [alertname = GpuNeedsReset]
    target_matchers: ['alertname =~ "Gpu.+"', severity != critical]
    equal: [node, gpu]
  - source_matchers: [alertname = GpuThrottled]
    target_matchers: ['alertname =~ "GpuHot|GpuStraggler"']
    equal: [node, gpu]

  # On one node.
  - source_matchers: [alertname = GpuLost]
    target_matchers: ['alertname =~ "GpuMissing|GpuDriverDown"']
    equal: [node]
  - source_matchers: ['alertname =~ "GpuLost|GpuMissing|GpuDriverDown"']
    target_matchers: [alertname = RigvitalsCollectorDown, collector = gpu]
    equal: [node]
  - source_matchers: ['alertname =~ "GpuLost|GpuMissing"']  # its peers lose their NVLinks to it
    target_matchers: [alertname = GpuLinkDegraded, 'reason =~ "nvlink_down|fabric_failed"']
    equal: [node]
  - source_matchers: ['alertname =~ "GpuLost|GpuThrottled|GpuStraggler"']
    target_matchers: [alertname = PodStraggler]
    equal: [node]
  - source_matchers: [alertname = HostMemoryRunningOut]
    target_matchers: [alertname = HostMemoryHigh]
    equal: [node]
  - source_matchers: [alertname = WorkloadOomKilled]
    target_matchers: [alertname = HostOomKilled]
    equal: [node]

  - source_matchers: [alertname = WorkloadMemoryRunningOut]
    target_matchers: [alertname = WorkloadMemoryHigh]
    equal: [node, workload, container]
  - source_matchers: [alertname = HostDiskFilling]
    target_matchers: [alertname = HostDiskAlmostFull]
    equal: [node, mountpoint]
