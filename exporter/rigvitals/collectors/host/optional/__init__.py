"""The collectors that node_exporter has off by default. Each module has a `collect`, and is imported when enabled."""
