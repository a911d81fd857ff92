"""What a GPU process outside any container uses together with its descendants, read with no rights over them.

Each GPU process is a workload, so the family of one stops at the next. It also stops at the edge of its cgroup.
"""

import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from rigvitals.system.cgroup_paths import parse_membership
from rigvitals.system.files import read_line
from rigvitals.system.held_files import held
from rigvitals.system.pids import Stat, read_amounts, read_stat
from rigvitals.system.workloads import Usage

_Figures = dict[str, float | None]  # by the field of a Usage
_COUNTERS = ("user_s", "system_s", "minor_faults", "major_faults")
_SHARE_OF_TIME = 0.002  # that reading PSS may take; it takes 12 ms for each GiB, and holds up the job's mmap


class _Family:
    def __init__(self) -> None:
        self.members: dict[tuple[int, float], Stat] = {}  # by pid and start
        self.ended = dict.fromkeys(_COUNTERS, 0.0)
        self.io: dict[str, int] = {}
        self.statuses: dict[tuple[int, Stat], dict[str, int]] = {}  # each member's memory, as last read
        self.inherited: dict[int, int] = {}  # of each member's anonymous bytes, those that another is counted for
        self.has_pss = False


class Descendants:
    def __init__(self, proc: Path) -> None:
        self._proc = str(proc)
        self._parents: dict[str, int | None] = {}  # by each name in /proc
        self._children: dict[int, set[int]] = {}
        self._families: dict[tuple[int, float], _Family] = {}
        self._pss_due_s = 0.0
        self._forks: int | None = None

    def read(
        self, heads: Mapping[int, Stat], others: Collection[int], taken_s: float, forks: int | None = None
    ) -> dict[int, Usage]:
        """Return the usage of each family, without its limits. `others` are all the processes that use a GPU.

        While the machine's count of `forks` stands still, there is no new process to look for.
        """
        if heads and (not forks or forks != self._forks):
            self._see_processes()
            self._forks = forks
        known, self._families, usages = self._families, {}, {}
        began_s, reads_pss = time.thread_time(), time.monotonic() >= self._pss_due_s
        for pid, stat in heads.items():
            family = self._families[pid, stat.started_s] = known.get((pid, stat.started_s)) or _Family()
            members = self._members(pid, stat, others)
            figures = self._spent(family, members) | self._memory(family, members, reads_pss)
            usages[pid] = Usage(taken_s, **figures, budgets=())
        if reads_pss:
            self._pss_due_s = time.monotonic() + (time.thread_time() - began_s) / _SHARE_OF_TIME
        return usages

    def _see_processes(self) -> None:
        """Keep the tree up to date by those that have come and gone. A parent is the one first seen."""
        names = set(os.listdir(self._proc))
        for name in self._parents.keys() - names:
            if (parent := self._parents.pop(name)) is not None:
                self._children[parent].remove(int(name))
                if not self._children[parent]:
                    del self._children[parent]
        for name in names - self._parents.keys():
            if not name.isdecimal():
                self._parents[name] = None
            elif stat := read_stat(self._proc, name):
                self._parents[name] = stat.parent
                self._children.setdefault(stat.parent, set()).add(int(name))

    def _members(self, head: int, stat: Stat, others: Collection[int]) -> dict[int, Stat]:
        members, waiting = {head: stat}, list(self._children.get(head, ()))
        cgroup = self._cgroup(head) if waiting else None
        while waiting:
            pid = waiting.pop()
            if pid in members or pid in others or not (child := read_stat(self._proc, pid)):
                continue
            if child.parent in members and self._cgroup(pid) == cgroup:
                members[pid] = child
                waiting += self._children.get(pid, ())
        return members

    def _cgroup(self, pid: int) -> str | None:
        return parse_membership(read_line(f"{self._proc}/{pid}/cgroup") or "")

    def _spent(self, family: _Family, members: dict[int, Stat]) -> _Figures:
        """The kernel's times of a process's ended children would take in those that were workloads of their own."""
        before, family.members = family.members, {(pid, stat.started_s): stat for pid, stat in members.items()}
        for gone in before.keys() - family.members.keys():
            family.ended = {name: so_far + getattr(before[gone], name) for name, so_far in family.ended.items()}
        spent, moved = family.ended.copy(), dict[str, int]()
        for pid, stat in members.items():
            for name in _COUNTERS:
                spent[name] += getattr(stat, name)
            for name, size in read_amounts(self._proc, pid, "io", "read_bytes", "write_bytes", read=held.line).items():
                if name in moved or pid == next(iter(members)):  # the head's rights decide
                    moved[name] = moved.get(name, 0) + size
        # A child's I/O moves to its parent when it ends, which must not look like a step back.
        family.io = {name: max(family.io.get(name, 0), size) for name, size in moved.items()}
        return {**spent, **family.io}

    def _memory(self, family: _Family, members: dict[int, Stat], reads_pss: bool) -> _Figures:
        """Pages that several members may share count once, so this errs on the low side."""
        anonymous, largest, mapped = dict[int, int](), dict[str, int](), 0
        known, family.statuses = family.statuses, {}
        for pid, stat in members.items():
            # With the same faults and resident size in `stat`, no page has come or gone.
            if (status := known.get((pid, stat))) is None:
                status = read_amounts(self._proc, pid, "status", "RssAnon", "RssShmem", "VmSwap", read=held.line)
            family.statuses[pid, stat] = status
            largest = {name: max(size, status.get(name, 0)) for name, size in largest.items()} if anonymous else status
            anonymous[pid] = status.get("RssAnon", 0)
            mapped = max(mapped, stat.resident_bytes - anonymous[pid])
        if len(members) > 1 or family.inherited or family.has_pss:
            self._follow_forks(family, members, anonymous, reads_pss)
        own = sum(anonymous.values()) - sum(family.inherited.values())
        return {
            "memory_bytes": own + mapped,
            "anonymous_bytes": own if "RssAnon" in largest else None,
            "shared_bytes": largest.get("RssShmem"),
            "swap_bytes": largest.get("VmSwap"),
        }

    def _follow_forks(
        self, family: _Family, members: dict[int, Stat], anonymous: dict[int, int], reads_pss: bool
    ) -> None:
        """A fork may share all that it and its parent have both held ever since."""
        forks = [pid for pid, stat in members.items() if stat.is_fork and stat.parent in members]
        known = family.inherited if family.inherited.keys() <= members.keys() or not family.has_pss else {}
        family.inherited = {pid: min(size, anonymous[pid]) for pid, size in known.items() if pid in members}
        family.has_pss &= bool(known)
        for pid in forks:
            most = min(anonymous[pid], anonymous[members[pid].parent])
            family.inherited[pid] = min(most, family.inherited.get(pid, most))
        if forks and reads_pss:
            self._read_pss(family, members)

    def _read_pss(self, family: _Family, members: dict[int, Stat]) -> None:
        """Only the processes' own user, and root, may."""
        found = {pid: read_amounts(self._proc, pid, "smaps_rollup", "Anonymous", "Pss_Anon") for pid in members}
        if all(len(amounts) == 2 for amounts in found.values()):
            family.inherited = {pid: amounts["Anonymous"] - amounts["Pss_Anon"] for pid, amounts in found.items()}
            family.has_pss = True
