"""Waiting beside a process that is already running. Nothing here sends it a signal."""

import os
import signal

from rigvitals.errors import InputError
from rigvitals.system.footprint import PROC
from rigvitals.system.pids import read_amounts, read_stat

_POLL_S = 0.1


class Attachment:
    """To be made before any thread starts: the signals that end the recording are blocked, and taken by `wait`."""

    def __init__(self, pid: int) -> None:
        """Raises InputError if there is no such process to record."""
        self._pid = pid
        if not (stat := read_stat(PROC, pid)):
            raise InputError(f"--pid: there is no process {pid} on this machine that you may see")
        if (process := read_amounts(PROC, pid, "status", "Tgid").get("Tgid", pid)) != pid:
            raise InputError(f"--pid: {pid} is a thread; give its process, {process}")
        if pid == os.getpid():
            raise InputError(f"--pid: {pid} is this recorder itself")
        self.name, self._started_s = stat.name, stat.started_s
        if not self.is_alive():
            raise InputError(f"--pid: process {pid} has ended already")
        self._endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # under nohup
            self._endings.remove(signal.SIGHUP)
        signal.pthread_sigmask(signal.SIG_BLOCK, self._endings)

    def is_alive(self) -> bool:
        """Tell whether it still runs. A later process with the same pid is another."""
        if not (stat := read_stat(PROC, self._pid)) or stat.started_s != self._started_s:
            return False
        # One whose first thread has ended before the others looks like a zombie too.
        return stat.state not in "ZX" or read_amounts(PROC, self._pid, "status", "Threads").get("Threads", 0) > 1

    def wait(self) -> None:
        """Return when the process has ended, or we are told to."""
        while self.is_alive() and not signal.sigtimedwait(self._endings, _POLL_S):
            pass
