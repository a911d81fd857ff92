"""Measurements kept in files: reading them as people save them."""
