"""A process and all its descendants, cheaply enough for ten times a second."""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from rigvitals.metrics.encoding import as_utf8
from rigvitals.own_processes import WORKER_MARK
from rigvitals.system.files import read_line
from rigvitals.system.footprint import PAGE_BYTES, PROC, Footprint, Member, Spike
from rigvitals.system.pids import Stat, read_amounts, read_stat
from rigvitals.system.shared_memory import SharedMemory
from rigvitals.system.workloads import Usage

_SLOW_EVERY_S = 1.0
_SMALLEST_SPIKE = 0.02
_HUGE_PAGE_BYTES = PAGE_BYTES**2 // 8
_IO = ("read_bytes", "write_bytes", "wchar")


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
        self.shared_memory = SharedMemory()
        self._sizes: tuple[int, dict[int, int]] = (0, {})  # at the last reading: of all, and of each
        self._shared = (0, 0)  # mapped, and not
        self._last_living: list[Member] = []
        self._highest_resident = 0
        self._huge_faults = deque([_read_huge_faults()], maxlen=2)  # the host's count, at the last slow readings
        self._strangers: set[int] = set()
        self._workers: dict[int, Stat] = {}
        self._last_pid = ""
        self._ended = [0.0] * 5  # the `spent` of those that no member waited for
        self._highest = [0.0] * 5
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
        shared_changed = self.shared_memory.has_changed()
        for member in members if slow or shared_changed else ():
            if len(io := read_amounts(PROC, member.pid, "io", *_IO)) == len(_IO):
                member.io = (io["read_bytes"], io["write_bytes"], io["wchar"])
            elif member.stat.parent in self.members:  # which may have waited for it by now, and taken its counts over
                member.io = (0, 0, 0)
        # A child's share moves to its parent between two reads, which must not look like a step back.
        totals = map(sum, zip(self._ended, *(member.spent for member in members), strict=True))
        self._highest = user_s, system_s, read, written, all_written = list(map(max, self._highest, totals))
        usage = Usage(now, user_s, system_s, major_faults=self._faults, read_bytes=int(read), write_bytes=int(written))
        if not (living := [member for member in members if member.stat.resident_bytes]):
            return TreeReading(usage)
        anonymous, mapped = self._footprint.totals(living)
        shared = self.shared_memory.total_bytes(living, mapped, all_written - written, shared_changed)
        # Files that were mapped at a peak and are no longer would count twice: in the spike, and as they still are.
        (mapped_before, unmapped_before), self._shared = self._shared, (mapped, max(0, shared - mapped))
        let_go = self._shared[1] if mapped < mapped_before else max(0, self._shared[1] - unmapped_before)
        reading = self._with_memory(usage._replace(shared_bytes=shared), anonymous + shared, living, let_go)
        if slow:
            self._huge_faults.append(_read_huge_faults())
        return reading

    def unseen_peak_bytes(self, highest_resident: int, faults: int) -> int | None:
        """Return the peak of one process after the last reading, if what `wait4` gives for them all shows one."""
        if highest_resident <= (1 + _SMALLEST_SPIKE) * self._highest_resident:
            return None
        last = self._last_living
        peak = highest_resident - max((member.file_backed for member in last), default=0)
        held = max((member.anonymous + member.shared for member in last), default=0)
        faults = max(0, faults - sum(member.stat.minor_faults for member in last))
        return self._believed(Spike.of(peak, held, 0, faults)) or None

    def _believed(self, spike: Spike) -> int:
        """Return the height of a spike, or 0 if too few pages were faulted in for it to be other than a file's."""
        if spike.extra_bytes and spike.huge_bytes:
            return spike.extra_bytes * (
                spike.huge_bytes <= (_read_huge_faults() - self._huge_faults[0]) * _HUGE_PAGE_BYTES
            )
        return spike.extra_bytes

    def _with_memory(self, usage: Usage, total: int, living: list[Member], let_go: int) -> TreeReading:
        sizes = {member.pid: member.memory_bytes for member in living}
        spikes = {member.pid: max(0, self._believed(member.spike) - let_go) for member in living}
        (total_before, before), self._sizes, self._last_living = self._sizes, (total, sizes), living
        self._highest_resident = max(self._highest_resident, *(member.highest for member in living))
        named = max(living, key=lambda member: sizes[member.pid] + spikes[member.pid])
        # When it spiked, the others held at least what they did at one of the two samples.
        others = max(0, min(total - sizes[named.pid], total_before - before.get(named.pid, 0)))
        peak = others + sizes[named.pid] + spikes[named.pid]
        spike = peak if spikes[named.pid] and peak > (1 + _SMALLEST_SPIKE) * total else None
        largest = named.pid, as_utf8(named.stat.name), sizes[named.pid]
        return TreeReading(usage._replace(memory_bytes=total), [member.stat for member in living], *largest, spike)

    def _refresh(self) -> None:
        waited_for = set()  # they have ended, and a living member has taken their counts over
        for pid, member in list(self.members.items()):  # parents first
            stat = read_stat(PROC, pid)
            if stat is None or stat.started_s != member.stat.started_s:
                del self.members[pid]
                if member.stat.parent in self.members or member.stat.parent in waited_for:
                    waited_for.add(pid)
                else:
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
        self.members[pid] = Member(
            pid, stat, max(forks, key=lambda m: (m.pid == stat.parent, m.anonymous), default=None)
        )
        return self.members[pid]


def _is_worker(pid: int) -> bool:
    return (read_line(f"{PROC}/{pid}/cmdline") or "").endswith(f"\0{WORKER_MARK}\0")


def _read_huge_faults() -> int:
    found = re.search(r"\nthp_fault_alloc (\d+)", read_line(f"{PROC}/vmstat") or "")
    return int(found[1]) if found else 0
