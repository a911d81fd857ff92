"""The worker's messages to its parent."""

import socket
import threading
from contextlib import suppress

from rigvitals.gpu.nvidia.protocol import frame
from rigvitals.gpu.reading import GpuReading

_LONGEST_HOLD_S = 1.0


class Outbox:
    """Holds readings back, so that the parent wakes once for a round and not once for each GPU."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._held: list[GpuReading] = []
        self._introduced: set[int] = set()

    def hold(self, reading: GpuReading) -> None:
        """A GPU's first reading goes at once: the next GPU may crash the driver at every start."""
        with self._lock:
            self._held.append(reading)
            waited_s = reading.taken_s - self._held[0].taken_s
        if reading.index not in self._introduced or waited_s > _LONGEST_HOLD_S:
            self._introduced.add(reading.index)
            self.send()

    def send(self, *messages: object) -> None:
        """Send what is held, and then these."""
        with self._lock, suppress(OSError):
            held, self._held = self._held, []
            if held or messages:
                self._channel.sendall(frame(*held, *messages))
