"""The reading of the host. Each part has a time of its own, since each may be read at its own pace."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rigvitals.failures import Failure, failure_of
from rigvitals.system import portable
from rigvitals.system.files import WHOLE, read_line, whole_numbers
from rigvitals.system.held_files import held
from rigvitals.system.pids import TICKS_PER_S

# Partitions repeat their disk. The rest come and go with pods, by the thousand.
DISK_EXCLUDE = r"^(z?ram|loop|fd|(h|s|v|xv)d[a-z]+|nvme\d+n\d+p)\d+$"
NETWORK_EXCLUDE = r"^(veth|cali|lxc[0-9a-f_]{4}|azv|gke[0-9a-f]{6}|eni[0-9a-f]{8}|tap|[0-9a-f]{15}$)"
CPU_MODES = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")  # then two columns for guests

_IDLE, _IOWAIT = CPU_MODES.index("idle"), CPU_MODES.index("iowait")
_RESTART_S = 3  # idle time falls this far only when a CPU is plugged in afresh
_SECTOR_BYTES = 512
_MEMINFO_LINE = re.compile(rf"^([^:\n]+):[ \t]*{WHOLE}( kB)?", re.MULTILINE)  # arm64 may print no space
_OOM_KILL_LINE = re.compile(rf"\noom_kill {WHOLE}")
_STAT_LINES = [re.compile(rf"\n{name} {WHOLE}") for name in ("procs_blocked", "processes")]
_PRESSURE_LINE = re.compile(rf"^(some|full) .*total={WHOLE}", re.MULTILINE)
_Part = TypeVar("_Part")


class CpuReading(NamedTuple):
    taken_s: float
    seconds: Mapping[str, Sequence[float]]  # of each online CPU, by its number and then by mode
    blocked: int | None = None  # threads that wait for I/O
    forks: int | None = None  # processes and threads made since boot

    def spent_since(self, before: "CpuReading") -> tuple[float, float]:
        """Return the CPU seconds of work, and all CPU seconds, of the CPUs that were there throughout."""
        all_s = idle_s = 0.0
        for cpu, now in self.seconds.items():
            if (then := before.seconds.get(cpu)) and now[_IDLE] >= then[_IDLE]:
                all_s += sum(now[: len(CPU_MODES)]) - sum(then[: len(CPU_MODES)])
                idle_s += sum(now[_IDLE : _IOWAIT + 1]) - sum(then[_IDLE : _IOWAIT + 1])
        return max(0, all_s - idle_s), all_s


class MemoryReading(NamedTuple):
    taken_s: float
    fields: Mapping[str, int]  # of /proc/meminfo, as node_exporter names them: `Active(anon)` is `Active_anon_bytes`

    @property
    def total_bytes(self) -> int | None:
        """MemTotal without the pool of huge pages, which ordinary work cannot have even when it is free."""
        get = self.fields.get
        pool = get("Hugetlb_bytes", get("HugePages_Total", 0) * get("Hugepagesize_bytes", 0))  # from Linux 4.16
        rest = get("MemTotal_bytes", 0) - pool
        # Under lxcfs the pool is the host's and the total is not.
        return rest if rest >= (self.available_bytes or 1) else get("MemTotal_bytes") or None

    @property
    def available_bytes(self) -> int | None:
        """MemAvailable, or an estimate where the kernel has none or says 0."""
        parts = ("MemFree", "Active_file", "Inactive_file", "SReclaimable")
        return self.fields.get("MemAvailable_bytes") or sum(self.fields.get(f"{p}_bytes", 0) for p in parts) or None

    @property
    def used_bytes(self) -> int | None:
        total, available = self.total_bytes, self.available_bytes
        return total - available if total and available else None


class KillsReading(NamedTuple):
    taken_s: float
    kills: int  # by the kernel for lack of memory, since boot


class DeviceIo(NamedTuple):
    in_bytes: float  # read, or received
    out_bytes: float
    columns: Sequence[float | None]  # all of its line in the kernel's table


class IoReading(NamedTuple):
    taken_s: float
    devices: Mapping[str, DeviceIo]
    numbers: Mapping[str, tuple[str, str]] = {}  # the major and minor of each disk


class HostReading(NamedTuple):
    cpu: CpuReading | None = None
    memory: MemoryReading | None = None
    disks: IoReading | None = None
    network: IoReading | None = None
    failures: tuple[Failure, ...] = ()

    def since(self, moment_s: float) -> "HostReading":
        """Return the CPU and the memory, each if it was read after that."""
        cpu, memory = self.cpu, self.memory
        return HostReading(
            cpu if cpu and cpu.taken_s > moment_s else None, memory if memory and memory.taken_s > moment_s else None
        )


@lru_cache(8)
def has_proc(proc: Path) -> bool:
    return str(proc) != "/proc" or os.access("/proc/stat", os.F_OK)


def net_folder(proc: Path) -> str:
    """`net` shows the reader's namespace even in the host's /proc; process 1 is in the host's."""
    return f"{proc}/1/net" if str(proc) != "/proc" and os.access(f"{proc}/1/net/dev", os.F_OK) else f"{proc}/net"


def parse_cpu_ticks(text: str) -> dict[str, list[int]]:
    """Return each online CPU's columns, by its number."""
    rows = (line.split() for line in text.split("\n") if line.startswith("cpu") and line[3:4].isdigit())
    return {row[0][3:]: whole_numbers(row[1:], "stat") for row in rows if len(row) > _IDLE + 1}


def parse_meminfo(text: str) -> dict[str, int]:
    return {
        _meminfo_name(name, kb): int(value) << 10 if kb else int(value)
        for name, value, kb in _MEMINFO_LINE.findall(text)
    }


@lru_cache(256)
def _meminfo_name(name: str, kb: str) -> str:
    return name.replace("(", "_").replace(")", "") + ("_bytes" if kb else "")


def parse_pressure(text: str) -> dict[str, float]:
    """Return the seconds of stall by extent, `some` or `full`."""
    return {extent: int(microseconds) / 1e6 for extent, microseconds in _PRESSURE_LINE.findall(text)}


def parse_oom_kills(vmstat: str) -> int | None:
    return int(kills[1]) if (kills := _OOM_KILL_LINE.search("\n" + vmstat)) else None


def read_oom_kills(proc: Path) -> int:
    return parse_oom_kills(read_line(f"{proc}/vmstat") or "") or 0


@dataclass(frozen=True)
class HostSampler:
    """The method for each part raises OSError or Malformed. Where there is no /proc, psutil gives a subset."""

    proc: Path = Path("/proc")
    disk_exclude: re.Pattern[str] | None = re.compile(DISK_EXCLUDE)
    network_exclude: re.Pattern[str] | None = re.compile(NETWORK_EXCLUDE)
    disk_include: re.Pattern[str] | None = None
    network_include: re.Pattern[str] | None = None
    _highest: dict[str, list[float]] = field(default_factory=dict, compare=False)  # an offline CPU may return

    def read(self, with_disks: bool = False) -> HostReading:
        failures = []

        def attempt(part: Callable[[], _Part]) -> _Part | None:
            try:
                return part()
            except Exception as error:
                failures.append(failure_of(error))
                return None

        disks = attempt(self.disks) if with_disks else None
        return HostReading(attempt(self.cpu), attempt(self.memory), disks, failures=tuple(failures))

    def cpu(self) -> CpuReading:
        """Hold each mode at its highest value: idle and iowait can step back, which `rate()` reads as a reset."""
        if not has_proc(self.proc):
            return CpuReading(time.monotonic(), portable.cpu_seconds())
        text, seconds = held.text(f"{self.proc}/stat"), {}
        for cpu, ticks in parse_cpu_ticks(text).items():
            now, before = [count / TICKS_PER_S for count in ticks], self._highest.get(cpu)
            if before and before[_IDLE] - now[_IDLE] < _RESTART_S:
                now = list(map(max, now, before))
            seconds[cpu] = self._highest[cpu] = now
        blocked, forks = (int(found[1]) if (found := line.search(text)) else None for line in _STAT_LINES)
        return CpuReading(time.monotonic(), seconds, blocked, forks)

    def memory(self) -> MemoryReading:
        fields = parse_meminfo(held.text(f"{self.proc}/meminfo")) if has_proc(self.proc) else portable.meminfo()
        return MemoryReading(time.monotonic(), fields)

    def disks(self) -> IoReading:
        patterns = self.disk_include, self.disk_exclude
        if not has_proc(self.proc):
            return _io(portable.diskstats(), patterns, 2, 6, _SECTOR_BYTES)
        # A line has 14, 18 or 20 fields by the kernel's age, and 17 under lxcfs.
        rows = [row for line in held.text(f"{self.proc}/diskstats").split("\n") if len(row := line.split()) >= 14]
        reading = _io({row[2]: row[3:] for row in rows}, patterns, 2, 6, _SECTOR_BYTES, "diskstats")
        return reading._replace(numbers={row[2]: (row[0], row[1]) for row in rows if row[2] in reading.devices})

    def network(self) -> IoReading:
        patterns = self.network_include, self.network_exclude
        if not has_proc(self.proc):
            return _io(portable.netdev(), patterns, 0, 8)
        lines = held.text(f"{net_folder(self.proc)}/dev").split("\n")[2:]
        rows = (line.rpartition(":") for line in lines if ":" in line)  # a name may hold colons too
        return _io({row[0].strip(" "): row[2].split() for row in rows}, patterns, 0, 8, file="net/dev")


def _io(
    rows: Mapping[str, Sequence[Any]],
    patterns: tuple[re.Pattern[str] | None, re.Pattern[str] | None],
    in_at: int,
    out_at: int,
    unit: int = 1,
    file: str = "",
) -> IoReading:
    """The rows of a `file` are still words. `in_at` and `out_at` are the columns of the amounts each way."""
    devices, (include, exclude) = {}, patterns
    for name, row in rows.items():
        if not (exclude and exclude.search(name)) and (not include or include.search(name)):
            columns = whole_numbers(row, file, at_least=out_at + 1) if file else row
            devices[name] = DeviceIo(columns[in_at] * unit, columns[out_at] * unit, columns)
    return IoReading(time.monotonic(), devices)
