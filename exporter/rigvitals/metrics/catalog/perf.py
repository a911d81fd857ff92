"""The processors' own counters."""

from rigvitals.metrics.catalog.workloads import WORKLOAD
from rigvitals.metrics.model import Counter

HOST = Counter(
    "perf_events_total",
    "The processors' counters. By `event`: cycles, instructions, cache_references, cache_misses, "
    "stalled_cycles_frontend, stalled_cycles_backend. The cache is the last-level one.",
    ("event",),
)
BY_WORKLOAD = Counter("workload_perf_events_total", "The same while the workload ran.", (*WORKLOAD, "event"))
