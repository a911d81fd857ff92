# The recording rules, by group, in the order of evaluation. templates/_rules.tpl makes each row
#   <take, max if left out> by (<by>) (<expr>)
# A `scraped` row reads the exporter's own series; where they have no `node` label, `instance` stands in for it.
# <job> and <hostJob> are job matchers.
#
# Prometheus runs a group on one core, and groups side by side. A rule reads only rules above it in its own group,
# and an alert joins the group of its signal. The rows for the Fleet dashboard come last in each.

health:
  # The exporter
  - record: node:rigvitals_down:bool
    by: node
    take: min  # while a pod is replaced, a node has two targets
    scraped: true
    expr: 1 - up{<job>}
  - record: fleet:rigvitals_absent:bool
    by: ""
    expr: absent(node:rigvitals_down:bool == 0) or vector(0)
  - record: collector:rigvitals_down:bool
    by: node, collector
    scraped: true
    expr: 1 + (rigvitals_collector_up == 0)  # only those that fail: a node has over twenty
  - record: node:rigvitals_gpu_released:bool
    by: node
    scraped: true
    expr: rigvitals_gpu_released

  # Which GPUs there are, and what is wrong with them
  - record: node:rigvitals_gpus:count
    by: node
    scraped: true
    expr: |-
      count by (node, instance) (gpu_up)
      or 0 * rigvitals_collector_up{collector="gpu"} unless on (node, instance) rigvitals_gpu_released == 1
  - record: node:rigvitals_gpus_missing:count
    by: node
    expr: max_over_time(node:rigvitals_gpus:count[1d]) - node:rigvitals_gpus:count
  - record: gpu:rigvitals_lost:bool
    by: node, gpu, uuid
    scraped: true
    # While the driver as a whole is down, a GPU is lost only if the exporter has blamed it.
    # A restarted exporter has never heard of a GPU that fell off the bus. It stays lost while the node is short.
    expr: |-
      1 - gpu_up unless on (node, instance) rigvitals_collector_up{collector="gpu"} == 0
      or 1 - gpu_up and on (node, instance, gpu) gpu_problem{reason=~"lost|unresponsive"}
      or 0 * gpu_up
      or (
        last_over_time(gpu:rigvitals_lost:bool[10m]) == 1
        and on (node) node:rigvitals_gpus_missing:count > 0
        unless on (uuid) gpu_up
      )
  - record: node:rigvitals_driver_down:bool
    by: node
    scraped: true
    expr: 1 - rigvitals_collector_up{collector="gpu"} and on (node, instance) gpu_up
  - record: gpu_reason:rigvitals_problem:info
    by: node, gpu, uuid, reason, action
    scraped: true
    expr: gpu_problem
  - record: gpu:rigvitals_needs_reset:bool
    by: node, gpu, uuid
    expr: gpu_reason:rigvitals_problem:info{action=~"reset|reboot"}
  - record: gpu:rigvitals_needs_replacement:bool
    by: node, gpu, uuid
    expr: gpu_reason:rigvitals_problem:info{action="replace"}
  - record: gpu_xid:rigvitals_fault:bool
    by: node, gpu, uuid, xid
    expr: label_replace(gpu_reason:rigvitals_problem:info{reason=~"xid_.+", action!="none"}, "xid", "$1", "reason", "xid_(.+)")
  - record: gpu_xid:rigvitals_application_fault:bool
    by: node, gpu, uuid, xid
    expr: label_replace(gpu_reason:rigvitals_problem:info{reason=~"xid_.+", action="none"}, "xid", "$1", "reason", "xid_(.+)")
  - record: gpu_reason:rigvitals_link_degraded:bool
    by: node, gpu, uuid, reason
    expr: gpu_reason:rigvitals_problem:info{reason=~"pcie_width_degraded|pcie_generation_degraded|nvlink_down|fabric_failed"}
  - record: node:rigvitals_gpus_unhealthy:count
    by: node
    take: sum
    expr: gpu:rigvitals_needs_reset:bool or gpu:rigvitals_needs_replacement:bool or gpu:rigvitals_lost:bool
  - {record: "fleet:rigvitals_gpus:count", by: "", take: sum, expr: "node:rigvitals_gpus:count"}
  - {record: "fleet:rigvitals_gpus_unhealthy:count", by: "", take: sum, expr: "node:rigvitals_gpus_unhealthy:count"}

gpu-limits:
  - record: gpu:rigvitals_temperature_headroom_celsius:min
    by: node, gpu, uuid
    take: min
    scraped: true
    expr: |-
      gpu_temperature_margin_celsius
      or gpu_temperature_threshold_celsius{threshold=~"gpu_max|slowdown"} - ignoring (threshold) group_left () gpu_temperature_celsius
      or gpu_temperature_threshold_celsius{threshold="memory_max"} - ignoring (threshold) group_left () gpu_memory_temperature_celsius
  - record: gpu:rigvitals_throttled:ratio_5m
    by: node, gpu, uuid
    scraped: true
    # Not sw_power_cap: a busy GPU is meant to sit at its power cap.
    expr: |-
      max without (reason) (
        rate(gpu_throttled_seconds_total{reason=~"sw_thermal|hw_thermal|hw_power_brake|hw_slowdown"}[5m])
        or avg_over_time(gpu_throttled{reason=~"sw_thermal|hw_thermal|hw_power_brake|hw_slowdown"}[5m])
      )
  - record: gpu:rigvitals_memory_exhaustion_seconds:min
    by: node, gpu, uuid
    take: min
    scraped: true
    expr: gpu_memory_exhaustion_seconds
  - record: gpu:rigvitals_power_watts:mean_5m
    by: node, gpu, uuid
    scraped: true
    expr: rate(gpu_energy_joules_total[5m]) or avg_over_time(gpu_power_watts[5m])
  - record: node:rigvitals_temperature_headroom_celsius:min
    by: node
    take: min
    expr: gpu:rigvitals_temperature_headroom_celsius:min
  - {record: "fleet:rigvitals_gpu_power_watts:sum", by: "", take: sum, expr: "gpu:rigvitals_power_watts:mean_5m"}

gpu-use:
  - record: gpu_workload:rigvitals_owner:info
    by: node, gpu, uuid, kind, workload, namespace, pod
    take: group
    scraped: true
    # A CUDA context takes more than 256 MiB; a display server takes less.
    expr: workload_gpu_allocated == 1 or workload_gpu_memory_bytes > 256 * 2^20
  - record: gpu:rigvitals_busy:ratio_5m
    by: node, gpu, uuid
    scraped: true
    # Under MIG the driver gives no utilisation, but from Hopper on it gives the engine's activity.
    expr: |-
      clamp_max(rate(gpu_busy_seconds_total[5m]) or avg_over_time(gpu_graphics_active_ratio[5m]), 1)
      and gpu_up == 1
  - record: gpu:rigvitals_allocated:bool
    by: node, gpu, uuid
    scraped: true
    # Memory in use shows an owner even where the exporter may not see who it is.
    expr: gpu_workload:rigvitals_owner:info or gpu_memory_used_bytes > bool 2^30
  - record: gpu:rigvitals_allocated_busy:ratio_5m
    by: node, gpu, uuid
    expr: gpu:rigvitals_busy:ratio_5m and gpu:rigvitals_allocated:bool == 1
  - record: workload:rigvitals_starved:bool
    by: node, kind, workload
    scraped: true
    # Only for those with a GPU, who are few among a node's pods.
    expr: |-
      (workload_bottleneck{bound=~"cpu|io|transfer"} or 0 * workload_bottleneck)
      and on (node, instance, kind, workload) (workload_gpu_allocated or workload_gpu_memory_bytes)
  - record: gpu:rigvitals_starved:ratio_10m
    by: node, gpu, uuid
    expr: gpu_workload:rigvitals_owner:info * on (node, kind, workload) group_left () avg_over_time(workload:rigvitals_starved:bool[10m])

  # Stragglers. In a synchronous job the others spin while they wait, so a slow clock counts as much as idle time.
  - record: gpu:rigvitals_clock:ratio_5m
    by: node, gpu, uuid
    scraped: true
    expr: avg_over_time(gpu_clock_hertz{clock="sm"}[5m]) / gpu_clock_max_hertz{clock="sm"}
  - record: gpu_workload:rigvitals_pace:ratio_5m
    by: node, gpu, uuid, kind, workload, namespace, pod
    expr: gpu_workload:rigvitals_owner:info * on (node, gpu, uuid) group_left () (gpu:rigvitals_busy:ratio_5m * gpu:rigvitals_clock:ratio_5m)
  - record: gpu_workload:rigvitals_lag:ratio_5m
    by: node, gpu, uuid, kind, workload, namespace, pod
    # Only a Slurm job's name means the same on every node. Peers that are mostly idle set no pace.
    expr: |-
      1 - gpu_workload:rigvitals_pace:ratio_5m{kind="slurm"} / on (workload) group_left ()
        (quantile by (workload) (0.75, gpu_workload:rigvitals_pace:ratio_5m{kind="slurm"}) > 0.4)
      or 1 - gpu_workload:rigvitals_pace:ratio_5m{kind!="slurm"} / on (node, kind, workload) group_left ()
        (quantile by (node, kind, workload) (0.75, gpu_workload:rigvitals_pace:ratio_5m) > 0.4)
  - record: gpu:rigvitals_lag:ratio_5m
    by: node, gpu, uuid
    expr: gpu_workload:rigvitals_lag:ratio_5m
  - record: pod:rigvitals_pace:ratio_5m
    by: node, namespace, pod, owner_kind, owner_name
    take: min
    expr: |-
      gpu_workload:rigvitals_pace:ratio_5m{kind="pod"} * on (namespace, pod) group_left (owner_kind, owner_name)
        topk by (namespace, pod) (1, kube_pod_owner{owner_is_controller="true", owner_kind!~"DaemonSet|Node"})
  - record: pod:rigvitals_lag:ratio_5m
    by: node, namespace, pod, owner_kind, owner_name
    expr: |-
      1 - pod:rigvitals_pace:ratio_5m / on (namespace, owner_kind, owner_name) group_left ()
        (quantile by (namespace, owner_kind, owner_name) (0.75, pod:rigvitals_pace:ratio_5m) > 0.4)

  # Waste
  - record: node:rigvitals_gpus_wasted:sum
    by: node
    take: sum
    expr: 1 - gpu:rigvitals_allocated_busy:ratio_5m or 0 * gpu:rigvitals_allocated:bool
  - record: namespace:rigvitals_gpus_wasted:sum
    by: kind, namespace
    take: sum
    # The owners of a shared GPU split its waste evenly.
    expr: |-
      gpu_workload:rigvitals_owner:info * on (node, gpu, uuid) group_left ()
        ((1 - gpu:rigvitals_busy:ratio_5m) / count by (node, gpu, uuid) (gpu_workload:rigvitals_owner:info))
  - {record: "fleet:rigvitals_gpus_allocated:count", by: "", take: sum, expr: "gpu:rigvitals_allocated:bool"}
  - {record: "fleet:rigvitals_gpus_busy:sum", by: "", take: sum, expr: "gpu:rigvitals_busy:ratio_5m"}
  - {record: "fleet:rigvitals_gpus_wasted:sum", by: "", take: sum, expr: "node:rigvitals_gpus_wasted:sum"}

hosts:
  - record: node:rigvitals_memory_used:ratio
    by: node
    scraped: true
    expr: 1 - node_memory_MemAvailable_bytes{<hostJob>} / node_memory_MemTotal_bytes{<hostJob>}
  - record: node:rigvitals_memory_exhaustion_seconds:min
    by: node
    take: min
    scraped: true
    # This one pages. A host that is still 40 % free is loading a data set, more likely than running out.
    expr: |-
      rigvitals_memory_exhaustion_seconds
      unless on (node, instance) node_memory_MemAvailable_bytes{<hostJob>} > 0.4 * node_memory_MemTotal_bytes{<hostJob>}
  - record: node:rigvitals_oom_kills:increase_10m
    by: node
    scraped: true
    expr: increase(node_vmstat_oom_kill{<hostJob>}[10m])
  - record: filesystem:rigvitals_used:ratio
    by: node, mountpoint
    scraped: true
    # Of space or of inodes, whichever is the fuller.
    expr: |-
      (
        1 - node_filesystem_avail_bytes{<hostJob>} / (node_filesystem_size_bytes{<hostJob>} > 0)
        or label_replace(1 - node_filesystem_files_free{<hostJob>} / (node_filesystem_files{<hostJob>} > 0), "of", "inodes", "", "")
      )
      and ignoring (of) node_filesystem_readonly{<hostJob>} == 0
  - record: filesystem:rigvitals_exhaustion_seconds:min
    by: node, mountpoint
    take: min
    scraped: true
    # A disk that is still 40 % free is taking a data set, more likely than running out.
    expr: |-
      node_filesystem_avail_bytes{<hostJob>} / (-deriv(node_filesystem_avail_bytes{<hostJob>}[1h]) > 0)
      and node_filesystem_avail_bytes{<hostJob>} < 0.4 * node_filesystem_size_bytes{<hostJob>}
  - record: signal:rigvitals_anomalies:increase_10m
    by: node, signal, gpu, uuid
    scraped: true
    expr: increase(rigvitals_anomalies_total[10m]) > 0

workloads:
  - record: container:rigvitals_memory_used:ratio
    by: node, kind, workload, namespace, pod, container
    scraped: true
    # Not the working set: a job that rereads its files sits at the limit unharmed.
    expr: (workload_memory_anonymous_bytes + workload_memory_shared_bytes or workload_memory_anonymous_bytes) / workload_memory_limit_bytes
  - record: container:rigvitals_memory_exhaustion_seconds:min
    by: node, kind, workload, namespace, pod, container
    take: min
    scraped: true
    expr: workload_memory_exhaustion_seconds
  - record: workload:rigvitals_oom_kills:increase_10m
    by: node, kind, workload, namespace, pod
    scraped: true
    expr: increase(workload_oom_kills_total[10m]) > 0
