"""The Grafana dashboards as code. `make generate` writes them to dashboards/."""
