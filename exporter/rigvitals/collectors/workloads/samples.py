"""Workloads' readings as samples."""

from collections.abc import Mapping, Sequence
from typing import Any

from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.workloads import Usage, WorkloadReading

_SERIES: dict[str, tuple[Metric, tuple[str, ...]]] = {  # by the field of a Usage
    "user_s": (m.CPU, ("user",)),
    "system_s": (m.CPU, ("system",)),
    "cpu_limit_cores": (m.CPU_LIMIT, ()),
    "periods": (m.PERIODS, ()),
    "throttled_periods": (m.THROTTLED_PERIODS, ()),
    "throttled_s": (m.THROTTLED_TIME, ()),
    "memory_bytes": (m.MEMORY, ()),
    "peak_bytes": (m.PEAK, ()),
    "anonymous_bytes": (m.ANONYMOUS, ()),
    "shared_bytes": (m.SHARED, ()),
    "swap_bytes": (m.SWAP, ()),
    "memory_limit_bytes": (m.MEMORY_LIMIT, ()),
    "headroom_bytes": (m.HEADROOM, ()),
    **{f"{fault}_faults": (m.PAGE_FAULTS, (fault,)) for fault in ("minor", "major")},
    **{f"{way}_bytes": (m.IO_BYTES, (way,)) for way in ("read", "write")},
    **{f"{what}_waiting_s": (m.WAITING, (what,)) for what in ("cpu", "memory", "io")},
}
_COLUMNS = [(Usage._fields.index(field), *series) for field, series in _SERIES.items()]


def as_samples(workloads: Sequence[WorkloadReading], unowned: Mapping[GpuId, float], dropped: int) -> list[Sample]:
    samples: list[Sample] = []
    for workload in workloads:
        samples.append((m.INFO, (*workload.id, workload.uid, *workload.info), 1))
        samples += [] if workload.oom_kills is None else [(m.OOM_KILLS, workload.id, workload.oom_kills)]
        for container, usage in workload.containers.items():
            part = (*workload.id, container)
            row: Sequence[Any] = usage
            samples += [(metric, part + more, v) for at, metric, more in _COLUMNS if (v := row[at]) is not None]
        for share in workload.gpus:
            values: dict[Metric, float | None] = {
                m.GPU_ALLOCATED: share.allocated or None,
                m.GPU_MEMORY: share.memory_bytes,
            }
            values |= {m.GPU_UTILIZATION: share.utilization, m.GPU_ENERGY: share.joules}
            labels = (*workload.id, share.container, *share.gpu)
            samples += [(metric, labels, value) for metric, value in values.items() if value is not None]
            if share.instances:
                samples += [(m.GPU_INSTANCE, labels + instance, 1) for instance in share.instances]
    samples += [(m.UNOWNED_ENERGY, id, joules) for id, joules in unowned.items()]
    return [*samples, (m.DROPPED, (), dropped)]
