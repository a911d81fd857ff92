"""The API's replies as typed records. A field has a default if an earlier release does not send it."""

import math
from collections.abc import Callable
from functools import cache, partial
from types import UnionType
from typing import Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_MAX_NUMBER = 1e20  # more than any 64-bit counter

_T = TypeVar("_T")


class Process(NamedTuple):
    pid: int
    user: str | None
    program: str | None
    workload: str | None
    memory_bytes: float | None
    utilization_ratio: float | None


class Gpu(NamedTuple):
    index: int  # type: ignore[assignment]  # the API's name, which a tuple's method has too
    uuid: str | None
    name: str | None
    up: bool
    healthy: bool | None
    bottleneck: str | None
    utilization_ratio: float | None
    memory_used_bytes: float | None
    memory_total_bytes: float | None
    memory_exhaustion_seconds: float | None
    power_watts: float | None
    power_limit_watts: float | None
    temperature_celsius: float | None
    pcie_tx_bytes_per_second: float | None
    pcie_rx_bytes_per_second: float | None
    nvlink_tx_bytes_per_second: float | None
    nvlink_rx_bytes_per_second: float | None
    asleep: bool = False
    processes: tuple[Process, ...] | None = None

    @property
    def key(self) -> str:
        return self.uuid or str(self.index)


class Workload(NamedTuple):
    """A workload that lives, or one that has `ended`, of which less is known."""

    kind: str
    name: str
    gpus: tuple[int, ...]
    oom_kills: float | None
    id: str | None = None
    user: str | None = None
    cpu_cores: float | None = None
    memory_bytes: float | None = None
    memory_limit_bytes: float | None = None
    memory_total_limit_bytes: float | None = None
    memory_exhaustion_seconds: float | None = None
    gpu_memory_bytes: float | None = None
    gpu_busy_ratio: float | None = None
    bottleneck: str | None = None
    ended: float | None = None

    @property
    def key(self) -> str:
        return self.id or f"{self.kind}/{self.name}"

    @property
    def limit_bytes(self) -> float | None:
        """What its memory is held against. An earlier release gives only the limit of its largest container."""
        return self.memory_total_limit_bytes or self.memory_limit_bytes


class Machine(NamedTuple):
    cpu_utilization_ratio: float | None
    memory_used_bytes: float | None
    memory_total_bytes: float | None
    disk_read_bytes_per_second: float | None
    disk_write_bytes_per_second: float | None
    network_receive_bytes_per_second: float | None
    network_transmit_bytes_per_second: float | None


class Finding(NamedTuple):
    level: str
    text: str
    advice: str
    gpu: str | None = None
    workload: str | None = None


class Status(NamedTuple):
    level: str
    summary: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]


class View(NamedTuple):
    host: str
    simulated: bool
    time: float
    interval_seconds: float | None
    status: Status
    machine: Machine
    gpus: tuple[Gpu, ...]
    workloads: tuple[Workload, ...]
    ended_workloads: tuple[Workload, ...] | None = None

    @property
    def is_of_early_release(self) -> bool:
        """Tell whether the daemon is from before processes, events and the workloads' histories."""
        return self.ended_workloads is None


class Event(NamedTuple):
    time: float
    level: str
    text: str
    gpu: str | None = None
    workload: str | None = None


def parse(kind: type[_T], value: object) -> _T:
    """Return JSON as that type, or raise one of `MALFORMED`. Keys that the type lacks are dropped."""
    return cast(_T, _parser(cast(Any, kind))(value))


@cache
def _parser(kind: Any) -> Callable[[Any], object]:
    if get_origin(kind) is UnionType:
        known = _parser(get_args(kind)[0])
        return lambda value: None if value is None or value in (math.inf, -math.inf) or value != value else known(value)
    if get_origin(kind) is tuple:
        item = _parser(get_args(kind)[0])
        return lambda values: tuple(map(item, _checked((list, tuple), values)))
    if hasattr(kind, "_fields"):
        fields = {name: _parser(hint) for name, hint in get_type_hints(kind).items()}
        return lambda record: kind(**{name: fields[name](value) for name, value in record.items() if name in fields})
    return _number if kind is float else partial(_checked, kind)


def _checked(kinds: Any, value: Any) -> Any:
    if not isinstance(value, kinds):
        raise TypeError
    return value


def _number(value: Any) -> float:
    if not abs(value) < _MAX_NUMBER:
        raise ValueError
    return float(value)
