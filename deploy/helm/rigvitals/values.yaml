# docs/deploy.md explains these. profiles/ has values for common clusters.

fullnameOverride: ""

image:
  repository: rigvitals  # build the Dockerfile and push it to your registry
  tag: ""                # the chart's appVersion
  digest: ""             # beats the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

port: 9484

# The daemon's settings, as in its YAML file. They beat those that the chart works out.
config:
  interval: 5s

# What the pod may do on its node.
access:
  root: true           # uid 0 with no capability; otherwise uid 65532
  hostPID: true        # ties GPU processes to pods
  hostSys: true        # parts of the host's /sys, for workloads and network links; without hostPID, its /proc too
  hostRoot: true       # the host's /, for the size of filesystems; those mounted below it stay writable
  podLogs: true        # pod and container names, from the names of the log folders
  kubeletSocket: true  # GPUs that are allocated but unused; needs root
  watchKills: false    # on cgroup v1, a writable memory hierarchy, to count every out-of-memory kill
  hostNetwork: false   # a port on the node's own address
  mig: false           # SYS_ADMIN, for the memory of MIG instances; needs root
  perf: false          # PERFMON, and turns the perf collector on; needs root
  kernelLog: false     # XIDs and hardware faults from /dev/kmsg; needs privileged
  privileged: false    # every device node, where no NVIDIA runtime hands them over; needs root

hostPaths:
  kubelet: /var/lib/kubelet
  podLogs: /var/log/pods
  containerLogs: /var/log/containers  # stays there when the kubelet's podLogsDir moves the other
  state: /var/lib/rigvitals  # GPU problems outlast the pod here; an emptyDir if this is empty or access.root is false
  textfiles: ""              # a folder of *.prom files
  driver: ""                 # the driver's user-space files, where no NVIDIA runtime mounts them
  cgroupV1: []               # if every node has cgroup v1: the hierarchies to mount, as in profiles/cgroup-v1.yaml

# The DaemonSet for nodes with GPUs.
gpu:
  enabled: true
  runtimeClassName: nvidia
  # A node with any one of these labels has GPUs. With no `value`, any value will do. An empty list means every node.
  nodeLabels:
    - {key: nvidia.com/gpu.present, value: "true"}
    - {key: feature.node.kubernetes.io/pci-10de.present, value: "true"}
    - {key: feature.node.kubernetes.io/pci-0302_10de.present, value: "true"}
    - {key: feature.node.kubernetes.io/pci-0300_10de.present, value: "true"}
  nodeSelector: {}
  podAnnotations: {}
  resourceClaims: []  # the pod's, for DRA; the container gets them all
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {cpu: "1", memory: 512Mi}

# The DaemonSet for all other nodes: no NVIDIA runtime, no GPU collector.
hostOnly:
  enabled: false
  nodeSelector: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {cpu: "1", memory: 256Mi}

# A DaemonSet in node_exporter's place, on every node. It alone then gives node_* series and text files.
nodeMetrics:
  enabled: false
  job: node-exporter
  port: 9100
  hostNetwork: true
  systemd: false  # the host's system bus, and turns the systemd collector on; the pod is then never root
  extraArgs: []   # it does not get the top-level ones; node_exporter's flags may go here
  nodeSelector: {}
  podAnnotations: {}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {cpu: "1", memory: 256Mi}

priorityClassName: system-node-critical
tolerations:
  - operator: Exists
maxUnavailable: 10%
podLabels: {}

# These have the names and shapes of node_exporter's chart, and hold for every DaemonSet.
commonLabels: {}  # on every object; may hold templates
podAnnotations: {}
daemonsetAnnotations: {}
service:
  annotations: {}
  labels: {}
env: {}  # NAME: value
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
extraHostVolumeMounts: []  # name, hostPath, mountPath; optionally type, readOnly, mountPropagation
configmaps: []             # name, mountPath
secrets: []                # name, mountPath
affinity: {}               # a node must meet this as well as gpu.nodeLabels
updateStrategy: {}         # beats maxUnavailable
serviceAccount:
  create: auto  # if it has annotations or imagePullSecrets, or markNodes needs one
  name: ""      # the release's full name if the chart creates it, and otherwise `default`
  annotations: {}
  imagePullSecrets: []
  automountServiceAccountToken: false  # the daemon never calls the API

# A sidecar that gives each node the condition RigvitalsProblem. See docs/draining.md.
markNodes:
  enabled: false
  taint: false   # also keep new pods off a node that is unhealthy
  maxTainted: 3  # in the whole cluster
  dryRun: false  # only log what it would do
  interval: 15s
  resources:
    requests: {cpu: 5m, memory: 32Mi}
    limits: {memory: 96Mi}

# TLS and authentication. The Secret is mounted at /etc/rigvitals-web, with all its keys.
webConfig:
  secretName: ""
  key: web-config.yml
  tls: false  # the file turns TLS on: probes and the monitor use HTTPS

# `auto` means: if the cluster has the Prometheus Operator's resource.
monitor:
  enabled: auto
  kind: ServiceMonitor  # or PodMonitor
  labels: {}            # kube-prometheus-stack looks for `release: <its release>`
  job: rigvitals
  interval: 15s
  scrapeTimeout: 10s
  tlsConfig: {}
  basicAuth: {}
  relabelings: []
  metricRelabelings: []

networkPolicy:
  enabled: false
  from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

dashboards:
  enabled: true
  namespace: ""  # the release's
  labels: {grafana_dashboard: "1"}
  annotations: {}

# An example of docs/autoscaling.md: 2 to 10 replicas, by the share of their CPU limit. Needs the Prometheus Operator.
autoscaling:
  deployment: ""  # none, which turns it off
  namespace: default
  scaler: keda    # or hpa, which needs autoscaling/adapter.yaml in prometheus-adapter
  prometheusUrl: http://prometheus-operated.monitoring.svc:9090

rules:
  enabled: auto
  labels: {}
  alertLabels: {}  # added to every alert
  runbookUrl: ""   # where you serve docs/alerts.md
  hostJob: ""      # the job that has the node_* series; if empty, nodeMetrics.job with that on, or else monitor.job
  interval: 30s
  gap: 2m          # a pending alert survives this long without data
  hold: 5m         # a firing alert clears after this long past its `clear` level, or without data
  forgetNode: 6h   # a GPU's page outlasts its node's target by this long
  forgetGpu: 7d    # a node that has lacked a GPU for this long is taken to be complete

# An AlertmanagerConfig with the inhibit rules, so that one fault is one page.
inhibitRules:
  enabled: auto
  namespace: ""  # the release's
  labels: {}

# An alert fires past `fire` and clears past `clear`. Each also takes `enabled: false` and its own `hold`.
alerts:
  RigvitalsAbsent: {severity: warning, for: 15m}
  RigvitalsDown: {severity: warning, for: 5m}
  RigvitalsCollectorDown: {severity: warning, for: 15m}
  RigvitalsGpuReleased: {severity: warning, for: 1h}

  # From the gravest down, so that the alert that inhibits another fires before it.
  GpuLost: {severity: critical, for: 1m, hold: 7m}  # outlasts those it inhibits: a reset shows a round later
  GpuNeedsReplacement: {severity: critical, for: 2m}
  GpuNeedsReset: {severity: critical, for: 3m}
  GpuDriverDown: {severity: critical, for: 4m}  # longer than a slow driver needs to start again
  GpuMissing: {severity: critical, for: 10m}
  NodeNeedsRepair: {severity: critical, for: 5m}
  NodeDegraded: {severity: warning, for: 10m, hold: 30m}
  GpuXid: {severity: warning, for: 5m}
  GpuApplicationXid: {severity: info, for: 0s}
  GpuThrottled: {severity: warning, for: 10m, fire: 0.2, clear: 0.05, hold: 15m}  # share of the time
  GpuHot: {severity: warning, for: 15m, fire: 3, clear: 8, hold: 15m}             # degrees left
  GpuLinkDegraded: {severity: warning, for: 10m, hold: 30m}
  GpuMemoryRunningOut: {severity: warning, for: 5m, fire: 1800, clear: 7200, hold: 15m}  # seconds left

  HostMemoryHigh: {severity: warning, for: 5m, fire: 0.9, clear: 0.8}
  HostMemoryRunningOut: {severity: critical, for: 5m, fire: 1800, clear: 7200, hold: 15m}
  HostOomKilled: {severity: warning, for: 2m}
  HostDiskAlmostFull: {severity: warning, for: 10m, fire: 0.9, clear: 0.85}
  HostDiskFilling: {severity: warning, for: 30m, fire: 14400, clear: 43200, hold: 1h}

  WorkloadMemoryHigh: {severity: warning, for: 10m, fire: 0.95, clear: 0.85}
  WorkloadMemoryRunningOut: {severity: warning, for: 5m, fire: 1800, clear: 7200, hold: 15m}
  WorkloadOomKilled: {severity: warning, for: 0s}
  WorkloadOnBrokenGpu: {severity: warning, for: 2m}
  GpuAllocatedIdle: {severity: warning, for: 1h, fire: 0.02, clear: 0.1}           # busy share
  GpuStarved: {severity: warning, for: 30m, fire: 0.7, clear: 0.3, hold: 15m}      # share of the time
  GpuStraggler: {severity: warning, for: 20m, fire: 0.15, clear: 0.08, hold: 15m}  # share behind its peers
  PodStraggler: {severity: warning, for: 25m, fire: 0.15, clear: 0.08, hold: 15m}  # needs kube-state-metrics
  RigvitalsAnomaly: {severity: info, for: 0s}
