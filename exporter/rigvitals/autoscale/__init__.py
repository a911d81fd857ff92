"""Replica counts from demand above the baseline: as Prometheus rules, and tried on past load."""
