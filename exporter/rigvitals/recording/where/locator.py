"""Follows a job's processes, and gathers what their agents and py-spy see into `where` rows."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rigvitals.failures import failure_of
from rigvitals.metrics.encoding import as_utf8
from rigvitals.once import Once
from rigvitals.recording.job_cgroup import read_limits
from rigvitals.recording.rows import Row
from rigvitals.recording.where.activity import TIME, Activity
from rigvitals.recording.where.agent.stacks import IMPORTS
from rigvitals.recording.where.channel import Channel, Sighting, Snapshot
from rigvitals.recording.where.leaks import Leaks
from rigvitals.recording.where.ledger import Ledger
from rigvitals.recording.where.spy import NO_RIGHTS, NOT_INSTALLED, Spy, find_spy, is_python
from rigvitals.system.footprint import PROC, Member
from rigvitals.system.pids import Stat, read_stat
from rigvitals.ui.failures import describe

_ROUND_S, _LAST_ROUND_S = 0.2, 2.0
_SILENT_S, _LONG_SILENT_S = 2.5, 5.0  # after which py-spy takes over from an agent, and after which that is news
_DUMP_EVERY_S, _DUMPS_A_SECOND, _FIRST_DUMPS = 0.25, 0.5, 100  # each takes up to 18 ms of CPU
_MAX_FAILURES, _RETRY_S, _MAX_WARNINGS = 3, 30.0, 8
_NO_AGENT = "no agent answers in it (python -I, -E or -S, a changed environment, or a call that keeps the GIL), and "
_GONE = Stat("", "Z", 0, 0, 0, 0, 0, 0, 0, 0, 0, "")


class _Size(NamedTuple):
    stat: Stat
    size: int
    peak: int


@dataclass
class _Process:
    stat: Stat
    activity: Activity
    seen_s: float  # when it was found, or its stacks last were
    heard_s: float  # when it was found, or its agent last spoke
    was_seen: bool = False
    try_at_s: float = 0.0  # with py-spy
    failures: int = 0
    failure: str = ""


class LineLocator:
    """A `session.Locator`. Its own threads do the work, so that it keeps its pace at any `--hz`."""

    def __init__(self, with_agents: bool, warn: Callable[[str], None]) -> None:
        """`warn` is told at once of what cannot be seen, if no agents are to be had."""
        self._began_s = time.monotonic()
        self._rows: deque[Row] = deque()
        self._working, self._stopping = threading.Lock(), threading.Event()
        self._once, self._warnings, self._tell = Once(), 0, None if with_agents else warn
        self._channel: Channel | None = None
        self._spy = Spy(program) if (program := find_spy()) else None
        if with_agents:
            try:
                self._channel = Channel()
            except OSError as error:
                self._warn("channel", f"--where cannot put its agent in the job: {error}")
        elif not self._spy:
            self._warn(NOT_INSTALLED, f"--where names no lines: {NOT_INSTALLED}")
        self._sizes: Mapping[int, _Size] = {}
        self._processes: dict[int, _Process] = {}
        self._ledger = Ledger()
        self._headroom = (-math.inf, math.inf)
        self._leaks = Leaks(self._channel, self._headroom_bytes, self._rows.append, self._warn)
        self._has_seen_python = False
        self._dumps = 0

    def environment(self) -> dict[str, str]:
        """Return what to add to the environment of the command."""
        return self._channel.environment(bool(self._spy)) if self._channel else {}

    def start(self) -> None:
        for work in (self._round, self._spy_on_one):
            threading.Thread(target=self._repeat, args=[work], name="rigvitals-where", daemon=True).start()

    def close(self) -> None:
        self._stopping.set()
        if self._channel:
            self._channel.close()
        if self._spy:
            self._spy.close()

    def pids(self) -> list[int]:
        return self._spy.pids() if self._spy else []

    def rows(self, members: Mapping[int, Member], last: bool) -> list[Row]:
        living = (member for member in members.values() if member.stat.resident_bytes)
        self._sizes = {m.pid: _Size(m.stat, m.anonymous, m.highest - m.file_backed - m.shared) for m in living}
        if last and not self._stopping.is_set():
            self._stopping.set()
            if self._working.acquire(timeout=_LAST_ROUND_S):
                try:
                    self._follow(last=True)
                finally:
                    self._working.release()
        return [self._rows.popleft() for _ in range(len(self._rows))]

    def _repeat(self, work: Callable[[], float]) -> None:
        pause_s = _ROUND_S
        while not self._stopping.wait(pause_s):
            try:
                pause_s = work()
            except Exception as error:
                pause_s = _ROUND_S
                self._warn(type(error).__name__, f"--where failed: {describe(failure_of(error), with_traceback=True)}")

    def _now_s(self) -> float:
        return time.monotonic() - self._began_s

    def _round(self) -> float:
        with self._working:
            if not self._stopping.is_set():
                self._follow(last=False)
        return _ROUND_S

    def _follow(self, last: bool) -> None:
        sizes, now_s = self._sizes, self._now_s()
        for pid, message in self._channel.receive() if self._channel else ():
            if isinstance(message, Snapshot):
                self._leaks.see_snapshot(pid, now_s, message)
            else:
                self._hear(pid, message, now_s)
        for pid, process in list(self._processes.items()):
            stat = sizes[pid].stat if pid in sizes else read_stat(PROC, pid)
            if last or not stat or stat.state == "Z" or stat.started_s != process.stat.started_s:
                self._end(pid, now_s)
            else:
                process.stat = stat
        for pid, size in () if last else sizes.items():
            if pid not in self._processes:
                self._processes[pid] = _Process(size.stat, Activity(pid), now_s, now_s)
            self._leaks.see_size(pid, now_s, size.size, size.peak)
        self._rows.extend(self._ledger.rows(now_s, last))
        if last and not self._has_seen_python and not self._warnings:
            self._warn("", "--where names no lines: it saw no process run Python 3.8 or later for long enough")

    def _hear(self, pid: int, sightings: Sequence[Sighting], now_s: float) -> None:
        if not (process := self._processes.get(pid)):  # it may have come and gone between two samples
            process = self._processes[pid] = _Process(read_stat(PROC, pid) or _GONE, Activity(pid), 0.0, 0.0)
        main = [sighting for sighting in sightings if sighting.thread == pid]
        main_s, importing_s = sum(s.seconds for s in main), sum(s.seconds for s in main if s.role == IMPORTS)
        self._leaks.see_agent(pid, now_s, is_importing=importing_s > main_s / 2)
        if process.seen_s > process.heard_s:  # py-spy has seen this stretch, in which the agent was silent
            sightings = []
        sightings = [sighting for sighting in sightings if sighting.seconds <= now_s]
        self._see(pid, process, sightings, now_s, is_young=not process.was_seen)
        process.heard_s = now_s

    def _see(self, pid: int, process: _Process, sightings: Sequence[Sighting], now_s: float, is_young: bool) -> None:
        self._has_seen_python = process.was_seen = True
        process.seen_s, process.failures = now_s, 0
        for use in process.activity.see(sightings, self._weight_of(process), now_s, is_young):
            if use.what != TIME or not self._leaks.is_tracing(pid):  # which slows the lines that allocate most
                self._ledger.add(pid, use)

    def _weight_of(self, process: _Process) -> float | None:
        """Return what the nearest Python above it passes on, if there is one."""
        for _ in self._processes:
            if not (parent := self._processes.get(process.stat.parent)):
                break
            if parent.was_seen:
                return parent.activity.passed_on
            process = parent
        return None

    def _end(self, pid: int, now_s: float) -> None:
        process = self._processes.pop(pid)
        self._leaks.end(pid, now_s)
        if process.failures and (now_s - process.seen_s >= _LONG_SILENT_S or not self._has_seen_python):
            self._warn_of_failure(pid, process)

    def _spy_on_one(self) -> float:
        """Look at the process that has gone unseen for longest, and return the pause until the next."""
        now_s = self._now_s()
        silent_s = _SILENT_S if self._channel else 0
        with self._working:
            due = [(pid, p) for pid, p in self._processes.items() if now_s >= max(p.heard_s + silent_s, p.try_at_s)]
        if not due:
            return _ROUND_S
        pid, process = min(due, key=lambda item: item[1].try_at_s)
        if not is_python(pid, process.stat.name):
            process.try_at_s = 2 * now_s - process.heard_s + 1  # a script may yet end in `exec python`
            return 0.01
        seen = self._spy.dump(pid, min(now_s - process.seen_s, _RETRY_S * 10)) if self._spy else NOT_INSTALLED
        with self._working:
            stat, now_s = read_stat(PROC, pid), self._now_s()
            process.try_at_s = now_s + _DUMP_EVERY_S
            if not stat or stat.started_s != process.stat.started_s or not stat.resident_bytes:
                return 0.01
            if not isinstance(seen, str):
                self._see(pid, process, seen, now_s, is_young=False)
            else:  # now and then a stack changes while it is read
                process.failures, process.failure = process.failures + 1, seen
                if process.failures >= _MAX_FAILURES or seen in (NO_RIGHTS, NOT_INSTALLED):
                    process.try_at_s = now_s + _RETRY_S
                    if not self._channel:
                        self._warn_of_failure(pid, process)
        self._dumps += 1
        return max(0.01, (self._dumps - _FIRST_DUMPS) / _DUMPS_A_SECOND - now_s)

    def _warn_of_failure(self, pid: int, process: _Process) -> None:
        why = (_NO_AGENT if self._channel else "") + process.failure
        self._warn(process.failure, f"--where cannot see into {as_utf8(process.stat.name)} (pid {pid}): {why}")

    def _warn(self, cause: str, message: str) -> None:
        if self._warnings < _MAX_WARNINGS and self._once.is_new(cause):
            self._warnings += 1
            self._rows.append({"type": "warning", "message": message})
            if self._tell and not self._stopping.is_set():
                self._tell(message)

    def _headroom_bytes(self, pid: int) -> float:
        if self._now_s() >= self._headroom[0] + 0.5:
            *_, limits = read_limits(pid)
            self._headroom = (self._now_s(), limits.get("headroom_bytes", math.inf))
        return self._headroom[1]
