# The alerts. Each watches one rule of records.yaml, and has its levels in values.yaml.
# `bad` is the side of the levels on which it fires; with none, it fires while the signal is above 0.
# An alert about a workload names the rule that says when that has `ended`, and then does not wait for its `hold`.
#
# An owner is looked up when the text is written. As a label, it would make a new alert of each change of owner.
phrases:
  <cluster>: "{{ with $labels.cluster }} in cluster {{ . }}{{ end }}"
  <node>: "{{ $labels.node }}<cluster>"
  # By uuid too: when a GPU drops out, the next may take its index.
  <gpu>: >-
    GPU {{ $labels.gpu }} on <node>
    ({{ with printf "last_over_time(gpu_workload:rigvitals_owner:info{cluster=%q,node=%q,gpu=%q,uuid=~%q}[15m])"
    $labels.cluster $labels.node $labels.gpu (or $labels.uuid ".*") | query }}{{
    range $i, $owner := sortByLabel "workload" . }}{{ if $i }}, {{ end }}{{ $owner.Labels.kind }} {{ $owner.Labels.workload }}{{
    end }}{{ else }}no known owner{{ end }})
  <reasons>: >-
    {{ with printf "gpu_reason:rigvitals_problem:info{cluster=%q,node=%q,gpu=%q,uuid=~%q,action=~'reset|reboot|repair|replace'}"
    $labels.cluster $labels.node $labels.gpu (printf "%s|" $labels.uuid) | query }}:{{
    range $i, $p := sortByLabel "reason" . }}{{ if $i }},{{ end }} {{ $p.Labels.reason }} ({{ $p.Labels.action }}){{ end }}{{ end }}
  <faults>: >-
    {{ with printf "device_reason:rigvitals_problem:info{cluster=%q,node=%q,component=%q,action!='watch'}"
    $labels.cluster $labels.node $labels.component | query }}:{{ range $i, $p := sortByLabel "device" . }}{{ if $i }},{{ end
    }}{{ with $p.Labels.device }} {{ . }}{{ end }} {{ $p.Labels.reason }} ({{ $p.Labels.action }}){{ end }}{{ end }}
  <workload>: "{{ $labels.kind }} {{ $labels.workload }}{{ with $labels.container }} (container {{ . }}){{ end }} on <node>"
  <share>: '{{ printf "%.2f" $value | humanizePercentage }}'
  <time>: '{{ printf "%.0f" $value | humanizeDuration }}'

alerts:
  - alert: RigvitalsAbsent
    signal: fleet:rigvitals_absent:bool
    summary: No rigvitals exporter<cluster> answers, so no GPU is watched
  - alert: RigvitalsDown
    signal: node:rigvitals_down:bool
    summary: rigvitals on <node> does not answer
  - alert: RigvitalsCollectorDown
    signal: collector:rigvitals_down:bool
    summary: The {{ $labels.collector }} collector on <node> fails
  - alert: RigvitalsGpuReleased
    signal: node:rigvitals_gpu_released:bool
    summary: rigvitals on <node> has let go of the driver and watches no GPU

  - alert: GpuLost
    signal: gpu:rigvitals_lost:bool
    summary: <gpu> is lost or does not answer
  - alert: GpuNeedsReplacement
    signal: gpu:rigvitals_needs_replacement:bool
    summary: <gpu> must be replaced<reasons>
  - alert: GpuNeedsReset
    signal: gpu:rigvitals_needs_reset:bool
    summary: <gpu> needs a reset or a reboot<reasons>
  - alert: GpuDriverDown
    signal: node:rigvitals_driver_down:bool
    summary: The GPU driver on <node> has stopped working
  - alert: GpuMissing
    signal: node:rigvitals_gpus_missing:count
    summary: <node> lacks {{ $value }} of the GPUs that it had
  - alert: NodeNeedsRepair
    signal: component:rigvitals_needs_repair:bool
    summary: <node> has a fault ({{ $labels.component }})<faults>
  - alert: NodeDegraded
    signal: device_reason:rigvitals_degraded:bool
    summary: "{{ $labels.component }} {{ $labels.device }} on <node> needs watching: {{ $labels.reason }}"
  - alert: GpuXid
    signal: gpu_xid:rigvitals_fault:bool
    summary: <gpu> reported XID {{ $labels.xid }}
  - alert: GpuApplicationXid
    signal: gpu_xid:rigvitals_application_fault:bool
    summary: A program on <gpu> failed with XID {{ $labels.xid }}
  - alert: GpuThrottled
    signal: gpu:rigvitals_throttled:ratio_5m
    bad: above
    summary: <gpu> is slowed by heat or its power supply <share> of the time
  - alert: GpuHot
    signal: gpu:rigvitals_temperature_headroom_celsius:min
    bad: below
    summary: <gpu> has {{ $value }} °C left to its own temperature limit
  - alert: GpuLinkDegraded
    signal: gpu_reason:rigvitals_link_degraded:bool
    summary: "<gpu> has a degraded link: {{ $labels.reason }}"
  - alert: GpuMemoryRunningOut
    signal: gpu:rigvitals_memory_exhaustion_seconds:min
    ended: gpu:rigvitals_vacated:bool
    bad: below
    summary: <gpu> runs out of memory in <time>

  - alert: HostMemoryHigh
    signal: node:rigvitals_memory_used:ratio
    bad: above
    summary: <node> uses <share> of its memory
  - alert: HostMemoryRunningOut
    signal: node:rigvitals_memory_exhaustion_seconds:min
    bad: below
    summary: <node> runs out of memory in <time>
  - alert: HostOomKilled
    signal: node:rigvitals_oom_kills:increase_10m
    summary: The kernel on <node> killed a process for memory
  - alert: HostDiskAlmostFull
    signal: filesystem:rigvitals_used:ratio
    bad: above
    summary: "{{ $labels.mountpoint }} on <node> has used <share> of its space or inodes"
  - alert: HostDiskFilling
    signal: filesystem:rigvitals_exhaustion_seconds:min
    bad: below
    summary: "{{ $labels.mountpoint }} on <node> is full in <time>"

  - alert: WorkloadMemoryHigh
    signal: container:rigvitals_memory_used:ratio
    ended: container:rigvitals_ended:bool
    bad: above
    summary: <workload> holds <share> of its memory limit
  - alert: WorkloadMemoryRunningOut
    signal: container:rigvitals_memory_exhaustion_seconds:min
    ended: container:rigvitals_ended:bool
    bad: below
    summary: <workload> reaches its memory limit in <time>
  - alert: WorkloadOomKilled
    signal: workload:rigvitals_oom_kills:increase_10m
    summary: <workload> had a process killed for memory
  - alert: WorkloadOnBrokenGpu
    signal: gpu_workload:rigvitals_on_broken_gpu:bool
    ended: workload:rigvitals_left_broken_gpu:bool
    summary: <workload> is on GPU {{ $labels.gpu }}, which is broken<reasons>
  - alert: GpuAllocatedIdle
    signal: gpu:rigvitals_allocated_busy:ratio_5m
    ended: gpu:rigvitals_vacated:bool
    bad: below
    summary: <gpu> is allocated but idle
  - alert: GpuStarved
    signal: gpu:rigvitals_starved:ratio_10m
    ended: gpu:rigvitals_vacated:bool
    bad: above
    summary: <gpu> waits for the CPU, storage or transfers <share> of the time
  - alert: GpuStraggler
    signal: gpu:rigvitals_lag:ratio_5m
    ended: gpu:rigvitals_vacated:bool
    bad: above
    summary: <gpu> is <share> behind the workload's other GPUs
  - alert: PodStraggler
    signal: pod:rigvitals_lag:ratio_5m
    ended: pod:rigvitals_ended:bool
    bad: above
    summary: >-
      A GPU of pod {{ $labels.namespace }}/{{ $labels.pod }} on <node> is <share> behind the other pods of
      {{ $labels.owner_kind }} {{ $labels.owner_name }}
  - alert: RigvitalsAnomaly
    signal: signal:rigvitals_anomalies:increase_10m
    summary: "{{ $labels.signal }} of {{ if $labels.gpu }}<gpu>{{ else }}<node>{{ end }} is in a state not seen before"
