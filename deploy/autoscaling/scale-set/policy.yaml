# One or two machines, most of whose memory is the system's own.
name: workers
signal: memory
nodes:
  job: workers
min_replicas: 1
max_replicas: 2
scale_out_above: 0.90
scale_in_below: 0.80
window: 5m
startup: 5m
baseline: measured
