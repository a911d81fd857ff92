"""The declarations of the workload metrics. A pod has a series for each container and no total, so sums are right."""

from typing import NamedTuple

from rigvitals.metrics.catalog.gpu import GPU, INSTANCE
from rigvitals.metrics.encoding import as_utf8
from rigvitals.metrics.model import Counter, Gauge


class WorkloadId(NamedTuple):
    """The labels of a workload."""

    kind: str
    workload: str
    namespace: str = ""
    pod: str = ""

    @property
    def path(self) -> str:
        """One string that names it in the API and in an address."""
        return as_utf8(f"{self.kind}/{self.workload}")


class WorkloadInfo(NamedTuple):
    """Whose a Slurm job or a process is. What is not known is empty."""

    user: str = ""
    account: str = ""
    partition: str = ""
    array_id: str = ""
    unit: str = ""

    def completed_by(self, other: "WorkloadInfo") -> "WorkloadInfo":
        return WorkloadInfo(*(own or theirs for own, theirs in zip(self, other, strict=True)))


WORKLOAD = WorkloadId._fields
PART = (*WORKLOAD, "container")
ON_GPU = (*PART, *GPU)

INFO = Gauge(
    "workload_info",
    "Each workload, and whose it is; `uid` is the pod's UID, or what stands for it.",
    (*WORKLOAD, "uid", *WorkloadInfo._fields),
)
CPU = Counter("workload_cpu_seconds_total", "CPU time in `user` and `system` mode.", (*PART, "mode"))
CPU_LIMIT = Gauge("workload_cpu_limit_cores", "The lowest of its quotas, its CPU set and the host's CPUs.", PART)
PERIODS = Counter("workload_cpu_periods_total", "Quota periods in which it ran.", PART)
THROTTLED_PERIODS = Counter("workload_cpu_throttled_periods_total", "Those in which it used up its quota.", PART)
THROTTLED_TIME = Counter("workload_cpu_throttled_seconds_total", "Time for which the quota held it back.", PART)
MEMORY = Gauge("workload_memory_bytes", "The working set: all its memory but inactive page cache.", PART)
PEAK = Gauge("workload_memory_peak_bytes", "The most memory that it has had, page cache included.", PART)
ANONYMOUS = Gauge("workload_memory_anonymous_bytes", "Heap and stacks.", PART)
SHARED = Gauge("workload_memory_shared_bytes", "Shared memory and tmpfs, such as /dev/shm.", PART)
SWAP = Gauge("workload_memory_swap_bytes", "Memory that is swapped out.", PART)
MEMORY_LIMIT = Gauge("workload_memory_limit_bytes", "The lowest limit up its cgroup tree, or the host's RAM.", PART)
HEADROOM = Gauge(
    "workload_memory_headroom_bytes",
    "How much more it can take, after cache is dropped, before its own limit, a shared one or the RAM runs out.",
    PART,
)
OOM_KILLS = Counter("workload_oom_kills_total", "Processes killed for memory, in past containers too.", WORKLOAD)
PAGE_FAULTS = Counter("workload_page_faults_total", "`minor` and `major` page faults.", (*PART, "fault"))
IO_BYTES = Counter("workload_io_bytes_total", "Bytes of `read` and `write` on block devices.", (*PART, "direction"))
WAITING = Counter(
    "workload_pressure_waiting_seconds_total",
    "Time in which some of its tasks waited for `cpu`, `memory` or `io`.",
    (*PART, "resource"),
)

GPU_ALLOCATED = Gauge("workload_gpu_allocated", "1 if the kubelet or Slurm gave it this GPU, or a share.", ON_GPU)
GPU_INSTANCE = Gauge("workload_gpu_mig_info", "Each MIG instance that it was given or runs on.", (*PART, *INSTANCE))
GPU_MEMORY = Gauge("workload_gpu_memory_bytes", "GPU memory that its processes hold.", ON_GPU)
GPU_UTILIZATION = Gauge("workload_gpu_utilization_ratio", "Its share of the GPU's utilisation.", ON_GPU)
GPU_ENERGY = Counter("workload_gpu_energy_joules_total", "Its share of the GPU's energy.", ON_GPU)
UNOWNED_ENERGY = Counter(
    "gpu_unowned_energy_joules_total", "The GPU's energy since the daemon started that no workload was given.", GPU
)

DROPPED = Counter("rigvitals_workloads_dropped_total", "Times that a workload was left out, past `max_workloads`.")
