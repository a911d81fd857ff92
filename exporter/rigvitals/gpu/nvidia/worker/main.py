"""The worker's threads, and its orderly end. The main thread never enters the driver."""

import gc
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
from rigvitals.gpu.nvidia.protocol import STATUS, SYSTEM, Receiver, Request
from rigvitals.gpu.nvidia.worker.device import Cadence
from rigvitals.gpu.nvidia.worker.dispatcher import Dispatcher
from rigvitals.gpu.nvidia.worker.events import Events
from rigvitals.gpu.nvidia.worker.gate import (
    DRIVER_DOWN,
    NO_PERMISSION,
    DriverDown,
    Gate,
    GpuLost,
    Stopping,
    as_text,
    describe,
    stopping,
)
from rigvitals.gpu.nvidia.worker.outbox import Outbox
from rigvitals.gpu.nvidia.worker.slot import Slot
from rigvitals.gpu.nvidia.worker.turns import turns

_CALLS_END_WITHIN_S = 1.0
_SHUTDOWN_WITHIN_S = 0.3
_XID_WAIT_S = 5.0
_ALL_LOST = Failure(Cause.DRIVER_ERROR, detail="NVML_ERROR_GPU_IS_LOST")
_START_FAILURES = DRIVER_DOWN | {NO_PERMISSION: Failure(Cause.DRIVER_FORBIDDEN, "/dev/nvidiactl")}


class Worker:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._outbox = Outbox(channel)
        self._send = self._outbox.send
        self._dispatcher = Dispatcher(self._start, self._send)
        self._threads: set[threading.Thread] = set()  # those that may be in the driver
        self._slots: list[Slot] = []
        self._request: Request
        self._gate, self._driver, self._count = Gate(), "", 0
        self._counts = Cadence(0)
        self._wanted_slots: tuple[int, ...] | None = None  # of the GPUs that turn up, those to read unasked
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
        self._dispatcher.ask()
        deadline = time.monotonic() + _CALLS_END_WITHIN_S
        while (waiter := self._xid_thread) and waiter.is_alive() and time.monotonic() < deadline:
            signal.pthread_kill(waiter.ident or 0, signal.SIGURG)  # to cut its wait short
            waiter.join(0.02)
        for thread in list(self._threads):
            thread.join(max(0, deadline - time.monotonic()))
        self._send()
        # Shutting NVML down under a call in progress is not safe. The kernel lets go for us.
        if self._initialised and not self._threads:
            self._start(self._shut_down).join(_SHUTDOWN_WITHIN_S)

    def stop(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RD)

    def _take(self, request: Request) -> None:
        is_first, self._request = not hasattr(self, "_request"), request
        if is_first:
            turns.call_limit_s, turns.hurried = request.call_limit_s, request.options.brief
            if request.options.logs_calls:
                from rigvitals.gpu.nvidia.worker.capture import CallLog

                Gate.log = CallLog(self._send).add
            if request.call_limit_s:  # a probe leaves the alarm to end it, which works whatever its stuck call holds
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
            self._start(self._begin, request)
            return
        for index, slot in enumerate(self._slots):
            slot.options, slot.trace_every_s = request.options, request.traced.get(index)
        asked = [index for index in range(len(self._slots)) if request.slots is None or index in request.slots]
        self._dispatcher.ask(*[SYSTEM] * bool(self._count and self._counts.tick()), *asked)

    def _start(self, job: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            self._threads.add(thread)
            try:
                job(*arguments)
            except Stopping:
                pass
            except GpuLost:  # from a call that names no GPU
                self._send(_ALL_LOST)
                self.stop()
            except Exception as error:
                self._send(error.args[0] if isinstance(error, DriverDown) else failure_of(error))
                self.stop()
            self._threads.remove(thread)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _begin(self, first: Request) -> None:
        """Start the driver, and then serve its GPUs."""
        try:
            count = self._initialise(self._gate)
            self._driver = as_text(self._gate.call("nvmlSystemGetDriverVersion"))
            events = self._events = Events(self._gate)
        finally:
            turns.give_up(SYSTEM)
        if events.exist and not first.options.brief:
            self._xid_thread = self._start(self._forward_xids, events)
        # A lone GPU cannot be renumbered.
        self._counts = Cadence(1) if first.options.brief else Cadence(15 if count == 1 else 0, rounds=3)
        self._wanted_slots = first.slots
        self._dispatcher.add(SYSTEM, self)
        self._follow(count, events)
        if not first.call_limit_s:
            threading.Thread(target=self._dispatcher.watch, daemon=True).start()
        self._dispatcher.work()

    def serve(self, asked: bool) -> None:
        """See whether the driver's list has changed."""
        self._gate.errors.clear()
        if (count := self._gate.call("nvmlDeviceGetCount")) not in (None, self._count) and self._events:
            self._follow(count, self._events)

    def pause_s(self) -> None:
        return None

    def _follow(self, count: int, events: Events) -> None:
        if not count:
            raise DriverDown(Failure(Cause.NO_GPUS))
        for slot in self._slots:
            slot.moved = True
        for index in range(len(self._slots), count):
            self._dispatcher.add(
                index, slot := Slot(index, self._driver, events, self._request.options, self._outbox.hold)
            )
            self._slots.append(slot)
        new, self._count, wanted = range(self._count, count), count, self._wanted_slots
        self._send(count)
        self._dispatcher.ask(*(i for i in new if i != self._request.skipped and (wanted is None or i in wanted)))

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
    for number in (signal.SIGURG, signal.SIGALRM):  # the parent has blocked the second, for `Dispatcher.watch`
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGURG])
    gc.freeze()  # the modules stay for ever, so no collection need walk them
    worker.run()
    os._exit(0)  # the driver's exit handlers can hang like any other call
