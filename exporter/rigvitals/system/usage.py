"""Reads what one cgroup or one process uses. A missing file costs only its own figures."""

import math
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rigvitals.system.cgroups import Tree
from rigvitals.system.files import WHOLE, list_folder, raise_if_ours, read_line
from rigvitals.system.host import HostReading, HostSampler, MemoryReading, parse_pressure
from rigvitals.system.pids import TICKS_PER_S
from rigvitals.system.workloads import Budget, Usage

_Figures = dict[str, Any]  # by the field of a Usage
_NEARLY_ALL = 0.95
_CPU_LINE = re.compile(r"\ncpu[0-9]")
_IO_V2 = re.compile(rf"^([0-9]{{1,9}}:[0-9]{{1,9}}) .*?rbytes={WHOLE} wbytes={WHOLE}", re.MULTILINE)
_IO_V1 = re.compile(rf"^([0-9]{{1,9}}:[0-9]{{1,9}}) Read {WHOLE}\n\1 Write {WHOLE}", re.MULTILINE)


class UsageReader:
    """For one round."""

    def __init__(
        self,
        tree: Tree,
        proc: Path,
        sys: Path,
        clock: Callable[[], float] = time.monotonic,
        host: HostReading | None = None,
    ) -> None:
        """What `host` has is not read again."""
        self._tree = tree
        self._sys = sys
        self._clock = clock
        self._stacked: dict[str, bool] = {}
        self._limits: dict[str, _Figures] = {}  # processes often share a cgroup
        # The limits of last resort.
        cpu, memory = (host.cpu, host.memory) if host else (None, None)
        cpus = len(cpu.seconds) if cpu else len(_CPU_LINE.findall("\n" + (read_line(f"{proc}/stat") or "")))
        if not memory:
            try:
                memory = HostSampler(proc).memory()
            except OSError as error:
                raise_if_ours(error)
                memory = MemoryReading(0, {})
        self._cpus = cpus or math.inf
        self._total_bytes, self._available_bytes = memory.total_bytes or math.inf, memory.available_bytes or math.inf

    def of_cgroup(self, path: str) -> Usage | None:
        used = self._cpu(path) | self._memory(path) | self._io(path)
        if all(value is None for value in used.values()):
            return None
        return self.within(Usage(self._clock(), **used), path, self._tree.inode(path))

    def of_job(self, path: str) -> Usage | None:
        """A step may have a lower limit than its job."""
        tree = self._tree
        if not (usage := self.of_cgroup(path)) or usage.held_bytes is None:
            return usage
        limit, headroom, steps = usage.memory_limit_bytes, usage.headroom_bytes, []
        for step in tree.below(path):
            own, room = tree.memory_bounds(step)
            if step == path or own == tree.memory_bounds(step.rpartition("/")[0])[0] or tree.is_empty(step):
                continue
            held = sum(tree.memory_stat(step).get(name, 0) for name in ("anon", "shmem"))
            steps.append(Budget((step, tree.inode(step)), held, max(0, room), self._available_bytes))
            headroom = max(0, min(room, math.inf if headroom is None else headroom))
            # The job's memory is judged against its limit, so a step's stands only if the step has nearly all of it.
            limit = min(own, limit or own) if held >= _NEARLY_ALL * usage.held_bytes else limit
        return usage._replace(memory_limit_bytes=limit, headroom_bytes=headroom, budgets=(*usage.budgets, *steps))

    def within(self, usage: Usage, path: str, life: object) -> Usage:
        """Add the limits of the cgroup that it is in."""
        held, room = usage.held_bytes, max(0, self._tree.memory_bounds(path)[1])
        budgets = () if held is None else (Budget((path, life), held, room, self._available_bytes),)
        return usage._replace(**self.limits(path), budgets=budgets)

    def working_set_bytes(self, path: str) -> int | None:
        tree = self._tree
        current = tree.number("memory", path, "memory.current" if tree.v2 else "memory.usage_in_bytes")
        inactive = tree.memory_stat(path).get("inactive_file")
        return None if current is None or inactive is None else max(0, current - inactive)

    def limits(self, path: str) -> _Figures:
        if path not in self._limits:
            limit, room = self._tree.memory_bounds(path)
            limits = {
                "memory_limit_bytes": min(limit, self._total_bytes),
                "headroom_bytes": max(0, min(room, self._available_bytes)),
                "cpu_limit_cores": min(self._tree.cpu_limit(path), self._cpus),
            }
            self._limits[path] = {name: value for name, value in limits.items() if value < math.inf}
        return self._limits[path]

    def _cpu(self, path: str) -> _Figures:
        tree = self._tree
        stat = tree.pairs("cpu", path, "cpu.stat")
        if tree.v2:
            times = {f"{name}_s": _per(stat.get(f"{name}_usec"), 1e6) for name in ("user", "system", "throttled")}
        else:
            ticks = tree.pairs("cpuacct", path, "cpuacct.stat")
            times = {f"{mode}_s": _per(ticks.get(mode), TICKS_PER_S) for mode in ("user", "system")}
            times["throttled_s"] = _per(stat.get("throttled_time"), 1e9)
        for what in ("cpu", "memory", "io"):
            times[f"{what}_waiting_s"] = parse_pressure(tree.line("unified", path, f"{what}.pressure")).get("some")
        return times | {"periods": stat.get("nr_periods"), "throttled_periods": stat.get("nr_throttled")}

    def _memory(self, path: str) -> _Figures:
        tree = self._tree
        stat = tree.memory_stat(path)
        figures: _Figures = {
            "memory_bytes": self.working_set_bytes(path),
            "peak_bytes": tree.number("memory", path, "memory.peak" if tree.v2 else "memory.max_usage_in_bytes"),
            "anonymous_bytes": stat.get("anon"),
            "shared_bytes": stat.get("shmem"),
            "swap_bytes": tree.number("memory", path, "memory.swap.current") if tree.v2 else stat.get("swap"),
        }
        if "pgfault" in stat and "pgmajfault" in stat:
            figures |= {
                "minor_faults": max(0, stat["pgfault"] - stat["pgmajfault"]),
                "major_faults": stat["pgmajfault"],
            }
        return figures

    def _io(self, path: str) -> _Figures:
        files = (
            ["io.stat"] if self._tree.v2 else [f"blkio.throttle.io_service_bytes{end}" for end in ("_recursive", "")]
        )
        texts = (read_line(f"{self._tree.folder('blkio', path)}/{file}") for file in files)
        if (text := next((text for text in texts if text is not None), None)) is None:
            return {}
        rows = (_IO_V2 if self._tree.v2 else _IO_V1).findall(text)
        # I/O through LVM or RAID is listed for that device and again for the disks under it.
        rows = [row for row in rows if not self._is_stacked(row[0])] or rows
        return {"read_bytes": sum(int(row[1]) for row in rows), "write_bytes": sum(int(row[2]) for row in rows)}

    def _is_stacked(self, device: str) -> bool:
        if device not in self._stacked:
            self._stacked[device] = bool(list_folder(f"{self._sys}/dev/block/{device}/slaves"))
        return self._stacked[device]


def _per(count: int | None, per_second: float) -> float | None:
    return None if count is None else count / per_second
