"""Tells a signal that was sent to us alone from one that the command has had too."""

import signal
import subprocess
import time
from contextlib import suppress

from rigvitals.system.files import read_line

_SENDER_TAKES_S = 0.05  # Slurm and systemd signal a job's processes one after another


class Witness:
    """An idle child in our process group and cgroup. It inherits our blocked signals, so they stay pending there."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._seen: set[int] = set()
        self._start()

    def pids(self) -> list[int]:
        return [self._process.pid] if self._process else []

    def also_got(self, number: int) -> bool:
        deadline = time.monotonic() + _SENDER_TAKES_S
        while self._process and time.monotonic() < deadline:
            if number in self._seen:
                self._seen.remove(number)
                return True
            pending = (read_line(f"/proc/{self._process.pid}/status") or "").partition("ShdPnd:")[2].split()[:1]
            if mask := int(pending[0], 16) if pending else 0:
                self._seen |= {n for n in signal.valid_signals() if mask >> (n - 1) & 1}
                self.close()  # it cannot forget them
                self._start()
                deadline = time.monotonic() + _SENDER_TAKES_S
            else:
                time.sleep(0.005)
        return False

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()

    def _start(self) -> None:
        self._process = None
        with suppress(OSError):  # without it, every signal is passed on
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
