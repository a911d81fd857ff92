"""What a job waits for, from the states of its threads.

Most threads and workers of a healthy job are blocked most of the time. What counts is the main thread of the process
that leads it, or of each rank. A shell or a launcher that waits for its children is looked through.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from rigvitals.recording.launch import rank_of, read_environment
from rigvitals.recording.rows import Row
from rigvitals.system.allowance import Allowance
from rigvitals.system.files import read_line
from rigvitals.system.footprint import Member
from rigvitals.system.thread_states import ProcessState, ThreadStates

_SHARE_OF_TIME, _FIRST_CREDIT_S = 0.005, 0.1
_BLOCKED = ("lock", "socket", "pipe", "poll")  # the most telling first
_LAUNCHERS = {"uv", "conda", "mamba", "micromamba", "pixi", "starter", "starter-suid", "make", "script"}
_FILTERS = {"tee", "cat", "grep", "sed", "awk", "gawk", "mawk", "tail", "ts", "gzip", "logger"}  # of the job's output
_PYTHON_HELPER = "from multiprocessing.resource_tracker import"


class Waits:
    def __init__(self) -> None:
        self.ranks: dict[int, int | None] = {}  # the pid of each, with its number if that is known
        self._threads = ThreadStates()
        self._allowance = Allowance(_SHARE_OF_TIME, _FIRST_CREDIT_S)
        self._members: Mapping[int, Member] = {}
        self._states: dict[int, ProcessState] = {}
        self._children: dict[int, list[int]] = {}
        self._about: dict[tuple[int, str], tuple[tuple[str, int] | None, bool]] = {}  # its rank; whether it only helps
        self._own_rank = rank_of(os.environ)
        self._observed_at = time.monotonic()
        self._shares: dict[str, float] = {}  # as last seen
        self._held: dict[int, bool] = {}
        self._held_s: dict[int, float] = defaultdict(float)
        self._seconds: dict[str, float] = defaultdict(float)
        self._waits_on: str | None = None

    def observe(self, members: Mapping[int, Member]) -> None:
        """Credit the time since the last call to what they do now. With many threads, the last look may serve."""
        now, then = time.monotonic(), self._observed_at
        self._members, self._observed_at = members, now
        if self._allowance.credit_s() > 0:
            with self._allowance.spending():
                self._look()
        for name, share in self._shares.items():
            self._seconds[name] += share * (now - then)
        for pid, is_held in self._held.items():
            self._held_s[pid] += is_held * (now - then)

    def columns(self) -> Row:
        return {name: round(seconds, 3) for name, seconds in self._seconds.items()} | {"waits_on": self._waits_on}

    def rank_rows(self) -> Iterator[Row]:
        for pid in self.ranks.keys() & self._members.keys():
            spent = (self._members[p].spent for p in (pid, *self._descendants(pid)) if p in self._members)
            row = {"type": "rank", "pid": pid, "waiting_seconds": round(self._held_s[pid], 3)}
            row["cpu_seconds"] = round(sum(user_s + system_s for user_s, system_s, *_ in spent), 2)
            yield row | ({} if self.ranks[pid] is None else {"rank": self.ranks[pid]})

    def rank_above(self, pid: int) -> int | None:
        """Return the pid of the rank that a process belongs to."""
        while pid in self._members and pid not in self.ranks:
            pid = self._members[pid].stat.parent
        return pid if pid in self.ranks else None

    def _look(self) -> None:
        living = {pid: member for pid, member in self._members.items() if member.stat.resident_bytes}
        states, queued_s = self._threads.read(living)
        if queued_s is not None:
            self._seconds["cpu_waiting_seconds"] += queued_s
        keys = {pid: (pid, living[pid].stat.stack) for pid in states}  # an exec changes the stack
        self._about = {key: self._about.get(key) or _read_about(living[pid]) for pid, key in keys.items()}
        self._states = {pid: state for pid, state in states.items() if not self._about[keys[pid]][1]} or states
        self._children = defaultdict(list)
        for pid in self._states:
            self._children[parent if (parent := living[pid].stat.parent) in self._states else 0].append(pid)
        self._find_ranks({pid: self._about[keys[pid]][0] for pid in self._states})
        groups = {pid: [pid] for pid in self.ranks} or ({0: self._children[0]} if self._states else {})
        doings = {key: self._doing(tops) for key, tops in groups.items()}
        self._held = {pid: doings[pid] in _BLOCKED and not self._has_work_below(pid) for pid in self.ranks}
        self._held_s = defaultdict(float, {pid: self._held_s[pid] for pid in self.ranks})
        self._waits_on = next((wait for wait in _BLOCKED if wait in doings.values()), None)
        seen = list(doings.values())
        self._shares = {"observed_seconds": float(bool(seen))} | {
            column: sum(doing in kinds for doing in seen) / max(1, len(seen))
            for column, kinds in {"io_waiting_seconds": ("disk",), "waiting_seconds": _BLOCKED}.items()
        }

    def _find_ranks(self, given: Mapping[int, tuple[str, int] | None]) -> None:
        """A worker inherits the variables of its rank. Lightning and `mp.spawn` set some too late for us to see."""
        self.ranks = {}
        for pid, rank in given.items():
            if rank and rank != given.get(self._members[pid].stat.parent, self._own_rank):
                self.ranks[pid] = rank[1]
        for pid in [pid for pid, state in self._states.items() if state.has_collectives and not self.rank_above(pid)]:
            numbers = {self.ranks.get(child) for child in self._children[pid]}
            self.ranks[pid] = 0 if 1 in numbers and 0 not in numbers else None
        launchers = {self.rank_above(self._members[pid].stat.parent) for pid in self.ranks}
        idle = {pid for pid in launchers if pid and not self._states[pid].has_collectives}
        self.ranks = {pid: number for pid, number in self.ranks.items() if pid not in idle}
        self.ranks = self.ranks if len(self.ranks) > 1 else {}

    def _doing(self, tops: list[int]) -> str:
        leaders = [self._states[pid] for top in tops for pid in self._leaders(top)]
        if any(leader.running for leader in leaders):  # then a thread that writes in the background holds up nobody
            return "running"
        everyone = [self._states[pid] for top in tops for pid in (top, *self._descendants(top))]
        if any(state.on_disk for state in everyone):
            return "disk"
        return next((wait for wait in _BLOCKED if any(leader.main == wait for leader in leaders)), "other")

    def _leaders(self, pid: int) -> list[int]:
        looked_through = self._states[pid].main == "child" or self._members[pid].stat.name in _LAUNCHERS
        children = [child for child in self._children[pid] if child not in self.ranks] if looked_through else []
        return [leader for child in children for leader in self._leaders(child)] or [pid]

    def _descendants(self, pid: int) -> list[int]:
        found = [pid]
        for parent in found:
            found += (child for child in self._children.get(parent, ()) if child not in self.ranks)
        return found[1:]

    def _has_work_below(self, pid: int) -> bool:
        """Return whether a rank that waits may be waiting for its own workers, and not for another rank."""
        below = (self._states[p] for p in set(self._descendants(pid)).difference(self._leaders(pid)))
        return any(state.running or state.main == "sleep" for state in below)


def _read_about(member: Member) -> tuple[tuple[str, int] | None, bool]:
    only_helps = member.stat.name in _FILTERS or _PYTHON_HELPER in (read_line(f"/proc/{member.pid}/cmdline") or "")
    return rank_of(read_environment(member.pid)), only_helps
