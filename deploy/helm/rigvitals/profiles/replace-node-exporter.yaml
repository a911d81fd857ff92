# In place of kube-prometheus-stack's node_exporter; docs/deploy.md has the values that turn that off.
# Host metrics come from a pod of their own on every node, as job node-exporter, whatever becomes of the GPU pod.
nodeMetrics:
  enabled: true
# The stack's rules cover these.
alerts:
  HostMemoryHigh: {enabled: false}
  HostOomKilled: {enabled: false}
  HostDiskAlmostFull: {enabled: false}
  HostDiskFilling: {enabled: false}
