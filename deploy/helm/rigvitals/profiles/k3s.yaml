# k3s with the NVIDIA container toolkit on every node. k3s makes the `nvidia` runtime class but labels no node.
# If only some nodes have GPUs, leave this file out and label those nvidia.com/gpu.present=true.
gpu:
  runtimeClassName: nvidia
  nodeLabels: []
