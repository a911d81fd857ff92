"""A process and all its descendants, cheaply enough for ten times a second."""

import os
import resource
import time
from collections.abc import Callable, Collection

from rigvitals.collectors.files import read_line
from rigvitals.collectors.pids import Stat, read_amounts, read_stat
from rigvitals.metrics.encoding import as_utf8
from rigvitals.recording.rows import Row

_PROC = "/proc"
_PAGE_BYTES = resource.getpagesize()
_PSS_SHARE_OF_TIME = 0.005
_SLOW_EVERY_S = 1.0


class _Member:
    __slots__ = ("anonymous", "base", "io", "shared", "stat", "ticks")

    def __init__(self, stat: Stat) -> None:
        self.stat = stat
        self.ticks = 0
        self.anonymous = self.shared = 0
        self.base = (0, 0, 0)  # its proportional share (PSS), and its anonymous and shared bytes at that moment
        self.io = (0, 0)

    @property
    def cpu_s(self) -> float:
        return self.stat.user_s + self.stat.system_s + self.stat.children_s

    @property
    def memory_bytes(self) -> int:
        return max(0, self.base[0] + self.anonymous - self.base[1])


class ProcessTree:
    """Memory is PSS, in which a page that several share counts once. It is slow to read, so in between
    the changes of resident size are added: anonymous growth for each process, shared growth once."""

    def __init__(self, root: int, counts_root: bool, ignored: Callable[[], Collection[int]]) -> None:
        self._root = root
        self._ignored = ignored
        self.members: dict[int, _Member] = {}
        self._strangers: set[int] = set()
        self._last_pid = ""
        self._ended = [0.0, 0.0, 0.0]  # CPU seconds and bytes read and written, of those that no member waited for
        self._highest: dict[str, float] = {}
        self._faults = 0
        self._pss_due = self._slow_due = 0.0
        if counts_root and (stat := read_stat(_PROC, root)):
            self._admit(root, stat)

    def sample(self) -> Row:
        now = time.monotonic()
        slow = now >= self._slow_due
        self._slow_due = now + _SLOW_EVERY_S if slow else self._slow_due
        self._refresh()
        self._discover(slow)
        if now >= self._pss_due:
            self._read_pss()
        members = self.members.values()
        if slow:
            for pid, member in self.members.items():
                io = read_amounts(_PROC, pid, "io", "read_bytes", "write_bytes")
                member.io = (io["read_bytes"], io.get("write_bytes", 0)) if "read_bytes" in io else member.io
        totals = {"cpu_seconds": round(self._ended[0] + sum(member.cpu_s for member in members), 2)}
        totals |= {
            f"{way}_bytes": self._ended[1 + i] + sum(m.io[i] for m in members)
            for i, way in enumerate(("read", "write"))
        }
        # A child's share moves to its parent between two reads, which must not look like a step back.
        self._highest = {name: max(value, self._highest.get(name, 0)) for name, value in totals.items()}
        return self._highest | {"major_faults": self._faults} | self._levels()

    def _levels(self) -> Row:
        living = {pid: member for pid, member in self.members.items() if member.stat.state != "Z"}
        if not living:
            return {"processes": 0}
        pid, largest = max(living.items(), key=lambda item: item[1].memory_bytes)
        shared_growth = max(member.shared - member.base[2] for member in living.values())
        return {
            "processes": len(living),
            "running": int(any(member.stat.state == "R" for member in living.values())),
            "blocked": int(any(member.stat.state == "D" for member in living.values())),
            "memory_bytes": max(0, sum(member.memory_bytes for member in living.values()) + shared_growth),
            "pid": pid,
            "process": as_utf8(largest.stat.name),
            "process_memory_bytes": max(0, largest.memory_bytes + largest.shared - largest.base[2]),
        }

    def _refresh(self) -> None:
        for pid, member in list(self.members.items()):  # parents first
            stat = read_stat(_PROC, pid)
            if stat is None or stat.started_s != member.stat.started_s:
                del self.members[pid]
                if member.stat.parent not in self.members:
                    self._ended = [a + b for a, b in zip(self._ended, (member.cpu_s, *member.io), strict=True)]
                continue
            before, member.stat = member.stat, stat
            member.ticks += 1
            self._faults += stat.major_faults - before.major_faults
            if stat.resident_bytes != before.resident_bytes:
                _read_resident(pid, member)
                if member.anonymous < member.base[1] / 2:  # it has freed what it inherited, or has called exec
                    member.base = (0, 0, 0)

    def _discover(self, thorough: bool) -> None:
        last_pid = (read_line(f"{_PROC}/loadavg") or "").rpartition(" ")[2]
        if last_pid == self._last_pid and not thorough:  # nothing has forked anywhere
            return
        self._last_pid = last_pid
        pids = {int(name) for name in os.listdir(_PROC) if name.isdigit()}
        self._strangers &= pids
        stats = {pid: stat for pid in pids - self._strangers - self.members.keys() if (stat := read_stat(_PROC, pid))}
        ignored = self._ignored()
        while children := [p for p, s in stats.items() if s.parent in self.members or s.parent == self._root]:
            for pid in children:
                stat = stats.pop(pid)
                if pid not in ignored:
                    self._faults += self._admit(pid, stat).stat.major_faults
        self._strangers |= stats.keys()
        for pid in ignored:
            self.members.pop(pid, None)

    def _admit(self, pid: int, stat: Stat) -> _Member:
        member = self.members[pid] = _Member(stat)
        _read_resident(pid, member)
        parent = self.members.get(stat.parent)
        if parent and parent.stat.name == stat.name:  # until it is measured, a fork is taken to share all that it can
            member.base = (0, min(member.anonymous, parent.anonymous), member.shared)
        return member

    def _read_pss(self) -> None:
        began = time.monotonic()
        # A process that is brand new may still share its parent's whole address space.
        settled = {pid: m for pid, m in self.members.items() if m.stat.state != "Z" and m.ticks}
        if (
            len(settled) < sum(member.stat.state != "Z" for member in self.members.values())
            and began < self._pss_due + 1
        ):
            return
        amounts = {pid: read_amounts(_PROC, pid, "smaps_rollup", "Pss", "Rss", "Anonymous") for pid in settled}
        # If one has ended meanwhile, the others' shares grew during the pass and would add up to too much.
        if all((stat := read_stat(_PROC, pid)) and stat.state != "Z" for pid in settled):
            for pid, found in amounts.items():
                if {"Pss", "Rss", "Anonymous"} <= found.keys():
                    settled[pid].base = (found["Pss"], found["Anonymous"], found["Rss"] - found["Anonymous"])
                    _read_resident(pid, settled[pid])
        self._pss_due = began + max(0.5, (time.monotonic() - began) / _PSS_SHARE_OF_TIME)


def _read_resident(pid: int, member: _Member) -> None:
    if len(fields := (read_line(f"{_PROC}/{pid}/statm") or "").split()) > 2:
        member.shared = int(fields[2]) * _PAGE_BYTES
        member.anonymous = int(fields[1]) * _PAGE_BYTES - member.shared
