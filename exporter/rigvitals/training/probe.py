"""Takes snapshots, from the same readings as the daemon."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from rigvitals.analysis.evidence import cpu_utilization, rate
from rigvitals.analysis.gpu_rows import gpu_row
from rigvitals.own_processes import WORKER_MARK
from rigvitals.system import host, portable
from rigvitals.system.process_tree import ProcessTree
from rigvitals.system.workloads import Usage
from rigvitals.training import arguments, cuda
from rigvitals.training.feed import Answer, feed
from rigvitals.training.notices import guarded, warn_once
from rigvitals.training.readings import GpuReading, HostReading, ProcessReading, Snapshot
from rigvitals.ui.failures import describe

_SHORTEST_RATE_S = 0.1  # the kernel counts CPU time in hundredths of a second
_FLAT_AFTER_READINGS = 5
_SMALLEST_POOL_BYTES = 64 << 20
_GPU_FIELDS = ["memory_used_bytes", "memory_total_bytes", "power_watts", "power_limit_watts", "energy_joules"]
_GPU_FIELDS += ["temperature_celsius"]


class _Moment(NamedTuple):
    host: host.HostReading
    usage: Usage  # of this process with its descendants
    resident_bytes: Sequence[int] = ()  # of each of them


class Probe:
    """CPU percentages are since the previous snapshot of the same probe, so each callback has its own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._host = host.HostSampler()
        self._tree = ProcessTree(os.getpid(), counts_root=True) if host.has_proc(self._host.proc) else None
        self._flat: dict[int, tuple[float | None, int]] = {}  # each device's memory, and for how many readings
        self._highest_cpu_s = [0.0, 0.0]  # user and system; psutil's sums fall when a descendant is orphaned
        self._older = self._newer = self._look([])

    def snapshot(self, devices: Sequence[int] | None) -> Snapshot:
        """Never raises. None stands for every device that CUDA shows."""
        notes: list[str] = []
        gpus: tuple[GpuReading, ...] = ()
        if devices is None or devices:
            with guarded("reading the GPUs"):
                answers = feed().read(devices)
                notes += [a.why_not for a in answers.values() if a.why_not] or map(
                    describe, filter(None, [feed().failure])
                )
                gpus = tuple(gpu for item in answers.items() if (gpu := self._gpu(*item, notes)))
        with self._lock:
            time.sleep(
                max(0, self._older.usage.taken_s + _SHORTEST_RATE_S - time.monotonic())
            )  # only ever the first time
            now = self._look(notes)
            if now.usage.taken_s - self._newer.usage.taken_s >= _SHORTEST_RATE_S:
                self._older, self._newer = self._newer, now
            machine, process = _host(now.host, self._older.host), _process(now, self._older)
        return Snapshot(time.time(), machine, process, gpus, tuple(dict.fromkeys(notes)))

    def anonymous_bytes(self) -> dict[int, int]:
        """The memory that no file backs, by process id, as of the latest snapshot."""
        return {pid: member.anonymous for pid, member in self._tree.members.items()} if self._tree else {}

    def _look(self, notes: list[str]) -> _Moment:
        machine = self._host.read()
        for failure in machine.failures:
            notes.append(f"a host reading is left out: {describe(failure)}")
            warn_once(notes[-1])
        with guarded("reading this process"):
            if self._tree:
                tree = self._tree.read()
                return _Moment(machine, tree.usage, [stat.resident_bytes for stat in tree.living])
            resident, user_s, system_s = zip(*portable.process_tree(WORKER_MARK), strict=True)
            self._highest_cpu_s = list(map(max, self._highest_cpu_s, (sum(user_s), sum(system_s))))
            return _Moment(machine, Usage(time.monotonic(), self._highest_cpu_s[0], self._highest_cpu_s[1]), resident)
        return _Moment(machine, Usage(time.monotonic()))

    def _gpu(self, device: int, answer: Answer, notes: list[str]) -> GpuReading | None:
        allocators = cuda.read_allocators(device)
        if (reading := answer.reading) is None:
            return GpuReading(device, answer.uuid, allocators=allocators) if answer.uuid or allocators else None
        row = gpu_row(reading)
        values = {name: row.get(name) for name in _GPU_FIELDS}
        values["utilization_percent"] = round(100 * row["utilization_ratio"]) if "utilization_ratio" in row else None
        if absent := [name for name, value in values.items() if value is None]:
            causes = "; ".join(map(describe, reading.errors))
            notes.append(f"GPU {device} gives no {', '.join(absent)}: {causes or 'not supported'}")
        if self._is_flat(device, values["memory_used_bytes"]) and not allocators:
            notes.append(cuda.explain_flat_memory(device))
            warn_once(notes[-1], about="flat memory")
        return GpuReading(device, answer.uuid, reading.info.name or None, **values, allocators=allocators)

    def _is_flat(self, device: int, used_bytes: float | None) -> bool:
        before, count = self._flat.get(device, (None, 0))
        count = count + 1 if used_bytes == before else 1
        self._flat[device] = (used_bytes, count)
        return count >= _FLAT_AFTER_READINGS and (used_bytes or 0) >= _SMALLEST_POOL_BYTES


def _host(now: host.HostReading, before: host.HostReading) -> HostReading:
    values: dict[str, float] = {}
    if now.cpu and before.cpu and (ratio := cpu_utilization(before.cpu, now.cpu)) is not None:
        values["cpu_percent"] = 100 * ratio
    memory = now.memory or host.MemoryReading(0, {})
    if (used := memory.used_bytes) is not None and (total := memory.total_bytes):
        values |= {"memory_used_bytes": used, "memory_total_bytes": total, "memory_percent": 100 * used / total}
    swap, free = memory.fields.get("SwapTotal_bytes"), memory.fields.get("SwapFree_bytes")
    if swap is not None and free is not None:
        values |= {"swap_used_bytes": swap - free, "swap_percent": 100 * (swap - free) / max(1, swap)}
    return HostReading(socket.gethostname(), **values)


def _process(now: _Moment, before: _Moment) -> ProcessReading:
    if not (resident := now.resident_bytes):
        return ProcessReading(os.getpid())
    usage = now.usage
    cores = rate(before.usage.cpu_s, usage.cpu_s, usage.taken_s - before.usage.taken_s)
    amounts = sum(resident), usage.memory_bytes, usage.user_s, usage.system_s, cores and 100 * cores
    return ProcessReading(os.getpid(), sum(map(bool, resident)), *amounts)


_shared: dict[int, Probe] = {}  # by process id, so that a forked child makes its own


def snapshot(devices: int | Sequence[int] | None = None) -> Snapshot:
    """The host, this process with its children, and the GPUs that CUDA shows it, or those numbered in `devices`.

    It needs no set-up, and is safe in any thread and after a fork. What cannot be read is None, and `notes` says why.
    """
    chosen = None if devices is None else arguments.device_ids("devices", devices)
    probe = _shared.get(os.getpid()) or _shared.setdefault(os.getpid(), Probe())
    return probe.snapshot(chosen)
