"""One machine at one moment, as the API gives it and as the live page and `top` show it. See docs/live.md."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from rigvitals.analysis.analyzer import Findings, Judged, JudgedWorkload
from rigvitals.analysis.gpu_rows import COLUMNS
from rigvitals.analysis.history import HOST_COLUMNS
from rigvitals.analysis.workload_events import Ended
from rigvitals.failures import Cause
from rigvitals.gpu.health import GpuStatus
from rigvitals.gpu.reading import GpuProcess, GpuReading
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.workloads import ProcessInfo

Json = dict[str, Any]

_NOBODY = ProcessInfo("", "", None)


def overview(findings: Findings, processes: Mapping[int, ProcessInfo] = {}, ended: Iterable[Ended] = ()) -> Json:
    host = findings.host
    machine: Json = {name: host.row.get(name) for name in (*HOST_COLUMNS, "cpus")}
    living = {workload.reading.id for workload in findings.workloads}  # a pod may hold its GPUs after its end
    return {
        "machine": machine | {"memory_exhaustion_seconds": host.exhaustion_s, "zscores": host.zscores},
        "gpus": [_gpu(status, judged, processes) for status, judged in findings.gpus],
        "workloads": sorted((_workload(w, machine["memory_total_bytes"]) for w in findings.workloads), key=_rank),
        "ended_workloads": [_ended(w) for w in sorted(ended, key=lambda w: -w.time) if w.id not in living],
    }


def _gpu(status: GpuStatus, judged: Judged, processes: Mapping[int, ProcessInfo]) -> Json:
    reading = status.reading
    return {
        "index": reading.index,
        "uuid": reading.uuid or None,
        "name": reading.info.name or None,
        "up": reading.up,
        "asleep": reading.failed_by(Cause.GPU_ASLEEP),
        "healthy": status.healthy,
        "problems": [{"reason": reason, "action": action} for reason, action in status.problems.items()],
        **{name: judged.row.get(name) for name in COLUMNS},
        "bottleneck": judged.bottleneck,
        "memory_exhaustion_seconds": judged.exhaustion_s,
        "zscores": judged.zscores,
        "processes": _processes(reading, judged.row.get("utilization_ratio"), processes),
    }


def _processes(gpu: GpuReading, whole: float | None, known: Mapping[int, ProcessInfo]) -> list[Json] | None:
    """The driver is not asked to split a GPU that has one process, or none at work."""
    if gpu.processes is None:
        return None
    is_all_its_own = not gpu.instances and (len(gpu.processes) == 1 or whole == 0)
    return [
        _process(process, known.get(process.pid, _NOBODY), whole if is_all_its_own else process.utilization)
        for process in sorted(gpu.processes, key=lambda process: (-(process.memory_bytes or 0), process.pid))
    ]


def _process(process: GpuProcess, info: ProcessInfo, utilization: float | None) -> Json:
    return {
        "pid": process.pid,
        "user": info.user or None,
        "program": info.program or None,
        "workload": info.workload and info.workload.path,
        "memory_bytes": process.memory_bytes,
        "utilization_ratio": utilization,
    }


def _named(id: WorkloadId, user: str) -> Json:
    return {"id": id.path, "kind": id.kind, "name": id.workload, "user": user or None}


def _workload(judged: JudgedWorkload, host_bytes: float | None) -> Json:
    reading = judged.reading
    largest = max(reading.containers.values(), key=lambda usage: usage.memory_bytes or 0, default=None)
    memory = [usage.memory_bytes for usage in reading.containers.values() if usage.memory_bytes is not None]
    limits = [usage.memory_limit_bytes or math.inf for usage in reading.containers.values()]
    all_limits = max([min(sum(limits), host_bytes or math.inf), *filter(math.isfinite, limits)])
    return _named(reading.id, reading.info.user) | {
        "gpus": sorted({int(gpu.gpu) for gpu in (*(s.gpu for s in reading.gpus if s.in_use), *reading.silent_gpus)}),
        "cpu_cores": judged.evidence.get("cores"),
        "memory_bytes": sum(memory) if memory else None,
        "gpu_memory_bytes": reading.gpu_memory_bytes,
        "gpu_busy_ratio": judged.gpu_utilization,
        "oom_kills": reading.oom_kills,
        "memory_limit_bytes": largest and largest.memory_limit_bytes,
        "memory_total_limit_bytes": all_limits if 0 < all_limits < math.inf else None,
        "memory_exhaustion_seconds": min(judged.exhaustion_s.values(), default=None),
        "bottleneck": judged.bottleneck,
    }


def _ended(workload: Ended) -> Json:
    figures = {"gpus": list(workload.gpus), "oom_kills": workload.oom_kills, "ended": workload.time}
    return _named(workload.id, workload.user) | figures


def _rank(workload: Json) -> tuple[object, ...]:
    return workload["gpus"][:1] or [2**31], workload["name"]
