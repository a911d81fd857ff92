"""The declarations of what analysis finds."""

from rigvitals.metrics.catalog.gpu import GPU
from rigvitals.metrics.catalog.workloads import PART, WORKLOAD
from rigvitals.metrics.model import Counter, Gauge

ZSCORE = Gauge(
    "rigvitals_zscore",
    "How unusual a signal is: `cpu`, `memory`, `disk`, `network`, `gpu_utilization`, `gpu_memory`, `gpu_power` or "
    "`gpu_temperature`.",
    ("signal", *GPU),
)
ANOMALIES = Counter("rigvitals_anomalies_total", "Anomalies that have begun in each signal.", ("signal", *GPU))
BASELINE = Gauge("rigvitals_memory_baseline_bytes", "Memory that the system uses without its workloads.")
HOST_EXHAUSTION = Gauge(
    "rigvitals_memory_exhaustion_seconds", "Time until the host is out of memory; absent unless it is heading there."
)
WORKLOAD_EXHAUSTION = Gauge(
    "workload_memory_exhaustion_seconds",
    "Time until it reaches its memory limit; absent unless it is heading there.",
    PART,
)
GPU_EXHAUSTION = Gauge(
    "gpu_memory_exhaustion_seconds", "Time until the GPU's memory is full; absent unless it is heading there.", GPU
)
WORKLOAD_BOTTLENECK = Gauge("workload_bottleneck", "1 for what holds the workload back now.", (*WORKLOAD, "bound"))
GPU_BOTTLENECK = Gauge("gpu_bottleneck", "1 for what holds the GPU's work back now.", (*GPU, "bound"))
