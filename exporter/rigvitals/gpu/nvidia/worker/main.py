"""The worker's threads, and its orderly end. The main thread never enters the driver."""

import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import pynvml

from rigvitals.gpu.nvidia import protocol
from rigvitals.gpu.nvidia.worker.events import Events
from rigvitals.gpu.nvidia.worker.gate import DriverDown, Gate, Stopping, as_text, describe, stopping
from rigvitals.gpu.nvidia.worker.slot import Slot

_CALLS_END_WITHIN_S = 1.1
_SHUTDOWN_WITHIN_S = 0.3
_HEAD_START_S = 0.005
_CAUSES = {
    "NVML_ERROR_LIBRARY_NOT_FOUND": protocol.NO_DRIVER,
    "NVML_ERROR_DRIVER_NOT_LOADED": "the NVIDIA kernel driver is not loaded",
    "NVML_ERROR_LIB_RM_VERSION_MISMATCH": "driver/library version mismatch: reload the driver, or reboot",
    "NVML_ERROR_NO_PERMISSION": "no permission to open /dev/nvidiactl",
}


class Worker:
    def __init__(self, channel: socket.socket, options: protocol.Options) -> None:
        self._channel = channel
        self._options = options
        self._sending = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._slots: list[Slot] = []
        self._wanted = threading.Event()
        self._events: Events | None = None
        self._initialised = False

    def run(self) -> None:
        self._start(self._call_the_roll)
        for slots, traced in protocol.receive(self._channel):
            for index, slot in enumerate(self._slots):
                slot.trace_every_s = traced.get(index)
            self._wake(slots)
        stopping.set()
        # Whoever reads our parent's errors through a pipe would else have to wait for us too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        self._wake(range(len(self._slots)))
        deadline = time.monotonic() + _CALLS_END_WITHIN_S
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        # Shutting NVML down under a call in progress is not safe. The kernel lets go for us.
        if self._initialised and not any(thread.is_alive() for thread in self._threads):
            self._start(self._shut_down).join(_SHUTDOWN_WITHIN_S)

    def stop(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RD)

    def _wake(self, indices: Sequence[int]) -> None:
        if len(indices) >= len(self._slots):
            self._wanted.set()
        # One after the other while they are quick: together they would pass the interpreter's lock at every call.
        wanted = [slot for index, slot in enumerate(self._slots) if index in indices]
        in_turn = True
        for slot in wanted:
            was_free = slot.ask()
            if in_turn and was_free and slot is not wanted[-1]:
                in_turn = slot.answered.wait(_HEAD_START_S)

    def _send(self, *message: object) -> None:
        with self._sending, suppress(OSError):
            self._channel.sendall(protocol.frame(message))

    def _start(self, job: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                job(*arguments)
            except Stopping:
                pass
            except Exception as error:
                known = isinstance(error, DriverDown)
                self._send("down", _CAUSES.get(str(error), str(error)) if known else f"worker: {error!r}")
                self.stop()

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        self._threads.append(thread)
        return thread

    def _call_the_roll(self) -> None:
        count = self._initialise()
        driver = as_text(Gate().call("nvmlSystemGetDriverVersion"))
        events = self._events = Events()
        self._send("count", count)
        if not self._options.brief:  # waiting for an event would hold up the end
            self._start(self._forward_xids, events)
        for index in range(count):
            self._slots.append(Slot(index, driver, events, self._options))
            self._start(self._slots[-1].serve, lambda content: self._send("report", *content))
        while self._wanted.wait():
            self._wanted.clear()
            if Gate().call("nvmlDeviceGetCount") not in (count, None):
                raise DriverDown("the number of GPUs has changed")

    def _initialise(self) -> int:
        try:
            pynvml.nvmlInit()
            self._initialised = True
            count: int = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            name = describe(error.value)
            raise DriverDown(name if name in _CAUSES else f"NVML did not start: {name}") from None
        if not count:
            raise DriverDown("the NVIDIA driver sees no GPU")
        return count

    def _forward_xids(self, events: Events) -> None:
        for xid in events:
            self._send("xid", *xid)

    def _shut_down(self) -> None:
        with suppress(pynvml.NVMLError):
            if self._events:
                self._events.close()
        with suppress(pynvml.NVMLError):
            pynvml.nvmlShutdown()


def main(descriptor: int, options: tuple[bool, float | None, bool]) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a driver that crashes at every start would fill the disk
    worker = Worker(socket.socket(fileno=descriptor), protocol.Options(*options))
    signal.signal(signal.SIGTERM, lambda *_: worker.stop())
    for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):  # `pkill -f` finds the worker too
        signal.signal(number, signal.SIG_IGN)
    worker.run()
    os._exit(0)  # the driver's exit handlers can hang like any other call
