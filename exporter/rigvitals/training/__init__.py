"""Readings from inside a training program. See docs/training.md.

Public are the names in `__all__` here and in the modules `lightning`, `huggingface`, `xgboost` and `dask`.
"""

from rigvitals.training.notices import MonitoringWarning
from rigvitals.training.readings import AllocatorReading, GpuReading, HostReading, ProcessReading, Snapshot

__all__ = ["AllocatorReading", "GpuReading", "HostReading", "MonitoringWarning", "ProcessReading", "Snapshot"]
