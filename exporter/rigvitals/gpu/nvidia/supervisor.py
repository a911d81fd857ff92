"""Keeps one worker process alive, and asks it for rounds."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from rigvitals.gpu.nvidia import protocol
from rigvitals.gpu.nvidia.protocol import FORBIDDEN, STARTING, Options, Report, Xid

FIRST_RETRY_S, LONGEST_RETRY_S = 1.0, 30.0
_STEADY_AFTER_S = 60.0  # a worker that worked for this long starts the retries afresh
_MOST_UNKILLABLE = 2
_EXIT_WITHIN_S = 1.5
_FIRST_ROUND_WAIT_S = 1.5
_MOST_XIDS_A_ROUND = 100_000
_BOOT = "import sys; sys.path[:] = {!r}; from rigvitals.gpu.nvidia.worker.main import main; main({}, {!r})"


class Round(NamedTuple):
    """What the worker has said since the last round."""

    slots: int  # the number of GPUs, as the driver last gave it
    reports: list[Report]
    xids: list[Xid]
    failure: str = ""  # why the driver is of no use
    released: bool = False
    restarts: int = 0


class Supervisor:
    def __init__(self, options: Options, interval_s: float, timeout_s: float) -> None:
        self.traced: dict[int, float] = {}  # seconds between trace points, by slot; sent with each request
        self._options = options
        self._interval_s = interval_s
        self._first_timeout_s = self._timeout_s = timeout_s
        self._changed = threading.Condition()  # guards all that follows
        self._thread: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        self._ending: list[subprocess.Popen[bytes]] = []
        self._released = False
        self._closed = False
        self._starts = self._count = 0
        self._failure = ""  # lasts until a GPU answers
        self._last_words = ""  # of the present worker
        self._silent_since: float | None = None
        self._pending: set[int] = set()
        self._awaited: set[int] = set()
        self._latest: dict[int, Report] = {}
        self._reports: list[Report] = []
        self._xids: list[Xid] = []

    def poll(self, only: Collection[int] | None = None, patience_s: float | None = None) -> Round:
        """Asks every GPU, or those in the given slots, and waits, by default briefly, for those not still busy."""
        with self._changed:
            if self._thread is None:
                self._thread = threading.Thread(target=self._supervise, name="gpu-supervisor", daemon=True)
                self._thread.start()
                self._changed.wait_for(self._first_round_is_over, _FIRST_ROUND_WAIT_S)
            elif self._channel:
                self._ask(self._channel, range(self._count) if only is None else only, patience_s)
            elif self._released:
                self._changed.wait_for(lambda: self._process is None, _EXIT_WITHIN_S + 0.3)
            self._ending = [process for process in self._ending if process.poll() is None]
            released = self._released and not self.pids()
            reports, xids, self._reports, self._xids = self._reports, self._xids, [], []
            failure = self._failure or ("" if self._latest else STARTING)
            if self._released and not released:
                failure = "cannot let go of the driver: the worker is stuck in it"
            return Round(self._count, reports, xids, failure, released, max(0, self._starts - 1))

    def release(self, released: bool) -> None:
        with self._changed:
            if released != self._released:
                self._released = released
                self._dismiss(STARTING)
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._dismiss("stopped")
            self._changed.notify_all()
        if self._thread:
            self._thread.join(_EXIT_WITHIN_S + 0.2)

    def abandon(self) -> None:
        """For a forked child, which has none of our threads and must neither end the worker nor keep it alive."""
        if self._channel and (descriptor := self._channel.detach()) >= 0:
            os.close(descriptor)

    def pids(self) -> list[int]:
        return [process.pid for process in (self._process, *self._ending) if process]

    def _first_round_is_over(self) -> bool:
        return self._released or bool(self._failure) or 0 < self._count == len(self._latest)

    def _ask(self, channel: socket.socket, slots: Collection[int], patience_s: float | None) -> None:
        now = time.monotonic()
        if self._silent_since is None:
            self._silent_since = now
        elif now - self._silent_since > self._timeout_s:
            # Starting many GPUs can be slow in earnest, so each new worker gets longer.
            self._timeout_s = min(2 * self._timeout_s, 8 * self._first_timeout_s)
            self._dismiss("the driver does not answer")
            return
        asked = self._awaited = (self._latest.keys() & slots) - self._pending  # one still busy is not waited for
        self._pending |= asked
        with suppress(OSError):
            channel.send(protocol.frame((tuple(slots), self.traced)), socket.MSG_DONTWAIT)
        durations = sorted(report.duration_s for report in self._latest.values()) or [0]
        usual_s = durations[(len(durations) - 1) // 2]
        patience_s = patience_s or min(self._interval_s / 2, max(0.2, 3 * usual_s))
        self._changed.wait_for(lambda: not asked & self._pending, patience_s)

    def _dismiss(self, cause: str) -> None:
        """Ends the conversation. The worker takes that as the word to stop, as it does if the daemon is killed."""
        if self._channel:
            self._failure = self._last_words = self._last_words or cause
            with suppress(OSError):
                self._channel.shutdown(socket.SHUT_RDWR)
            self._channel = None
        self._latest.clear()
        self._pending.clear()

    def _supervise(self) -> None:
        retry_s = FIRST_RETRY_S
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or not self._released)
                if self._closed:
                    return
            worked_s = self._run_one()
            with self._changed:
                if worked_s > _STEADY_AFTER_S:
                    retry_s, self._timeout_s = FIRST_RETRY_S, self._first_timeout_s
                interrupted = self._changed.wait_for(lambda: self._closed or self._released, retry_s)
                retry_s = FIRST_RETRY_S if interrupted else min(2 * retry_s, LONGEST_RETRY_S)

    def _run_one(self) -> float:
        """Starts a worker and listens until it ends. Returns for how long it gave readings."""
        try:
            channel, process = self._spawn()
        except OSError as error:
            with self._changed:
                self._failure = f"cannot start the worker: {error.strerror or error}"
                self._changed.notify_all()
            return 0
        began = worked_until = time.monotonic()
        with channel:
            for message in protocol.receive(channel):
                with self._changed:
                    if self._hear(message[0], message[1:]):
                        worked_until = time.monotonic()
            with self._changed:
                explained = bool(self._last_words)
                self._dismiss(self._failure or "the worker has ended")
        status = _end(process)
        with self._changed:
            self._process = None
            self._ending += [process] if status is None else []
            if not explained:
                self._failure = _describe_exit(status)
            self._changed.notify_all()
        return worked_until - began

    def _spawn(self) -> tuple[socket.socket, subprocess.Popen[bytes]]:
        if sum(process.poll() is None for process in self._ending) >= _MOST_UNKILLABLE:
            raise OSError("earlier ones are stuck in the driver and cannot be killed; the node needs a reboot")
        ours, theirs = socket.socketpair()
        with theirs:
            boot = _BOOT.format([str(p) for p in sys.path], theirs.fileno(), tuple(self._options))
            process = subprocess.Popen(
                [sys.executable, "-c", boot],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the daemon, which then stops the worker in order
            )
        with self._changed:
            self._process, self._channel, self._last_words = process, ours, ""
            self._starts += 1
            self._silent_since = time.monotonic()
            if self._closed or self._released:
                self._dismiss("stopped")
        return ours, process

    def _hear(self, kind: str, content: Any) -> bool:
        """Returns whether the message had readings."""
        if kind == "xid" and len(self._xids) < _MOST_XIDS_A_ROUND:
            self._xids.append(Xid(*content))
        if self._channel is None:
            return False
        if kind == "count":
            self._count = content[0]
        elif kind == "down":
            self._dismiss(content[0])
            self._changed.notify_all()
        elif kind == "report":
            return self._hear_report(protocol.unpack(content, self._latest))
        return False

    def _hear_report(self, report: Report) -> bool:
        self._reports.append(report)
        self._latest[report.slot] = report
        self._pending.discard(report.slot)
        self._silent_since = None
        if report.readings:
            self._failure = ""
        elif len(self._latest) == self._count and not any(r.readings for r in self._latest.values()):
            # With nothing to lose, a fresh start of NVML is worth a try.
            hidden = all(r.trouble == FORBIDDEN for r in self._latest.values())
            self._dismiss("no permission to open any GPU" if hidden else "no GPU answers")
        if self._awaited.isdisjoint(self._pending):
            self._changed.notify_all()
        return bool(report.readings)


def _end(process: subprocess.Popen[bytes]) -> int | None:
    """The exit status, or None for a process that is stuck in the kernel."""
    with suppress(subprocess.TimeoutExpired):
        return process.wait(_EXIT_WITHIN_S)
    process.kill()
    with suppress(subprocess.TimeoutExpired):
        return process.wait(0.2)
    return None


def _describe_exit(status: int | None) -> str:
    if status is not None and status < 0:
        return f"the worker was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"the worker ended with status {status}"
