# Written by `rigvitals autoscale render`: change the policy, not this file.
# It needs the rules, and takes the place of the HPA and the adapter.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: ml.llama
  namespace: ml
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: llama
  minReplicaCount: 0
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 0
          tolerance: '0'
          policies:
          - type: Pods
            value: 8
            periodSeconds: 15
        scaleDown:
          stabilizationWindowSeconds: 0
          tolerance: '0'
          policies:
          - type: Pods
            value: 8
            periodSeconds: 15
  triggers:
  - type: prometheus
    metricType: AverageValue
    metadata:
      serverAddress: http://prometheus-operated.monitoring.svc:9090
      query: max(rigvitals:autoscale_requested_replicas{policy="ml.llama"})
      threshold: '1'
      ignoreNullValues: 'false'
  - type: prometheus
    metricType: AverageValue
    metadata:
      serverAddress: http://prometheus-operated.monitoring.svc:9090
      query: max(rigvitals:autoscale_active{policy="ml.llama"})
      threshold: '1'
      ignoreNullValues: 'false'
  pollingInterval: 15
  cooldownPeriod: 315
