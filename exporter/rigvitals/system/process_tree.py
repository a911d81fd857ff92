"""A process and all its descendants, cheaply enough for ten times a second."""

import os
import time
from collections.abc import Callable, Collection

from rigvitals.metrics.encoding import as_utf8
from rigvitals.recording.rows import Row
from rigvitals.system.files import read_line
from rigvitals.system.footprint import PROC, Footprint, Member
from rigvitals.system.pids import Stat, read_amounts, read_stat

_SLOW_EVERY_S = 1.0
_SMALLEST_SPIKE = 0.02


class ProcessTree:
    def __init__(self, root: int, counts_root: bool, ignored: Callable[[], Collection[int]]) -> None:
        self._root = root
        self._ignored = ignored
        self.members: dict[int, Member] = {}
        self._footprint = Footprint()
        self._sizes: tuple[int, dict[int, int]] = (0, {})  # at the last sample: of all, and of each
        self._strangers: set[int] = set()
        self._last_pid = ""
        self._ended = [0.0, 0.0, 0.0]  # CPU seconds and bytes read and written, of those that no member waited for
        self._highest: dict[str, float] = {}
        self._faults = 0
        self._slow_due = 0.0
        if counts_root and (stat := read_stat(PROC, root)):
            self._admit(root, stat)

    def sample(self) -> Row:
        now = time.monotonic()
        slow = now >= self._slow_due
        self._slow_due = now + _SLOW_EVERY_S if slow else self._slow_due
        self._refresh()
        self._discover(slow)
        members = self.members.values()
        for member in members if slow else ():
            if len(io := read_amounts(PROC, member.pid, "io", "read_bytes", "write_bytes")) == 2:
                member.io = (io["read_bytes"], io["write_bytes"])
        totals = {
            "cpu_seconds": round(self._ended[0] + sum(member.cpu_s for member in members), 2),
            "read_bytes": self._ended[1] + sum(member.io[0] for member in members),
            "write_bytes": self._ended[2] + sum(member.io[1] for member in members),
        }
        # A child's share moves to its parent between two reads, which must not look like a step back.
        self._highest = {name: max(value, self._highest.get(name, 0)) for name, value in totals.items()}
        living = [member for member in members if member.stat.resident_bytes]
        return self._highest | {"major_faults": self._faults, "processes": len(living)} | self._levels(living)

    def _levels(self, living: list[Member]) -> Row:
        if not living:
            return {}
        total = self._footprint.total_bytes(living)
        sizes = {m.pid: max(0, m.memory_bytes + m.shared - m.shared_then) for m in living}
        (total_before, before), self._sizes = self._sizes, (total, sizes)
        named = max(living, key=lambda member: sizes[member.pid] + member.spike)
        # When it spiked, the others held at least what they did at one of the two samples.
        others = max(0, min(total - sizes[named.pid], total_before - before.get(named.pid, 0)))
        peak = others + sizes[named.pid] + named.spike
        return {
            "running": int(any(member.stat.state == "R" for member in living)),
            "blocked": int(any(member.stat.state == "D" for member in living)),
            "memory_bytes": total,
            "pid": named.pid,
            "process": as_utf8(named.stat.name),
            "process_memory_bytes": sizes[named.pid],
        } | ({"spike_memory_bytes": peak} if named.spike and peak > (1 + _SMALLEST_SPIKE) * total else {})

    def _refresh(self) -> None:
        for pid, member in list(self.members.items()):  # parents first
            stat = read_stat(PROC, pid)
            if stat is None or stat.started_s != member.stat.started_s:
                del self.members[pid]
                self._footprint.see_end(member)
                if member.stat.parent not in self.members:
                    self._ended = [a + b for a, b in zip(self._ended, (member.cpu_s, *member.io), strict=True)]
            else:
                self._faults += stat.major_faults - member.stat.major_faults
                member.update(stat)

    def _discover(self, thorough: bool) -> None:
        last_pid = (read_line(f"{PROC}/loadavg") or "").rpartition(" ")[2]
        if last_pid == self._last_pid and not thorough:  # nothing has forked anywhere
            return
        self._last_pid = last_pid
        pids = {int(name) for name in os.listdir(PROC) if name.isdigit()}
        self._strangers &= pids
        stats = {pid: stat for pid in pids - self._strangers - self.members.keys() if (stat := read_stat(PROC, pid))}
        ignored = self._ignored()
        while children := [p for p, s in stats.items() if s.parent in self.members or s.parent == self._root]:
            for pid in children:
                stat = stats.pop(pid)
                if pid not in ignored:
                    self._faults += self._admit(pid, stat).stat.major_faults
        self._strangers |= stats.keys()
        for pid in ignored:
            self.members.pop(pid, None)

    def _admit(self, pid: int, stat: Stat) -> Member:
        # Not by name: data loaders rename their workers. Each exec puts the stack in a new place.
        forks = (member for member in self.members.values() if stat.stack and member.stat.stack == stat.stack)
        self.members[pid] = Member(pid, stat, max(forks, key=lambda member: member.anonymous, default=None))
        return self.members[pid]
