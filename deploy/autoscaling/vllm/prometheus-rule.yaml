# Written by `rigvitals autoscale render`: change the policy, not this file.
# The rules, for the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ml.llama
  namespace: ml
spec:
  groups:
  - name: rigvitals-autoscale-ml.llama
    interval: 15s
    rules:
    - record: rigvitals:autoscale_replica_load_ratio
      expr: |-
        (sum by (cluster, pod) (max by (cluster, pod, model_name, engine) (vllm:num_requests_running{namespace="ml", pod=~"llama-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}
        or vllm_num_requests_running{namespace="ml", pod=~"llama-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}))
        + sum by (cluster, pod) (max by (cluster, pod, model_name, engine) (vllm:num_requests_waiting{namespace="ml", pod=~"llama-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}
        or vllm_num_requests_waiting{namespace="ml", pod=~"llama-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})))
        / 16
      labels:
        policy: ml.llama
        signal: vllm
    - record: rigvitals:autoscale_baseline_ratio
      expr: vector(0.0)
      labels:
        policy: ml.llama
        signal: vllm
    - record: rigvitals:autoscale_reporting_replicas
      expr: count((rigvitals:autoscale_replica_load_ratio{policy="ml.llama", signal="vllm"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.llama"})) > 1) > -Inf) or vector(0)
      labels:
        policy: ml.llama
        signal: vllm
    - record: rigvitals:autoscale_demand
      expr: |-
        sum(clamp_min(((rigvitals:autoscale_replica_load_ratio{policy="ml.llama", signal="vllm"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.llama"})) > 1) > -Inf)
        - on () group_left () rigvitals:autoscale_baseline_ratio{policy="ml.llama", signal="vllm"}, 0))
      labels:
        policy: ml.llama
        signal: vllm
    - record: rigvitals:autoscale_scale_out_above_ratio
      expr: vector(0.85)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_scale_in_below_ratio
      expr: vector(0.7)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_observed_replicas
      expr: min(rigvitals:autoscale_reporting_replicas{policy="ml.llama"})
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_previous_replicas
      expr: |-
        max(last_over_time(rigvitals:autoscale_desired_replicas{policy="ml.llama"}[1h]))
        or max(max_over_time(rigvitals:autoscale_observed_replicas{policy="ml.llama"}[4m59s])
        or max(kube_deployment_spec_replicas{namespace="ml", deployment="llama"}))
        and on () rigvitals:autoscale_observed_replicas{policy="ml.llama"} > 0 and on () rigvitals:autoscale_observed_replicas{policy="ml.llama"} offset 5m > 0
        or max(kube_deployment_spec_replicas{namespace="ml", deployment="llama"}) == 0
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_data_complete
      expr: |-
        0 * (rigvitals:autoscale_observed_replicas{policy="ml.llama"} < on () group_left () max(kube_deployment_spec_replicas{namespace="ml", deployment="llama"}))
        or rigvitals:autoscale_observed_replicas{policy="ml.llama"} >= bool rigvitals:autoscale_previous_replicas{policy="ml.llama"}
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_load_ratio
      expr: rigvitals:autoscale_baseline_ratio{policy="ml.llama"} + rigvitals:autoscale_demand{policy="ml.llama"} / (rigvitals:autoscale_reporting_replicas{policy="ml.llama"} > 0)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_scale_out_replicas
      expr: |-
        clamp_max(ceil(rigvitals:autoscale_demand{policy="ml.llama", signal="vllm"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) - 1e-09),
        2 * scalar(max by (policy) (max_over_time(rigvitals:autoscale_reporting_replicas{policy="ml.llama", signal="vllm"}[1h4m59s]) > 0) < rigvitals:autoscale_previous_replicas{policy="ml.llama"}
        or rigvitals:autoscale_previous_replicas{policy="ml.llama"}))
        > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.llama"}
        and (ceil(rigvitals:autoscale_demand{policy="ml.llama", signal="vllm"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.llama"}
        and ceil(avg_over_time(rigvitals:autoscale_demand{policy="ml.llama", signal="vllm"}[4m59s]) / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.llama"}
        or ceil(rigvitals:autoscale_demand{policy="ml.llama", signal="vllm"} / (0.98 - rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.llama"})
      labels:
        policy: ml.llama
        signal: vllm
    - record: rigvitals:autoscale_peak_demand
      expr: |-
        max_over_time(rigvitals:autoscale_demand{policy="ml.llama"}[3h14m59s])
        and on (policy) round(time() - rigvitals:autoscale_back_off_timestamp_seconds{policy="ml.llama"}) < 86400
        or max_over_time(rigvitals:autoscale_demand{policy="ml.llama"}[1h4m59s])
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_projected_load_ratio
      expr: |-
        rigvitals:autoscale_baseline_ratio{policy="ml.llama"} + rigvitals:autoscale_peak_demand{policy="ml.llama"}
        / on (policy) group_left () (rigvitals:autoscale_previous_replicas{policy="ml.llama"} - 1 > 0)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_scale_in_replicas
      expr: max(ceil(rigvitals:autoscale_peak_demand{policy="ml.llama"} / (0.7 - rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) - 1e-09))
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_hold
      expr: rigvitals:autoscale_previous_replicas{policy="ml.llama"} <= bool 1
      labels:
        policy: ml.llama
        reason: at_minimum
    - record: rigvitals:autoscale_hold
      expr: round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}) < bool 600
      labels:
        policy: ml.llama
        reason: starting
    - record: rigvitals:autoscale_hold
      expr: |-
        (1 - min_over_time(rigvitals:autoscale_data_complete{policy="ml.llama"}[4m59s])
        or 1 + 0 * rigvitals:autoscale_observed_replicas{policy="ml.llama"})
        * (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}) >= bool 600)
      labels:
        policy: ml.llama
        reason: missing_data
    - record: rigvitals:autoscale_hold
      expr: sum_over_time(rigvitals:autoscale_data_complete{policy="ml.llama"}[1h4m59s]) < bool 130
      labels:
        policy: ml.llama
        reason: short_history
    - record: rigvitals:autoscale_hold
      expr: max(rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) >= bool 0.7
      labels:
        policy: ml.llama
        reason: baseline
    - record: rigvitals:autoscale_hold
      expr: max by (policy) (ceil(rigvitals:autoscale_demand{policy="ml.llama"} / (0.7 - rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) - 1e-09)) >= bool rigvitals:autoscale_previous_replicas{policy="ml.llama"}
      labels:
        policy: ml.llama
        reason: load
    - record: rigvitals:autoscale_hold
      expr: |-
        (rigvitals:autoscale_scale_in_replicas{policy="ml.llama"} >= bool rigvitals:autoscale_previous_replicas{policy="ml.llama"})
        * (max by (policy) (ceil(rigvitals:autoscale_demand{policy="ml.llama"} / (0.7 - rigvitals:autoscale_baseline_ratio{policy="ml.llama"}) - 1e-09)) < bool rigvitals:autoscale_previous_replicas{policy="ml.llama"})
      labels:
        policy: ml.llama
        reason: recent_peak
    - record: rigvitals:autoscale_hold
      expr: |-
        clamp_max((round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}) <= bool 1800)
        + (round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.llama"}) <= bool 1800), 1)
      labels:
        policy: ml.llama
        reason: cooldown
    - record: rigvitals:autoscale_wake
      expr: |-
        max((
        vllm:num_incoming_requests_total{model="llama"}
          != bool (vllm:num_incoming_requests_total offset 2m or 0 * vllm:num_incoming_requests_total)
        or 0 * (up{job="router"} == 1)
          and on () present_over_time(vllm:num_incoming_requests_total{model="llama"}[1w])
        ) > -Inf) > bool 0
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_quiet
      expr: 1 - max(rigvitals:autoscale_wake{policy="ml.llama"}) or vector(0)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_idle
      expr: |-
        rigvitals:autoscale_quiet{policy="ml.llama"} == 1
        and on () (max_over_time(rigvitals:autoscale_wake{policy="ml.llama"}[3h14m59s])
        and on (policy) round(time() - rigvitals:autoscale_back_off_timestamp_seconds{policy="ml.llama"}) < 86400
        or max_over_time(rigvitals:autoscale_wake{policy="ml.llama"}[1h4m59s])) == 0
        and on () min_over_time(rigvitals:autoscale_quiet{policy="ml.llama"}[4m59s]) == 1
        and on () count_over_time(rigvitals:autoscale_quiet{policy="ml.llama"}[4m59s]) >= 16
        and on () sum_over_time(rigvitals:autoscale_quiet{policy="ml.llama"}[1h4m59s]) >= 130
        and on () rigvitals:autoscale_scale_in_replicas{policy="ml.llama"} <= 1
        and on () rigvitals:autoscale_peak_demand{policy="ml.llama", signal="vllm"} == 0
        and on () rigvitals:autoscale_hold{policy="ml.llama", reason="starting"} == 0
        and on () rigvitals:autoscale_hold{policy="ml.llama", reason="missing_data"} == 0
        and on () rigvitals:autoscale_hold{policy="ml.llama", reason="short_history"} == 0
        and on () rigvitals:autoscale_hold{policy="ml.llama", reason="cooldown"} == 0
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_desired_replicas
      expr: |-
        0 * rigvitals:autoscale_idle{policy="ml.llama"}
        or rigvitals:autoscale_previous_replicas{policy="ml.llama"} == 0
        unless on () rigvitals:autoscale_wake{policy="ml.llama"} == 1
        unless on () rigvitals:autoscale_demand{policy="ml.llama", signal="vllm"} > 0
        or clamp(
        (rigvitals:autoscale_previous_replicas{policy="ml.llama"} == 0)
        + on () group_left () (max(kube_deployment_spec_replicas{namespace="ml", deployment="llama"}) > max(rigvitals:autoscale_observed_replicas{policy="ml.llama"}) or max(rigvitals:autoscale_observed_replicas{policy="ml.llama"}))
        or max by (policy) (rigvitals:autoscale_scale_out_replicas{policy="ml.llama"})
        and round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}) >= 300
        or (floor(rigvitals:autoscale_observed_replicas{policy="ml.llama"} * 1.1 + 1e-09) + 1 > rigvitals:autoscale_previous_replicas{policy="ml.llama"})
        and round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}) >= 360 < 720
        and max_over_time(rigvitals:autoscale_observed_replicas{policy="ml.llama"}[11m59s]) < rigvitals:autoscale_previous_replicas{policy="ml.llama"}
        and changes(rigvitals:autoscale_observed_replicas{policy="ml.llama"}[5m59s]) == 0
        unless rigvitals:autoscale_previous_replicas{policy="ml.llama"} <= on () group_left () max(kube_deployment_spec_replicas{namespace="ml", deployment="llama"})
        or rigvitals:autoscale_scale_in_replicas{policy="ml.llama"}
        and count by (policy) (rigvitals:autoscale_hold{policy="ml.llama"} == 0) == 8
        or rigvitals:autoscale_previous_replicas{policy="ml.llama"},
        1, 8)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_active
      expr: |-
        sgn(rigvitals:autoscale_desired_replicas{policy="ml.llama"} > 0)
        or rigvitals:autoscale_desired_replicas{policy="ml.llama"} == 0 and rigvitals:autoscale_wake{policy="ml.llama"}
        and rigvitals:autoscale_data_complete{policy="ml.llama"} == 1
        or max_over_time(rigvitals:autoscale_wake{policy="ml.llama"}[4m59s]) == 1
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_requested_replicas
      expr: |-
        (rigvitals:autoscale_desired_replicas{policy="ml.llama"})
        and rigvitals:autoscale_observed_replicas{policy="ml.llama"} > 0
        unless (rigvitals:autoscale_desired_replicas{policy="ml.llama"} < on () group_left () max(kube_deployment_spec_replicas{namespace="ml", deployment="llama"})
        and rigvitals:autoscale_data_complete{policy="ml.llama"} == 0)
        or rigvitals:autoscale_desired_replicas{policy="ml.llama"} == 0 and rigvitals:autoscale_wake{policy="ml.llama"}
        and rigvitals:autoscale_data_complete{policy="ml.llama"} == 1
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_back_off_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="ml.llama"} > rigvitals:autoscale_previous_replicas{policy="ml.llama"}
        and round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.llama"}) < 11700)
        or max(last_over_time(rigvitals:autoscale_back_off_timestamp_seconds{policy="ml.llama"}[1h]))
        or vector(-Inf)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_scale_out_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="ml.llama"} > rigvitals:autoscale_previous_replicas{policy="ml.llama"})
        or max(last_over_time(rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}[1h]))
        or vector(-Inf)
      labels:
        policy: ml.llama
    - record: rigvitals:autoscale_scale_in_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="ml.llama"} < rigvitals:autoscale_previous_replicas{policy="ml.llama"})
        or max(last_over_time(rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.llama"}[1h]))
        or vector(-Inf)
      labels:
        policy: ml.llama
    - alert: RigvitalsAutoscaleScaleOut
      expr: count_values("replicas", rigvitals:autoscale_desired_replicas{policy="ml.llama"} > rigvitals:autoscale_observed_replicas{policy="ml.llama"} and rigvitals:autoscale_observed_replicas{policy="ml.llama"} > 0)
      labels:
        policy: ml.llama
        severity: info
      annotations:
        summary: ml.llama should scale out to {{ $labels.replicas }} replicas
        description: Raise the count to that; do not lower it.
    - alert: RigvitalsAutoscaleScaleIn
      expr: |-
        count_values("replicas", rigvitals:autoscale_desired_replicas{policy="ml.llama"} < rigvitals:autoscale_observed_replicas{policy="ml.llama"}
        and rigvitals:autoscale_scale_in_replicas{policy="ml.llama"} <= rigvitals:autoscale_desired_replicas{policy="ml.llama"}
        and on (policy) rigvitals:autoscale_hold{policy="ml.llama", reason="starting"} == 0
        and on (policy) rigvitals:autoscale_hold{policy="ml.llama", reason="missing_data"} == 0
        and on (policy) rigvitals:autoscale_hold{policy="ml.llama", reason="short_history"} == 0)
      labels:
        policy: ml.llama
        severity: info
      annotations:
        summary: ml.llama should scale in to {{ $labels.replicas }} replicas
        description: Lower the count to that; do not raise it.
    - alert: RigvitalsAutoscaleAtMaximum
      expr: |-
        max(rigvitals:autoscale_scale_out_replicas{policy="ml.llama"}) > 8
        and on () rigvitals:autoscale_desired_replicas{policy="ml.llama"} == 8
      for: 5m
      labels:
        policy: ml.llama
        severity: warning
      annotations:
        summary: ml.llama needs more than its maximum of 8 replicas
        description: The load asks for {{ $value }}. Raise max_replicas, or use larger replicas.
    - alert: RigvitalsAutoscaleScaleInBlocked
      expr: |-
        (rigvitals:autoscale_hold{policy="ml.llama"} == 1
        and on (policy) max by (policy) (rigvitals:autoscale_load_ratio{policy="ml.llama"}) < 0.7
        or rigvitals:autoscale_hold{policy="ml.llama", reason="missing_data"} == 1
        or rigvitals:autoscale_hold{policy="ml.llama", reason="baseline"} == 1)
        unless on (policy) rigvitals:autoscale_hold{policy="ml.llama", reason="at_minimum"} == 1
        and on (policy) rigvitals:autoscale_previous_replicas{policy="ml.llama"}
      for: 15m
      labels:
        policy: ml.llama
        severity: info
      annotations:
        summary: 'ml.llama does not scale in: {{ $labels.reason }}'
        description: It holds because {{ if eq $labels.reason "at_minimum" }}the policy allows no fewer replicas{{ end }}{{ if eq $labels.reason "starting" }}a new replica is starting, or has not yet run for a window{{ end }}{{ if eq $labels.reason "missing_data" }}not every replica has reported throughout the window{{ end }}{{ if eq $labels.reason "short_history" }}less than half of the lookback has complete data{{ end }}{{ if eq $labels.reason "baseline" }}the baseline alone reaches scale_in_below{{ end }}{{ if eq $labels.reason "load" }}the present load would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "recent_peak" }}a recent peak would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "cooldown" }}the last change is too recent{{ end }}.
    - alert: RigvitalsAutoscaleFlapping
      expr: |-
        abs(round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}) - round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.llama"})) <= 1800
        and (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.llama"}) < 1800 or round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.llama"}) < 1800)
      labels:
        policy: ml.llama
        severity: warning
      annotations:
        summary: ml.llama reversed a change within 30m
        description: If this recurs, check the baseline, then lengthen lookback or lower scale_in_below.
    - alert: RigvitalsAutoscaleSeveralClusters
      expr: count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.llama"})) > 1
      for: 5m
      labels:
        policy: ml.llama
        severity: warning
      annotations:
        summary: ml.llama matches replicas in {{ $value }} clusters, and holds its count
        description: Add 'cluster' to the policy.
    - alert: RigvitalsAutoscaleNoWakeSignal
      expr: absent(rigvitals:autoscale_wake{policy="ml.llama"})
      for: 5m
      labels:
        policy: ml.llama
        severity: warning
      annotations:
        summary: ml.llama has no wake signal
        description: It cannot scale to zero, or back from it. Check that the 'wake' query gives a value.
