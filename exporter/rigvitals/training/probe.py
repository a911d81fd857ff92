"""Takes snapshots, with the daemon's own collectors."""

import os
import socket
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rigvitals.analysis.evidence import Frame, host_row
from rigvitals.analysis.gpu_rows import gpu_row
from rigvitals.collectors import Collector, run_once
from rigvitals.collectors.host import cpu, memory, portable
from rigvitals.system.process_tree import ProcessTree
from rigvitals.training import arguments, cuda
from rigvitals.training.feed import Answer, feed
from rigvitals.training.notices import guarded, warn_once
from rigvitals.training.readings import GpuReading, HostReading, ProcessReading, Snapshot

_PROC = Path("/proc")
_SHORTEST_RATE_S = 0.1  # the kernel counts CPU time in hundredths of a second
_FLAT_AFTER_READINGS = 5
_SMALLEST_POOL_BYTES = 64 << 20
_GPU_FIELDS = ["memory_used_bytes", "memory_total_bytes", "power_watts", "power_limit_watts", "energy_joules"]
_GPU_FIELDS += ["temperature_celsius"]


class _Moment(NamedTuple):
    at: float
    frame: Frame
    usage: dict[str, float]  # fields of a ProcessReading

    @property
    def cpu_s(self) -> float:
        return self.usage.get("user_seconds", 0) + self.usage.get("system_seconds", 0)


class Probe:
    """CPU percentages are since the previous snapshot of the same probe, so each callback has its own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._collectors: list[Collector] = [portable.collect_cpu, portable.collect_memory]
        self._tree: ProcessTree | None = None
        if (_PROC / "stat").exists():
            self._collectors = [cpu.CpuCollector(_PROC), partial(memory.collect_meminfo, _PROC)]
            self._tree = ProcessTree(os.getpid(), counts_root=True, ignored=feed().pids)
        self._highest: dict[str, float] = {}
        self._flat: dict[int, tuple[float | None, int]] = {}  # each device's memory, and for how many readings
        self._older = self._newer = self._look([])

    def snapshot(self, devices: Sequence[int] | None) -> Snapshot:
        """Never raises. None stands for every device that CUDA shows."""
        notes: list[str] = []
        gpus: tuple[GpuReading, ...] = ()
        if devices is None or devices:
            with guarded("reading the GPUs"):
                answers = feed().read(devices)
                notes += [a.why_not for a in answers.values() if a.why_not] or filter(None, [feed().failure])
                gpus = tuple(gpu for item in answers.items() if (gpu := self._gpu(*item, notes)))
        with self._lock:
            time.sleep(max(0, self._older.at + _SHORTEST_RATE_S - time.monotonic()))  # only ever the first time
            now = self._look(notes)
            if now.at - self._newer.at >= _SHORTEST_RATE_S:
                self._older, self._newer = self._newer, now
            host, process = _host(now, self._older), _process(now, self._older)
        return Snapshot(time.time(), host, process, gpus, tuple(dict.fromkeys(notes)))

    def anonymous_bytes(self) -> dict[int, int]:
        """The memory that no file backs, by process id, as of the latest snapshot."""
        return {pid: member.anonymous for pid, member in self._tree.members.items()} if self._tree else {}

    def _look(self, notes: list[str]) -> _Moment:
        rounds = [run_once(collector) for collector in self._collectors]
        for reason in (reason for _, outcome in rounds for reason in outcome.args):
            notes.append(f"a host reading is left out: {reason}")
            warn_once(notes[-1])
        usage: dict[str, float] = {}
        with guarded("reading this process"):
            usage = self._usage()
        return _Moment(time.monotonic(), Frame(sample for samples, _ in rounds for sample in samples), usage)

    def _usage(self) -> dict[str, float]:
        """Each process has the time of the children that it has waited for."""
        usage: dict[str, float] = {}
        if self._tree:
            usage["memory_bytes"] = self._tree.sample()["memory_bytes"]
            stats = [member.stat for member in self._tree.members.values()]
            members = [
                (s.resident_bytes, s.user_s + s.children_user_s, s.system_s + s.children_system_s) for s in stats
            ]
        else:
            members = _members_without_proc()
        rss, user_s, system_s = map(sum, zip(*members, strict=True))
        times = {"user_seconds": user_s, "system_seconds": system_s}
        self._highest = {name: max(value, self._highest.get(name, 0)) for name, value in times.items()}
        return usage | self._highest | {"rss_bytes": rss, "processes": sum(member[0] > 0 for member in members)}

    def _gpu(self, device: int, answer: Answer, notes: list[str]) -> GpuReading | None:
        allocators = cuda.read_allocators(device)
        if (report := answer.report) is None:
            return GpuReading(device, answer.uuid, allocators=allocators) if answer.uuid or allocators else None
        row = gpu_row(report.readings.get)
        values = {name: row.get(name) for name in _GPU_FIELDS}
        values["utilization_percent"] = round(100 * row["utilization_ratio"]) if "utilization_ratio" in row else None
        if absent := [name for name, value in values.items() if value is None]:
            causes = "; ".join(f"{reading} gave {detail}" for reading, _, detail in report.errors)
            notes.append(f"GPU {device} gives no {', '.join(absent)}: {causes or 'not supported'}")
        if self._is_flat(device, values["memory_used_bytes"]) and not allocators:
            notes.append(cuda.explain_flat_memory(device))
            warn_once(notes[-1], about="flat memory")
        return GpuReading(device, answer.uuid, report.info.get("name"), **values, allocators=allocators)

    def _is_flat(self, device: int, used_bytes: float | None) -> bool:
        before, count = self._flat.get(device, (None, 0))
        count = count + 1 if used_bytes == before else 1
        self._flat[device] = (used_bytes, count)
        return count >= _FLAT_AFTER_READINGS and (used_bytes or 0) >= _SMALLEST_POOL_BYTES


def _members_without_proc() -> list[tuple[int, float, float]]:
    import psutil

    own, members = psutil.Process(), []
    for process in (own, *own.children(recursive=True)):
        try:
            if process.pid not in feed().pids():
                user_s, system_s, children_user_s, children_system_s = process.cpu_times()[:4]
                members.append((process.memory_info().rss, user_s + children_user_s, system_s + children_system_s))
        except psutil.NoSuchProcess:
            continue
    return members


def _host(now: _Moment, before: _Moment) -> HostReading:
    row = host_row(now.frame, before.frame, now.at - before.at)
    values = {name: value for name, value in row.items() if name.startswith("memory_")}
    if values:
        values["memory_percent"] = 100 * row["memory_used_bytes"] / row["memory_total_bytes"]
    if "cpu_utilization_ratio" in row:
        values["cpu_percent"] = max(0, 100 * row["cpu_utilization_ratio"])
    total, free = (now.frame[memory.MEMINFO[f"Swap{part}_bytes"].name].get(()) for part in ("Total", "Free"))
    if total is not None and free is not None:
        values |= {"swap_used_bytes": total - free, "swap_percent": 100 * (total - free) / max(1, total)}
    return HostReading(socket.gethostname(), **values)


def _process(now: _Moment, before: _Moment) -> ProcessReading:
    if not now.usage:
        return ProcessReading(os.getpid())
    usage = dict(now.usage)
    if before.usage:
        usage["cpu_percent"] = 100 * (now.cpu_s - before.cpu_s) / (now.at - before.at)
    return ProcessReading(os.getpid(), int(usage.pop("processes")), **usage)


_shared: dict[int, Probe] = {}  # by process id, so that a forked child makes its own


def snapshot(devices: int | Sequence[int] | None = None) -> Snapshot:
    """The host, this process with its children, and the GPUs that CUDA shows it, or those numbered in `devices`.

    It needs no set-up, and is safe in any thread and after a fork. What cannot be read is None, and `notes` says why.
    """
    chosen = None if devices is None else arguments.device_ids("devices", devices)
    probe = _shared.get(os.getpid()) or _shared.setdefault(os.getpid(), Probe())
    return probe.snapshot(chosen)
