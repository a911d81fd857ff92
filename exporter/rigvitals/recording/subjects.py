"""What is recorded besides the GPUs: one job, or the whole machine. Counters run from the first sample."""

import os
from collections.abc import Callable, Collection, Iterator

from rigvitals.analysis.evidence import moved_bytes
from rigvitals.metrics.encoding import as_utf8
from rigvitals.recording.clients import CLIENTS
from rigvitals.recording.job_cgroup import PROC, JobCgroup
from rigvitals.recording.rows import Row
from rigvitals.recording.waits import Waits
from rigvitals.system.footprint import Member
from rigvitals.system.host import HostReading, HostSampler, read_oom_kills
from rigvitals.system.process_tree import ProcessTree
from rigvitals.system.workloads import Usage

_SLOW_EVERY_S = 1.0
_MAX_PROCESS_ROWS = 16  # at a time
_SMALLEST_CHANGE_BYTES = 1 << 19


class Job:
    """A process tree, with the limits of the cgroup that its largest process is in."""

    def __init__(self, root: int, counts_root: bool, ignored: Callable[[], Collection[int]]) -> None:
        self.tree = ProcessTree(root, counts_root, ignored)
        self.waits = Waits()
        self._cgroup = cgroup = JobCgroup()
        cgroup.refresh(root)
        self.oom_kills = cgroup.oom_kills
        self._origin = self.tree.read().usage if counts_root else Usage(0)
        self.tree.shared_memory.of_cgroup = lambda: cgroup.shared_bytes({os.getpid(), *self.tree.members, *ignored()})
        self._slow_due = 0.0
        self._lowest: dict[int, int] = {}  # of each process's memory, since the last slow sample
        self._written: dict[int, int] = {}

    def sample(self, at_mark: bool = False) -> list[Row]:
        """Return rows, of which the last is the sample. At a mark, the job is always seen making that mark."""
        reading = self.tree.read()
        usage, origin, states = reading.usage, self._origin, {stat.state for stat in reading.living}
        living = [member for member in self.tree.members.values() if member.stat.resident_bytes]
        self._lowest = {m.pid: min(m.own_bytes, self._lowest.get(m.pid, m.own_bytes)) for m in living}
        if not at_mark:
            self.waits.observe(self.tree.members)
        rows = []
        if usage.taken_s >= self._slow_due and reading.largest_pid:
            self._slow_due = usage.taken_s + _SLOW_EVERY_S
            self._cgroup.refresh(reading.largest_pid, usage.memory_bytes)
            # The job may have entered its cgroup since the last count, or taken what another program freed.
            if self._cgroup.limits.get("memory_limit_requested"):
                self.tree.shared_memory.count_again()
            rows = [*self._process_rows(living), *self.waits.rank_rows()]
        row = {
            "type": "sample",
            "cpu_seconds": round((usage.cpu_s or 0) - (origin.cpu_s or 0), 2),
            "read_bytes": (usage.read_bytes or 0) - (origin.read_bytes or 0),
            "write_bytes": (usage.write_bytes or 0) - (origin.write_bytes or 0),
            "major_faults": (usage.major_faults or 0) - (origin.major_faults or 0),
            "processes": len(reading.living),
            "running": int("R" in states) if states else None,
            "blocked": int("D" in states) if states else None,
            "memory_bytes": usage.memory_bytes,
            "shared_memory_bytes": usage.shared_bytes,
            "library_bytes": max((member.libraries for member in living), default=None),
            "pid": reading.largest_pid,
            "process": reading.largest_name,
            "process_memory_bytes": reading.largest_bytes,
            "spike_memory_bytes": reading.spike_bytes,
            "client": next((stat.name for stat in reading.living if stat.name in CLIENTS), None),
        }
        row |= _copies(living) | self.waits.columns() | self._cgroup.limits
        return [*rows, {name: value for name, value in row.items() if value is not None}]

    def _process_rows(self, living: list[Member]) -> Iterator[Row]:
        """Yield a row for each of the processes whose memory has changed most."""
        lowest, self._lowest = self._lowest, {}
        self._written = {pid: size for pid, size in self._written.items() if pid in lowest}
        changes = {pid: abs(size - self._written.get(pid, 0)) for pid, size in lowest.items()}
        for member in sorted(living, key=lambda member: -changes[member.pid])[:_MAX_PROCESS_ROWS]:
            if changes[member.pid] >= _SMALLEST_CHANGE_BYTES:
                self._written[member.pid] = size = lowest[member.pid]
                name = as_utf8(member.stat.name)
                yield {"type": "process", "pid": member.pid, "process": name, "own_memory_bytes": size}


def _copies(living: list[Member]) -> Row:
    if not (forks := [member for member in living if member.copied or member.uncopied]):
        return {}
    copied, uncopied = sum(fork.copied for fork in forks), sum(fork.uncopied for fork in forks)
    return {"forks": len(forks), "copied_memory_bytes": copied, "uncopied_memory_bytes": uncopied}


class Machine:
    def __init__(self) -> None:
        self._sampler = HostSampler(PROC)
        self._before = HostReading()
        self._totals = dict.fromkeys(("cpu_seconds", "read_bytes", "write_bytes"), 0.0)
        self._kills_before = read_oom_kills(PROC)

    def sample(self, at_mark: bool = False) -> list[Row]:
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
        return [{"type": "sample"} | {name: round(v, 2) for name, v in (totals | row).items() if v is not None}]

    def oom_kills(self, was_killed: bool) -> int:
        return read_oom_kills(PROC) - self._kills_before
