"""A process and all its descendants, cheaply enough for ten times a second."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from rigvitals.metrics.encoding import as_utf8
from rigvitals.own_processes import WORKER_MARK
from rigvitals.system.files import read_line
from rigvitals.system.footprint import PROC, Footprint, Member
from rigvitals.system.pids import Stat, read_amounts, read_stat
from rigvitals.system.workloads import Usage

_SLOW_EVERY_S = 1.0
_SMALLEST_SPIKE = 0.02


class TreeReading(NamedTuple):
    usage: Usage
    living: Sequence[Stat] = ()
    largest_pid: int | None = None
    largest_name: str | None = None
    largest_bytes: int | None = None
    spike_bytes: int | None = None  # of them all, where the kernel's records show a peak between two readings


class ProcessTree:
    """Our own helpers never count: the GPU workers of any process, and the pids that `ignored` gives."""

    def __init__(self, root: int, counts_root: bool, ignored: Callable[[], Collection[int]] = tuple) -> None:
        self._root = root
        self._ignored = ignored
        self.members: dict[int, Member] = {}
        self._footprint = Footprint()
        self._sizes: tuple[int, dict[int, int]] = (0, {})  # at the last reading: of all, and of each
        self._strangers: set[int] = set()
        self._workers: dict[int, Stat] = {}
        self._last_pid = ""
        self._ended = [0.0] * 4  # the `spent` of those that no member waited for
        self._highest = [0.0] * 4
        self._faults = 0
        self._slow_due = 0.0
        if counts_root and (stat := read_stat(PROC, root)):
            self._admit(root, stat)

    def read(self) -> TreeReading:
        now = time.monotonic()
        slow = now >= self._slow_due
        self._slow_due = now + _SLOW_EVERY_S if slow else self._slow_due
        self._refresh()
        self._discover(slow)
        members = self.members.values()
        for member in members if slow else ():
            if len(io := read_amounts(PROC, member.pid, "io", "read_bytes", "write_bytes")) == 2:
                member.io = (io["read_bytes"], io["write_bytes"])
        # A child's share moves to its parent between two reads, which must not look like a step back.
        totals = map(sum, zip(self._ended, *(member.spent for member in members), strict=True))
        self._highest = user_s, system_s, read, written = list(map(max, self._highest, totals))
        usage = Usage(now, user_s, system_s, major_faults=self._faults, read_bytes=int(read), write_bytes=int(written))
        living = [member for member in members if member.stat.resident_bytes]
        return self._with_memory(usage, living) if living else TreeReading(usage)

    def _with_memory(self, usage: Usage, living: list[Member]) -> TreeReading:
        total = self._footprint.total_bytes(living)
        sizes = {m.pid: max(0, m.memory_bytes + m.shared - m.shared_then) for m in living}
        (total_before, before), self._sizes = self._sizes, (total, sizes)
        named = max(living, key=lambda member: sizes[member.pid] + member.spike)
        # When it spiked, the others held at least what they did at one of the two samples.
        others = max(0, min(total - sizes[named.pid], total_before - before.get(named.pid, 0)))
        peak = others + sizes[named.pid] + named.spike
        spike = peak if named.spike and peak > (1 + _SMALLEST_SPIKE) * total else None
        largest = named.pid, as_utf8(named.stat.name), sizes[named.pid]
        return TreeReading(usage._replace(memory_bytes=total), [member.stat for member in living], *largest, spike)

    def _refresh(self) -> None:
        for pid, member in list(self.members.items()):  # parents first
            stat = read_stat(PROC, pid)
            if stat is None or stat.started_s != member.stat.started_s:
                del self.members[pid]
                self._footprint.see_end(member)
                if member.stat.parent not in self.members:
                    self._ended = [a + b for a, b in zip(self._ended, member.spent, strict=True)]
            elif stat.stack != member.stat.stack and _is_worker(pid):  # it was found before its exec
                self._workers[pid] = self.members.pop(pid).stat
            else:
                self._faults += stat.major_faults - member.stat.major_faults
                member.update(stat)
        for pid, before in list(self._workers.items()):
            if (stat := read_stat(PROC, pid)) and stat.started_s == before.started_s:
                self._workers[pid] = stat
            elif self._workers.pop(pid).parent in self.members:  # whose times have taken in the worker's
                self._ended[0] -= before.user_s
                self._ended[1] -= before.system_s

    def _discover(self, thorough: bool) -> None:
        last_pid = (read_line(f"{PROC}/loadavg") or "").rpartition(" ")[2]
        if last_pid == self._last_pid and not thorough:  # nothing has forked anywhere
            return
        self._last_pid = last_pid
        pids = {int(name) for name in os.listdir(PROC) if name.isdigit()}
        self._strangers &= pids
        stats = {
            pid: stat
            for pid in pids - self._strangers - {*self.members, *self._workers}
            if (stat := read_stat(PROC, pid))
        }
        ignored = self._ignored()
        while children := [p for p, s in stats.items() if s.parent in self.members or s.parent == self._root]:
            for pid in children:
                stat = stats.pop(pid)
                if _is_worker(pid):
                    self._workers[pid] = stat
                elif pid not in ignored:
                    self._faults += self._admit(pid, stat).stat.major_faults
        self._strangers |= stats.keys()
        for pid in ignored:
            self.members.pop(pid, None)

    def _admit(self, pid: int, stat: Stat) -> Member:
        # Not by name: data loaders rename their workers. Each exec puts the stack in a new place.
        forks = (member for member in self.members.values() if stat.stack and member.stat.stack == stat.stack)
        self.members[pid] = Member(pid, stat, max(forks, key=lambda member: member.anonymous, default=None))
        return self.members[pid]


def _is_worker(pid: int) -> bool:
    return (read_line(f"{PROC}/{pid}/cmdline") or "").endswith(f"\0{WORKER_MARK}\0")
