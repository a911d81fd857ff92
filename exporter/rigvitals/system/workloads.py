"""The reading of a workload: a pod, a container, a Slurm job, or a process with its descendants."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.metrics.catalog.workloads import WorkloadId, WorkloadInfo


class Budget(NamedTuple):
    """Memory under one limit: that of a container or a job, or of one of the job's steps."""

    life: object  # differs once a new container or step has taken its place
    held_bytes: float
    room_bytes: float  # under its limits, whatever the host has left; infinite if it has none
    host_room_bytes: float = math.inf


class Usage(NamedTuple):
    """What one cgroup or process tree has used so far, and holds now. What cannot be read is None."""

    taken_s: float
    user_s: float | None = None
    system_s: float | None = None
    cpu_limit_cores: float | None = None
    periods: float | None = None
    throttled_periods: float | None = None
    throttled_s: float | None = None
    memory_bytes: float | None = None
    peak_bytes: float | None = None
    anonymous_bytes: float | None = None
    shared_bytes: float | None = None
    swap_bytes: float | None = None
    memory_limit_bytes: float | None = None
    headroom_bytes: float | None = None
    minor_faults: float | None = None
    major_faults: float | None = None
    read_bytes: float | None = None
    write_bytes: float | None = None
    cpu_waiting_s: float | None = None
    memory_waiting_s: float | None = None
    io_waiting_s: float | None = None
    budgets: Sequence[Budget] = ()  # its own first

    @property
    def cpu_s(self) -> float | None:
        return None if self.user_s is None else self.user_s + (self.system_s or 0)

    @property
    def held_bytes(self) -> float | None:
        """The memory that the kernel cannot drop."""
        return None if self.anonymous_bytes is None else self.anonymous_bytes + (self.shared_bytes or 0)


class GpuShare(NamedTuple):
    """What one container has of one GPU."""

    container: str
    gpu: GpuId
    allocated: bool = False
    memory_bytes: float | None = None
    utilization: float | None = None
    joules: float | None = None  # which it keeps when its processes have left the GPU
    instances: Sequence[tuple[str, str]] = ()  # the id and the profile of each MIG instance that it holds

    @property
    def in_use(self) -> bool:
        return self.allocated or self.memory_bytes is not None or self.utilization is not None


class WorkloadReading(NamedTuple):
    id: WorkloadId
    uid: str
    taken_s: float
    containers: Mapping[str, Usage] = {}  # by name; one that is not a pod has a single one, with no name
    gpus: Sequence[GpuShare] = ()
    oom_kills: float | None = None
    cgroup: str | None = None  # if it has one to itself
    info: WorkloadInfo = WorkloadInfo()
    silent_gpus: Sequence[GpuId] = ()  # those that it was on when they last answered

    @property
    def key(self) -> tuple[str, str]:
        """Unlike its name, this never changes."""
        return self.id.kind, self.uid

    @property
    def gpu_memory_bytes(self) -> float | None:
        known = [share.memory_bytes for share in self.gpus if share.memory_bytes is not None]
        return sum(known) if known else None


class ProcessInfo(NamedTuple):
    """Who a GPU process is. Its arguments and its environment hold secrets, and are never read."""

    program: str  # the kernel's name for it, of at most 15 bytes
    user: str
    workload: WorkloadId | None


class WorkloadsReading(NamedTuple):
    living: Sequence[WorkloadReading] = ()
    ended: Sequence[WorkloadReading] = ()  # lately, with their last count of kills
    left_out: Collection[WorkloadId] = ()  # alive, but past the cap or of no interest
    processes: Mapping[int, ProcessInfo] = {}  # by pid, those on a GPU that could be told for certain


class PerfReading(NamedTuple):
    taken_s: float
    counts: dict[WorkloadId, dict[str, float]]  # by event
