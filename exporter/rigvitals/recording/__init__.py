"""Recordings of a job or a machine: writing them, reading them back, and their verdicts."""
