"""What makes readings of GPUs. Only the `nvidia` folder knows a driver."""
