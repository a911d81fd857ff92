# Written by `rigvitals autoscale render`: change the policy, not this file.
# It needs the rules, and the rule for prometheus-adapter.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: my-namespace.my-app
  namespace: my-namespace
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: my-app
  minReplicas: 2
  maxReplicas: 10
  metrics:
  - type: External
    external:
      metric:
        name: rigvitals_autoscale_requested_replicas
        selector:
          matchLabels:
            policy: my-namespace.my-app
      target:
        type: AverageValue
        averageValue: '1'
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
