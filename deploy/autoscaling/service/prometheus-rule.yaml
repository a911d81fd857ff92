# Written by `rigvitals autoscale render`: change the policy, not this file.
# The rules, for the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: my-namespace.my-app
  namespace: my-namespace
spec:
  groups:
  - name: rigvitals-autoscale-my-namespace.my-app
    interval: 15s
    rules:
    - record: rigvitals:autoscale_replica_load_ratio
      expr: |-
        max by (cluster, pod) (sum without (mode) (
        (rate(workload_cpu_seconds_total{namespace="my-namespace", pod=~"my-app-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}[1m])
        or irate(workload_cpu_seconds_total{namespace="my-namespace", pod=~"my-app-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}[3m]))
        and workload_cpu_seconds_total{namespace="my-namespace", pod=~"my-app-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})
        / workload_cpu_limit_cores{namespace="my-namespace", pod=~"my-app-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})
      labels:
        policy: my-namespace.my-app
        signal: cpu
    - record: rigvitals:autoscale_baseline_ratio
      expr: vector(0.0)
      labels:
        policy: my-namespace.my-app
        signal: cpu
    - record: rigvitals:autoscale_reporting_replicas
      expr: count((rigvitals:autoscale_replica_load_ratio{policy="my-namespace.my-app", signal="cpu"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="my-namespace.my-app"})) > 1) > -Inf) or vector(0)
      labels:
        policy: my-namespace.my-app
        signal: cpu
    - record: rigvitals:autoscale_demand
      expr: |-
        sum(clamp_min(((rigvitals:autoscale_replica_load_ratio{policy="my-namespace.my-app", signal="cpu"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="my-namespace.my-app"})) > 1) > -Inf)
        - on () group_left () rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app", signal="cpu"}, 0))
      labels:
        policy: my-namespace.my-app
        signal: cpu
    - record: rigvitals:autoscale_scale_out_above_ratio
      expr: vector(0.8)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_scale_in_below_ratio
      expr: vector(0.6)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_observed_replicas
      expr: min(rigvitals:autoscale_reporting_replicas{policy="my-namespace.my-app"})
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_previous_replicas
      expr: |-
        max(last_over_time(rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"}[1h]))
        or max(max_over_time(rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"}[4m59s])
        or max(kube_deployment_spec_replicas{namespace="my-namespace", deployment="my-app"}))
        and on () rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} > 0 and on () rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} offset 5m > 0
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_data_complete
      expr: |-
        0 * (rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} < on () group_left () max(kube_deployment_spec_replicas{namespace="my-namespace", deployment="my-app"}))
        or rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} >= bool rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"}
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_load_ratio
      expr: rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"} + rigvitals:autoscale_demand{policy="my-namespace.my-app"} / (rigvitals:autoscale_reporting_replicas{policy="my-namespace.my-app"} > 0)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_scale_out_replicas
      expr: |-
        (ceil(1.5 * rigvitals:autoscale_demand{policy="my-namespace.my-app", signal="cpu"} / (0.8 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09) and rigvitals:autoscale_load_ratio{policy="my-namespace.my-app", signal="cpu"} > 0.980000001 < 1.019999999
        or ceil(rigvitals:autoscale_demand{policy="my-namespace.my-app", signal="cpu"} / (0.8 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09))
        and (ceil(rigvitals:autoscale_demand{policy="my-namespace.my-app", signal="cpu"} / (0.8 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"}
        and ceil(avg_over_time(rigvitals:autoscale_demand{policy="my-namespace.my-app", signal="cpu"}[4m59s]) / (0.8 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"}
        or ceil(rigvitals:autoscale_demand{policy="my-namespace.my-app", signal="cpu"} / (0.98 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"})
      labels:
        policy: my-namespace.my-app
        signal: cpu
    - record: rigvitals:autoscale_peak_demand
      expr: |-
        max_over_time(rigvitals:autoscale_demand{policy="my-namespace.my-app"}[3h14m59s])
        and on (policy) round(time() - rigvitals:autoscale_back_off_timestamp_seconds{policy="my-namespace.my-app"}) < 86400
        or max_over_time(rigvitals:autoscale_demand{policy="my-namespace.my-app"}[1h4m59s])
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_projected_load_ratio
      expr: |-
        rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"} + rigvitals:autoscale_peak_demand{policy="my-namespace.my-app"}
        / on (policy) group_left () (rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"} - 1 > 0)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_scale_in_replicas
      expr: max(ceil(rigvitals:autoscale_peak_demand{policy="my-namespace.my-app"} / (0.6 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09))
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_hold
      expr: rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"} <= bool 2
      labels:
        policy: my-namespace.my-app
        reason: at_minimum
    - record: rigvitals:autoscale_hold
      expr: round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}) < bool 420
      labels:
        policy: my-namespace.my-app
        reason: starting
    - record: rigvitals:autoscale_hold
      expr: |-
        (1 - min_over_time(rigvitals:autoscale_data_complete{policy="my-namespace.my-app"}[4m59s])
        or 1 + 0 * rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"})
        * (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}) >= bool 420)
      labels:
        policy: my-namespace.my-app
        reason: missing_data
    - record: rigvitals:autoscale_hold
      expr: sum_over_time(rigvitals:autoscale_data_complete{policy="my-namespace.my-app"}[1h4m59s]) < bool 130
      labels:
        policy: my-namespace.my-app
        reason: short_history
    - record: rigvitals:autoscale_hold
      expr: max(rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) >= bool 0.6
      labels:
        policy: my-namespace.my-app
        reason: baseline
    - record: rigvitals:autoscale_hold
      expr: max by (policy) (ceil(rigvitals:autoscale_demand{policy="my-namespace.my-app"} / (0.6 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09)) >= bool rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"}
      labels:
        policy: my-namespace.my-app
        reason: load
    - record: rigvitals:autoscale_hold
      expr: |-
        (rigvitals:autoscale_scale_in_replicas{policy="my-namespace.my-app"} >= bool rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"})
        * (max by (policy) (ceil(rigvitals:autoscale_demand{policy="my-namespace.my-app"} / (0.6 - rigvitals:autoscale_baseline_ratio{policy="my-namespace.my-app"}) - 1e-09)) < bool rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"})
      labels:
        policy: my-namespace.my-app
        reason: recent_peak
    - record: rigvitals:autoscale_hold
      expr: |-
        clamp_max((round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}) <= bool 1800)
        + (round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="my-namespace.my-app"}) <= bool 1800), 1)
      labels:
        policy: my-namespace.my-app
        reason: cooldown
    - record: rigvitals:autoscale_desired_replicas
      expr: |-
        clamp(
        max by (policy) (rigvitals:autoscale_scale_out_replicas{policy="my-namespace.my-app"})
        and round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}) >= 120
        or (floor(rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} * 1.1 + 1e-09) + 1 > rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"})
        and round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}) >= 180 < 360
        and max_over_time(rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"}[5m59s]) < rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"}
        and changes(rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"}[2m59s]) == 0
        unless rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"} <= on () group_left () max(kube_deployment_spec_replicas{namespace="my-namespace", deployment="my-app"})
        or rigvitals:autoscale_scale_in_replicas{policy="my-namespace.my-app"}
        and count by (policy) (rigvitals:autoscale_hold{policy="my-namespace.my-app"} == 0) == 8
        or rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"},
        2, 10)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_requested_replicas
      expr: |-
        (rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"})
        and rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} > 0
        unless (rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"} < on () group_left () max(kube_deployment_spec_replicas{namespace="my-namespace", deployment="my-app"})
        and rigvitals:autoscale_data_complete{policy="my-namespace.my-app"} == 0)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_back_off_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"} > rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"}
        and round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="my-namespace.my-app"}) < 11700)
        or max(last_over_time(rigvitals:autoscale_back_off_timestamp_seconds{policy="my-namespace.my-app"}[1h]))
        or vector(-Inf)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_scale_out_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"} > rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"})
        or max(last_over_time(rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}[1h]))
        or vector(-Inf)
      labels:
        policy: my-namespace.my-app
    - record: rigvitals:autoscale_scale_in_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"} < rigvitals:autoscale_previous_replicas{policy="my-namespace.my-app"})
        or max(last_over_time(rigvitals:autoscale_scale_in_timestamp_seconds{policy="my-namespace.my-app"}[1h]))
        or vector(-Inf)
      labels:
        policy: my-namespace.my-app
    - alert: RigvitalsAutoscaleScaleOut
      expr: count_values("replicas", rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"} > rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} and rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"} > 0)
      labels:
        policy: my-namespace.my-app
        severity: info
      annotations:
        summary: my-namespace.my-app should scale out to {{ $labels.replicas }} replicas
        description: Raise the count to that; do not lower it.
    - alert: RigvitalsAutoscaleScaleIn
      expr: |-
        count_values("replicas", rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"} < rigvitals:autoscale_observed_replicas{policy="my-namespace.my-app"}
        and rigvitals:autoscale_scale_in_replicas{policy="my-namespace.my-app"} <= rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"}
        and on (policy) rigvitals:autoscale_hold{policy="my-namespace.my-app", reason="starting"} == 0
        and on (policy) rigvitals:autoscale_hold{policy="my-namespace.my-app", reason="missing_data"} == 0
        and on (policy) rigvitals:autoscale_hold{policy="my-namespace.my-app", reason="short_history"} == 0)
      labels:
        policy: my-namespace.my-app
        severity: info
      annotations:
        summary: my-namespace.my-app should scale in to {{ $labels.replicas }} replicas
        description: Lower the count to that; do not raise it.
    - alert: RigvitalsAutoscaleAtMaximum
      expr: |-
        max(rigvitals:autoscale_scale_out_replicas{policy="my-namespace.my-app"}) > 10
        and on () rigvitals:autoscale_desired_replicas{policy="my-namespace.my-app"} == 10
      for: 5m
      labels:
        policy: my-namespace.my-app
        severity: warning
      annotations:
        summary: my-namespace.my-app needs more than its maximum of 10 replicas
        description: The load asks for {{ $value }}. Raise max_replicas, or use larger replicas.
    - alert: RigvitalsAutoscaleScaleInBlocked
      expr: |-
        (rigvitals:autoscale_hold{policy="my-namespace.my-app"} == 1
        and on (policy) max by (policy) (rigvitals:autoscale_load_ratio{policy="my-namespace.my-app"}) < 0.6
        or rigvitals:autoscale_hold{policy="my-namespace.my-app", reason="missing_data"} == 1
        or rigvitals:autoscale_hold{policy="my-namespace.my-app", reason="baseline"} == 1)
        unless on (policy) rigvitals:autoscale_hold{policy="my-namespace.my-app", reason="at_minimum"} == 1
      for: 15m
      labels:
        policy: my-namespace.my-app
        severity: info
      annotations:
        summary: 'my-namespace.my-app does not scale in: {{ $labels.reason }}'
        description: It holds because {{ if eq $labels.reason "at_minimum" }}the policy allows no fewer replicas{{ end }}{{ if eq $labels.reason "starting" }}a new replica is starting, or has not yet run for a window{{ end }}{{ if eq $labels.reason "missing_data" }}not every replica has reported throughout the window{{ end }}{{ if eq $labels.reason "short_history" }}less than half of the lookback has complete data{{ end }}{{ if eq $labels.reason "baseline" }}the baseline alone reaches scale_in_below{{ end }}{{ if eq $labels.reason "load" }}the present load would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "recent_peak" }}a recent peak would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "cooldown" }}the last change is too recent{{ end }}.
    - alert: RigvitalsAutoscaleFlapping
      expr: |-
        abs(round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}) - round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="my-namespace.my-app"})) <= 1800
        and (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="my-namespace.my-app"}) < 1800 or round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="my-namespace.my-app"}) < 1800)
      labels:
        policy: my-namespace.my-app
        severity: warning
      annotations:
        summary: my-namespace.my-app reversed a change within 30m
        description: If this recurs, check the baseline, then lengthen lookback or lower scale_in_below.
    - alert: RigvitalsAutoscaleSeveralClusters
      expr: count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="my-namespace.my-app"})) > 1
      for: 5m
      labels:
        policy: my-namespace.my-app
        severity: warning
      annotations:
        summary: my-namespace.my-app matches replicas in {{ $value }} clusters, and holds its count
        description: Add 'cluster' to the policy.
