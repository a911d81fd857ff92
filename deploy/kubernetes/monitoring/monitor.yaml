# Made from the Helm chart by `make generate`. Do not edit.
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rigvitals
  namespace: "rigvitals"
  labels:
    app.kubernetes.io/instance: rigvitals
    app.kubernetes.io/name: rigvitals
    app.kubernetes.io/version: 0.1.0
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rigvitals
      app.kubernetes.io/instance: "rigvitals"
  endpoints:
    - port: metrics
      scheme: http
      interval: 15s
      scrapeTimeout: 10s
      honorLabels: true
      # A target is its node. Nothing names the exporter's own pod, so `pod` always means a workload,
      # and series go on unbroken when the pod is replaced.
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: replace, replacement: "rigvitals", targetLabel: job}
        - {action: labeldrop, regex: pod|namespace|container|service|endpoint}
