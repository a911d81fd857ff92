# Prometheus for machines outside Kubernetes. Keep rules.yaml and targets.yaml beside this file.
global:
  scrape_interval: 15s  # a multiple of the daemon's interval

rule_files: [rules.yaml]

scrape_configs:
  - job_name: rigvitals
    file_sd_configs:
      - files: [targets.yaml]
    relabel_configs:
      # The dashboards choose by `node`. A target that has none is named after its host.
      - source_labels: [node, __address__]
        regex: ";(.+):[0-9]+"
        target_label: node

# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["localhost:9093"]
