"""One recording in progress: a thread that samples on a grid, and hands each row to the file and the summary."""

import os
import resource
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal, Protocol

from rigvitals.errors import InputError
from rigvitals.failures import failure_of
from rigvitals.metrics.encoding import as_utf8
from rigvitals.once import Once
from rigvitals.recording.gpus import Gpus
from rigvitals.recording.launch import header_facts, read_environment
from rigvitals.recording.memory_advice import warning
from rigvitals.recording.rows import Row, Writer, header
from rigvitals.recording.subjects import Job, Machine
from rigvitals.recording.summary import Summary
from rigvitals.recording.thinning import Thinner
from rigvitals.recording.threads import Threads
from rigvitals.recording.wording import as_text
from rigvitals.system.footprint import Member
from rigvitals.system.pids import read_amounts
from rigvitals.ui.failures import describe

Scope = Literal["command", "process", "machine"]  # our descendants; those and ourselves; everything
LOWEST_HZ, HIGHEST_HZ = 0.01, 100
_FINEST_S = 0.005
_TIME_TO_ACT_S = 120


class Locator(Protocol):
    """Finds the lines of a job's code that leak, take the time or wait."""

    def rows(self, members: Mapping[int, Member], last: bool) -> list[Row]: ...

    def pids(self) -> list[int]: ...


class Session:
    """Only making it can fail, for a file that cannot be written. Any later trouble is passed to `warn`, once."""

    def __init__(
        self,
        scope: Scope,
        hz: float,
        path: str | None,
        overwrite: bool,
        warn: Callable[[str], None],
        perf: bool = False,
        *,
        pid: int | None = None,
        thin: bool = True,
        locator: Locator | None = None,
    ) -> None:
        """`pid` is the process to record, if that is not this one."""
        self._scope, self._hz, self._warn, self._locator = scope, hz, warn, locator
        self._once = Once()
        self.summary = Summary()
        self._stopping = threading.Event()
        self._emitting, self._sampling = threading.Lock(), threading.Lock()
        self._sampled_s = -1.0
        self.not_the_jobs: Callable[[], list[int]] = list  # more children of the recorder's own
        self._thread = threading.Thread(target=self._follow, name="rigvitals-recorder", daemon=True)
        self._environment = read_environment(pid) if pid else os.environ
        self._gpus = Gpus(self._report, self._environment)
        self._thinner = Thinner(self.summary.verdict_rows) if thin else None
        self._warned_left_s = float("inf")
        self._threads = Threads(self._report) if perf else None
        self._subject = Machine() if scope == "machine" else Job(pid or os.getpid(), scope == "process", self.own_pids)
        if isinstance(self._subject, Job):
            self._gpus.rank_above = self._subject.waits.rank_above
        self._origin = time.monotonic()
        try:  # last, so that a kill while the driver starts leaves no empty file
            self.writer = Writer(path, overwrite, self._report) if path else None
        except InputError:
            self._gpus.close()
            raise

    def start(self, command: str = "") -> None:
        self._origin = time.monotonic()
        facts: Row = {"scope": self._scope, "hz": self._hz, "command": as_utf8(command) or None}
        facts |= {} if self._scope == "machine" else header_facts(self._environment)
        self._emit([header(timestamp=round(time.time(), 3), host=as_utf8(os.uname().nodename), **facts)])
        self._thread.start()

    def mark(self, name: str) -> None:
        """With a sample of its own: the sampler may have been kept from the interpreter's lock for the whole phase."""
        if self._sampling.acquire(timeout=0.1):
            try:
                self._try(lambda: self._sample_subject(True) if self._elapsed_s() > self._sampled_s + _FINEST_S else [])
            finally:
                self._sampling.release()
        self._emit([{"type": "mark", "name": as_utf8(name[:200])}])

    def note_warning(self, message: str) -> None:
        self._emit([{"type": "warning", "message": message}])

    def catch_up(self) -> None:
        """Write what thinning holds back, for a reader of the file."""
        with self._emitting:
            if self.writer and self._thinner and (rows := self._thinner.release()):
                self.writer.write(rows)

    def note_signal(self, number: int) -> None:
        self._emit([{"type": "signal", "signal": int(number)}])

    def verdict(self, running: bool = False) -> str:
        with self._emitting if running else nullcontext():  # at the end, a sampler that is stuck may hold the lock
            return as_text(self.summary.result(), self.summary, running)

    def own_pids(self) -> list[int]:
        """The recorder's own children."""
        return [*self._gpus.pids(), *self.not_the_jobs(), *(self._locator.pids() if self._locator else ())]

    def stop(self, exit_status: int | None = None, usage: resource.struct_rusage | None = None) -> None:
        """Of a command, give how it ended and what `wait4` says that it used."""
        end: Row = {"type": "end", "elapsed_seconds": self._elapsed_s()}
        end |= {} if exit_status is None else {"exit_status": exit_status}
        if usage:
            end["cpu_seconds"] = round(usage.ru_utime + usage.ru_stime, 3)
        was_killed = exit_status == 128 + signal.SIGKILL
        self._stopping.set()
        self._thread.join(5)  # it may be stuck, on a dead disk or in another process's memory map
        if not self._thread.is_alive():
            with suppress(OSError):  # as when there is no descriptor left
                end["oom_kills"] = self._subject.oom_kills(was_killed)
                end |= self._last_peak(usage) if usage else {}
            self._emit([end])
            if self.writer:
                self.writer.close()
        self._gpus.close()

    def _last_peak(self, usage: resource.struct_rusage) -> Row:
        """The kernel knows the largest process's exact peak, which no sample may have seen, but not its time."""
        # It starts from our size. Our own ru_maxrss would not tell that, as it starts from that of our launcher.
        ours, highest = read_amounts("/proc", "self", "status", "VmHWM").get("VmHWM"), usage.ru_maxrss * 1024
        if not (isinstance(self._subject, Job) and ours and highest > 2 * ours):
            return {}
        peak = self._subject.tree.unseen_peak_bytes(highest, usage.ru_minflt)
        return {"peak_process_memory_bytes": peak} if peak else {}

    def _follow(self) -> None:
        while True:
            last = self._stopping.is_set()
            with self._sampling:
                self._try(partial(self._sample, last))
            if last:
                return
            if self._scope != "machine":
                self._try(self._warn_of_a_leak)
            self._stopping.wait((1 - (time.monotonic() - self._origin) * self._hz % 1) / self._hz)

    def _try(self, sample: Callable[[], list[Row]]) -> None:
        try:
            self._emit(sample())
        except Exception as error:
            if self._once.is_new((failure := failure_of(error))._replace(detail="")):
                self._warn(f"a sample failed: {describe(failure, with_traceback=True)}")

    def _warn_of_a_leak(self) -> list[Row]:
        """Warn once, and again whenever a quarter of the time is left, while that is time enough to act."""
        with self._emitting:
            leak = self.summary.memory.threat()
        if leak and leak.left_s is not None and leak.left_s < self._warned_left_s / 4:
            self._warned_left_s = leak.left_s if leak.left_s > _TIME_TO_ACT_S else 0
            self._warn(warning(leak))
        return []

    def _sample_subject(self, at_mark: bool = False) -> list[Row]:
        self._sampled_s = self._elapsed_s()
        return [{"type": None, "elapsed_seconds": self._sampled_s} | row for row in self._subject.sample(at_mark)]

    def _sample(self, last: bool) -> list[Row]:
        *others, sample = self._sample_subject()
        members = self._subject.tree.members if isinstance(self._subject, Job) else None
        threads, totals = self._threads.update(() if last else members or ()) if self._threads else ([], {})
        places = self._locator.rows(members or {}, last) if self._locator else []
        return [*self._gpus.rows(members, self._origin, last), *threads, *places, *others, sample | totals]

    def _elapsed_s(self) -> float:
        return round(time.monotonic() - self._origin, 3)

    def _emit(self, rows: list[Row]) -> None:
        with self._emitting:
            for row in rows:
                row.setdefault("elapsed_seconds", self._elapsed_s())
                self.summary.add({name: value for name, value in row.items() if value is not None})
            if self.writer:
                self.writer.write(self._thinner.take(rows, self.writer.written_bytes) if self._thinner else rows)

    def _report(self, message: str) -> None:
        if self._once.is_new(message):
            self._warn(message)
