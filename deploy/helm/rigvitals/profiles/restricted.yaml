# What Pod Security's `restricted` level admits: not root, and no mount or namespace of the host.
# The GPUs and the host's CPU, memory, disks and pressure remain; workloads, filesystems and the network do not.
# A pod that is replaced forgets the XIDs that it saw.
access:
  root: false
  hostPID: false
  hostSys: false
  hostRoot: false
  podLogs: false
  kubeletSocket: false
nodeMetrics:
  hostNetwork: false
priorityClassName: ""
