# Written by `rigvitals autoscale render`: change the policy, not this file.
# The rules, for the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ml.model-server
  namespace: ml
spec:
  groups:
  - name: rigvitals-autoscale-ml.model-server
    interval: 15s
    rules:
    - record: rigvitals:autoscale_replica_load_ratio
      expr: |-
        avg by (cluster, pod) (sum by (cluster, instance, uuid, kind, workload, namespace, pod) (max by (cluster, instance, uuid, kind, workload, namespace, pod, container) (
        (avg_over_time(workload_gpu_utilization_ratio{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}[1m])
        or workload_gpu_utilization_ratio{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})
        and workload_gpu_utilization_ratio{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}))
        or (group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_memory_bytes{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_utilization_ratio{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})
        and ((group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"})
        or group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{pod=~".+"})
        unless on (cluster, instance, uuid) group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"}))
        unless on (cluster, instance, uuid, kind, workload, namespace, pod) workload_gpu_utilization_ratio))
        * on (cluster, instance, uuid) group_left () ((clamp_min(max by (cluster, instance, uuid) (
        (avg_over_time(gpu_utilization_ratio[1m])
        or gpu_utilization_ratio)
        and gpu_utilization_ratio)
        - sum by (cluster, instance, uuid) (max by (cluster, instance, uuid, kind, workload, namespace, pod, container) (
        (avg_over_time(workload_gpu_utilization_ratio[1m])
        or workload_gpu_utilization_ratio)
        and workload_gpu_utilization_ratio)), 0)
        or max by (cluster, instance, uuid) (
        (avg_over_time(gpu_utilization_ratio[1m])
        or gpu_utilization_ratio)
        and gpu_utilization_ratio))
        / count by (cluster, instance, uuid) ((group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"})
        or group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{pod=~".+"})
        unless on (cluster, instance, uuid) group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"}))
        unless on (cluster, instance, uuid, kind, workload, namespace, pod) workload_gpu_utilization_ratio))
        or 0 * group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_memory_bytes{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_utilization_ratio{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})
        * on (cluster, instance, uuid) group_left () max by (cluster, instance, uuid) (gpu_utilization_ratio))
        unless on (cluster, pod) (workload_gpu_allocated{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} and on (cluster, instance, uuid) gpu_up == 0)
      labels:
        policy: ml.model-server
        signal: gpu_utilization
    - record: rigvitals:autoscale_baseline_ratio
      expr: vector(0.0)
      labels:
        policy: ml.model-server
        signal: gpu_utilization
    - record: rigvitals:autoscale_reporting_replicas
      expr: count((rigvitals:autoscale_replica_load_ratio{policy="ml.model-server", signal="gpu_utilization"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.model-server"})) > 1) > -Inf) or vector(0)
      labels:
        policy: ml.model-server
        signal: gpu_utilization
    - record: rigvitals:autoscale_demand
      expr: |-
        sum(clamp_min(((rigvitals:autoscale_replica_load_ratio{policy="ml.model-server", signal="gpu_utilization"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.model-server"})) > 1) > -Inf)
        - on () group_left () rigvitals:autoscale_baseline_ratio{policy="ml.model-server", signal="gpu_utilization"}, 0))
      labels:
        policy: ml.model-server
        signal: gpu_utilization
    - record: rigvitals:autoscale_replica_load_ratio
      expr: |-
        max by (cluster, pod) ((sum by (cluster, instance, uuid, kind, workload, namespace, pod) (max by (cluster, instance, uuid, kind, workload, namespace, pod, container) (workload_gpu_memory_bytes{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"}))
        or (group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_memory_bytes{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_utilization_ratio{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})
        and ((group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"})
        or group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{pod=~".+"})
        unless on (cluster, instance, uuid) group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"}))
        unless on (cluster, instance, uuid, kind, workload, namespace, pod) workload_gpu_memory_bytes))
        * on (cluster, instance, uuid) group_left () ((clamp_min(max by (cluster, instance, uuid) (gpu_memory_used_bytes)
        - sum by (cluster, instance, uuid) (max by (cluster, instance, uuid, kind, workload, namespace, pod, container) (workload_gpu_memory_bytes)), 0)
        or max by (cluster, instance, uuid) (gpu_memory_used_bytes))
        / count by (cluster, instance, uuid) ((group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"})
        or group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{pod=~".+"})
        unless on (cluster, instance, uuid) group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_memory_bytes{pod=~".+"} or workload_gpu_utilization_ratio{pod=~".+"}))
        unless on (cluster, instance, uuid, kind, workload, namespace, pod) workload_gpu_memory_bytes))
        or 0 * group by (cluster, instance, uuid, kind, workload, namespace, pod) (workload_gpu_allocated{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_memory_bytes{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} or workload_gpu_utilization_ratio{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"})
        * on (cluster, instance, uuid) group_left () max by (cluster, instance, uuid) (gpu_memory_used_bytes))
        / on (cluster, instance, uuid) group_left () max by (cluster, instance, uuid) (gpu_memory_total_bytes))
        unless on (cluster, pod) (workload_gpu_allocated{namespace="ml", pod=~"model-server-[bcdfghjklmnpqrstvwxz2456789]{5,10}-[bcdfghjklmnpqrstvwxz2456789]{5}"} and on (cluster, instance, uuid) gpu_up == 0)
      labels:
        policy: ml.model-server
        signal: gpu_memory
    - record: rigvitals:autoscale_baseline_ratio
      expr: vector(0.4)
      labels:
        policy: ml.model-server
        signal: gpu_memory
    - record: rigvitals:autoscale_reporting_replicas
      expr: count((rigvitals:autoscale_replica_load_ratio{policy="ml.model-server", signal="gpu_memory"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.model-server"})) > 1) > -Inf) or vector(0)
      labels:
        policy: ml.model-server
        signal: gpu_memory
    - record: rigvitals:autoscale_demand
      expr: |-
        sum(clamp_min(((rigvitals:autoscale_replica_load_ratio{policy="ml.model-server", signal="gpu_memory"} unless on () count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.model-server"})) > 1) > -Inf)
        - on () group_left () rigvitals:autoscale_baseline_ratio{policy="ml.model-server", signal="gpu_memory"}, 0))
      labels:
        policy: ml.model-server
        signal: gpu_memory
    - record: rigvitals:autoscale_scale_out_above_ratio
      expr: vector(0.85)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_scale_in_below_ratio
      expr: vector(0.7)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_observed_replicas
      expr: min(rigvitals:autoscale_reporting_replicas{policy="ml.model-server"})
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_previous_replicas
      expr: |-
        max(last_over_time(rigvitals:autoscale_desired_replicas{policy="ml.model-server"}[1h]))
        or max(max_over_time(rigvitals:autoscale_observed_replicas{policy="ml.model-server"}[4m59s])
        or max(kube_deployment_spec_replicas{namespace="ml", deployment="model-server"}))
        and on () rigvitals:autoscale_observed_replicas{policy="ml.model-server"} > 0 and on () rigvitals:autoscale_observed_replicas{policy="ml.model-server"} offset 5m > 0
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_data_complete
      expr: |-
        0 * (rigvitals:autoscale_observed_replicas{policy="ml.model-server"} < on () group_left () max(kube_deployment_spec_replicas{namespace="ml", deployment="model-server"}))
        or rigvitals:autoscale_observed_replicas{policy="ml.model-server"} >= bool rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_load_ratio
      expr: rigvitals:autoscale_baseline_ratio{policy="ml.model-server"} + rigvitals:autoscale_demand{policy="ml.model-server"} / (rigvitals:autoscale_reporting_replicas{policy="ml.model-server"} > 0)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_scale_out_replicas
      expr: |-
        (ceil(1.2 * rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_utilization"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) and rigvitals:autoscale_load_ratio{policy="ml.model-server", signal="gpu_utilization"} > 0.980000001 < 1.019999999
        or ceil(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_utilization"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09))
        and (ceil(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_utilization"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
        and ceil(avg_over_time(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_utilization"}[4m59s]) / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
        or ceil(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_utilization"} / (0.98 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.model-server"})
      labels:
        policy: ml.model-server
        signal: gpu_utilization
    - record: rigvitals:autoscale_scale_out_replicas
      expr: |-
        (ceil(1.2 * rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_memory"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) and rigvitals:autoscale_load_ratio{policy="ml.model-server", signal="gpu_memory"} > 0.980000001 < 1.019999999
        or ceil(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_memory"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09))
        and (ceil(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_memory"} / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
        and ceil(avg_over_time(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_memory"}[4m59s]) / (0.85 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
        or ceil(rigvitals:autoscale_demand{policy="ml.model-server", signal="gpu_memory"} / (0.98 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09) > on (policy) group_left () rigvitals:autoscale_previous_replicas{policy="ml.model-server"})
      labels:
        policy: ml.model-server
        signal: gpu_memory
    - record: rigvitals:autoscale_peak_demand
      expr: |-
        max_over_time(rigvitals:autoscale_demand{policy="ml.model-server"}[3h14m59s])
        and on (policy) round(time() - rigvitals:autoscale_back_off_timestamp_seconds{policy="ml.model-server"}) < 86400
        or max_over_time(rigvitals:autoscale_demand{policy="ml.model-server"}[1h4m59s])
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_projected_load_ratio
      expr: |-
        rigvitals:autoscale_baseline_ratio{policy="ml.model-server"} + rigvitals:autoscale_peak_demand{policy="ml.model-server"}
        / on (policy) group_left () (rigvitals:autoscale_previous_replicas{policy="ml.model-server"} - 1 > 0)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_scale_in_replicas
      expr: max(ceil(rigvitals:autoscale_peak_demand{policy="ml.model-server"} / (0.7 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09))
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_hold
      expr: rigvitals:autoscale_previous_replicas{policy="ml.model-server"} <= bool 1
      labels:
        policy: ml.model-server
        reason: at_minimum
    - record: rigvitals:autoscale_hold
      expr: round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}) < bool 780
      labels:
        policy: ml.model-server
        reason: starting
    - record: rigvitals:autoscale_hold
      expr: |-
        (1 - min_over_time(rigvitals:autoscale_data_complete{policy="ml.model-server"}[4m59s])
        or 1 + 0 * rigvitals:autoscale_observed_replicas{policy="ml.model-server"})
        * (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}) >= bool 780)
      labels:
        policy: ml.model-server
        reason: missing_data
    - record: rigvitals:autoscale_hold
      expr: sum_over_time(rigvitals:autoscale_data_complete{policy="ml.model-server"}[1h4m59s]) < bool 130
      labels:
        policy: ml.model-server
        reason: short_history
    - record: rigvitals:autoscale_hold
      expr: max(rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) >= bool 0.7
      labels:
        policy: ml.model-server
        reason: baseline
    - record: rigvitals:autoscale_hold
      expr: max by (policy) (ceil(rigvitals:autoscale_demand{policy="ml.model-server"} / (0.7 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09)) >= bool rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
      labels:
        policy: ml.model-server
        reason: load
    - record: rigvitals:autoscale_hold
      expr: |-
        (rigvitals:autoscale_scale_in_replicas{policy="ml.model-server"} >= bool rigvitals:autoscale_previous_replicas{policy="ml.model-server"})
        * (max by (policy) (ceil(rigvitals:autoscale_demand{policy="ml.model-server"} / (0.7 - rigvitals:autoscale_baseline_ratio{policy="ml.model-server"}) - 1e-09)) < bool rigvitals:autoscale_previous_replicas{policy="ml.model-server"})
      labels:
        policy: ml.model-server
        reason: recent_peak
    - record: rigvitals:autoscale_hold
      expr: |-
        clamp_max((round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}) <= bool 1800)
        + (round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.model-server"}) <= bool 1800), 1)
      labels:
        policy: ml.model-server
        reason: cooldown
    - record: rigvitals:autoscale_desired_replicas
      expr: |-
        clamp(
        max by (policy) (rigvitals:autoscale_scale_out_replicas{policy="ml.model-server"})
        and round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}) >= 480
        or (floor(rigvitals:autoscale_observed_replicas{policy="ml.model-server"} * 1.1 + 1e-09) + 1 > rigvitals:autoscale_previous_replicas{policy="ml.model-server"})
        and round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}) >= 540 < 1080
        and max_over_time(rigvitals:autoscale_observed_replicas{policy="ml.model-server"}[17m59s]) < rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
        and changes(rigvitals:autoscale_observed_replicas{policy="ml.model-server"}[8m59s]) == 0
        unless rigvitals:autoscale_previous_replicas{policy="ml.model-server"} <= on () group_left () max(kube_deployment_spec_replicas{namespace="ml", deployment="model-server"})
        or rigvitals:autoscale_scale_in_replicas{policy="ml.model-server"}
        and count by (policy) (rigvitals:autoscale_hold{policy="ml.model-server"} == 0) == 8
        or rigvitals:autoscale_previous_replicas{policy="ml.model-server"},
        1, 8)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_requested_replicas
      expr: |-
        (rigvitals:autoscale_desired_replicas{policy="ml.model-server"})
        and rigvitals:autoscale_observed_replicas{policy="ml.model-server"} > 0
        unless (rigvitals:autoscale_desired_replicas{policy="ml.model-server"} < on () group_left () max(kube_deployment_spec_replicas{namespace="ml", deployment="model-server"})
        and rigvitals:autoscale_data_complete{policy="ml.model-server"} == 0)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_back_off_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="ml.model-server"} > rigvitals:autoscale_previous_replicas{policy="ml.model-server"}
        and round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.model-server"}) < 11700)
        or max(last_over_time(rigvitals:autoscale_back_off_timestamp_seconds{policy="ml.model-server"}[1h]))
        or vector(-Inf)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_scale_out_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="ml.model-server"} > rigvitals:autoscale_previous_replicas{policy="ml.model-server"})
        or max(last_over_time(rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}[1h]))
        or vector(-Inf)
      labels:
        policy: ml.model-server
    - record: rigvitals:autoscale_scale_in_timestamp_seconds
      expr: |-
        vector(time()) and on () (rigvitals:autoscale_desired_replicas{policy="ml.model-server"} < rigvitals:autoscale_previous_replicas{policy="ml.model-server"})
        or max(last_over_time(rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.model-server"}[1h]))
        or vector(-Inf)
      labels:
        policy: ml.model-server
    - alert: RigvitalsAutoscaleScaleOut
      expr: count_values("replicas", rigvitals:autoscale_desired_replicas{policy="ml.model-server"} > rigvitals:autoscale_observed_replicas{policy="ml.model-server"} and rigvitals:autoscale_observed_replicas{policy="ml.model-server"} > 0)
      labels:
        policy: ml.model-server
        severity: info
      annotations:
        summary: ml.model-server should scale out to {{ $labels.replicas }} replicas
        description: Raise the count to that; do not lower it.
    - alert: RigvitalsAutoscaleScaleIn
      expr: |-
        count_values("replicas", rigvitals:autoscale_desired_replicas{policy="ml.model-server"} < rigvitals:autoscale_observed_replicas{policy="ml.model-server"}
        and rigvitals:autoscale_scale_in_replicas{policy="ml.model-server"} <= rigvitals:autoscale_desired_replicas{policy="ml.model-server"}
        and on (policy) rigvitals:autoscale_hold{policy="ml.model-server", reason="starting"} == 0
        and on (policy) rigvitals:autoscale_hold{policy="ml.model-server", reason="missing_data"} == 0
        and on (policy) rigvitals:autoscale_hold{policy="ml.model-server", reason="short_history"} == 0)
      labels:
        policy: ml.model-server
        severity: info
      annotations:
        summary: ml.model-server should scale in to {{ $labels.replicas }} replicas
        description: Lower the count to that; do not raise it.
    - alert: RigvitalsAutoscaleAtMaximum
      expr: |-
        max(rigvitals:autoscale_scale_out_replicas{policy="ml.model-server"}) > 8
        and on () rigvitals:autoscale_desired_replicas{policy="ml.model-server"} == 8
      for: 5m
      labels:
        policy: ml.model-server
        severity: warning
      annotations:
        summary: ml.model-server needs more than its maximum of 8 replicas
        description: The load asks for {{ $value }}. Raise max_replicas, or use larger replicas.
    - alert: RigvitalsAutoscaleScaleInBlocked
      expr: |-
        (rigvitals:autoscale_hold{policy="ml.model-server"} == 1
        and on (policy) max by (policy) (rigvitals:autoscale_load_ratio{policy="ml.model-server"}) < 0.7
        or rigvitals:autoscale_hold{policy="ml.model-server", reason="missing_data"} == 1
        or rigvitals:autoscale_hold{policy="ml.model-server", reason="baseline"} == 1)
        unless on (policy) rigvitals:autoscale_hold{policy="ml.model-server", reason="at_minimum"} == 1
      for: 15m
      labels:
        policy: ml.model-server
        severity: info
      annotations:
        summary: 'ml.model-server does not scale in: {{ $labels.reason }}'
        description: It holds because {{ if eq $labels.reason "at_minimum" }}the policy allows no fewer replicas{{ end }}{{ if eq $labels.reason "starting" }}a new replica is starting, or has not yet run for a window{{ end }}{{ if eq $labels.reason "missing_data" }}not every replica has reported throughout the window{{ end }}{{ if eq $labels.reason "short_history" }}less than half of the lookback has complete data{{ end }}{{ if eq $labels.reason "baseline" }}the baseline alone reaches scale_in_below{{ end }}{{ if eq $labels.reason "load" }}the present load would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "recent_peak" }}a recent peak would be above scale_in_below on fewer replicas{{ end }}{{ if eq $labels.reason "cooldown" }}the last change is too recent{{ end }}.
    - alert: RigvitalsAutoscaleFlapping
      expr: |-
        abs(round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}) - round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.model-server"})) <= 1800
        and (round(time() - rigvitals:autoscale_scale_out_timestamp_seconds{policy="ml.model-server"}) < 1800 or round(time() - rigvitals:autoscale_scale_in_timestamp_seconds{policy="ml.model-server"}) < 1800)
      labels:
        policy: ml.model-server
        severity: warning
      annotations:
        summary: ml.model-server reversed a change within 30m
        description: If this recurs, check the baseline, then lengthen lookback or lower scale_in_below.
    - alert: RigvitalsAutoscaleSeveralClusters
      expr: count(count by (cluster) (rigvitals:autoscale_replica_load_ratio{policy="ml.model-server"})) > 1
      for: 5m
      labels:
        policy: ml.model-server
        severity: warning
      annotations:
        summary: ml.model-server matches replicas in {{ $value }} clusters, and holds its count
        description: Add 'cluster' to the policy.
