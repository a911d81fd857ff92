# One HOST:PORT for each machine. Prometheus notices a change by itself.
- targets: ["localhost:9484"]
