"""The reading of one GPU. Times are `time.monotonic()`, which the worker and its parent share."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog.gpu import BY_NAME, GpuId, GpuInfo
from rigvitals.metrics.model import Metric

Key = str  # made by `key`, and read by `series_of` alone. Unlike a tuple, a string remembers its hash.
Values = dict[Key, float]
Point = tuple[float, float | None, float | None]  # time, the energy counter in joules, watts


def key(metric: Metric, *labels: str) -> Key:
    """Return what a value is kept under: its declaration, and its labels after those of the GPU or instance."""
    return " ".join((metric.name, *labels))


def series_of(key: Key) -> tuple[Metric, tuple[str, ...]]:
    name, *labels = key.split(" ")
    return BY_NAME[name], tuple(labels)


class GpuProcess(NamedTuple):
    pid: int
    memory_bytes: int | None = None
    instance: int | None = None  # under MIG
    utilization: float | None = None
    listed_s: float = math.inf  # since when the driver has listed this pid without a break


class MigInstance(NamedTuple):
    id: int
    profile: str
    devices: dict[str, str]  # the number of each compute instance, by its UUID
    values: Values


class Span(NamedTuple):
    """What happened since the GPU's previous reading."""

    busy_s: float | None = None
    peak_watts: float | None = None
    trace: tuple[Point, ...] = ()  # if one was asked for
    whole: bool = True  # False where the worker has only just begun to watch


class Totals(NamedTuple):
    """Sums since the client first saw the GPU. They never go back, and are None where this reading cannot tell."""

    busy_s: float | None = None
    joules: float | None = None
    gaps: int = 0  # between two readings that differ in this, nobody knows what happened
    reset_s: float | None = None  # when the latest reset first showed


class GpuReading(NamedTuple):
    index: int  # type: ignore[assignment]  # it hides a tuple's method, which nobody needs
    uuid: str = ""  # empty for a GPU that has never told it
    taken_s: float = -math.inf
    values: Mapping[Key, float] = {}  # empty unless they are fresh
    info: GpuInfo = GpuInfo()
    links: Mapping[int, bool] = {}  # whether each NVLink is up
    instances: tuple[MigInstance, ...] = ()
    processes: tuple[GpuProcess, ...] | None = None  # None if the driver will not say
    span: Span = Span()
    totals: Totals = Totals()
    failure: Failure | None = None  # of the GPU as a whole
    errors: tuple[Failure, ...] = ()  # of single values
    unsupported: tuple[str, ...] = ()
    watches_xids: bool = False
    answered: bool = False  # though it may support no reading at all, as on a Jetson

    @property
    def id(self) -> GpuId:
        return GpuId(str(self.index), self.uuid)

    @property
    def identity(self) -> str:
        return self.uuid or str(self.index)

    def failed_by(self, cause: Cause) -> bool:
        return self.failure is not None and self.failure.cause is cause

    @property
    def up(self) -> bool:
        return self.answered or bool(self.values)

    def get(self, metric: Metric, *labels: str) -> float | None:
        return self.values.get(key(metric, *labels) if labels else metric.name)


class Xid(NamedTuple):
    device: str  # a UUID from the driver, a PCI address from the kernel log
    code: int
    unix_time: float
    repeats: int = 1  # 0 for news of a fault that is no XID itself
    is_fatal: bool = False
