"""What one cgroup or one process uses, as samples. A missing file costs only its own series."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors.host.memory import available_bytes, parse_meminfo
from rigvitals.collectors.host.pressure import parse_pressure
from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.cgroups import Tree
from rigvitals.system.files import WHOLE, list_folder, read_line
from rigvitals.system.pids import TICKS_PER_S, Stat, read_amounts

Labels = tuple[str, ...]
_INFINITE = float("inf")
_CPU_LINE = re.compile(r"\ncpu[0-9]")
_IO_V2 = re.compile(rf"^([0-9]{{1,9}}:[0-9]{{1,9}}) .*?rbytes={WHOLE} wbytes={WHOLE}", re.MULTILINE)
_IO_V1 = re.compile(rf"^([0-9]{{1,9}}:[0-9]{{1,9}}) Read {WHOLE}\n\1 Write {WHOLE}", re.MULTILINE)


class Host(NamedTuple):
    """The limits of last resort."""

    memory_bytes: float
    available_bytes: float
    cpus: float


def read_host(proc: Path) -> Host:
    text = read_line(f"{proc}/meminfo") or ""
    if not (memory := parse_meminfo(text.partition("\nBuffers:")[0])).get("MemAvailable_bytes"):  # the first lines
        memory = parse_meminfo(text)
    cpus = len(_CPU_LINE.findall("\n" + (read_line(f"{proc}/stat") or "")))
    return Host(memory.get("MemTotal_bytes", _INFINITE), available_bytes(memory) or _INFINITE, cpus or _INFINITE)


class Usage:
    """For one round."""

    def __init__(self, tree: Tree, host: Host, sys: Path) -> None:
        self._tree = tree
        self._host = host
        self._sys = sys
        self._stacked: dict[str, bool] = {}
        self._limits: dict[str, dict[Metric, float]] = {}  # processes often share a cgroup

    def of_cgroup(self, path: str, labels: Labels) -> list[Sample]:
        used = [*self._cpu(path, labels), *self._memory(path, labels), *self._io(path, labels)]
        return [*used, *self.limits(path, labels)] if used else []

    def working_set_bytes(self, path: str) -> int | None:
        tree = self._tree
        current = tree.number("memory", path, "memory.current" if tree.v2 else "memory.usage_in_bytes")
        inactive = tree.memory_stat(path).get("inactive_file")
        return None if current is None or inactive is None else max(0, current - inactive)

    def of_process(self, proc: Path, pid: int, stat: Stat, labels: Labels) -> Iterator[Sample]:
        yield m.CPU, (*labels, "user"), stat.user_s
        yield m.CPU, (*labels, "system"), stat.system_s
        yield m.MEMORY, labels, stat.resident_bytes
        yield m.PAGE_FAULTS, (*labels, "minor"), stat.minor_faults
        yield m.PAGE_FAULTS, (*labels, "major"), stat.major_faults
        amounts = read_amounts(proc, pid, "status", "RssAnon", "RssShmem", "VmSwap")
        amounts |= read_amounts(proc, pid, "io", "read_bytes", "write_bytes")
        for metric, name in ((m.ANONYMOUS, "RssAnon"), (m.SHARED, "RssShmem"), (m.SWAP, "VmSwap")):
            if name in amounts:
                yield metric, labels, amounts[name]
        for direction in ("read", "write"):
            if f"{direction}_bytes" in amounts:
                yield m.IO_BYTES, (*labels, direction), amounts[f"{direction}_bytes"]

    def limits(self, path: str, labels: Labels) -> list[Sample]:
        if path not in self._limits:
            limit, room = self._tree.memory_bounds(path)
            self._limits[path] = {
                m.MEMORY_LIMIT: min(limit, self._host.memory_bytes),
                m.HEADROOM: max(0, min(room, self._host.available_bytes)),
                m.CPU_LIMIT: min(self._tree.cpu_limit(path), self._host.cpus),
            }
        return [(metric, labels, value) for metric, value in self._limits[path].items() if value < _INFINITE]

    def _cpu(self, path: str, labels: Labels) -> Iterator[Sample]:
        tree = self._tree
        stat = tree.pairs("cpu", path, "cpu.stat")
        times, suffix, per_s = (
            (stat, "_usec", 1e6) if tree.v2 else (tree.pairs("cpuacct", path, "cpuacct.stat"), "", TICKS_PER_S)
        )
        for mode in ("user", "system"):
            if mode + suffix in times:
                yield m.CPU, (*labels, mode), times[mode + suffix] / per_s
        throttled = ("throttled_usec", 1e6) if tree.v2 else ("throttled_time", 1e9)
        for metric, name, per in (
            (m.PERIODS, "nr_periods", 1),
            (m.THROTTLED_PERIODS, "nr_throttled", 1),
            (m.THROTTLED_TIME, *throttled),
        ):
            if name in stat:
                yield metric, labels, stat[name] / per
        for resource in ("cpu", "memory", "io"):
            if (waited := parse_pressure(tree.line("unified", path, f"{resource}.pressure")).get("some")) is not None:
                yield m.WAITING, (*labels, resource), waited

    def _memory(self, path: str, labels: Labels) -> Iterator[Sample]:
        tree = self._tree
        stat = tree.memory_stat(path)
        if (used := self.working_set_bytes(path)) is not None:
            yield m.MEMORY, labels, used
        swap = tree.number("memory", path, "memory.swap.current") if tree.v2 else stat.get("swap")
        for metric, value in ((m.ANONYMOUS, stat.get("anon")), (m.SHARED, stat.get("shmem")), (m.SWAP, swap)):
            if value is not None:
                yield metric, labels, value
        if "pgfault" in stat and "pgmajfault" in stat:
            yield m.PAGE_FAULTS, (*labels, "minor"), max(0, stat["pgfault"] - stat["pgmajfault"])
            yield m.PAGE_FAULTS, (*labels, "major"), stat["pgmajfault"]

    def _io(self, path: str, labels: Labels) -> Iterator[Sample]:
        files = (
            ["io.stat"] if self._tree.v2 else [f"blkio.throttle.io_service_bytes{end}" for end in ("_recursive", "")]
        )
        texts = (read_line(f"{self._tree.folder('blkio', path)}/{file}") for file in files)
        if (text := next((text for text in texts if text is not None), None)) is None:
            return
        rows = (_IO_V2 if self._tree.v2 else _IO_V1).findall(text)
        # I/O through LVM or RAID is listed for that device and again for the disks under it.
        rows = [row for row in rows if not self._is_stacked(row[0])] or rows
        yield m.IO_BYTES, (*labels, "read"), sum(int(row[1]) for row in rows)
        yield m.IO_BYTES, (*labels, "write"), sum(int(row[2]) for row in rows)

    def _is_stacked(self, device: str) -> bool:
        if device not in self._stacked:
            self._stacked[device] = bool(list_folder(f"{self._sys}/dev/block/{device}/slaves"))
        return self._stacked[device]
