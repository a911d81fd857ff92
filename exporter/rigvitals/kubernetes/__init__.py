"""The sidecar that tells Kubernetes of a node's health. It is the only part that changes a cluster."""
