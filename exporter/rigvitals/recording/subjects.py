"""What is recorded besides the GPUs: one job, or the whole machine. Counters run from the first sample."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from rigvitals.analysis.evidence import moved_bytes
from rigvitals.recording.clients import CLIENTS
from rigvitals.recording.rows import Row
from rigvitals.system.cgroup_paths import parse_membership
from rigvitals.system.cgroups import Tree
from rigvitals.system.files import read_line
from rigvitals.system.host import HostReading, HostSampler, read_oom_kills
from rigvitals.system.process_tree import ProcessTree
from rigvitals.system.usage import UsageReader
from rigvitals.system.workloads import Usage

PROC, _SYS, _CGROUPS = Path("/proc"), Path("/sys"), Path("/sys/fs/cgroup")


class Job:
    """A process tree, with the limits of the cgroup that its largest process is in."""

    def __init__(self, root: int, counts_root: bool, ignored: Callable[[], Collection[int]]) -> None:
        self.tree = ProcessTree(root, counts_root, ignored)
        self._pid = root
        self._origin = self.tree.read().usage if counts_root else Usage(0)
        self._kills_before: dict[str, int] = {}  # by cgroup
        self._kills: dict[str, int] = {}
        self._host_kills_before = read_oom_kills(PROC)
        self._limits = self._read_limits()
        self._limits_due = 0.0

    def sample(self) -> Row:
        reading = self.tree.read()
        usage, origin, states = reading.usage, self._origin, {stat.state for stat in reading.living}
        if usage.taken_s >= self._limits_due and reading.largest_pid:
            self._pid, self._limits_due = reading.largest_pid, usage.taken_s + 1
            self._limits = self._read_limits() or self._limits
        row = {
            "cpu_seconds": round((usage.cpu_s or 0) - (origin.cpu_s or 0), 2),
            "read_bytes": (usage.read_bytes or 0) - (origin.read_bytes or 0),
            "write_bytes": (usage.write_bytes or 0) - (origin.write_bytes or 0),
            "major_faults": usage.major_faults,
            "processes": len(reading.living),
            "running": int("R" in states) if states else None,
            "blocked": int("D" in states) if states else None,
            "memory_bytes": usage.memory_bytes,
            "pid": reading.largest_pid,
            "process": reading.largest_name,
            "process_memory_bytes": reading.largest_bytes,
            "spike_memory_bytes": reading.spike_bytes,
            "client": next((stat.name for stat in reading.living if stat.name in CLIENTS), None),
        }
        return {name: value for name, value in (row | self._limits).items() if value is not None}

    def oom_kills(self, was_killed: bool) -> int:
        """In its cgroups. One that went with the job took its count along, so after a SIGKILL the host's counts too."""
        for path in self._kills_before:
            self._note_kills(Tree(_CGROUPS), path)
        own = sum(count - self._kills_before[path] for path, count in self._kills.items())
        gone = not self._kills or any(Tree(_CGROUPS).oom_kills(path) is None for path in self._kills)
        return own or (read_oom_kills(PROC) - self._host_kills_before if was_killed and gone else 0)

    def _read_limits(self) -> Row:
        try:
            cpus = len(os.sched_getaffinity(self._pid))
        except OSError:
            return {}
        tree = Tree(_CGROUPS)
        path = (parse_membership(read_line(f"{PROC}/{self._pid}/cgroup") or "") or "").rstrip("/")
        if not os.path.isdir(tree.folder("memory", path)):  # a container has only its own cgroup mounted
            path = ""
        self._note_kills(tree, path)
        stat = tree.pairs("cpu", path, "cpu.stat")
        limits = UsageReader(tree, PROC, _SYS).limits(path)
        return {
            "memory_limit_bytes": limits.get("memory_limit_bytes"),
            "cpu_limit_cores": min(limits.get("cpu_limit_cores") or cpus, cpus),
            "cpu_periods": stat.get("nr_periods"),
            "cpu_throttled_periods": stat.get("nr_throttled"),
        }

    def _note_kills(self, tree: Tree, path: str) -> None:
        if (count := tree.oom_kills(path)) is not None:
            self._kills_before.setdefault(path, count)
            self._kills[path] = count


class Machine:
    def __init__(self) -> None:
        self._sampler = HostSampler(PROC)
        self._before = HostReading()
        self._totals = dict.fromkeys(("cpu_seconds", "read_bytes", "write_bytes"), 0.0)
        self._kills_before = read_oom_kills(PROC)

    def sample(self) -> Row:
        before, now = self._before, self._sampler.read(with_disks=True)
        self._before, totals = now, self._totals
        if before.cpu and now.cpu:
            totals["cpu_seconds"] += now.cpu.spent_since(before.cpu)[0]
        if before.disks and now.disks:
            read, written = moved_bytes(before.disks, now.disks)
            totals |= {"read_bytes": totals["read_bytes"] + read, "write_bytes": totals["write_bytes"] + written}
        row = {
            "memory_bytes": now.memory.used_bytes if now.memory else None,
            "memory_limit_bytes": now.memory.total_bytes if now.memory else None,
            "cpu_limit_cores": len(now.cpu.seconds) if now.cpu else None,
            "blocked": int(bool(now.cpu.blocked)) if now.cpu else None,
        }
        return {name: round(value, 2) for name, value in (totals | row).items() if value is not None}

    def oom_kills(self, was_killed: bool) -> int:
        return read_oom_kills(PROC) - self._kills_before
