apiVersion: v2
name: rigvitals
description: Host and NVIDIA GPU vital signs for Prometheus, with alerts and Grafana dashboards.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [gpu, nvidia, prometheus, monitoring]
