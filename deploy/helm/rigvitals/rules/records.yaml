# The recording rules, by group, in the order of evaluation. templates/_rules.tpl makes each row
#   <take, max if left out> by (<by>) (<expr>)
# and puts `cluster` into every `by` and `on`, so that no row merges clusters or joins across them.
# A `scraped` row reads the exporter's own series; where they have no `node` label, `instance` stands in for it.
# <scraped>...</scraped> does the same for a part of a row. <job> and <hostJob> are job matchers, and <forgetNode> and
# <forgetGpu> are values.
#
# A `held` row keeps its last value above 0 `while` that matches, though only once its `alert` has fired.
# Otherwise it writes one 0, since a range would go on finding the old value. Such state outlasts an hour without Prometheus.
#
# Prometheus runs a group on one core, and groups side by side. A rule reads only its own past and rules above it in its
# own group, and an alert joins the group of its signal. The rows for the Fleet dashboard come last in each.

health:
  # The exporter
  - record: node:rigvitals_down:bool
    by: node
    take: min  # while a pod is replaced, a node has two targets
    scraped: true
    expr: 1 - up{<job>}
  - record: fleet:rigvitals_absent:bool
    by: ""
    take: min
    # A cluster that has fallen silent has no targets to be down, so it is remembered.
    expr: |-
      node:rigvitals_down:bool
      or 1 + (min_over_time(fleet:rigvitals_absent:bool{cluster!=""}[7d]) == 0)
      or absent(node:rigvitals_down:bool or min_over_time(fleet:rigvitals_absent:bool{cluster!=""}[7d]) == 0)
  - record: collector:rigvitals_down:bool
    by: node, collector
    scraped: true
    expr: 1 + (rigvitals_collector_up == 0)  # only those that fail: a node has over twenty
  - record: node:rigvitals_gpu_released:bool
    by: node
    scraped: true
    expr: rigvitals_gpu_released

  # Which GPUs there are, and which there should be
  - record: node:rigvitals_gpus:count
    by: node
    scraped: true
    expr: |-
      count by (node, instance) (gpu_up)
      or 0 * rigvitals_collector_up{collector="gpu"} unless on (node, instance) rigvitals_gpu_released == 1
  - record: node:rigvitals_gpus:hourly
    by: node
    # One sample an hour and one at each rise, so that a week is cheap to read.
    expr: node:rigvitals_gpus:count unless node:rigvitals_gpus:count <= max_over_time(node:rigvitals_gpus:hourly[1h])
  - record: node:rigvitals_gpus_expected:count
    by: node
    # The most of the last day, or of <forgetGpu> if the node has been there all along: a name can pass to a smaller machine.
    # A node is forgotten when its target has long been gone, or sooner if Kubernetes has deleted it.
    expr: |-
      (
        label_replace(
          last_over_time(node:rigvitals_gpus_expected:count[1h]) <= max_over_time(node:rigvitals_gpus:hourly[<forgetGpu>])
          or max_over_time(node:rigvitals_gpus:hourly[<forgetGpu>]) < last_over_time(node:rigvitals_gpus_expected:count[1h]),
          "held", "1", "", ""
        )
        or max_over_time(node:rigvitals_gpus:count[1d])
      )
      and on (node) (
        node:rigvitals_down:bool or node:rigvitals_gpus:count
        or (present_over_time(node:rigvitals_down:bool[<forgetNode>]) or present_over_time(node:rigvitals_gpus:count[<forgetNode>]))
        unless on (node) (
          present_over_time(kube_node_info[1h]) and on () kube_node_info unless on (node) present_over_time(kube_node_info[10m])
        )
      )
  - record: gpu:rigvitals_up:bool
    by: node, gpu, uuid
    scraped: true
    expr: gpu_up
  - record: node:rigvitals_gpus_unwatched:bool
    by: node
    take: group
    expr: node:rigvitals_gpus_expected:count > 0 unless on (node) gpu:rigvitals_up:bool
  - record: node:rigvitals_gpus_missing:count
    by: node
    expr: node:rigvitals_gpus_expected:count - node:rigvitals_gpus:count
    held: {alert: GpuMissing, while: "on (node) node:rigvitals_gpus_unwatched:bool"}
  - record: gpu:rigvitals_expected:bool
    by: node, gpu, uuid
    # A restarted exporter has never heard of a GPU that fell off the bus. It belongs to its node while that is short of one.
    expr: |-
      1 + 0 * gpu:rigvitals_up:bool
      or (
        last_over_time(gpu:rigvitals_expected:bool[1h]) == 1
        and on (node) (node:rigvitals_gpus_missing:count > 0 or node:rigvitals_gpus_unwatched:bool)
        or last_over_time(gpu:rigvitals_expected:bool[1h]) == 1 and on (node, gpu) gpu:rigvitals_up:bool{uuid=""}
      ) unless on (node, uuid) gpu:rigvitals_up:bool
      or 0 * (last_over_time(gpu:rigvitals_expected:bool[1h]) == 1)
  - record: gpu:rigvitals_unread:bool
    by: node, gpu, uuid
    expr: gpu:rigvitals_expected:bool == 1 unless gpu:rigvitals_up:bool == 1
  - record: gpu:rigvitals_nameless:info
    by: node, gpu, uuid
    take: group
    # An exporter that starts while a GPU is down may not learn its uuid. This has the uuid that was last at that index.
    expr: |-
      topk by (node, gpu) (1, gpu:rigvitals_unread:bool{uuid!=""} and on (node, gpu) gpu:rigvitals_up:bool{uuid=""})
      or on (node, gpu) gpu:rigvitals_up:bool{uuid=""}

  # What is wrong with them. What has paged stays so until the GPU is read again.
  - record: gpu:rigvitals_blamed:bool
    by: node, gpu, uuid
    take: group
    scraped: true
    # While the driver as a whole is down, a GPU is lost only if the exporter has blamed it.
    expr: |-
      gpu_up == 0 unless on (node, instance) rigvitals_collector_up{collector="gpu"} == 0
      or gpu_up == 0 and on (node, instance, gpu) gpu_problem{reason=~"lost|unresponsive"}
  - record: gpu:rigvitals_lost:bool
    by: node, gpu, uuid
    expr: |-
      gpu:rigvitals_blamed:bool{uuid!=""}
      or gpu:rigvitals_nameless:info and on (node, gpu) gpu:rigvitals_blamed:bool{uuid=""}
      or 0 * (gpu:rigvitals_up:bool{uuid!=""} or gpu:rigvitals_nameless:info)
    held: {alert: GpuLost, while: "on (node, gpu, uuid) gpu:rigvitals_unread:bool"}
  - record: node:rigvitals_driver_down:bool
    by: node
    scraped: true
    expr: 1 - rigvitals_collector_up{collector="gpu"} and on (node, instance) gpu_up
    held: {alert: GpuDriverDown, while: "on (node) node:rigvitals_gpus_unwatched:bool"}
  - record: gpu_reason:rigvitals_problem:info
    by: node, gpu, uuid, reason, action
    scraped: true
    expr: gpu_problem
  - record: gpu:rigvitals_needs_reset:bool
    by: node, gpu, uuid
    expr: |-
      gpu_reason:rigvitals_problem:info{action=~"reset|reboot", uuid!=""}
      or gpu:rigvitals_nameless:info and on (node, gpu) gpu_reason:rigvitals_problem:info{action=~"reset|reboot", uuid=""}
    held: {alert: GpuNeedsReset, while: "on (node, gpu, uuid) gpu:rigvitals_unread:bool"}
  - record: gpu:rigvitals_needs_replacement:bool
    by: node, gpu, uuid
    expr: gpu_reason:rigvitals_problem:info{action="replace"}
    held: {alert: GpuNeedsReplacement, while: "on (node, gpu, uuid) gpu:rigvitals_unread:bool"}
  - record: gpu_xid:rigvitals_fault:bool
    by: node, gpu, uuid, xid
    expr: label_replace(gpu_reason:rigvitals_problem:info{reason=~"xid_.+", action!="none"}, "xid", "$1", "reason", "xid_(.+)")
  - record: gpu_xid:rigvitals_application_fault:bool
    by: node, gpu, uuid, xid
    expr: label_replace(gpu_reason:rigvitals_problem:info{reason=~"xid_.+", reason!~"xid_(14|37|38|44|63|66|67|92|93|10[678]|121|137|141|15[2347]|16[01])", action="none"}, "xid", "$1", "reason", "xid_(.+)")
  - record: gpu_reason:rigvitals_link_degraded:bool
    by: node, gpu, uuid, reason
    expr: gpu_reason:rigvitals_problem:info{reason=~"pcie_width_degraded|pcie_generation_degraded|nvlink_down|fabric_failed|fabric_degraded"}
  - record: gpu:rigvitals_broken:bool
    by: node, gpu, uuid
    expr: |-
      gpu:rigvitals_needs_reset:bool == 1 or gpu:rigvitals_needs_replacement:bool == 1 or gpu:rigvitals_lost:bool == 1
      or gpu_reason:rigvitals_problem:info{action="repair"}

  # The rest of the node
  - record: device_reason:rigvitals_problem:info
    by: node, component, device, reason, action
    scraped: true
    expr: rigvitals_node_problem{action!="none"}
  - record: component:rigvitals_needs_repair:bool
    by: node, component
    # A GPU that needs a reset, a reboot or a replacement has alerts of its own.
    expr: |-
      device_reason:rigvitals_problem:info{component!="gpu", action!="watch"}
      or device_reason:rigvitals_problem:info{action="repair"} or device_reason:rigvitals_problem:info{reason="missing"}
  - record: device_reason:rigvitals_degraded:bool
    by: node, component, device, reason
    # A GPU's link that was better before the exporter started is no `gpu_problem`.
    expr: |-
      device_reason:rigvitals_problem:info{component!="gpu", action="watch"}
      or device_reason:rigvitals_problem:info{component="gpu", reason=~"pcie_width_degraded|nvlink_down"}
      unless on (node, reason) gpu_reason:rigvitals_link_degraded:bool
  - record: node:rigvitals_unhealthy:bool
    by: node
    scraped: true
    expr: 1 - rigvitals_node_healthy

  # Who is on a broken GPU. One that gives no readings lists no processes, so its users are remembered while they run.
  - record: workload:rigvitals_beside_broken_gpu:info
    by: node, kind, workload
    take: group
    # A pod between two crashes has only its info. So has one that has ended, but that has just given up its GPUs.
    expr: |-
      <scraped>
        (
          workload_memory_bytes or workload_gpu_allocated or workload_gpu_memory_bytes
          or workload_info{kind="pod"} unless on (node, instance, workload) present_over_time(workload_gpu_allocated[5m])
        )
        and on (kind, workload) (
          present_over_time(workload_gpu_allocated[5m]) or present_over_time(workload_gpu_memory_bytes[5m])
          or present_over_time(workload:rigvitals_beside_broken_gpu:info[1h])
        )
      </scraped>
      and on (node) present_over_time(gpu:rigvitals_broken:bool[10m])
  - record: workload:rigvitals_left_broken_gpu:bool
    by: node, kind, workload
    take: group
    # It has ended, or another pod has taken its name.
    expr: |-
      present_over_time(workload:rigvitals_beside_broken_gpu:info[1h])
      unless workload:rigvitals_beside_broken_gpu:info
      and on (node) <scraped>up{<job>} == 1 unless on (node, instance) rigvitals_collector_up{collector="workloads"} == 0</scraped>
      or count by (node, kind, workload) (group by (node, kind, workload, uid) (<scraped>
        present_over_time(workload_info{kind="pod", uid!=""}[5m]) and on (workload) workload:rigvitals_beside_broken_gpu:info
      </scraped>)) > 1
  - record: gpu_workload:rigvitals_on_broken_gpu:bool
    by: node, gpu, uuid, kind, workload, namespace, pod
    # With no word from the node for an hour, its pods have probably moved.
    expr: |-
      <scraped>workload_gpu_allocated == 1 or 1 + 0 * (workload_gpu_memory_bytes > 256 * 2^20)</scraped>
      and on (node, gpu, uuid) gpu:rigvitals_broken:bool
      or (
        last_over_time(gpu_workload:rigvitals_on_broken_gpu:bool[1h]) == 1
        or <scraped>
          present_over_time(workload_gpu_allocated[5m]) or 1 + 0 * (last_over_time(workload_gpu_memory_bytes[5m]) > 256 * 2^20)
        </scraped>
        and on (node, kind, workload) workload:rigvitals_beside_broken_gpu:info
        and on (node, gpu, uuid) gpu:rigvitals_broken:bool
        unless on (node, kind, workload) workload:rigvitals_left_broken_gpu:bool
      )
      and on (node, gpu, uuid) gpu:rigvitals_unread:bool
      and on (node) present_over_time(node:rigvitals_gpus:count[1h])
      unless on (node, kind, workload) (workload:rigvitals_left_broken_gpu:bool and workload:rigvitals_left_broken_gpu:bool offset 1m)
      or 0 * (last_over_time(gpu_workload:rigvitals_on_broken_gpu:bool[1h]) == 1)

  - record: node:rigvitals_gpus_unhealthy:count
    by: node
    take: sum
    expr: gpu:rigvitals_broken:bool or gpu:rigvitals_lost:bool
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
  - record: gpu:rigvitals_memory_exhaustion_seconds:min
    by: node, gpu, uuid
    take: min
    scraped: true
    expr: gpu_memory_exhaustion_seconds
  - record: node:rigvitals_sees_owners:bool
    by: node
    scraped: true
    expr: up{<job>} == 1 unless on (node, instance) rigvitals_collector_up{collector=~"gpu|workloads|kubelet"} == 0
  - record: gpu:rigvitals_vacated:bool
    by: node, gpu, uuid
    take: group
    # It is free, or has changed hands while an alert was firing. A run of short jobs may still add up to one.
    expr: |-
      (
        gpu:rigvitals_allocated:bool == 0
        or gpu_workload:rigvitals_owner:info offset 3m
        and on (node, gpu, uuid) gpu_workload:rigvitals_owner:info
        unless on (node, gpu, uuid) (gpu_workload:rigvitals_owner:info offset 3m and gpu_workload:rigvitals_owner:info)
        and on (node, gpu, uuid) ALERTS{alertname=~"GpuAllocatedIdle|GpuMemoryRunningOut|GpuStarved|GpuStraggler", alertstate="firing"}
      )
      and on (node) node:rigvitals_sees_owners:bool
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
  - record: pod:rigvitals_ended:bool
    by: node, namespace, pod
    expr: |-
      present_over_time(pod:rigvitals_pace:ratio_5m[15m])
      unless on (node, namespace, pod) gpu_workload:rigvitals_owner:info
      and on (node) node:rigvitals_sees_owners:bool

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
    # Of the memory outside the pool of huge pages, which is never available, even when it is free. Linux before 4.16 has
    # no Hugetlb. Under lxcfs the pool is the host's and the total is not, so one that does not fit is ignored.
    expr: |-
      1 - node_memory_MemAvailable_bytes{<hostJob>} / (
        node_memory_MemTotal_bytes{<hostJob>} - (
          node_memory_Hugetlb_bytes{<hostJob>}
          or node_memory_HugePages_Total{<hostJob>} * node_memory_Hugepagesize_bytes{<hostJob>}
        ) >= node_memory_MemAvailable_bytes{<hostJob>}
        or node_memory_MemTotal_bytes{<hostJob>}
      )
  - record: node:rigvitals_memory_exhaustion_seconds:min
    by: node
    take: min
    # This one pages. A host that is still 40 % free is loading a data set, more likely than running out.
    expr: |-
      <scraped>rigvitals_memory_exhaustion_seconds</scraped>
      unless on (node) node:rigvitals_memory_used:ratio < 0.6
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
  - record: node:rigvitals_lists_workloads:start_time
    by: node
    scraped: true
    # There while the exporter lists its workloads. Its value tells one run of the exporter from the next.
    expr: |-
      (process_start_time_seconds{<job>} or on (node, instance) up{<job>} == 1 or on (node, instance) rigvitals_collector_up{collector="workloads"})
      and on (node, instance) (
        rigvitals_collector_up{collector="workloads"} == 1 or up{<job>} == 1 unless on (node, instance) rigvitals_collector_up
      )
  - record: container:rigvitals_ended:bool
    by: node, kind, workload, container
    take: group
    # The exporter lists it no more, or another container has taken its name. A cgroup's CPU time outlasts the exporter.
    expr: |-
      (present_over_time(container:rigvitals_memory_used:ratio[10m]) or present_over_time(container:rigvitals_memory_exhaustion_seconds:min[1h]))
      unless (container:rigvitals_memory_used:ratio or container:rigvitals_memory_exhaustion_seconds:min)
      unless on (node, kind, workload, container) <scraped>
        workload_memory_bytes and on (workload) present_over_time(container:rigvitals_memory_exhaustion_seconds:min[1h])
      </scraped>
      and on (node) node:rigvitals_lists_workloads:start_time
      or <scraped>resets(workload_cpu_seconds_total{mode="user", kind!="process"}[3m]) > 0</scraped>

  # Kills. A count may first appear at 1 and be gone two minutes later, which increase() does not see. But the counts
  # that a newly started or newly scraped exporter shows may be days old.
  - record: node:rigvitals_same_exporter:bool
    by: node
    take: group
    expr: node:rigvitals_lists_workloads:start_time == last_over_time(node:rigvitals_lists_workloads:start_time[30m] offset 1m)
  - record: workload:rigvitals_oom_kills:count
    by: node, kind, workload, namespace, pod, uid
    # Only counts above 0, and one 0 when such a count has gone.
    expr: |-
      <scraped>
        workload_info * on (node, instance, kind, workload) group_left () max by (node, instance, kind, workload) (workload_oom_kills_total > 0)
        or on (node, instance, kind, workload) workload_oom_kills_total > 0
      </scraped>
      or 0 * (last_over_time(workload:rigvitals_oom_kills:count[1h]) > 0) and on (node) node:rigvitals_same_exporter:bool
  - record: workload:rigvitals_oom_kills:new
    by: node, kind, workload, namespace, pod
    # Since the last evaluation: a count that has risen, or one that has begun, or begun again, under the same exporter.
    expr: |-
      workload:rigvitals_oom_kills:count - (last_over_time(workload:rigvitals_oom_kills:count[1h] offset 1ms) > 0) > 0
      or workload:rigvitals_oom_kills:count > 0
      unless workload:rigvitals_oom_kills:count == last_over_time(workload:rigvitals_oom_kills:count[1h] offset 1ms)
      unless (
        workload:rigvitals_oom_kills:count < last_over_time(workload:rigvitals_oom_kills:count[1h] offset 1ms)
        unless on (node) node:rigvitals_lists_workloads:start_time offset 1m
      )
      and on (node) node:rigvitals_same_exporter:bool
  - record: workload:rigvitals_oom_kills:increase_10m
    by: node, kind, workload, namespace, pod
    # The second arm counts rises, for one that came and went between two evaluations. A fall is no kill.
    expr: |-
      sum_over_time(workload:rigvitals_oom_kills:new[10m])
      or <scraped>changes(workload_oom_kills_total[10m]) - resets(workload_oom_kills_total[10m]) > 0</scraped>

# The accounts of `rigvitals usage`, for the Usage dashboard. Each evaluation writes what was used since the one before,
# so that sum_over_time gives a period's total at any rule interval. `figure` is one of that command's keys.
usage:
  - record: fleet:rigvitals_usage_clock:time
    by: ""
    expr: time() + 0 * up{<job>}
  - record: node:rigvitals_usage_step:seconds
    by: node
    # The time that this evaluation stands for. There is none while the node is not seen, or after a stop of Prometheus.
    expr: |-
      <scraped>up{<job>} == 1 unless on (node, instance) rigvitals_collector_up{collector="workloads"} == 0</scraped>
      * on () group_left () (fleet:rigvitals_usage_clock:time - last_over_time(fleet:rigvitals_usage_clock:time[150s] offset 1ms))

  # Who has which part of a card
  - record: gpu:rigvitals_slices:count
    by: node, uuid, model
    scraped: true
    expr: |-
      label_replace(
        4 * gpu_info{uuid!="", name=~".*\\b(A30|RTX PRO 6000)\\b.*"}
        or 2 * gpu_info{uuid!="", name=~".*\\bRTX PRO (5000|4500)\\b.*"}
        or 7 * gpu_info{uuid!="", name!=""},
        "model", "$1", "name", "(.*)"
      )
      or on (node, uuid) label_replace(7 + 0 * gpu_up{uuid!=""}, "model", "unknown", "", "")
  - record: mig:rigvitals_size:ratio
    by: node, uuid, gpu_instance
    expr: |-
      <scraped>
        7 * gpu_mig_info{profile=~".*7g[.].*"} or 4 * gpu_mig_info{profile=~".*4g[.].*"}
        or 3 * gpu_mig_info{profile=~".*3g[.].*"} or 2 * gpu_mig_info{profile=~".*2g[.].*"} or gpu_mig_info
      </scraped>
      / on (node, uuid) group_left () max by (node, uuid) (gpu:rigvitals_slices:count)
  - record: gpu_workload:rigvitals_holder:info
    by: node, uuid, gpu_instance, kind, workload
    take: group
    scraped: true
    expr: |-
      workload_gpu_mig_info and on (node, uuid, kind, workload) (workload_gpu_allocated == 1 or workload_gpu_memory_bytes > 256 * 2^20)
      or on (node, uuid, kind, workload) (workload_gpu_allocated == 1 or workload_gpu_memory_bytes > 256 * 2^20)
  - record: gpu_workload:rigvitals_share:ratio
    by: node, uuid, gpu_instance, kind, workload, model
    # Of a whole card; of a MIG instance; or, where nothing says which instance is whose, of those that are left.
    expr: |-
      (
        gpu_workload:rigvitals_holder:info / on (node, uuid) group_left () count by (node, uuid) (gpu_workload:rigvitals_holder:info)
        unless on (node, uuid) mig:rigvitals_size:ratio
        or gpu_workload:rigvitals_holder:info{gpu_instance!=""} * on (node, uuid, gpu_instance) group_left ()
          (mig:rigvitals_size:ratio / count by (node, uuid, gpu_instance) (gpu_workload:rigvitals_holder:info{gpu_instance!=""}))
        or gpu_workload:rigvitals_holder:info{gpu_instance=""} * on (node, uuid) group_left () (
          sum by (node, uuid) (mig:rigvitals_size:ratio unless on (node, uuid, gpu_instance) gpu_workload:rigvitals_holder:info{gpu_instance!=""})
          / (
            count by (node, uuid) (mig:rigvitals_size:ratio unless on (node, uuid, gpu_instance) gpu_workload:rigvitals_holder:info{gpu_instance!=""})
            > count by (node, uuid) (gpu_workload:rigvitals_holder:info{gpu_instance=""})
            or count by (node, uuid) (gpu_workload:rigvitals_holder:info{gpu_instance=""})
          )
        )
      )
      * on (node, uuid) group_left (model) topk by (node, uuid) (1, gpu:rigvitals_slices:count) ^ 0
  - record: gpu:rigvitals_unowned:ratio
    by: node, uuid, gpu_instance
    # What is left of a MIG card has no reading of activity.
    expr: |-
      gpu:rigvitals_slices:count ^ 0 unless on (node, uuid) gpu_workload:rigvitals_share:ratio
      or label_replace(1 - sum by (node, uuid) (gpu_workload:rigvitals_share:ratio) > 1e-9, "gpu_instance", "rest", "", "")
  - record: workload:rigvitals_whose:info
    by: node, kind, workload, namespace, user, account
    take: group
    # One series for each. One node of a Slurm job is enough to tell its user and account.
    expr: |-
      topk by (node, kind, workload) (1,
        group by (node, kind, workload, namespace) (<scraped>workload_info{kind="pod"}</scraped>)
        or group by (node, kind, workload, user, account) (<scraped>workload_info{kind!~"pod|slurm"}</scraped>)
        or group by (node, kind, workload) (<scraped>workload_info{kind="slurm"}</scraped>)
        * on (workload) group_left (user, account) topk by (workload) (1,
          3 * workload_info{kind="slurm", account!=""} or 2 * workload_info{kind="slurm", user!=""} or workload_info{kind="slurm"}
        )
      )
      or on (node, kind, workload) gpu_workload:rigvitals_holder:info

  # What they use. A longer window than irate's would give one job's work to the next, and `and` stops it at a series' end.
  - record: gpu:rigvitals_busy:ratio
    by: node, uuid, gpu_instance
    take: avg
    scraped: true
    expr: |-
      clamp_max(
        irate(gpu_busy_seconds_total[5m]) and gpu_busy_seconds_total
        or gpu_graphics_active_ratio or gpu_utilization_ratio or gpu_mig_graphics_active_ratio,
        1
      )
  - record: workload:rigvitals_usage_kills:count
    by: node, kind, workload
    scraped: true
    expr: workload_oom_kills_total > 0
  - record: workload:rigvitals_usage:step
    by: node, kind, workload, namespace, user, account, model, figure
    take: sum
    # Only a workload that has held a GPU in the last ten minutes has a model. A process's CPU time can fall without starting again.
    expr: |-
      (
        (
          label_replace(gpu_workload:rigvitals_share:ratio / 3600, "figure", "gpu_hours", "", "")
          or label_replace(
            gpu_workload:rigvitals_share:ratio / 3600 * on (node, uuid, gpu_instance) group_left () gpu:rigvitals_busy:ratio,
            "figure", "gpu_busy_hours", "", ""
          )
          or label_replace(
            gpu_workload:rigvitals_share:ratio / 3600 * on (node, uuid, gpu_instance) group_left () (1 - gpu:rigvitals_busy:ratio),
            "figure", "gpu_idle_hours", "", ""
          )
          or label_replace(
            avg by (node, uuid, kind, workload) (<scraped>
              sum without (container) (irate(workload_gpu_energy_joules_total[5m]) and workload_gpu_energy_joules_total)
            </scraped>)
            * on (node, uuid) group_left (model) topk by (node, uuid) (1, gpu:rigvitals_slices:count) ^ 0,
            "figure", "gpu_energy_joules", "", ""
          )
        )
        * on (node) group_left () node:rigvitals_usage_step:seconds
        or (
          label_replace(
            avg by (node, kind, workload) (<scraped>
              sum without (container, mode) (
                irate(workload_cpu_seconds_total[5m]) and workload_cpu_seconds_total
                unless idelta(workload_cpu_seconds_total{kind="process"}[5m]) < 0
              )
            </scraped>)
            / 3600 * on (node) group_left () node:rigvitals_usage_step:seconds,
            "figure", "cpu_hours", "", ""
          )
          or label_replace(
            workload:rigvitals_usage_kills:count - last_over_time(workload:rigvitals_usage_kills:count[10m] offset 1ms) > 0
            or workload:rigvitals_usage_kills:count unless last_over_time(workload:rigvitals_usage_kills:count[10m] offset 1ms)
            and on (node) node:rigvitals_usage_step:seconds offset 1ms,
            "figure", "oom_kills", "", ""
          )
        )
        * on (node, kind, workload) group_left (model) (
          topk by (node, kind, workload) (1, last_over_time(gpu_workload:rigvitals_share:ratio[10m])) ^ 0
          or on (node, kind, workload) workload:rigvitals_whose:info
        )
      )
      * on (node, kind, workload) group_left (namespace, user, account) workload:rigvitals_whose:info

  # The dashboard reads only these, so that a month by namespace costs the same however many jobs ran.
  - record: row:rigvitals_usage:step
    by: per, namespace, user, account, kind, workload, node, model, figure
    take: sum
    # A process or a container belongs to its node.
    expr: |-
      label_replace(sum by (namespace, figure) (workload:rigvitals_usage:step), "per", "namespace", "", "")
      or label_replace(sum by (user, figure) (workload:rigvitals_usage:step), "per", "user", "", "")
      or label_replace(sum by (account, figure) (workload:rigvitals_usage:step), "per", "account", "", "")
      or label_replace(sum by (node, figure) (workload:rigvitals_usage:step), "per", "node", "", "")
      or label_replace(sum by (model, figure) (workload:rigvitals_usage:step), "per", "model", "", "")
      or label_replace(
        sum by (kind, workload, figure) (workload:rigvitals_usage:step{model!="", kind=~"pod|slurm"})
        or sum by (node, kind, workload, figure) (workload:rigvitals_usage:step{model!="", kind!~"pod|slurm"}),
        "per", "workload", "", ""
      )
  - record: fleet:rigvitals_usage:step
    by: unowned, figure
    take: sum
    expr: |-
      label_replace(sum by (figure) (row:rigvitals_usage:step{per="model"}), "unowned", "false", "", "")
      or label_replace(
        (
          label_replace(gpu:rigvitals_unowned:ratio / 3600, "figure", "gpu_hours", "", "")
          or label_replace(gpu:rigvitals_unowned:ratio / 3600 * gpu:rigvitals_busy:ratio, "figure", "gpu_busy_hours", "", "")
          or label_replace(gpu:rigvitals_unowned:ratio / 3600 * (1 - gpu:rigvitals_busy:ratio), "figure", "gpu_idle_hours", "", "")
          or label_replace(
            avg by (node, uuid) (<scraped>irate(gpu_unowned_energy_joules_total[5m]) and gpu_unowned_energy_joules_total</scraped>),
            "figure", "gpu_energy_joules", "", ""
          )
        )
        * on (node) group_left () node:rigvitals_usage_step:seconds,
        "unowned", "true", "", ""
      )
