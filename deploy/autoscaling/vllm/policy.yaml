# A vLLM server behind production-stack's router. It scales on its requests, and to zero when nobody asks.
signal: vllm
capacity: 16
namespace: ml
deployment: llama
min_replicas: 0
max_replicas: 8
scale_out_above: 0.85
scale_in_below: 0.70
startup: 5m
# The counter has changed, or is new. A router that has restarted lacks it until the next request, which reads as 0.
# A model that the router has not had for a week gives no value, so that a wrong name cannot put the fleet to sleep.
wake: |
  vllm:num_incoming_requests_total{model="llama"}
    != bool (vllm:num_incoming_requests_total offset 2m or 0 * vllm:num_incoming_requests_total)
  or 0 * (up{job="router"} == 1)
    and on () present_over_time(vllm:num_incoming_requests_total{model="llama"}[1w])
