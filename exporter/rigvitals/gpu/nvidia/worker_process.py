"""One worker process, and the conversation with it."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rigvitals.gpu.nvidia.protocol import Receiver, frame
from rigvitals.own_processes import WORKER_MARK

_BOOT = "import sys; sys.path[:] = {!r}; from rigvitals.gpu.nvidia.worker.main import main; main({})"
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT, signal.SIGILL, signal.SIGFPE)


class WorkerProcess:
    def __init__(self) -> None:
        """Raise OSError if it cannot be started."""
        self._channel, theirs = socket.socketpair()
        # The worker inherits this, so its alarm cannot go to a thread that a tracing agent starts before its main().
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        try:
            boot = _BOOT.format([str(path) for path in sys.path], theirs.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-c", boot, WORKER_MARK],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the parent, which then stops the worker in order
            )
        except OSError:
            self._channel.close()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
        self.gone = False
        self._receiver = Receiver(self._channel)

    def send(self, message: object) -> None:
        with suppress(OSError):  # a worker that reads nothing is found out by its silence
            self._channel.send(frame(message), socket.MSG_DONTWAIT)

    def receive(self, until_s: float) -> Iterator[Any]:
        """Yield the messages that are there, or else the first to come before that time."""
        waiter = select.poll()
        waiter.register(self._channel, select.POLLIN)
        wait_s = max(0, until_s - time.monotonic())
        while not self.gone and waiter.poll(1000 * wait_s):
            messages, wait_s = self._receiver.receive(), 0
            self.gone = messages is None
            yield from messages or ()

    def hang_up(self) -> None:
        """The worker takes this as the word to stop, as it does when its parent is killed. Any thread may call it."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def end(self) -> str | None:
        """Make sure that it is over, and return how it ended, or None if it is stuck in the kernel."""
        self._channel.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.2 if self.gone else 0)
        self.process.kill()
        try:
            status = self.process.wait(0.2)
        except subprocess.TimeoutExpired:
            return None
        if status < 0:
            return f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"ended with status {status}"

    @property
    def has_crashed(self) -> bool:
        """Python raises where C crashes, and the only C in the worker that is not Python's own is the driver's."""
        return -(self.process.returncode or 0) in _CRASHES

    def abandon(self) -> None:
        """In a forked child, which must neither end the worker nor keep it alive."""
        if (descriptor := self._channel.detach()) >= 0:
            os.close(descriptor)
