# Written by `rigvitals autoscale render`: change the policy, not this file.
# It needs the rules, and takes the place of the HPA and the adapter.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: my-namespace.my-app
  namespace: my-namespace
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: my-app
  minReplicaCount: 2
  maxReplicaCount: 10
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 0
          tolerance: '0'
          policies:
          - type: Pods
            value: 10
            periodSeconds: 15
        scaleDown:
          stabilizationWindowSeconds: 0
          tolerance: '0'
          policies:
          - type: Pods
            value: 10
            periodSeconds: 15
  triggers:
  - type: prometheus
    metricType: AverageValue
    metadata:
      serverAddress: http://prometheus-operated.monitoring.svc:9090
      query: max(rigvitals:autoscale_requested_replicas{policy="my-namespace.my-app"})
      threshold: '1'
      ignoreNullValues: 'false'
