# Written by `rigvitals autoscale render`: change the policy, not this file.
# Name this file under Prometheus' rule_files.
groups:
- name: rigvitals-autoscale-workers
  interval: 15s
  rules:
  - record: rigvitals:autoscale_replica_load_ratio
    expr: |-
      max by (cluster, instance) (1 - node_memory_MemAvailable_bytes{job="workers"} / (
      node_memory_MemTotal_bytes{job="workers"} - (node_memory_Hugetlb_bytes{job="workers"}
      or node_memory_HugePages_Total{job="workers"} * node_memory_Hugepagesize_bytes{job="workers"})
      >= node_memory_MemAvailable_bytes{job="workers"}
      or node_memory_MemTotal_bytes{job="workers"}))
      and on (cluster, instance) rigvitals_memory_baseline_bytes{job="workers"}
    labels:
      policy: workers
      signal: memory
  - record: rigvitals:autoscale_baseline_ratio
    expr: |-
      avg(max by (cluster, instance) (rigvitals_memory_baseline_bytes{job="workers"})
      / max by (cluster, instance) (
      node_memory_MemTotal_bytes{job="workers"} - (node_memory_Hugetlb_bytes{job="workers"}
      or node_memory_HugePages_Total{job="workers"} * node_memory_Hugepagesize_bytes{job="workers"})
      >= node_memory_MemAvailable_bytes{job="workers"}
      or node_memory_MemTotal_bytes{job="workers"}))
    labels:
      policy: workers
      signal: memory
  - record: rigvitals:autoscale_reporting_replicas
    expr: count(rigvitals:autoscale_replica_load_ratio{policy="workers", signal="memory"} > -Inf) or vector(0)
    labels:
      policy: workers
      signal: memory
  - record: rigvitals:autoscale_demand
    expr: |-
      sum(clamp_min((rigvitals:autoscale_replica_load_ratio{policy="workers", signal="memory"} > -Inf)
      - on () group_left () rigvitals:autoscale_baseline_ratio{policy="workers", signal="memory"}, 0))
    labels:
      policy: workers
      signal: memory
  - record: rigvitals:autoscale_scale_out_above_ratio
    expr: vector(0.9)
    labels:
      policy: workers
  - record: rigvitals:autoscale_scale_in_below_ratio
    expr: vector(0.8)
    labels:
      policy: workers
  - record: rigvitals:autoscale_observed_replicas
    expr: min(rigvitals:autoscale_reporting_replicas{policy="workers"})
    labels:
      policy: workers
  - record: rigvitals:autoscale_previous_replicas
    expr: |-
      max(last_over_time(rigvitals:autoscale_desired_replicas{policy="workers"}[1h]))
      or max(max_over_time(rigvitals:autoscale_observed_replicas{policy="workers"}[4m59s]))
      and on () rigvitals:autoscale_observed_replicas{policy="workers"} > 0 and on () rigvitals:autoscale_observed_replicas{policy="workers"} offset 5m > 0
    labels:
      policy: workers
  - record: rigvitals:autoscale_data_complete
    expr: rigvitals:autoscale_observed_replicas{policy="workers"} >= bool rigvitals:autoscale_previous_replicas{policy="workers"}
    labels:
      policy: workers
  - record: rigvitals:autoscale_load_ratio
    expr: rigvitals:autoscale_baseline_ratio{policy="workers"} + rigvitals:autoscale_demand{policy="workers"} / (rigvitals:autoscale_reporting_replicas{policy="workers"} > 0)
    labels:
      policy: workers
  - record: rigvitals:autoscale_scale_out_replicas
    expr: |-
      (ceil(1.5 * rigvitals:autoscale_demand{policy="workers", signal="memory"} / clamp_min(0.9 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09) and rigvitals:autoscale_load_ratio{policy="workers", signal="memory"} > 0.980000001 < 1.019999999
      or ceil(rigvitals:autoscale_demand{policy="workers", signal="memory"} / clamp_min(0.9 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09))
      and (ceil(rigvitals:autoscale_demand{policy="workers", signal="memory"} / clamp_min(0.9 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="workers"}
      and ceil(avg_over_time(rigvitals:autoscale_demand{policy="workers", signal="memory"}[4m59s]) / clamp_min(0.9 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="workers"}
      or ceil(rigvitals:autoscale_demand{policy="workers", signal="memory"} / clamp_min(0.98 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="workers"})
    labels:
      policy: workers
      signal: memory
  - record: rigvitals:autoscale_peak_demand
    expr: |-
      max_over_time(rigvitals:autoscale_demand{policy="workers"}[3h14m59s])
      and on (policy) round(time() - rigvitals:autoscale_back_off_timestamp_seconds{policy="workers"}) < 86400
      or max_over_time(rigvitals:autoscale_demand{policy="workers"}[1h4m59s])
    labels:
      policy: workers
  - record: rigvitals:autoscale_projected_load_ratio
    expr: |-
      rigvitals:autoscale_baseline_ratio{policy="workers"} + rigvitals:autoscale_peak_demand{policy="workers"}
      / on (policy) group_left () (rigvitals:autoscale_previous_replicas{policy="workers"} - 1 > 0)
    labels:
      policy: workers
  - record: rigvitals:autoscale_scale_in_replicas
    expr: max(ceil(rigvitals:autoscale_peak_demand{policy="workers"} / clamp_min(0.8 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09))
    labels:
      policy: workers
  - record: rigvitals:autoscale_hold
    expr: rigvitals:autoscale_previous_replicas{policy="workers"} <= bool 1
    labels:
      policy: workers
      reason: at_minimum
  - record: rigvitals:autoscale_hold
    expr: round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="workers"}) < bool 600
    labels:
      policy: workers
      reason: starting
  - record: rigvitals:autoscale_hold
    expr: |-
      (1 - min_over_time(rigvitals:autoscale_data_complete{policy="workers"}[4m59s])
      or 1 + 0 * rigvitals:autoscale_observed_replicas{policy="workers"})
      * (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="workers"}) >= bool 600)
    labels:
      policy: workers
      reason: missing_data
  - record: rigvitals:autoscale_hold
    expr: sum_over_time(rigvitals:autoscale_data_complete{policy="workers"}[1h4m59s]) < bool 130
    labels:
      policy: workers
      reason: short_history
  - record: rigvitals:autoscale_hold
    expr: max(rigvitals:autoscale_baseline_ratio{policy="workers"}) >= bool 0.8
    labels:
      policy: workers
      reason: baseline
  - record: rigvitals:autoscale_hold
    expr: max by (policy) (ceil(rigvitals:autoscale_demand{policy="workers"} / clamp_min(0.8 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09)) >= bool rigvitals:autoscale_previous_replicas{policy="workers"}
    labels:
      policy: workers
      reason: load
  - record: rigvitals:autoscale_hold
    expr: |-
      (rigvitals:autoscale_scale_in_replicas{policy="workers"} >= bool rigvitals:autoscale_previous_replicas{policy="workers"})
      * (max by (policy) (ceil(rigvitals:autoscale_demand{policy="workers"} / clamp_min(0.8 - rigvitals:autoscale_baseline_ratio{policy="workers"}, 0.01) - 1e-09)) < bool rigvitals:autoscale_previous_replicas{policy="workers"})
    labels:
      policy: workers
      reason: recent_peak
  - record: rigvitals:autoscale_hold
    expr: |-
      clamp_max((round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="workers"}) <= bool 1800)
      + (round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="workers"}) <= bool 1800), 1)
    labels:
      policy: workers
      reason: cooldown
  - record: rigvitals:autoscale_desired_replicas
    expr: |-
      clamp(
      max by (policy) (rigvitals:autoscale_scale_out_replicas{policy="workers"})
      and round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="workers"}) >= 300
      or rigvitals:autoscale_scale_in_replicas{policy="workers"}
      and count by (policy) (rigvitals:autoscale_hold{policy="workers"} == 0) == 8
      or rigvitals:autoscale_previous_replicas{policy="workers"},
      1, 2)
    labels:
      policy: workers
  - record: rigvitals:autoscale_back_off_timestamp_seconds
    expr: |-
      vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="workers"} > rigvitals:autoscale_previous_replicas{policy="workers"}
      and round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="workers"}) < 11700)
      or max(last_over_time(rigvitals:autoscale_back_off_timestamp_seconds{policy="workers"}[1h]))
      or vector(-Inf)
    labels:
      policy: workers
  - record: rigvitals:autoscale_scale_out_timestamp_seconds
    expr: |-
      vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="workers"} > rigvitals:autoscale_previous_replicas{policy="workers"})
      or max(last_over_time(rigvitals:autoscale_scale_out_timestamp_seconds{policy="workers"}[1h]))
      or vector(-Inf)
    labels:
      policy: workers
  - record: rigvitals:autoscale_scale_in_timestamp_seconds
    expr: |-
      vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="workers"} < rigvitals:autoscale_previous_replicas{policy="workers"})
      or max(last_over_time(rigvitals:autoscale_scale_in_timestamp_seconds{policy="workers"}[1h]))
      or vector(-Inf)
    labels:
      policy: workers
  - alert: RigvitalsAutoscaleScaleOut
    expr: count_values("replicas", rigvitals:autoscale_desired_replicas{policy="workers"} > rigvitals:autoscale_observed_replicas{policy="workers"} and rigvitals:autoscale_observed_replicas{policy="workers"} > 0)
    labels:
      policy: workers
      severity: info
    annotations:
      summary: workers should scale out to {{ $labels.replicas }} replicas
      description: Raise the count to that; do not lower it.
  - alert: RigvitalsAutoscaleScaleIn
    expr: |-
      count_values("replicas", rigvitals:autoscale_desired_replicas{policy="workers"} < rigvitals:autoscale_observed_replicas{policy="workers"}
      and rigvitals:autoscale_scale_in_replicas{policy="workers"} <= rigvitals:autoscale_desired_replicas{policy="workers"}
      and on (policy) rigvitals:autoscale_hold{policy="workers", reason="starting"} == 0
      and on (policy) rigvitals:autoscale_hold{policy="workers", reason="missing_data"} == 0
      and on (policy) rigvitals:autoscale_hold{policy="workers", reason="short_history"} == 0)
    labels:
      policy: workers
      severity: info
    annotations:
      summary: workers should scale in to {{ $labels.replicas }} replicas
      description: Lower the count to that; do not raise it.
  - alert: RigvitalsAutoscaleAtMaximum
    expr: |-
      max(rigvitals:autoscale_scale_out_replicas{policy="workers"}) > 2
      and on () rigvitals:autoscale_desired_replicas{policy="workers"} == 2
    for: 5m
    labels:
      policy: workers
      severity: warning
    annotations:
      summary: workers needs more than its maximum of 2 replicas
      description: The load asks for {{ $value }}. Raise max_replicas, or use larger replicas.
  - alert: RigvitalsAutoscaleScaleInBlocked
    expr: |-
      (rigvitals:autoscale_hold{policy="workers"} == 1
      and on (policy) max by (policy) (rigvitals:autoscale_load_ratio{policy="workers"}) < 0.8
      or rigvitals:autoscale_hold{policy="workers", reason="missing_data"} == 1
      or rigvitals:autoscale_hold{policy="workers", reason="baseline"} == 1)
      unless on (policy) rigvitals:autoscale_hold{policy="workers", reason="at_minimum"} == 1
    for: 15m
    labels:
      policy: workers
      severity: info
    annotations:
      summary: 'workers does not scale in: {{ $labels.reason }}'
      description: It holds because {{ if eq $labels.reason "at_minimum" }}the policy allows no fewer replicas{{ end }}{{ if eq $labels.reason "starting" }}a new replica is starting, or has not yet run for a window{{ end }}{{ if eq $labels.reason "missing_data" }}not every replica has reported throughout the window{{ end }}{{ if eq $labels.reason "short_history" }}less than half of the lookback has complete data{{ end }}{{ if eq $labels.reason "baseline" }}the baseline alone reaches scale_in_below{{ end }}{{ if eq $labels.reason "load" }}the present load would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "recent_peak" }}a recent peak would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "cooldown" }}the last change is too recent{{ end }}.
  - alert: RigvitalsAutoscaleFlapping
    expr: |-
      abs(round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="workers"}) - round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="workers"})) <= 1800
      and (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="workers"}) < 1800 or round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="workers"}) < 1800)
    labels:
      policy: workers
      severity: warning
    annotations:
      summary: workers reversed a change within 30m
      description: If this recurs, check the baseline, then lengthen lookback or lower scale_in_below.
