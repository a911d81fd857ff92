"""NVIDIA GPUs. The `worker` package runs in a child process and alone touches NVML."""
