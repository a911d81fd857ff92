"""The worker's threads, and its orderly end. The main thread never enters the driver."""

import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import pynvml

from rigvitals.failures import Cause, Failure, failure_of
from rigvitals.gpu.nvidia.protocol import STATUS, SYSTEM, Receiver, Request, frame
from rigvitals.gpu.nvidia.worker.device import Cadence
from rigvitals.gpu.nvidia.worker.events import Events
from rigvitals.gpu.nvidia.worker.gate import (
    DRIVER_DOWN,
    NO_PERMISSION,
    DriverDown,
    Gate,
    Stopping,
    as_text,
    describe,
    stopping,
)
from rigvitals.gpu.nvidia.worker.slot import Slot
from rigvitals.gpu.nvidia.worker.turns import turns

_CALLS_END_WITHIN_S = 1.0
_SHUTDOWN_WITHIN_S = 0.3
_XID_WAIT_S = 5.0
_START_FAILURES = DRIVER_DOWN | {NO_PERMISSION: Failure(Cause.DRIVER_FORBIDDEN, "/dev/nvidiactl")}


class Worker:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._sending = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._slots: list[Slot] = []
        self._request: Request
        self._count_wanted = threading.Event()
        self._xid_thread: threading.Thread | None = None
        self._events: Events | None = None
        self._initialised = False

    def run(self) -> None:
        receiver = Receiver(self._channel)
        while (messages := receiver.receive()) is not None:
            for message in messages:
                if message == STATUS:
                    self._send(turns.status())
                else:
                    self._take(message)
        stopping.set()
        # Whoever reads our parent's errors through a pipe would else have to wait for us too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        for event in (self._count_wanted, *(slot.wanted for slot in self._slots)):
            event.set()
        deadline = time.monotonic() + _CALLS_END_WITHIN_S
        while (waiter := self._xid_thread) and waiter.is_alive() and time.monotonic() < deadline:
            signal.pthread_kill(waiter.ident or 0, signal.SIGURG)  # to cut its wait short
            waiter.join(0.02)
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        # Shutting NVML down under a call in progress is not safe. The kernel lets go for us.
        if self._initialised and not any(thread.is_alive() for thread in self._threads):
            self._start(self._shut_down).join(_SHUTDOWN_WITHIN_S)

    def stop(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RD)

    def _take(self, request: Request) -> None:
        self._request = request
        if not self._threads:
            turns.call_limit_s, turns.hurried = request.call_limit_s, request.options.brief
            if request.options.logs_calls:
                from rigvitals.gpu.nvidia.worker.capture import CallLog

                Gate.log = CallLog(self._send).add
            self._start(self._follow_count)
            return
        self._count_wanted.set()
        for index, slot in enumerate(self._slots):
            slot.options, slot.trace_every_s = request.options, request.traced.get(index)
            if request.slots is None or index in request.slots:
                slot.wanted.set()

    def _send(self, message: object) -> None:
        data = frame(message)
        with self._sending, suppress(OSError):
            self._channel.sendall(data)

    def _start(self, job: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                job(*arguments)
            except Stopping:
                pass
            except Exception as error:
                self._send(error.args[0] if isinstance(error, DriverDown) else failure_of(error))
                self.stop()
            if job == self._follow_count:
                turns.give_up(SYSTEM)

        thread = threading.Thread(target=guarded, daemon=True)
        self._threads.append(thread)
        thread.start()
        return thread

    def _follow_count(self) -> None:
        """Start the driver, and then a thread for each GPU that it lists, now or later."""
        first, gate, known = self._request, Gate(), 0
        count = self._initialise(gate)
        driver = as_text(gate.call("nvmlSystemGetDriverVersion"))
        events = self._events = Events(gate)
        if events.exist and not first.options.brief:
            self._xid_thread = self._start(self._forward_xids, events)
        # A lone GPU cannot be renumbered.
        counts = Cadence(1) if first.options.brief else Cadence(15 if count == 1 else 0, rounds=3)
        while count:
            if count != known:
                for slot in self._slots:
                    slot.moved = True
                for index in range(len(self._slots), count):
                    self._slots.append(Slot(index, driver, events, self._request.options))
                    self._start(self._slots[-1].serve, self._send)
                self._send(count)
                for index in range(known, count):
                    if index != self._request.skipped and (first.slots is None or index in first.slots):
                        self._slots[index].wanted.set()
            turns.give_up(SYSTEM)
            self._count_wanted.wait()
            self._count_wanted.clear()
            gate.errors.clear()
            if stopping.is_set():
                return
            known, answer = count, gate.call("nvmlDeviceGetCount") if counts.tick() else None
            count = known if answer is None else answer
        raise DriverDown(Failure(Cause.NO_GPUS))

    def _initialise(self, gate: Gate) -> int:
        """Return the number of GPUs."""
        count, code = gate.attempt("nvmlInit", ())
        if code is None:
            self._initialised = True
            count, code = gate.attempt("nvmlDeviceGetCount", ())
        if code is not None:
            raise DriverDown(_START_FAILURES.get(code) or Failure(Cause.DRIVER_ERROR, detail=describe(code)))
        return int(count)

    def _forward_xids(self, events: Events) -> None:
        while not stopping.is_set():
            for xid in events.take(min(_XID_WAIT_S, max(1, self._request.options.interval_s))):
                self._send(xid)
        while xids := list(events.take(0)):
            for xid in xids:
                self._send(xid)

    def _shut_down(self) -> None:
        with suppress(pynvml.NVMLError):
            if self._events:
                self._events.close()
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def main(descriptor: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a driver that crashes at every start would fill the disk
    worker = Worker(socket.socket(fileno=descriptor))
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):  # `pkill -f` finds the worker too
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGURG, lambda *_: None)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # which ends a probe whose call is stuck
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM, signal.SIGURG])
    worker.run()
    os._exit(0)  # the driver's exit handlers can hang like any other call
