# A GPU service that is slow to start, with weights that fill much of each GPU's memory.
# A server that batches requests keeps its GPU busy with one: for that, see ../vllm.
signal: [gpu_utilization, gpu_memory]
namespace: ml
deployment: model-server
min_replicas: 1
max_replicas: 8
scale_out_above: 0.85
scale_in_below: 0.70
startup: 8m
saturation_factor: 1.2
baseline:
  gpu_memory: 0.40
