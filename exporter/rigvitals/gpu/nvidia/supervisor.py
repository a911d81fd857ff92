"""Keeps one worker process alive, asks it for rounds, and tells a slow driver from a hung GPU and a hung driver.

It has no thread: all happens within `poll`.
"""

import math
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from rigvitals.failures import Cause, Failure, failure_of
from rigvitals.gpu.driver import DriverCall, Options, Poll
from rigvitals.gpu.nvidia.protocol import STATUS, SYSTEM, Request, Status
from rigvitals.gpu.nvidia.worker_process import WorkerProcess
from rigvitals.gpu.reading import GpuReading, Xid

FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 30.0
STUCK_AFTER_S = 3.0  # for one call
_FIRST_PROBE_PAUSE_S, _LONGEST_PROBE_PAUSE_S = 5.0, 300.0
_PROBE_CALL_LIMIT_S = 2.0  # the others may be waiting behind it, and must not seem stuck
_START_TIMEOUTS = 8  # a driver may need seconds for each GPU to start
_STEADY_AFTER_S = 60.0  # a worker that lived for this long starts the retries afresh
_MAX_UNKILLABLE = 2
_EXIT_WITHIN_S = 1.5
_STATUS_WITHIN_S = 0.2
_STARTING, _SILENT = Failure(Cause.DRIVER_STARTING), Failure(Cause.DRIVER_SILENT)


class _Session:
    """What one worker has said so far."""

    def __init__(self, request: Request) -> None:
        self.worker = WorkerProcess()
        self.worker.send(request)
        self.started_s = self.progress_s = time.monotonic()
        self.count: int | None = None
        self.pending: set[int] = set()
        self.latest: dict[int, GpuReading] = {}
        self.status: Status | None = None
        self.last_words: Failure | None = None
        self.useless_since_s = math.inf  # from when no GPU has given any value

    def hung(self, now: float) -> set[int]:
        """A call is stuck by its GPU's own fault only if another GPU has answered since it began, or there is none."""
        answered_s = math.inf if self.count == 1 else max((r.taken_s for r in self.latest.values()), default=0)
        calls = self.status.calls if self.status else {}
        return {slot for slot in self.pending if calls.get(slot, now) < min(answered_s, now - STUCK_AFTER_S)}


class Supervisor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._session: _Session | None = None
        self._probe: _Session | None = None
        self._unkillable: list[subprocess.Popen[bytes]] = []
        self._released = self._closed = self._dismissed = False
        self._failure: Failure | None = _STARTING  # lasts until the GPUs answer
        self._starts = self._count = 0
        self._start_at_s, self._retry_s = 0.0, FIRST_RETRY_S
        self._probe_at_s, self._probe_pause_s = 0.0, _FIRST_PROBE_PAUSE_S
        self._skipped: int | None = None  # the slot whose call was the first to stick, when a worker stuck
        self._stuck_again = False  # in a probe, which is the evidence against it
        self._heard: list[Any] = []

    def poll(
        self, options: Options, patience_s: float, slots: Collection[int] | None, traced: Mapping[int, float]
    ) -> Poll:
        with self._lock:
            self._unkillable = [process for process in self._unkillable if process.poll() is None]
            if self._dismissed:
                self._stop()
            self._try_skipped(options)
            request = Request(options, None if slots is None else tuple(slots), self._skipped, traced)
            if self._session:
                self._ask(self._session, request, patience_s)
            if not (self._session or self._released or self._closed) and time.monotonic() >= self._start_at_s:
                self._start(request._replace(slots=None, skipped=self._skipped), patience_s)
                self._try_skipped(options)
            return self._report()

    def release(self, released: bool) -> None:
        if released != self._released:
            self._released = released
            self._dismiss()

    def close(self) -> None:
        self._closed = True
        self._dismiss()
        with self._lock:
            self._stop()

    def abandon(self) -> None:
        for session in filter(None, (self._session, self._probe)):
            session.worker.abandon()

    def pids(self) -> list[int]:
        running = [session.worker.process for session in (self._session, self._probe) if session]
        return [process.pid for process in (*running, *self._unkillable)]

    def _dismiss(self) -> None:
        self._dismissed = True
        for session in filter(None, (self._session, self._probe)):
            session.worker.hang_up()

    def _stop(self) -> None:
        """Let the worker end in order, with the XIDs that it still has."""
        self._dismissed = False
        if session := self._session:
            session.worker.hang_up()
            self._listen(session, _EXIT_WITHIN_S, lambda: False)
        self._end_sessions()
        self._failure, self._start_at_s, self._retry_s, self._skipped = _STARTING, 0, FIRST_RETRY_S, None

    def _start(self, request: Request, patience_s: float) -> None:
        if len(self._unkillable) >= _MAX_UNKILLABLE:
            return self._fail(Failure(Cause.WORKERS_UNKILLABLE))
        try:
            session = self._session = _Session(request)
        except OSError as error:
            failure = failure_of(error)
            lacks_files = failure.cause is Cause.NO_DESCRIPTORS
            return self._fail(failure if lacks_files else failure._replace(cause=Cause.WORKER_NOT_STARTED))
        self._starts += 1
        self._listen(session, patience_s, lambda: session.count is not None and not session.pending)
        return self._review(session, request.options)

    def _ask(self, session: _Session, request: Request, patience_s: float) -> None:
        self._listen(session, 0, lambda: True)
        wanted = {slot for slot in range(session.count or 0) if request.slots is None or slot in request.slots}
        asked = wanted - session.pending - {self._skipped}  # one that is still busy is not waited for
        if asked and not session.pending:
            session.progress_s = time.monotonic()
        session.pending |= asked
        if session.count is not None:
            session.worker.send(request._replace(slots=tuple(asked)))
        self._listen(session, patience_s, lambda: asked.isdisjoint(session.pending))
        self._review(session, request.options)

    def _listen(self, session: _Session, within_s: float, enough: Callable[[], bool]) -> None:
        deadline = time.monotonic() + within_s
        while True:
            for message in session.worker.receive(0 if enough() else deadline):
                self._hear(session, message)
            if enough() or session.worker.gone or time.monotonic() >= deadline:
                return

    def _hear(self, session: _Session, message: object) -> None:
        if isinstance(message, GpuReading):
            session.latest[message.index] = message
            session.pending.discard(message.index)
            session.progress_s = max(session.progress_s, message.taken_s)
        elif isinstance(message, Status):
            session.status, session.progress_s = message, max(session.progress_s, message.answered_s)
        elif isinstance(message, Failure):
            session.last_words = session.last_words or message
        elif isinstance(message, int):  # the worker reads the new slots without being asked
            session.pending = {s for s in range(message) if s in session.pending or s >= (session.count or 0)}
            session.pending -= {self._skipped}
            session.latest = {slot: reading for slot, reading in session.latest.items() if slot < message}
            session.count, session.progress_s = message, time.monotonic()
            if message != self._count and session is not self._probe:  # its slot may be another GPU's now
                self._skipped = None
        if session is not self._probe:
            self._heard.append(message)
            self._count = self._count if session.count is None else session.count

    def _review(self, session: _Session, options: Options) -> None:
        """Judge the driver as a whole, and replace the worker if a fresh start may help."""
        session.status = None
        if session.pending and not session.last_words:
            session.worker.send(STATUS)
            self._listen(session, _STATUS_WITHIN_S, lambda: session.status is not None)
        now, readings = time.monotonic(), session.latest.values()
        silent_s = now - session.progress_s if session.pending or session.count is None else 0
        if self._dismissed:
            self._stop()
        elif session.last_words or session.worker.gone:
            self._listen(session, _EXIT_WITHIN_S, lambda: False)
            self._fail(session.last_words)
        elif silent_s > options.timeout_s * (_START_TIMEOUTS if session.count is None else 1):
            self._skip_first_stuck(session)
            self._fail(_SILENT, wait=False)  # the timeout was pause enough
        elif silent_s > STUCK_AFTER_S:
            self._failure = self._failure or _SILENT
        elif any(reading.up for reading in readings):
            session.useless_since_s = math.inf
            # After a worker has stuck, a few answers prove nothing: the next GPU may hold the driver again.
            if self._failure != _SILENT or session.pending - session.latest.keys() <= session.hung(now):
                self._failure = None
        elif readings and len(readings) + (self._skipped is not None) >= self._count:
            hidden = all(r.failure and r.failure.cause is Cause.GPU_FORBIDDEN for r in readings)
            self._failure = Failure(Cause.DRIVER_FORBIDDEN, "any GPU") if hidden else Failure(Cause.NO_GPU_ANSWERS)
            session.useless_since_s = min(session.useless_since_s, now)
            if now - session.useless_since_s > options.timeout_s:
                self._fail(self._failure)

    def _skip_first_stuck(self, session: _Session) -> None:
        """The worker makes one call at a time, so the oldest is the one that may hold the driver's lock."""
        calls = session.status.calls if session.status else {}
        if self._count > 1 and (first := min(calls, key=calls.__getitem__, default=SYSTEM)) != SYSTEM:
            self._skipped, self._probe_at_s, self._probe_pause_s = first, 0, _FIRST_PROBE_PAUSE_S
            self._stuck_again = False

    def _fail(self, failure: Failure | None, wait: bool = True) -> None:
        """End the worker. With no `failure`, the way that it ended is the cause."""
        now = time.monotonic()
        if self._session and now - self._session.started_s > _STEADY_AFTER_S:
            self._retry_s = FIRST_RETRY_S
        session, ending = self._session, self._end_sessions()
        cause = Cause.DRIVER_CRASHED if session and session.worker.has_crashed else Cause.WORKER_ENDED
        self._failure = failure or Failure(cause, detail=ending or "has ended")
        if wait:
            self._start_at_s, self._retry_s = now + self._retry_s, min(2 * self._retry_s, LONGEST_RETRY_S)

    def _end_sessions(self) -> str | None:
        self._end(self._probe)
        ending = self._end(self._session)
        self._session = self._probe = None
        return ending

    def _end(self, session: _Session | None) -> str | None:
        ending = session.worker.end() if session else None
        self._unkillable += [session.worker.process] if session and ending is None else []
        return ending

    def _try_skipped(self, options: Options) -> None:
        """Read the skipped GPU in a worker of its own, which ends itself if a call sticks again."""
        now, slot = time.monotonic(), self._skipped
        if probe := self._probe:
            self._listen(probe, 0, lambda: True)
            if slot is None or slot in probe.latest or slot >= self._count:
                self._skipped = None
            elif not probe.worker.gone and now - probe.started_s < _START_TIMEOUTS * options.timeout_s:
                return
            self._end(probe)
            self._probe, self._probe_at_s, self._stuck_again = None, now + self._probe_pause_s, True
            self._probe_pause_s = min(2 * self._probe_pause_s, _LONGEST_PROBE_PAUSE_S)
        elif slot is not None and self._session and now >= self._probe_at_s:
            if not (self._unkillable or (self._failure and self._stuck_again)):
                with suppress(OSError):
                    self._probe = _Session(Request(options, (slot,), call_limit_s=_PROBE_CALL_LIMIT_S))
            self._stuck_again |= self._probe is None

    def _report(self) -> Poll:
        # Its call may only have been the first to meet a stall of the whole driver, so the probe has the last word.
        undecided = self._skipped is not None and not self._stuck_again
        failure, session = self._failure or (_SILENT if undecided else None), self._session
        hung = session.hung(time.monotonic()) if session and (not failure or self._count == 1) else set()
        slow = bool(session and not failure and session.pending - hung)
        if self._skipped is not None and not failure:
            hung.add(self._skipped)
        if self._released and not session:
            failure = Failure(Cause.WORKERS_UNKILLABLE if self._unkillable else Cause.RELEASED)
        heard, self._heard = self._heard, []
        return Poll(
            count=self._count,
            readings=[r for r in heard if isinstance(r, GpuReading) and r.index < self._count],
            xids=[xid for xid in heard if isinstance(xid, Xid)],
            failure=failure,
            slow=slow,
            hung=hung,
            restarts=max(0, self._starts - 1),
            calls=[call for call in heard if isinstance(call, DriverCall)],
        )
