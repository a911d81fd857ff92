# Not root, no host namespace, and of the host only /proc and /sys, read-only.
# GPU and host metrics remain; workloads and filesystems do not.
access:
  root: false
  hostPID: false
  hostRoot: false
  podLogs: false
  kubeletSocket: false
config:
  disable: [workloads]
priorityClassName: ""
networkPolicy:
  enabled: true
