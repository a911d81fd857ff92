# NVIDIA's GPU Operator, 26.7 or later. It changes this label before a driver upgrade or a MIG change, and waits
# until the pods that select on it have gone. docs/deploy.md has the steps for an older Operator and for its NRI plugin.
# With nodeMetrics.enabled, as in replace-node-exporter.yaml, host metrics go on meanwhile.
gpu:
  runtimeClassName: nvidia
  nodeLabels:
    - {key: nvidia.com/gpu.present, value: "true"}
  nodeSelector:
    nvidia.com/gpu.deploy.client: "true"
