"""What the report on a workload holds. The fields are the keys of its JSON, and what is not known is None."""

from dataclasses import dataclass, field

RUNNING, FINISHED, LOST = "running", "finished", "unknown"


@dataclass(frozen=True)
class Part:
    """A job on one of its nodes, or one container of a pod."""

    node: str
    container: str
    node_cpus: float | None = None
    node_memory_bytes: float | None = None
    cpu_limit_cores: float | None = None
    cpu_limit_is_requested: bool | None = None  # false where it is merely what the node has
    cpu_mean_cores: float | None = None
    cpu_p95_cores: float | None = None
    cpu_throttled_ratio: float | None = None
    cpu_waiting_ratio: float | None = None
    memory_limit_bytes: float | None = None
    memory_limit_is_requested: bool | None = None
    memory_peak_bytes: float | None = None  # of the working set
    memory_held_peak_bytes: float | None = None  # of what cannot be dropped: heap, shared memory and swap
    memory_kernel_peak_bytes: float | None = None  # with page cache, and with what no scrape saw
    memory_pattern: str | None = None
    memory_growth_bytes_per_second: float | None = None
    memory_exhaustion_seconds: float | None = None
    restarts: int | None = None
    killed: bool | None = None  # None too where a pod's kill may be another container's
    ran_out_elsewhere: bool = False  # before the kill, the node or a shared limit had less room than its own limit


@dataclass(frozen=True)
class Gpu:
    node: str
    gpu: str
    uuid: str
    model: str | None = None
    container: str = ""
    allocated: bool = False  # or it is only known to have used it
    shared: bool = False
    mig: bool = False
    busy_ratio: float | None = None  # with this workload's own work
    busy_peak_ratio: float | None = None
    memory_peak_bytes: float | None = None
    memory_total_bytes: float | None = None


@dataclass(frozen=True)
class Request:
    """What to ask for next time, on each node of a job or for one container. None leaves it as it was."""

    container: str = ""
    cpu_cores: float | None = None
    cpu_limit_cores: float | None = None
    memory_bytes: float | None = None
    gpus: int | None = None
    assumes_no_kill: bool = False  # kills are unknown, and the smaller request for memory is wrong if it had one


@dataclass(frozen=True)
class Report:
    kind: str
    workload: str
    cluster: str | None
    user: str | None
    account: str | None
    partition: str | None
    array_id: str | None
    nodes: list[str]
    state: str
    start_s: float
    end_s: float
    duration_s: float
    start_was_seen: bool
    coverage: float
    gpu_hours: float | None
    gpu_busy_hours: float | None
    gpu_idle_hours: float | None
    gpu_energy_joules: float | None
    cpu_hours: float | None
    oom_kills: int | None
    bottleneck: str | None
    bottleneck_shares: dict[str, float]  # of the time that has a verdict, the largest first
    parts: list[Part]
    gpus: list[Gpu]
    notes: list[str]  # on which run this is, and on what is missing
    advice: list[str] = field(default_factory=list)
    next_time: list[Request] = field(default_factory=list)
    lines_to_paste: list[str] = field(default_factory=list)

    @property
    def has_gpus(self) -> bool:
        """Return whether it had a GPU, though its energy may be all that says so."""
        return bool(self.gpus or self.gpu_energy_joules)
