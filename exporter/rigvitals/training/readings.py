"""What a snapshot holds. A reading that could not be taken is None."""

from collections.abc import Iterable
from dataclasses import dataclass

from rigvitals import units
from rigvitals.errors import printable


def flatten(prefix: str, reading: object) -> dict[str, float]:
    """The numbers of a reading, but not those that only identify it."""
    fields = vars(reading).items()
    return {f"{prefix}/{n}": v for n, v in fields if isinstance(v, int | float) and n not in ("pid", "device_id")}


def _phrase(subject: str, parts: Iterable[tuple[str, float | None]], *more: str) -> str:
    known = [text for text, value in parts if value is not None]
    return f"{printable(subject)}: {', '.join([*known, *more]) or 'no readings'}"


@dataclass(frozen=True)
class HostReading:
    name: str
    cpu_percent: float | None = None  # of all CPUs, since the previous reading
    memory_used_bytes: float | None = None
    memory_total_bytes: float | None = None
    memory_percent: float | None = None
    swap_used_bytes: float | None = None
    swap_percent: float | None = None

    def __str__(self) -> str:
        memory = f"memory {units.size(self.memory_used_bytes)} of {units.size(self.memory_total_bytes)}"
        parts = [
            (f"CPU {units.amount(self.cpu_percent, '%')}", self.cpu_percent),
            (memory, self.memory_used_bytes),
            (f"swap {units.amount(self.swap_percent, '%')}", self.swap_used_bytes or None),
        ]
        return _phrase(f"host {self.name}", parts)


@dataclass(frozen=True)
class ProcessReading:
    """This process with all its descendants, such as data-loader workers."""

    pid: int
    processes: int | None = None
    rss_bytes: float | None = None  # a page that several share counts for each
    memory_bytes: float | None = None  # here it counts once
    user_seconds: float | None = None
    system_seconds: float | None = None
    cpu_percent: float | None = None  # of one CPU, since the previous reading

    def __str__(self) -> str:
        parts = [
            (f"RSS {units.size(self.rss_bytes)}", self.rss_bytes),
            (f"CPU {units.amount(self.cpu_percent, '%')}", self.cpu_percent),
        ]
        children = (self.processes or 1) - 1
        return _phrase(f"process {self.pid}" + (f" and {children} more" if children > 0 else ""), parts)


@dataclass(frozen=True)
class AllocatorReading:
    """The inside of a framework's pool of GPU memory, which the driver sees only as a whole."""

    name: str  # torch, rmm, cupy or jax
    used_bytes: int
    peak_bytes: int | None = None
    pool_bytes: int | None = None

    def __str__(self) -> str:
        peak = "" if self.peak_bytes is None else f" (peak {units.size(self.peak_bytes)})"
        return f"{self.name} uses {units.size(self.used_bytes)}{peak}"


@dataclass(frozen=True)
class GpuReading:
    device_id: int  # as CUDA numbers it in this process
    uuid: str | None = None
    name: str | None = None
    utilization_percent: float | None = None
    memory_used_bytes: float | None = None
    memory_total_bytes: float | None = None
    power_watts: float | None = None
    power_limit_watts: float | None = None
    energy_joules: float | None = None  # since the driver was loaded
    temperature_celsius: float | None = None
    allocators: tuple[AllocatorReading, ...] = ()

    def __str__(self) -> str:
        return describe_gpu(f"GPU {self.device_id}", self)


def describe_gpu(subject: str, gpu: GpuReading) -> str:
    parts = [
        (f"{units.amount(gpu.utilization_percent, '%')} busy", gpu.utilization_percent),
        (units.amount(gpu.power_watts, "W"), gpu.power_watts),
        (units.amount(gpu.temperature_celsius, "C"), gpu.temperature_celsius),
        (f"memory {units.size(gpu.memory_used_bytes)} of {units.size(gpu.memory_total_bytes)}", gpu.memory_used_bytes),
    ]
    return _phrase(subject, parts, *map(str, gpu.allocators))


def flatten_gpu(prefix: str, gpu: GpuReading) -> dict[str, float]:
    flat = flatten(prefix, gpu)
    for allocator in gpu.allocators:
        flat |= flatten(f"{prefix}/{allocator.name}", allocator)
    return flat


@dataclass(frozen=True)
class Snapshot:
    time: float  # Unix time
    host: HostReading
    process: ProcessReading
    gpus: tuple[GpuReading, ...] = ()
    notes: tuple[str, ...] = ()  # why readings are absent or may mislead

    def as_dict(self) -> dict[str, float]:
        """Numbers only, under keys such as `gpu0/power_watts`. What is None is left out."""
        flat = flatten("host", self.host) | flatten("process", self.process)
        for gpu in self.gpus:
            flat |= flatten_gpu(f"gpu{gpu.device_id}", gpu)
        return flat

    def __str__(self) -> str:
        return " | ".join(map(str, (self.host, self.process, *self.gpus)))
