# Made from the Helm chart by `make generate`. Do not edit.
groups:
- interval: 30s
  name: rigvitals-gpu-limits
  rules:
  - expr: |-
      min by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          gpu_temperature_margin_celsius
          or gpu_temperature_threshold_celsius{threshold=~"gpu_max|slowdown"} - ignoring (threshold) group_left () gpu_temperature_celsius
          or gpu_temperature_threshold_celsius{threshold="memory_max"} - ignoring (threshold) group_left () gpu_memory_temperature_celsius
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_temperature_headroom_celsius:min
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          max without (reason) (
            rate(gpu_throttled_seconds_total{reason=~"sw_thermal|hw_thermal|hw_power_brake|hw_slowdown"}[5m])
            or avg_over_time(gpu_throttled{reason=~"sw_thermal|hw_thermal|hw_power_brake|hw_slowdown"}[5m])
          )
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_throttled:ratio_5m
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          rate(gpu_energy_joules_total[5m]) or avg_over_time(gpu_power_watts[5m])
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_power_watts:mean_5m
  - expr: |-
      min by (cluster, node) (
        gpu:rigvitals_temperature_headroom_celsius:min
      )
    record: node:rigvitals_temperature_headroom_celsius:min
  - expr: |-
      sum by (cluster) (
        gpu:rigvitals_power_watts:mean_5m
      )
    record: fleet:rigvitals_gpu_power_watts:sum
  - alert: GpuThrottled
    annotations:
      runbook: docs/alerts.md#gputhrottled
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        is slowed by heat or its power supply {{ printf "%.2f" $value | humanizePercentage
        }} of the time
    expr: |-
      last_over_time(gpu:rigvitals_throttled:ratio_5m[2m]) > 0.2
      or (
        max_over_time(gpu:rigvitals_throttled:ratio_5m[15m]) >= 0.05
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuThrottled", alertstate="firing"}
      )
    for: 10m
    labels:
      severity: warning
  - alert: GpuHot
    annotations:
      runbook: docs/alerts.md#gpuhot
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        has {{ $value }} °C left to its own temperature limit
    expr: |-
      last_over_time(gpu:rigvitals_temperature_headroom_celsius:min[2m]) < 3
      or (
        min_over_time(gpu:rigvitals_temperature_headroom_celsius:min[15m]) <= 8
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuHot", alertstate="firing"}
      )
    for: 15m
    labels:
      severity: warning
- interval: 30s
  name: rigvitals-gpu-use
  rules:
  - expr: |-
      group by (cluster, node, gpu, uuid, kind, workload, namespace, pod) (
        label_replace(label_join(
          workload_gpu_allocated == 1 or workload_gpu_memory_bytes > 256 * 2^20
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu_workload:rigvitals_owner:info
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          clamp_max(rate(gpu_busy_seconds_total[5m]) or avg_over_time(gpu_graphics_active_ratio[5m]), 1)
          and gpu_up == 1
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_busy:ratio_5m
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          gpu_workload:rigvitals_owner:info or gpu_memory_used_bytes > bool 2^30
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_allocated:bool
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu:rigvitals_busy:ratio_5m and gpu:rigvitals_allocated:bool == 1
      )
    record: gpu:rigvitals_allocated_busy:ratio_5m
  - expr: |-
      min by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          gpu_memory_exhaustion_seconds
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_memory_exhaustion_seconds:min
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          up{job="rigvitals"} == 1 unless on (cluster, node, instance) rigvitals_collector_up{collector=~"gpu|workloads|kubelet"} == 0
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_sees_owners:bool
  - expr: |-
      group by (cluster, node, gpu, uuid) (
        (
          gpu:rigvitals_allocated:bool == 0
          or gpu_workload:rigvitals_owner:info offset 3m
          and on (cluster, node, gpu, uuid) gpu_workload:rigvitals_owner:info
          unless on (cluster, node, gpu, uuid) (gpu_workload:rigvitals_owner:info offset 3m and gpu_workload:rigvitals_owner:info)
          and on (cluster, node, gpu, uuid) ALERTS{alertname=~"GpuAllocatedIdle|GpuMemoryRunningOut|GpuStarved|GpuStraggler", alertstate="firing"}
        )
        and on (cluster, node) node:rigvitals_sees_owners:bool
      )
    record: gpu:rigvitals_vacated:bool
  - expr: |-
      max by (cluster, node, kind, workload) (
        label_replace(label_join(
          (workload_bottleneck{bound=~"cpu|io|transfer"} or 0 * workload_bottleneck)
          and on (cluster, node, instance, kind, workload) (workload_gpu_allocated or workload_gpu_memory_bytes)
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: workload:rigvitals_starved:bool
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu_workload:rigvitals_owner:info * on (cluster, node, kind, workload) group_left () avg_over_time(workload:rigvitals_starved:bool[10m])
      )
    record: gpu:rigvitals_starved:ratio_10m
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          avg_over_time(gpu_clock_hertz{clock="sm"}[5m]) / gpu_clock_max_hertz{clock="sm"}
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_clock:ratio_5m
  - expr: |-
      max by (cluster, node, gpu, uuid, kind, workload, namespace, pod) (
        gpu_workload:rigvitals_owner:info * on (cluster, node, gpu, uuid) group_left () (gpu:rigvitals_busy:ratio_5m * gpu:rigvitals_clock:ratio_5m)
      )
    record: gpu_workload:rigvitals_pace:ratio_5m
  - expr: |-
      max by (cluster, node, gpu, uuid, kind, workload, namespace, pod) (
        1 - gpu_workload:rigvitals_pace:ratio_5m{kind="slurm"} / on (cluster, workload) group_left ()
          (quantile by (cluster, workload) (0.75, gpu_workload:rigvitals_pace:ratio_5m{kind="slurm"}) > 0.4)
        or 1 - gpu_workload:rigvitals_pace:ratio_5m{kind!="slurm"} / on (cluster, node, kind, workload) group_left ()
          (quantile by (cluster, node, kind, workload) (0.75, gpu_workload:rigvitals_pace:ratio_5m) > 0.4)
      )
    record: gpu_workload:rigvitals_lag:ratio_5m
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu_workload:rigvitals_lag:ratio_5m
      )
    record: gpu:rigvitals_lag:ratio_5m
  - expr: |-
      min by (cluster, node, namespace, pod, owner_kind, owner_name) (
        gpu_workload:rigvitals_pace:ratio_5m{kind="pod"} * on (cluster, namespace, pod) group_left (owner_kind, owner_name)
          topk by (cluster, namespace, pod) (1, kube_pod_owner{owner_is_controller="true", owner_kind!~"DaemonSet|Node"})
      )
    record: pod:rigvitals_pace:ratio_5m
  - expr: |-
      max by (cluster, node, namespace, pod, owner_kind, owner_name) (
        1 - pod:rigvitals_pace:ratio_5m / on (cluster, namespace, owner_kind, owner_name) group_left ()
          (quantile by (cluster, namespace, owner_kind, owner_name) (0.75, pod:rigvitals_pace:ratio_5m) > 0.4)
      )
    record: pod:rigvitals_lag:ratio_5m
  - expr: |-
      max by (cluster, node, namespace, pod) (
        present_over_time(pod:rigvitals_pace:ratio_5m[15m])
        unless on (cluster, node, namespace, pod) gpu_workload:rigvitals_owner:info
        and on (cluster, node) node:rigvitals_sees_owners:bool
      )
    record: pod:rigvitals_ended:bool
  - expr: |-
      sum by (cluster, node) (
        1 - gpu:rigvitals_allocated_busy:ratio_5m or 0 * gpu:rigvitals_allocated:bool
      )
    record: node:rigvitals_gpus_wasted:sum
  - expr: |-
      sum by (cluster, kind, namespace) (
        gpu_workload:rigvitals_owner:info * on (cluster, node, gpu, uuid) group_left ()
          ((1 - gpu:rigvitals_busy:ratio_5m) / count by (cluster, node, gpu, uuid) (gpu_workload:rigvitals_owner:info))
      )
    record: namespace:rigvitals_gpus_wasted:sum
  - expr: |-
      sum by (cluster) (
        gpu:rigvitals_allocated:bool
      )
    record: fleet:rigvitals_gpus_allocated:count
  - expr: |-
      sum by (cluster) (
        gpu:rigvitals_busy:ratio_5m
      )
    record: fleet:rigvitals_gpus_busy:sum
  - expr: |-
      sum by (cluster) (
        node:rigvitals_gpus_wasted:sum
      )
    record: fleet:rigvitals_gpus_wasted:sum
  - alert: GpuMemoryRunningOut
    annotations:
      runbook: docs/alerts.md#gpumemoryrunningout
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        runs out of memory in {{ printf "%.0f" $value | humanizeDuration }}
    expr: |-
      (last_over_time(gpu:rigvitals_memory_exhaustion_seconds:min[2m]) < 1800
      or (
        min_over_time(gpu:rigvitals_memory_exhaustion_seconds:min[15m]) <= 7200
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuMemoryRunningOut", alertstate="firing"}
      ))
      unless on (cluster, node, gpu, uuid) (gpu:rigvitals_vacated:bool and gpu:rigvitals_vacated:bool offset 1m)
    for: 5m
    labels:
      severity: warning
  - alert: GpuAllocatedIdle
    annotations:
      runbook: docs/alerts.md#gpuallocatedidle
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        is allocated but idle
    expr: |-
      (last_over_time(gpu:rigvitals_allocated_busy:ratio_5m[2m]) < 0.02
      or (
        min_over_time(gpu:rigvitals_allocated_busy:ratio_5m[5m]) <= 0.1
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuAllocatedIdle", alertstate="firing"}
      ))
      unless on (cluster, node, gpu, uuid) (gpu:rigvitals_vacated:bool and gpu:rigvitals_vacated:bool offset 1m)
    for: 1h
    labels:
      severity: warning
  - alert: GpuStarved
    annotations:
      runbook: docs/alerts.md#gpustarved
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        waits for the CPU, storage or transfers {{ printf "%.2f" $value | humanizePercentage
        }} of the time
    expr: |-
      (last_over_time(gpu:rigvitals_starved:ratio_10m[2m]) > 0.7
      or (
        max_over_time(gpu:rigvitals_starved:ratio_10m[15m]) >= 0.3
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuStarved", alertstate="firing"}
      ))
      unless on (cluster, node, gpu, uuid) (gpu:rigvitals_vacated:bool and gpu:rigvitals_vacated:bool offset 1m)
    for: 30m
    labels:
      severity: warning
  - alert: GpuStraggler
    annotations:
      runbook: docs/alerts.md#gpustraggler
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        is {{ printf "%.2f" $value | humanizePercentage }} behind the workload's other
        GPUs
    expr: |-
      (last_over_time(gpu:rigvitals_lag:ratio_5m[2m]) > 0.15
      or (
        max_over_time(gpu:rigvitals_lag:ratio_5m[15m]) >= 0.08
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuStraggler", alertstate="firing"}
      ))
      unless on (cluster, node, gpu, uuid) (gpu:rigvitals_vacated:bool and gpu:rigvitals_vacated:bool offset 1m)
    for: 20m
    labels:
      severity: warning
  - alert: PodStraggler
    annotations:
      runbook: docs/alerts.md#podstraggler
      summary: A GPU of pod {{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node
        }}{{ with $labels.cluster }} in cluster {{ . }}{{ end }} is {{ printf "%.2f"
        $value | humanizePercentage }} behind the other pods of {{ $labels.owner_kind
        }} {{ $labels.owner_name }}
    expr: |-
      (last_over_time(pod:rigvitals_lag:ratio_5m[2m]) > 0.15
      or (
        max_over_time(pod:rigvitals_lag:ratio_5m[15m]) >= 0.08
        and on (cluster, node, namespace, pod, owner_kind, owner_name) ALERTS{alertname="PodStraggler", alertstate="firing"}
      ))
      unless on (cluster, node, namespace, pod) (pod:rigvitals_ended:bool and pod:rigvitals_ended:bool offset 1m)
    for: 25m
    labels:
      severity: warning
- interval: 30s
  name: rigvitals-health
  rules:
  - expr: |-
      min by (cluster, node) (
        label_replace(label_join(
          1 - up{job="rigvitals"}
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_down:bool
  - expr: |-
      min by (cluster) (
        node:rigvitals_down:bool
        or 1 + (min_over_time(fleet:rigvitals_absent:bool{cluster!=""}[7d]) == 0)
        or absent(node:rigvitals_down:bool or min_over_time(fleet:rigvitals_absent:bool{cluster!=""}[7d]) == 0)
      )
    record: fleet:rigvitals_absent:bool
  - expr: |-
      max by (cluster, node, collector) (
        label_replace(label_join(
          1 + (rigvitals_collector_up == 0)
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: collector:rigvitals_down:bool
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          rigvitals_gpu_released
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_gpu_released:bool
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          count by (cluster, node, instance) (gpu_up)
          or 0 * rigvitals_collector_up{collector="gpu"} unless on (cluster, node, instance) rigvitals_gpu_released == 1
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_gpus:count
  - expr: |-
      max by (cluster, node) (
        node:rigvitals_gpus:count unless node:rigvitals_gpus:count <= max_over_time(node:rigvitals_gpus:hourly[1h])
      )
    record: node:rigvitals_gpus:hourly
  - expr: |-
      max by (cluster, node) (
        (
          label_replace(
            last_over_time(node:rigvitals_gpus_expected:count[1h]) <= max_over_time(node:rigvitals_gpus:hourly[7d])
            or max_over_time(node:rigvitals_gpus:hourly[7d]) < last_over_time(node:rigvitals_gpus_expected:count[1h]),
            "held", "1", "", ""
          )
          or max_over_time(node:rigvitals_gpus:count[1d])
        )
        and on (cluster, node) (
          node:rigvitals_down:bool or node:rigvitals_gpus:count
          or (present_over_time(node:rigvitals_down:bool[6h]) or present_over_time(node:rigvitals_gpus:count[6h]))
          unless on (cluster, node) (
            present_over_time(kube_node_info[1h]) and on (cluster) kube_node_info unless on (cluster, node) present_over_time(kube_node_info[10m])
          )
        )
      )
    record: node:rigvitals_gpus_expected:count
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          gpu_up
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_up:bool
  - expr: |-
      group by (cluster, node) (
        node:rigvitals_gpus_expected:count > 0 unless on (cluster, node) gpu:rigvitals_up:bool
      )
    record: node:rigvitals_gpus_unwatched:bool
  - expr: |-
      max by (cluster, node) (
        node:rigvitals_gpus_expected:count - node:rigvitals_gpus:count
        or label_replace(
          last_over_time(node:rigvitals_gpus_missing:count[1h]) > 0 and on (cluster, node) node:rigvitals_gpus_unwatched:bool
          and on (cluster, node) present_over_time(ALERTS{alertname="GpuMissing", alertstate="firing"}[1h]),
          "held", "1", "", ""
        )
        or 0 * (last_over_time(node:rigvitals_gpus_missing:count[1h]) > 0) unless on (cluster, node) node:rigvitals_gpus_unwatched:bool
      )
    record: node:rigvitals_gpus_missing:count
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        1 + 0 * gpu:rigvitals_up:bool
        or (
          last_over_time(gpu:rigvitals_expected:bool[1h]) == 1
          and on (cluster, node) (node:rigvitals_gpus_missing:count > 0 or node:rigvitals_gpus_unwatched:bool)
          or last_over_time(gpu:rigvitals_expected:bool[1h]) == 1 and on (cluster, node, gpu) gpu:rigvitals_up:bool{uuid=""}
        ) unless on (cluster, node, uuid) gpu:rigvitals_up:bool
        or 0 * (last_over_time(gpu:rigvitals_expected:bool[1h]) == 1)
      )
    record: gpu:rigvitals_expected:bool
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu:rigvitals_expected:bool == 1 unless gpu:rigvitals_up:bool == 1
      )
    record: gpu:rigvitals_unread:bool
  - expr: |-
      group by (cluster, node, gpu, uuid) (
        topk by (cluster, node, gpu) (1, gpu:rigvitals_unread:bool{uuid!=""} and on (cluster, node, gpu) gpu:rigvitals_up:bool{uuid=""})
        or on (cluster, node, gpu) gpu:rigvitals_up:bool{uuid=""}
      )
    record: gpu:rigvitals_nameless:info
  - expr: |-
      group by (cluster, node, gpu, uuid) (
        label_replace(label_join(
          gpu_up == 0 unless on (cluster, node, instance) rigvitals_collector_up{collector="gpu"} == 0
          or gpu_up == 0 and on (cluster, node, instance, gpu) gpu_problem{reason=~"lost|unresponsive"}
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_blamed:bool
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu:rigvitals_blamed:bool{uuid!=""}
        or gpu:rigvitals_nameless:info and on (cluster, node, gpu) gpu:rigvitals_blamed:bool{uuid=""}
        or 0 * (gpu:rigvitals_up:bool{uuid!=""} or gpu:rigvitals_nameless:info)
        or label_replace(
          last_over_time(gpu:rigvitals_lost:bool[1h]) > 0 and on (cluster, node, gpu, uuid) gpu:rigvitals_unread:bool
          and on (cluster, node, gpu, uuid) present_over_time(ALERTS{alertname="GpuLost", alertstate="firing"}[1h]),
          "held", "1", "", ""
        )
        or 0 * (last_over_time(gpu:rigvitals_lost:bool[1h]) > 0) unless on (cluster, node, gpu, uuid) gpu:rigvitals_unread:bool
      )
    record: gpu:rigvitals_lost:bool
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          1 - rigvitals_collector_up{collector="gpu"} and on (cluster, node, instance) gpu_up
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        or label_replace(
          last_over_time(node:rigvitals_driver_down:bool[1h]) > 0 and on (cluster, node) node:rigvitals_gpus_unwatched:bool
          and on (cluster, node) present_over_time(ALERTS{alertname="GpuDriverDown", alertstate="firing"}[1h]),
          "held", "1", "", ""
        )
        or 0 * (last_over_time(node:rigvitals_driver_down:bool[1h]) > 0) unless on (cluster, node) node:rigvitals_gpus_unwatched:bool
      )
    record: node:rigvitals_driver_down:bool
  - expr: |-
      max by (cluster, node, gpu, uuid, reason, action) (
        label_replace(label_join(
          gpu_problem
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu_reason:rigvitals_problem:info
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu_reason:rigvitals_problem:info{action=~"reset|reboot", uuid!=""}
        or gpu:rigvitals_nameless:info and on (cluster, node, gpu) gpu_reason:rigvitals_problem:info{action=~"reset|reboot", uuid=""}
        or label_replace(
          last_over_time(gpu:rigvitals_needs_reset:bool[1h]) > 0 and on (cluster, node, gpu, uuid) gpu:rigvitals_unread:bool
          and on (cluster, node, gpu, uuid) present_over_time(ALERTS{alertname="GpuNeedsReset", alertstate="firing"}[1h]),
          "held", "1", "", ""
        )
        or 0 * (last_over_time(gpu:rigvitals_needs_reset:bool[1h]) > 0) unless on (cluster, node, gpu, uuid) gpu:rigvitals_unread:bool
      )
    record: gpu:rigvitals_needs_reset:bool
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu_reason:rigvitals_problem:info{action="replace"}
        or label_replace(
          last_over_time(gpu:rigvitals_needs_replacement:bool[1h]) > 0 and on (cluster, node, gpu, uuid) gpu:rigvitals_unread:bool
          and on (cluster, node, gpu, uuid) present_over_time(ALERTS{alertname="GpuNeedsReplacement", alertstate="firing"}[1h]),
          "held", "1", "", ""
        )
        or 0 * (last_over_time(gpu:rigvitals_needs_replacement:bool[1h]) > 0) unless on (cluster, node, gpu, uuid) gpu:rigvitals_unread:bool
      )
    record: gpu:rigvitals_needs_replacement:bool
  - expr: |-
      max by (cluster, node, gpu, uuid, xid) (
        label_replace(gpu_reason:rigvitals_problem:info{reason=~"xid_.+", action!="none"}, "xid", "$1", "reason", "xid_(.+)")
      )
    record: gpu_xid:rigvitals_fault:bool
  - expr: |-
      max by (cluster, node, gpu, uuid, xid) (
        label_replace(gpu_reason:rigvitals_problem:info{reason=~"xid_.+", reason!~"xid_(14|37|38|44|63|66|67|92|93|10[678]|121|137|141|15[2347]|16[01])", action="none"}, "xid", "$1", "reason", "xid_(.+)")
      )
    record: gpu_xid:rigvitals_application_fault:bool
  - expr: |-
      max by (cluster, node, gpu, uuid, reason) (
        gpu_reason:rigvitals_problem:info{reason=~"pcie_width_degraded|pcie_generation_degraded|nvlink_down|fabric_failed|fabric_degraded"}
      )
    record: gpu_reason:rigvitals_link_degraded:bool
  - expr: |-
      max by (cluster, node, gpu, uuid) (
        gpu:rigvitals_needs_reset:bool == 1 or gpu:rigvitals_needs_replacement:bool == 1 or gpu:rigvitals_lost:bool == 1
        or gpu_reason:rigvitals_problem:info{action="repair"}
      )
    record: gpu:rigvitals_broken:bool
  - expr: |-
      max by (cluster, node, component, device, reason, action) (
        label_replace(label_join(
          rigvitals_node_problem{action!="none"}
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: device_reason:rigvitals_problem:info
  - expr: |-
      max by (cluster, node, component) (
        device_reason:rigvitals_problem:info{component!="gpu", action!="watch"}
        or device_reason:rigvitals_problem:info{action="repair"} or device_reason:rigvitals_problem:info{reason="missing"}
      )
    record: component:rigvitals_needs_repair:bool
  - expr: |-
      max by (cluster, node, component, device, reason) (
        device_reason:rigvitals_problem:info{component!="gpu", action="watch"}
        or device_reason:rigvitals_problem:info{component="gpu", reason=~"pcie_width_degraded|nvlink_down"}
        unless on (cluster, node, reason) gpu_reason:rigvitals_link_degraded:bool
      )
    record: device_reason:rigvitals_degraded:bool
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          1 - rigvitals_node_healthy
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_unhealthy:bool
  - expr: |-
      group by (cluster, node, kind, workload) (
        label_replace(label_join(
          (
            workload_memory_bytes or workload_gpu_allocated or workload_gpu_memory_bytes
            or workload_info{kind="pod"} unless on (cluster, node, instance, workload) present_over_time(workload_gpu_allocated[5m])
          )
          and on (cluster, kind, workload) (
            present_over_time(workload_gpu_allocated[5m]) or present_over_time(workload_gpu_memory_bytes[5m])
            or present_over_time(workload:rigvitals_beside_broken_gpu:info[1h])
          )
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        and on (cluster, node) present_over_time(gpu:rigvitals_broken:bool[10m])
      )
    record: workload:rigvitals_beside_broken_gpu:info
  - expr: |-
      group by (cluster, node, kind, workload) (
        present_over_time(workload:rigvitals_beside_broken_gpu:info[1h])
        unless workload:rigvitals_beside_broken_gpu:info
        and on (cluster, node) label_replace(label_join(up{job="rigvitals"} == 1 unless on (cluster, node, instance) rigvitals_collector_up{collector="workloads"} == 0, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        or count by (cluster, node, kind, workload) (group by (cluster, node, kind, workload, uid) (label_replace(label_join(
          present_over_time(workload_info{kind="pod", uid!=""}[5m]) and on (cluster, workload) workload:rigvitals_beside_broken_gpu:info
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*"))) > 1
      )
    record: workload:rigvitals_left_broken_gpu:bool
  - expr: |-
      max by (cluster, node, gpu, uuid, kind, workload, namespace, pod) (
        label_replace(label_join(workload_gpu_allocated == 1 or 1 + 0 * (workload_gpu_memory_bytes > 256 * 2^20), "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        and on (cluster, node, gpu, uuid) gpu:rigvitals_broken:bool
        or (
          last_over_time(gpu_workload:rigvitals_on_broken_gpu:bool[1h]) == 1
          or label_replace(label_join(
            present_over_time(workload_gpu_allocated[5m]) or 1 + 0 * (last_over_time(workload_gpu_memory_bytes[5m]) > 256 * 2^20)
          , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
          and on (cluster, node, kind, workload) workload:rigvitals_beside_broken_gpu:info
          and on (cluster, node, gpu, uuid) gpu:rigvitals_broken:bool
          unless on (cluster, node, kind, workload) workload:rigvitals_left_broken_gpu:bool
        )
        and on (cluster, node, gpu, uuid) gpu:rigvitals_unread:bool
        and on (cluster, node) present_over_time(node:rigvitals_gpus:count[1h])
        unless on (cluster, node, kind, workload) (workload:rigvitals_left_broken_gpu:bool and workload:rigvitals_left_broken_gpu:bool offset 1m)
        or 0 * (last_over_time(gpu_workload:rigvitals_on_broken_gpu:bool[1h]) == 1)
      )
    record: gpu_workload:rigvitals_on_broken_gpu:bool
  - expr: |-
      sum by (cluster, node) (
        gpu:rigvitals_broken:bool or gpu:rigvitals_lost:bool
      )
    record: node:rigvitals_gpus_unhealthy:count
  - expr: |-
      sum by (cluster) (
        node:rigvitals_gpus:count
      )
    record: fleet:rigvitals_gpus:count
  - expr: |-
      sum by (cluster) (
        node:rigvitals_gpus_unhealthy:count
      )
    record: fleet:rigvitals_gpus_unhealthy:count
  - alert: RigvitalsAbsent
    annotations:
      runbook: docs/alerts.md#rigvitalsabsent
      summary: No rigvitals exporter{{ with $labels.cluster }} in cluster {{ . }}{{
        end }} answers, so no GPU is watched
    expr: |-
      last_over_time(fleet:rigvitals_absent:bool[2m]) > 0
      or (
        max_over_time(fleet:rigvitals_absent:bool[5m]) > 0
        and on (cluster) ALERTS{alertname="RigvitalsAbsent", alertstate="firing"}
      )
    for: 15m
    labels:
      severity: warning
  - alert: RigvitalsDown
    annotations:
      runbook: docs/alerts.md#rigvitalsdown
      summary: rigvitals on {{ $labels.node }}{{ with $labels.cluster }} in cluster
        {{ . }}{{ end }} does not answer
    expr: |-
      last_over_time(node:rigvitals_down:bool[2m]) > 0
      or (
        max_over_time(node:rigvitals_down:bool[5m]) > 0
        and on (cluster, node) ALERTS{alertname="RigvitalsDown", alertstate="firing"}
      )
    for: 5m
    labels:
      severity: warning
  - alert: RigvitalsCollectorDown
    annotations:
      runbook: docs/alerts.md#rigvitalscollectordown
      summary: The {{ $labels.collector }} collector on {{ $labels.node }}{{ with
        $labels.cluster }} in cluster {{ . }}{{ end }} fails
    expr: |-
      last_over_time(collector:rigvitals_down:bool[2m]) > 0
      or (
        max_over_time(collector:rigvitals_down:bool[5m]) > 0
        and on (cluster, node, collector) ALERTS{alertname="RigvitalsCollectorDown", alertstate="firing"}
      )
    for: 15m
    labels:
      severity: warning
  - alert: RigvitalsGpuReleased
    annotations:
      runbook: docs/alerts.md#rigvitalsgpureleased
      summary: rigvitals on {{ $labels.node }}{{ with $labels.cluster }} in cluster
        {{ . }}{{ end }} has let go of the driver and watches no GPU
    expr: |-
      last_over_time(node:rigvitals_gpu_released:bool[2m]) > 0
      or (
        max_over_time(node:rigvitals_gpu_released:bool[5m]) > 0
        and on (cluster, node) ALERTS{alertname="RigvitalsGpuReleased", alertstate="firing"}
      )
    for: 1h
    labels:
      severity: warning
  - alert: GpuLost
    annotations:
      runbook: docs/alerts.md#gpulost
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        is lost or does not answer
    expr: |-
      last_over_time(gpu:rigvitals_lost:bool[2m]) > 0
      or (
        max_over_time(gpu:rigvitals_lost:bool[7m]) > 0
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuLost", alertstate="firing"}
      )
    for: 1m
    labels:
      severity: critical
  - alert: GpuNeedsReplacement
    annotations:
      runbook: docs/alerts.md#gpuneedsreplacement
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        must be replaced{{ with printf "gpu_reason:rigvitals_problem:info{cluster=%q,node=%q,gpu=%q,uuid=~%q,action=~'reset|reboot|repair|replace'}"
        $labels.cluster $labels.node $labels.gpu (printf "%s|" $labels.uuid) | query
        }}:{{ range $i, $p := sortByLabel "reason" . }}{{ if $i }},{{ end }} {{ $p.Labels.reason
        }} ({{ $p.Labels.action }}){{ end }}{{ end }}
    expr: |-
      last_over_time(gpu:rigvitals_needs_replacement:bool[2m]) > 0
      or (
        max_over_time(gpu:rigvitals_needs_replacement:bool[5m]) > 0
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuNeedsReplacement", alertstate="firing"}
      )
    for: 2m
    labels:
      severity: critical
  - alert: GpuNeedsReset
    annotations:
      runbook: docs/alerts.md#gpuneedsreset
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        needs a reset or a reboot{{ with printf "gpu_reason:rigvitals_problem:info{cluster=%q,node=%q,gpu=%q,uuid=~%q,action=~'reset|reboot|repair|replace'}"
        $labels.cluster $labels.node $labels.gpu (printf "%s|" $labels.uuid) | query
        }}:{{ range $i, $p := sortByLabel "reason" . }}{{ if $i }},{{ end }} {{ $p.Labels.reason
        }} ({{ $p.Labels.action }}){{ end }}{{ end }}
    expr: |-
      last_over_time(gpu:rigvitals_needs_reset:bool[2m]) > 0
      or (
        max_over_time(gpu:rigvitals_needs_reset:bool[5m]) > 0
        and on (cluster, node, gpu, uuid) ALERTS{alertname="GpuNeedsReset", alertstate="firing"}
      )
    for: 3m
    labels:
      severity: critical
  - alert: GpuDriverDown
    annotations:
      runbook: docs/alerts.md#gpudriverdown
      summary: The GPU driver on {{ $labels.node }}{{ with $labels.cluster }} in cluster
        {{ . }}{{ end }} has stopped working
    expr: |-
      last_over_time(node:rigvitals_driver_down:bool[2m]) > 0
      or (
        max_over_time(node:rigvitals_driver_down:bool[5m]) > 0
        and on (cluster, node) ALERTS{alertname="GpuDriverDown", alertstate="firing"}
      )
    for: 4m
    labels:
      severity: critical
  - alert: GpuMissing
    annotations:
      runbook: docs/alerts.md#gpumissing
      summary: '{{ $labels.node }}{{ with $labels.cluster }} in cluster {{ . }}{{
        end }} lacks {{ $value }} of the GPUs that it had'
    expr: |-
      last_over_time(node:rigvitals_gpus_missing:count[2m]) > 0
      or (
        max_over_time(node:rigvitals_gpus_missing:count[5m]) > 0
        and on (cluster, node) ALERTS{alertname="GpuMissing", alertstate="firing"}
      )
    for: 10m
    labels:
      severity: critical
  - alert: NodeNeedsRepair
    annotations:
      runbook: docs/alerts.md#nodeneedsrepair
      summary: '{{ $labels.node }}{{ with $labels.cluster }} in cluster {{ . }}{{
        end }} has a fault ({{ $labels.component }}){{ with printf "device_reason:rigvitals_problem:info{cluster=%q,node=%q,component=%q,action!=''watch''}"
        $labels.cluster $labels.node $labels.component | query }}:{{ range $i, $p
        := sortByLabel "device" . }}{{ if $i }},{{ end }}{{ with $p.Labels.device
        }} {{ . }}{{ end }} {{ $p.Labels.reason }} ({{ $p.Labels.action }}){{ end
        }}{{ end }}'
    expr: |-
      last_over_time(component:rigvitals_needs_repair:bool[2m]) > 0
      or (
        max_over_time(component:rigvitals_needs_repair:bool[5m]) > 0
        and on (cluster, node, component) ALERTS{alertname="NodeNeedsRepair", alertstate="firing"}
      )
    for: 5m
    labels:
      severity: critical
  - alert: NodeDegraded
    annotations:
      runbook: docs/alerts.md#nodedegraded
      summary: '{{ $labels.component }} {{ $labels.device }} on {{ $labels.node }}{{
        with $labels.cluster }} in cluster {{ . }}{{ end }} needs watching: {{ $labels.reason
        }}'
    expr: |-
      last_over_time(device_reason:rigvitals_degraded:bool[2m]) > 0
      or (
        max_over_time(device_reason:rigvitals_degraded:bool[30m]) > 0
        and on (cluster, node, component, device, reason) ALERTS{alertname="NodeDegraded", alertstate="firing"}
      )
    for: 10m
    labels:
      severity: warning
  - alert: GpuXid
    annotations:
      runbook: docs/alerts.md#gpuxid
      summary: GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        reported XID {{ $labels.xid }}
    expr: |-
      last_over_time(gpu_xid:rigvitals_fault:bool[2m]) > 0
      or (
        max_over_time(gpu_xid:rigvitals_fault:bool[5m]) > 0
        and on (cluster, node, gpu, uuid, xid) ALERTS{alertname="GpuXid", alertstate="firing"}
      )
    for: 5m
    labels:
      severity: warning
  - alert: GpuApplicationXid
    annotations:
      runbook: docs/alerts.md#gpuapplicationxid
      summary: A program on GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        failed with XID {{ $labels.xid }}
    expr: |-
      last_over_time(gpu_xid:rigvitals_application_fault:bool[2m]) > 0
      or (
        max_over_time(gpu_xid:rigvitals_application_fault:bool[5m]) > 0
        and on (cluster, node, gpu, uuid, xid) ALERTS{alertname="GpuApplicationXid", alertstate="firing"}
      )
    for: 0s
    labels:
      severity: info
  - alert: GpuLinkDegraded
    annotations:
      runbook: docs/alerts.md#gpulinkdegraded
      summary: 'GPU {{ $labels.gpu }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }})
        has a degraded link: {{ $labels.reason }}'
    expr: |-
      last_over_time(gpu_reason:rigvitals_link_degraded:bool[2m]) > 0
      or (
        max_over_time(gpu_reason:rigvitals_link_degraded:bool[30m]) > 0
        and on (cluster, node, gpu, uuid, reason) ALERTS{alertname="GpuLinkDegraded", alertstate="firing"}
      )
    for: 10m
    labels:
      severity: warning
  - alert: WorkloadOnBrokenGpu
    annotations:
      runbook: docs/alerts.md#workloadonbrokengpu
      summary: '{{ $labels.kind }} {{ $labels.workload }}{{ with $labels.container
        }} (container {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} is on GPU {{ $labels.gpu }}, which is broken{{
        with printf "gpu_reason:rigvitals_problem:info{cluster=%q,node=%q,gpu=%q,uuid=~%q,action=~''reset|reboot|repair|replace''}"
        $labels.cluster $labels.node $labels.gpu (printf "%s|" $labels.uuid) | query
        }}:{{ range $i, $p := sortByLabel "reason" . }}{{ if $i }},{{ end }} {{ $p.Labels.reason
        }} ({{ $p.Labels.action }}){{ end }}{{ end }}'
    expr: |-
      (last_over_time(gpu_workload:rigvitals_on_broken_gpu:bool[2m]) > 0
      or (
        max_over_time(gpu_workload:rigvitals_on_broken_gpu:bool[5m]) > 0
        and on (cluster, node, gpu, uuid, kind, workload, namespace, pod) ALERTS{alertname="WorkloadOnBrokenGpu", alertstate="firing"}
      ))
      unless on (cluster, node, kind, workload) (workload:rigvitals_left_broken_gpu:bool and workload:rigvitals_left_broken_gpu:bool offset 1m)
    for: 2m
    labels:
      severity: warning
- interval: 30s
  name: rigvitals-hosts
  rules:
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          1 - node_memory_MemAvailable_bytes{job="rigvitals"} / (
            node_memory_MemTotal_bytes{job="rigvitals"} - (
              node_memory_Hugetlb_bytes{job="rigvitals"}
              or node_memory_HugePages_Total{job="rigvitals"} * node_memory_Hugepagesize_bytes{job="rigvitals"}
            ) >= node_memory_MemAvailable_bytes{job="rigvitals"}
            or node_memory_MemTotal_bytes{job="rigvitals"}
          )
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_memory_used:ratio
  - expr: |-
      min by (cluster, node) (
        label_replace(label_join(rigvitals_memory_exhaustion_seconds, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        unless on (cluster, node) node:rigvitals_memory_used:ratio < 0.6
      )
    record: node:rigvitals_memory_exhaustion_seconds:min
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          increase(node_vmstat_oom_kill{job="rigvitals"}[10m])
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_oom_kills:increase_10m
  - expr: |-
      max by (cluster, node, mountpoint) (
        label_replace(label_join(
          (
            1 - node_filesystem_avail_bytes{job="rigvitals"} / (node_filesystem_size_bytes{job="rigvitals"} > 0)
            or label_replace(1 - node_filesystem_files_free{job="rigvitals"} / (node_filesystem_files{job="rigvitals"} > 0), "of", "inodes", "", "")
          )
          and ignoring (of) node_filesystem_readonly{job="rigvitals"} == 0
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: filesystem:rigvitals_used:ratio
  - expr: |-
      min by (cluster, node, mountpoint) (
        label_replace(label_join(
          node_filesystem_avail_bytes{job="rigvitals"} / (-deriv(node_filesystem_avail_bytes{job="rigvitals"}[1h]) > 0)
          and node_filesystem_avail_bytes{job="rigvitals"} < 0.4 * node_filesystem_size_bytes{job="rigvitals"}
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: filesystem:rigvitals_exhaustion_seconds:min
  - expr: |-
      max by (cluster, node, signal, gpu, uuid) (
        label_replace(label_join(
          increase(rigvitals_anomalies_total[10m]) > 0
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: signal:rigvitals_anomalies:increase_10m
  - alert: HostMemoryHigh
    annotations:
      runbook: docs/alerts.md#hostmemoryhigh
      summary: '{{ $labels.node }}{{ with $labels.cluster }} in cluster {{ . }}{{
        end }} uses {{ printf "%.2f" $value | humanizePercentage }} of its memory'
    expr: |-
      last_over_time(node:rigvitals_memory_used:ratio[2m]) > 0.9
      or (
        max_over_time(node:rigvitals_memory_used:ratio[5m]) >= 0.8
        and on (cluster, node) ALERTS{alertname="HostMemoryHigh", alertstate="firing"}
      )
    for: 5m
    labels:
      severity: warning
  - alert: HostMemoryRunningOut
    annotations:
      runbook: docs/alerts.md#hostmemoryrunningout
      summary: '{{ $labels.node }}{{ with $labels.cluster }} in cluster {{ . }}{{
        end }} runs out of memory in {{ printf "%.0f" $value | humanizeDuration }}'
    expr: |-
      last_over_time(node:rigvitals_memory_exhaustion_seconds:min[2m]) < 1800
      or (
        min_over_time(node:rigvitals_memory_exhaustion_seconds:min[15m]) <= 7200
        and on (cluster, node) ALERTS{alertname="HostMemoryRunningOut", alertstate="firing"}
      )
    for: 5m
    labels:
      severity: critical
  - alert: HostOomKilled
    annotations:
      runbook: docs/alerts.md#hostoomkilled
      summary: The kernel on {{ $labels.node }}{{ with $labels.cluster }} in cluster
        {{ . }}{{ end }} killed a process for memory
    expr: |-
      last_over_time(node:rigvitals_oom_kills:increase_10m[2m]) > 0
      or (
        max_over_time(node:rigvitals_oom_kills:increase_10m[5m]) > 0
        and on (cluster, node) ALERTS{alertname="HostOomKilled", alertstate="firing"}
      )
    for: 2m
    labels:
      severity: warning
  - alert: HostDiskAlmostFull
    annotations:
      runbook: docs/alerts.md#hostdiskalmostfull
      summary: '{{ $labels.mountpoint }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} has used {{ printf "%.2f" $value | humanizePercentage
        }} of its space or inodes'
    expr: |-
      last_over_time(filesystem:rigvitals_used:ratio[2m]) > 0.9
      or (
        max_over_time(filesystem:rigvitals_used:ratio[5m]) >= 0.85
        and on (cluster, node, mountpoint) ALERTS{alertname="HostDiskAlmostFull", alertstate="firing"}
      )
    for: 10m
    labels:
      severity: warning
  - alert: HostDiskFilling
    annotations:
      runbook: docs/alerts.md#hostdiskfilling
      summary: '{{ $labels.mountpoint }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} is full in {{ printf "%.0f" $value | humanizeDuration
        }}'
    expr: |-
      last_over_time(filesystem:rigvitals_exhaustion_seconds:min[2m]) < 14400
      or (
        min_over_time(filesystem:rigvitals_exhaustion_seconds:min[1h]) <= 43200
        and on (cluster, node, mountpoint) ALERTS{alertname="HostDiskFilling", alertstate="firing"}
      )
    for: 30m
    labels:
      severity: warning
  - alert: RigvitalsAnomaly
    annotations:
      runbook: docs/alerts.md#rigvitalsanomaly
      summary: '{{ $labels.signal }} of {{ if $labels.gpu }}GPU {{ $labels.gpu }}
        on {{ $labels.node }}{{ with $labels.cluster }} in cluster {{ . }}{{ end }}
        ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
        $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
        range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind
        }} {{ $owner.Labels.workload }}{{ end }}{{ else }}no known owner{{ end }}){{
        else }}{{ $labels.node }}{{ with $labels.cluster }} in cluster {{ . }}{{ end
        }}{{ end }} is in a state not seen before'
    expr: |-
      last_over_time(signal:rigvitals_anomalies:increase_10m[2m]) > 0
      or (
        max_over_time(signal:rigvitals_anomalies:increase_10m[5m]) > 0
        and on (cluster, node, signal, gpu, uuid) ALERTS{alertname="RigvitalsAnomaly", alertstate="firing"}
      )
    for: 0s
    labels:
      severity: info
- interval: 30s
  name: rigvitals-usage
  rules:
  - expr: |-
      max by (cluster) (
        time() + 0 * up{job="rigvitals"}
      )
    record: fleet:rigvitals_usage_clock:time
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(up{job="rigvitals"} == 1 unless on (cluster, node, instance) rigvitals_collector_up{collector="workloads"} == 0, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        * on (cluster) group_left () (fleet:rigvitals_usage_clock:time - last_over_time(fleet:rigvitals_usage_clock:time[150s] offset 1ms))
      )
    record: node:rigvitals_usage_step:seconds
  - expr: |-
      max by (cluster, node, uuid, model) (
        label_replace(label_join(
          label_replace(
            4 * gpu_info{uuid!="", name=~".*\\b(A30|RTX PRO 6000)\\b.*"}
            or 2 * gpu_info{uuid!="", name=~".*\\bRTX PRO (5000|4500)\\b.*"}
            or 7 * gpu_info{uuid!="", name!=""},
            "model", "$1", "name", "(.*)"
          )
          or on (cluster, node, uuid) label_replace(7 + 0 * gpu_up{uuid!=""}, "model", "unknown", "", "")
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_slices:count
  - expr: |-
      max by (cluster, node, uuid, gpu_instance) (
        label_replace(label_join(
          7 * gpu_mig_info{profile=~".*7g[.].*"} or 4 * gpu_mig_info{profile=~".*4g[.].*"}
          or 3 * gpu_mig_info{profile=~".*3g[.].*"} or 2 * gpu_mig_info{profile=~".*2g[.].*"} or gpu_mig_info
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        / on (cluster, node, uuid) group_left () max by (cluster, node, uuid) (gpu:rigvitals_slices:count)
      )
    record: mig:rigvitals_size:ratio
  - expr: |-
      group by (cluster, node, uuid, gpu_instance, kind, workload) (
        label_replace(label_join(
          workload_gpu_mig_info and on (cluster, node, uuid, kind, workload) (workload_gpu_allocated == 1 or workload_gpu_memory_bytes > 256 * 2^20)
          or on (cluster, node, uuid, kind, workload) (workload_gpu_allocated == 1 or workload_gpu_memory_bytes > 256 * 2^20)
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu_workload:rigvitals_holder:info
  - expr: |-
      max by (cluster, node, uuid, gpu_instance, kind, workload, model) (
        (
          gpu_workload:rigvitals_holder:info / on (cluster, node, uuid) group_left () count by (cluster, node, uuid) (gpu_workload:rigvitals_holder:info)
          unless on (cluster, node, uuid) mig:rigvitals_size:ratio
          or gpu_workload:rigvitals_holder:info{gpu_instance!=""} * on (cluster, node, uuid, gpu_instance) group_left ()
            (mig:rigvitals_size:ratio / count by (cluster, node, uuid, gpu_instance) (gpu_workload:rigvitals_holder:info{gpu_instance!=""}))
          or gpu_workload:rigvitals_holder:info{gpu_instance=""} * on (cluster, node, uuid) group_left () (
            sum by (cluster, node, uuid) (mig:rigvitals_size:ratio unless on (cluster, node, uuid, gpu_instance) gpu_workload:rigvitals_holder:info{gpu_instance!=""})
            / (
              count by (cluster, node, uuid) (mig:rigvitals_size:ratio unless on (cluster, node, uuid, gpu_instance) gpu_workload:rigvitals_holder:info{gpu_instance!=""})
              > count by (cluster, node, uuid) (gpu_workload:rigvitals_holder:info{gpu_instance=""})
              or count by (cluster, node, uuid) (gpu_workload:rigvitals_holder:info{gpu_instance=""})
            )
          )
        )
        * on (cluster, node, uuid) group_left (model) topk by (cluster, node, uuid) (1, gpu:rigvitals_slices:count) ^ 0
      )
    record: gpu_workload:rigvitals_share:ratio
  - expr: |-
      max by (cluster, node, uuid, gpu_instance) (
        gpu:rigvitals_slices:count ^ 0 unless on (cluster, node, uuid) gpu_workload:rigvitals_share:ratio
        or label_replace(1 - sum by (cluster, node, uuid) (gpu_workload:rigvitals_share:ratio) > 1e-9, "gpu_instance", "rest", "", "")
      )
    record: gpu:rigvitals_unowned:ratio
  - expr: |-
      group by (cluster, node, kind, workload, namespace, user, account) (
        topk by (cluster, node, kind, workload) (1,
          group by (cluster, node, kind, workload, namespace) (label_replace(label_join(workload_info{kind="pod"}, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*"))
          or group by (cluster, node, kind, workload, user, account) (label_replace(label_join(workload_info{kind!~"pod|slurm"}, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*"))
          or group by (cluster, node, kind, workload) (label_replace(label_join(workload_info{kind="slurm"}, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*"))
          * on (cluster, workload) group_left (user, account) topk by (cluster, workload) (1,
            3 * workload_info{kind="slurm", account!=""} or 2 * workload_info{kind="slurm", user!=""} or workload_info{kind="slurm"}
          )
        )
        or on (cluster, node, kind, workload) gpu_workload:rigvitals_holder:info
      )
    record: workload:rigvitals_whose:info
  - expr: |-
      avg by (cluster, node, uuid, gpu_instance) (
        label_replace(label_join(
          clamp_max(
            irate(gpu_busy_seconds_total[5m]) and gpu_busy_seconds_total
            or gpu_graphics_active_ratio or gpu_utilization_ratio or gpu_mig_graphics_active_ratio,
            1
          )
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: gpu:rigvitals_busy:ratio
  - expr: |-
      max by (cluster, node, kind, workload) (
        label_replace(label_join(
          workload_oom_kills_total > 0
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: workload:rigvitals_usage_kills:count
  - expr: |-
      sum by (cluster, node, kind, workload, namespace, user, account, model, figure) (
        (
          (
            label_replace(gpu_workload:rigvitals_share:ratio / 3600, "figure", "gpu_hours", "", "")
            or label_replace(
              gpu_workload:rigvitals_share:ratio / 3600 * on (cluster, node, uuid, gpu_instance) group_left () gpu:rigvitals_busy:ratio,
              "figure", "gpu_busy_hours", "", ""
            )
            or label_replace(
              gpu_workload:rigvitals_share:ratio / 3600 * on (cluster, node, uuid, gpu_instance) group_left () (1 - gpu:rigvitals_busy:ratio),
              "figure", "gpu_idle_hours", "", ""
            )
            or label_replace(
              avg by (cluster, node, uuid, kind, workload) (label_replace(label_join(
                sum without (container) (irate(workload_gpu_energy_joules_total[5m]) and workload_gpu_energy_joules_total)
              , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*"))
              * on (cluster, node, uuid) group_left (model) topk by (cluster, node, uuid) (1, gpu:rigvitals_slices:count) ^ 0,
              "figure", "gpu_energy_joules", "", ""
            )
          )
          * on (cluster, node) group_left () node:rigvitals_usage_step:seconds
          or (
            label_replace(
              avg by (cluster, node, kind, workload) (label_replace(label_join(
                sum without (container, mode) (
                  irate(workload_cpu_seconds_total[5m]) and workload_cpu_seconds_total
                  unless idelta(workload_cpu_seconds_total{kind="process"}[5m]) < 0
                )
              , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*"))
              / 3600 * on (cluster, node) group_left () node:rigvitals_usage_step:seconds,
              "figure", "cpu_hours", "", ""
            )
            or label_replace(
              workload:rigvitals_usage_kills:count - last_over_time(workload:rigvitals_usage_kills:count[10m] offset 1ms) > 0
              or workload:rigvitals_usage_kills:count unless last_over_time(workload:rigvitals_usage_kills:count[10m] offset 1ms)
              and on (cluster, node) node:rigvitals_usage_step:seconds offset 1ms,
              "figure", "oom_kills", "", ""
            )
          )
          * on (cluster, node, kind, workload) group_left (model) (
            topk by (cluster, node, kind, workload) (1, last_over_time(gpu_workload:rigvitals_share:ratio[10m])) ^ 0
            or on (cluster, node, kind, workload) workload:rigvitals_whose:info
          )
        )
        * on (cluster, node, kind, workload) group_left (namespace, user, account) workload:rigvitals_whose:info
      )
    record: workload:rigvitals_usage:step
  - expr: |-
      sum by (cluster, per, namespace, user, account, kind, workload, node, model, figure) (
        label_replace(sum by (cluster, namespace, figure) (workload:rigvitals_usage:step), "per", "namespace", "", "")
        or label_replace(sum by (cluster, user, figure) (workload:rigvitals_usage:step), "per", "user", "", "")
        or label_replace(sum by (cluster, account, figure) (workload:rigvitals_usage:step), "per", "account", "", "")
        or label_replace(sum by (cluster, node, figure) (workload:rigvitals_usage:step), "per", "node", "", "")
        or label_replace(sum by (cluster, model, figure) (workload:rigvitals_usage:step), "per", "model", "", "")
        or label_replace(
          sum by (cluster, kind, workload, figure) (workload:rigvitals_usage:step{model!="", kind=~"pod|slurm"})
          or sum by (cluster, node, kind, workload, figure) (workload:rigvitals_usage:step{model!="", kind!~"pod|slurm"}),
          "per", "workload", "", ""
        )
      )
    record: row:rigvitals_usage:step
  - expr: |-
      sum by (cluster, unowned, figure) (
        label_replace(sum by (cluster, figure) (row:rigvitals_usage:step{per="model"}), "unowned", "false", "", "")
        or label_replace(
          (
            label_replace(gpu:rigvitals_unowned:ratio / 3600, "figure", "gpu_hours", "", "")
            or label_replace(gpu:rigvitals_unowned:ratio / 3600 * gpu:rigvitals_busy:ratio, "figure", "gpu_busy_hours", "", "")
            or label_replace(gpu:rigvitals_unowned:ratio / 3600 * (1 - gpu:rigvitals_busy:ratio), "figure", "gpu_idle_hours", "", "")
            or label_replace(
              avg by (cluster, node, uuid) (label_replace(label_join(irate(gpu_unowned_energy_joules_total[5m]) and gpu_unowned_energy_joules_total, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")),
              "figure", "gpu_energy_joules", "", ""
            )
          )
          * on (cluster, node) group_left () node:rigvitals_usage_step:seconds,
          "unowned", "true", "", ""
        )
      )
    record: fleet:rigvitals_usage:step
- interval: 30s
  name: rigvitals-workloads
  rules:
  - expr: |-
      max by (cluster, node, kind, workload, namespace, pod, container) (
        label_replace(label_join(
          (workload_memory_anonymous_bytes + workload_memory_shared_bytes or workload_memory_anonymous_bytes) / workload_memory_limit_bytes
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: container:rigvitals_memory_used:ratio
  - expr: |-
      min by (cluster, node, kind, workload, namespace, pod, container) (
        label_replace(label_join(
          workload_memory_exhaustion_seconds
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: container:rigvitals_memory_exhaustion_seconds:min
  - expr: |-
      max by (cluster, node) (
        label_replace(label_join(
          (process_start_time_seconds{job="rigvitals"} or on (cluster, node, instance) up{job="rigvitals"} == 1 or on (cluster, node, instance) rigvitals_collector_up{collector="workloads"})
          and on (cluster, node, instance) (
            rigvitals_collector_up{collector="workloads"} == 1 or up{job="rigvitals"} == 1 unless on (cluster, node, instance) rigvitals_collector_up
          )
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: node:rigvitals_lists_workloads:start_time
  - expr: |-
      group by (cluster, node, kind, workload, container) (
        (present_over_time(container:rigvitals_memory_used:ratio[10m]) or present_over_time(container:rigvitals_memory_exhaustion_seconds:min[1h]))
        unless (container:rigvitals_memory_used:ratio or container:rigvitals_memory_exhaustion_seconds:min)
        unless on (cluster, node, kind, workload, container) label_replace(label_join(
          workload_memory_bytes and on (cluster, workload) present_over_time(container:rigvitals_memory_exhaustion_seconds:min[1h])
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        and on (cluster, node) node:rigvitals_lists_workloads:start_time
        or label_replace(label_join(resets(workload_cpu_seconds_total{mode="user", kind!="process"}[3m]) > 0, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: container:rigvitals_ended:bool
  - expr: |-
      group by (cluster, node) (
        node:rigvitals_lists_workloads:start_time == last_over_time(node:rigvitals_lists_workloads:start_time[30m] offset 1m)
      )
    record: node:rigvitals_same_exporter:bool
  - expr: |-
      max by (cluster, node, kind, workload, namespace, pod, uid) (
        label_replace(label_join(
          workload_info * on (cluster, node, instance, kind, workload) group_left () max by (cluster, node, instance, kind, workload) (workload_oom_kills_total > 0)
          or on (cluster, node, instance, kind, workload) workload_oom_kills_total > 0
        , "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
        or 0 * (last_over_time(workload:rigvitals_oom_kills:count[1h]) > 0) and on (cluster, node) node:rigvitals_same_exporter:bool
      )
    record: workload:rigvitals_oom_kills:count
  - expr: |-
      max by (cluster, node, kind, workload, namespace, pod) (
        workload:rigvitals_oom_kills:count - (last_over_time(workload:rigvitals_oom_kills:count[1h] offset 1ms) > 0) > 0
        or workload:rigvitals_oom_kills:count > 0
        unless workload:rigvitals_oom_kills:count == last_over_time(workload:rigvitals_oom_kills:count[1h] offset 1ms)
        unless (
          workload:rigvitals_oom_kills:count < last_over_time(workload:rigvitals_oom_kills:count[1h] offset 1ms)
          unless on (cluster, node) node:rigvitals_lists_workloads:start_time offset 1m
        )
        and on (cluster, node) node:rigvitals_same_exporter:bool
      )
    record: workload:rigvitals_oom_kills:new
  - expr: |-
      max by (cluster, node, kind, workload, namespace, pod) (
        sum_over_time(workload:rigvitals_oom_kills:new[10m])
        or label_replace(label_join(changes(workload_oom_kills_total[10m]) - resets(workload_oom_kills_total[10m]) > 0, "node", ";", "node", "instance"), "node", "$1", "node", ";?([^;]*).*")
      )
    record: workload:rigvitals_oom_kills:increase_10m
  - alert: WorkloadMemoryHigh
    annotations:
      runbook: docs/alerts.md#workloadmemoryhigh
      summary: '{{ $labels.kind }} {{ $labels.workload }}{{ with $labels.container
        }} (container {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} holds {{ printf "%.2f" $value | humanizePercentage
        }} of its memory limit'
    expr: |-
      (last_over_time(container:rigvitals_memory_used:ratio[2m]) > 0.95
      or (
        max_over_time(container:rigvitals_memory_used:ratio[5m]) >= 0.85
        and on (cluster, node, kind, workload, namespace, pod, container) ALERTS{alertname="WorkloadMemoryHigh", alertstate="firing"}
      ))
      unless on (cluster, node, kind, workload, container) (container:rigvitals_ended:bool and container:rigvitals_ended:bool offset 1m)
    for: 10m
    labels:
      severity: warning
  - alert: WorkloadMemoryRunningOut
    annotations:
      runbook: docs/alerts.md#workloadmemoryrunningout
      summary: '{{ $labels.kind }} {{ $labels.workload }}{{ with $labels.container
        }} (container {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} reaches its memory limit in {{ printf "%.0f"
        $value | humanizeDuration }}'
    expr: |-
      (last_over_time(container:rigvitals_memory_exhaustion_seconds:min[2m]) < 1800
      or (
        min_over_time(container:rigvitals_memory_exhaustion_seconds:min[15m]) <= 7200
        and on (cluster, node, kind, workload, namespace, pod, container) ALERTS{alertname="WorkloadMemoryRunningOut", alertstate="firing"}
      ))
      unless on (cluster, node, kind, workload, container) (container:rigvitals_ended:bool and container:rigvitals_ended:bool offset 1m)
    for: 5m
    labels:
      severity: warning
  - alert: WorkloadOomKilled
    annotations:
      runbook: docs/alerts.md#workloadoomkilled
      summary: '{{ $labels.kind }} {{ $labels.workload }}{{ with $labels.container
        }} (container {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.cluster
        }} in cluster {{ . }}{{ end }} had a process killed for memory'
    expr: |-
      last_over_time(workload:rigvitals_oom_kills:increase_10m[2m]) > 0
      or (
        max_over_time(workload:rigvitals_oom_kills:increase_10m[5m]) > 0
        and on (cluster, node, kind, workload, namespace, pod) ALERTS{alertname="WorkloadOomKilled", alertstate="firing"}
      )
    for: 0s
    labels:
      severity: warning
