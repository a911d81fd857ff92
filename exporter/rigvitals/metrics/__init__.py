"""Metric declarations, snapshots and their encoding."""
