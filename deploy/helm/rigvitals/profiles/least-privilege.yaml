# Not root, no host namespace, and of the host only /proc and parts of /sys.
# GPU and host metrics remain; workloads and filesystems do not. A pod that is replaced forgets the XIDs that it saw.
access:
  root: false
  hostPID: false
  hostRoot: false
  podLogs: false
  kubeletSocket: false
config:
  disable: [workloads]
nodeMetrics:
  hostNetwork: false
priorityClassName: ""
networkPolicy:
  enabled: true
