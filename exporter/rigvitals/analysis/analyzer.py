"""All the analysis of one machine: readings in, findings out.

Each signal is judged when it has a new reading, and its findings stand until the next, so each keeps its own pace.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rigvitals.analysis.bottlenecks import Bottleneck
from rigvitals.analysis.evidence import (
    combined,
    counter_evidence,
    cpu_utilization,
    moved_bytes,
    rate,
    workload_evidence,
)
from rigvitals.analysis.forecast import ExhaustionForecast
from rigvitals.analysis.gpu_rows import gpu_evidence, gpu_row
from rigvitals.analysis.signals import Signals
from rigvitals.gpu.health import GpuStatus
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.host import HostReading, IoReading, MemoryReading
from rigvitals.system.workloads import PerfReading, WorkloadReading

_Row = dict[str, float]
_KEPT_ROUNDS = 12  # for so long the workloads are remembered while their collector gives nothing
_HOURS_OF_LOWS = 24
_GPU_SIGNALS = {"gpu_utilization": "utilization_ratio", "gpu_power": "power_watts"}
_GPU_SIGNALS |= {"gpu_temperature": "temperature_celsius"}


class Readings(NamedTuple):
    """The latest of each. What is not fresh is left out."""

    host: HostReading = HostReading()
    gpus: Sequence[GpuStatus] = ()
    workloads: Sequence[WorkloadReading] = ()
    perf: PerfReading | None = None


class Judged(NamedTuple):
    """The findings on the host or on one GPU."""

    row: Mapping[str, float] = {}
    zscores: Mapping[str, float] = {}
    anomalies: Mapping[str, int] = {}
    exhaustion_s: float | None = None
    bottleneck: str | None = None


class JudgedWorkload(NamedTuple):
    reading: WorkloadReading
    evidence: Mapping[str, float]
    exhaustion_s: Mapping[str, float]  # by container
    bottleneck: str
    gpu_utilization: float | None = None  # the mean over the GPUs on which it has a reading


class Findings(NamedTuple):
    host: Judged
    baseline_bytes: float | None
    gpus: Sequence[tuple[GpuStatus, Judged]]
    workloads: Sequence[JudgedWorkload]


def _forecast(forecast: ExhaustionForecast, taken_s: float, used: float | None, room: float | None) -> float | None:
    seconds = None if used is None or room is None else forecast.update(taken_s, used, used + room)
    return seconds and round(seconds, 1)


class _Limited(NamedTuple):
    """The memory of the workloads that have a limit."""

    held_bytes: float
    growing_into_bytes: float


class _Host:
    def __init__(self) -> None:
        self._before = HostReading()
        self._row: dict[str, float | None] = {}
        self._signals = Signals()
        self._forecast = ExhaustionForecast()
        self._unlimited = ExhaustionForecast()  # of the memory that is under no workload's limit
        self._exhaustion_s: float | None = None
        self.lows: deque[tuple[int, float]] = deque(maxlen=_HOURS_OF_LOWS)  # the least memory in use, by the hour

    def update(self, now: HostReading, limited: _Limited) -> Judged:
        before, self._before = self._before, now
        if now.cpu is not before.cpu:
            self._row["cpus"] = len(now.cpu.seconds) if now.cpu else None
            self._row["cpu_utilization_ratio"] = (
                cpu_utilization(before.cpu, now.cpu) if now.cpu and before.cpu else None
            )
            self._signals.update("cpu", self._row["cpu_utilization_ratio"])
        if now.memory is not before.memory:
            self._memory(now.memory or MemoryReading(0, {}), limited)
        self._io("disk", ("read", "write"), before.disks, now.disks)
        self._io("network", ("receive", "transmit"), before.network, now.network)
        row = {name: value for name, value in self._row.items() if value is not None}
        return Judged(row, dict(self._signals.zscores), dict(self._signals.anomalies), self._exhaustion_s)

    def _memory(self, memory: MemoryReading, limited: _Limited) -> None:
        used, total = memory.used_bytes, memory.total_bytes
        self._row |= {"memory_used_bytes": used, "memory_total_bytes": None if used is None else total}
        self._signals.update("memory", used / total if used is not None and total else None)
        room, unlimited = memory.available_bytes, None if used is None else used - limited.held_bytes
        all_s = _forecast(self._forecast, memory.taken_s, used, room)
        unlimited_s = _forecast(self._unlimited, memory.taken_s, unlimited, room)
        # Growth that will end at limits which the host can meet is no danger to it.
        self._exhaustion_s = all_s if all_s is None or limited.growing_into_bytes >= (room or 0) else unlimited_s
        if used is not None:
            hour = int(memory.taken_s // 3600)
            low = self.lows.pop()[1] if self.lows and self.lows[-1][0] == hour else used
            self.lows.append((hour, min(low, used)))

    def _io(self, signal: str, ways: tuple[str, str], before: IoReading | None, now: IoReading | None) -> None:
        if now is before:
            return
        flows: Sequence[float | None] = (None, None)
        if before and now and now.devices and now.taken_s > before.taken_s:
            flows = [moved / (now.taken_s - before.taken_s) for moved in moved_bytes(before, now)]
        self._row |= {f"{signal}_{way}_bytes_per_second": flow for way, flow in zip(ways, flows, strict=True)}
        self._signals.update(signal, None if None in flows else sum(filter(None, flows)))


class _Gpu:
    def __init__(self) -> None:
        self.judged = Judged()
        self.evidence: _Row = {}
        self._before: GpuReading | None = None
        self._signals = Signals()
        self._forecast = ExhaustionForecast()
        self._verdict = Bottleneck()

    def measure(self, gpu: GpuReading) -> bool:
        """Return whether the reading is a new one."""
        before, self._before = self._before, gpu if gpu.up else None
        if not gpu.up or (before and before.taken_s == gpu.taken_s):
            self.judged, self.evidence = (self.judged, self.evidence) if gpu.up else (Judged(), {})
            return False
        row, used, total = gpu_row(gpu, before), gpu.get(m.MEMORY_USED), gpu.get(m.MEMORY_TOTAL)
        self._signals.update("gpu_memory", used / total if used is not None and total else None)
        for signal, column in _GPU_SIGNALS.items():
            self._signals.update(signal, row.get(column))
        left_s = _forecast(self._forecast, gpu.taken_s, used, gpu.get(m.MEMORY_FREE))
        self.judged = Judged(row, dict(self._signals.zscores), dict(self._signals.anomalies), left_s)
        self.evidence = gpu_evidence(row)
        return True

    def judge(self, main_user: Mapping[str, float]) -> None:
        bound = self._verdict.update({**main_user, **self.evidence}, has_gpu=True)
        self.judged = self.judged._replace(bottleneck=bound)


class _Workload:
    def __init__(self) -> None:
        self.judged: JudgedWorkload | None = None
        self.rounds_away = 0
        self.gpu_use: dict[str, float | None] = {}
        self._verdict = Bottleneck()
        self._forecasts: dict[object, ExhaustionForecast] = {}  # each life of a container or a step has its own
        self.growing_into_bytes = 0.0  # the room under the limits that it is heading for

    def update(self, now: WorkloadReading, gpus: Mapping[str, _Row], counters: _Row) -> JudgedWorkload:
        before = self.judged.reading if self.judged else None
        evidence = workload_evidence(before.containers if before else {}, now.containers) | counters
        self.gpu_use = _gpu_use(now)
        views = [_as_seen_by(gpus.get(uuid, {}), share) for uuid, share in self.gpu_use.items()]
        bound = self._verdict.update(evidence | (views[0] if len(views) == 1 else combined(views)), bool(views))
        lives, self._forecasts, left = self._forecasts, {}, {}
        self.growing_into_bytes = 0.0
        for name, usage in now.containers.items():
            was = before.containers.get(name) if before else None
            is_new = was and (usage.cpu_s or 0) < (was.cpu_s or 0)
            ends = []
            for budget in usage.budgets:
                life = (now.uid, now.oom_kills, name, budget.life)
                forecast = self._forecasts[life] = lives[life] if life in lives and not is_new else ExhaustionForecast()
                room = min(budget.room_bytes, budget.host_room_bytes)
                if (seconds := _forecast(forecast, usage.taken_s, budget.held_bytes, room)) is not None:
                    ends.append((seconds, budget.room_bytes))
            if ends:
                left[name], room = min(ends)
                self.growing_into_bytes += room if room < math.inf else 0
        busy = [share for share in self.gpu_use.values() if share is not None]
        self.judged = JudgedWorkload(now, evidence, left, bound, sum(busy) / len(busy) if busy else None)
        self.rounds_away = 0
        return self.judged


class Analyzer:
    def __init__(self) -> None:
        self._before = Readings()
        self._host = _Host()
        self._gpus: dict[str, _Gpu] = {}  # by UUID
        self._workloads: dict[WorkloadId, _Workload] = {}
        self._judged: list[JudgedWorkload] = []
        self._counters: dict[WorkloadId, _Row] = {}

    def update(self, now: Readings) -> Findings:
        before, self._before = self._before, now
        readings = {status.reading.uuid: status.reading for status in now.gpus}
        if readings:  # while the driver is away, its GPUs are not forgotten
            self._gpus = {uuid: self._gpus.get(uuid) or _Gpu() for uuid in readings}
        new = [uuid for uuid, gpu in self._gpus.items() if gpu.measure(readings.get(uuid) or GpuReading(0))]
        if now.perf is not before.perf:
            self._counters = _counter_evidence(before.perf, now.perf) if before.perf and now.perf else {}
        if now.workloads is not before.workloads:
            self._judge_workloads(now.workloads)
        main_users: dict[str, tuple[float, Mapping[str, float]]] = {}
        for workload in self._judged:
            for uuid, share in self._workloads[workload.reading.id].gpu_use.items():
                if uuid not in main_users or (share or 0) > main_users[uuid][0]:
                    main_users[uuid] = (share or 0, workload.evidence)
        for uuid in new:
            self._gpus[uuid].judge(main_users[uuid][1] if uuid in main_users else {})
        budgets = [usage.budgets[0] for w in now.workloads for usage in w.containers.values() if usage.budgets]
        held = sum(budget.held_bytes for budget in budgets if budget.room_bytes < math.inf)
        growing_into = sum(self._workloads[workload.id].growing_into_bytes for workload in now.workloads)
        host = self._host.update(now.host, _Limited(held, growing_into))
        gpus = [(status, self._gpus[status.reading.uuid].judged) for status in now.gpus]
        return Findings(host, self._baseline(host.row.get("memory_used_bytes"), now.workloads), gpus, self._judged)

    def _judge_workloads(self, readings: Sequence[WorkloadReading]) -> None:
        gpus = {uuid: gpu.evidence for uuid, gpu in self._gpus.items()}
        for workload in self._workloads.values():
            workload.judged = None if workload.rounds_away else workload.judged  # a gap gives no rate
            workload.rounds_away += 1
        there = {reading.id for reading in readings} or self._workloads.keys()
        self._workloads = {id: w for id, w in self._workloads.items() if id in there and w.rounds_away <= _KEPT_ROUNDS}
        self._workloads |= {r.id: _Workload() for r in readings if r.id not in self._workloads}
        self._judged = [self._workloads[r.id].update(r, gpus, self._counters.get(r.id, {})) for r in readings]

    def _baseline(self, used: float | None, workloads: Sequence[WorkloadReading]) -> float | None:
        if used is None:
            return None
        if 0 < (theirs := sum(usage.held_bytes or 0 for w in workloads for usage in w.containers.values())) <= used:
            return used - theirs
        # No workload can be told from the system, so the quietest moment of the day has to stand for it.
        return min(low for _, low in self._host.lows)


def _gpu_use(workload: WorkloadReading) -> dict[str, float | None]:
    """Return its utilisation of each of its GPUs, by UUID."""
    use: dict[str, float | None] = {}
    for share in workload.gpus:
        if share.in_use:
            so_far = use.get(share.gpu.uuid)
            use[share.gpu.uuid] = so_far if share.utilization is None else (so_far or 0) + share.utilization
    return use


def _counter_evidence(before: PerfReading, now: PerfReading) -> dict[WorkloadId, _Row]:
    events, elapsed_s = ("cycles", "instructions", "cache_misses"), now.taken_s - before.taken_s
    return {
        id: counter_evidence(*(rate(before.counts[id].get(event), counts.get(event), elapsed_s) for event in events))
        for id, counts in now.counts.items()
        if id in before.counts
    }


def _as_seen_by(gpu: dict[str, float], share: float | None) -> dict[str, float]:
    """On a shared GPU or a MIG instance, what a neighbour does is no evidence about this workload."""
    if share is not None and ("gpu_busy" not in gpu or share < gpu["gpu_busy"] / 4):
        return {"gpu_busy": share} | {name: value for name, value in gpu.items() if name == "gpu_slowed"}
    return gpu
