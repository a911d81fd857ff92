"""Readings of the host, under the names that node_exporter gives them."""
