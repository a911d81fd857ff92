"""What the worker and its parent say to each other. Both run the same code, so pickles serve.

The parent sends a `Request` or `STATUS`, and closes its end to stop the worker. The worker sends the number of GPUs,
a `GpuReading`, an `Xid`, a `DriverCall`, a `Status` and, as its last words, a `Failure`.
"""

import pickle
import socket
from collections.abc import Mapping
from typing import Any, NamedTuple

from rigvitals.gpu.driver import Options

STATUS = "status"
SYSTEM = -1  # in place of a slot, for calls that name no GPU


class Request(NamedTuple):
    options: Options
    slots: tuple[int, ...] | None = None  # None for all
    skipped: int | None = None  # a slot that must not be touched
    traced: Mapping[int, float] = {}
    call_limit_s: float = 0  # if set, a GPU's call that takes longer ends the worker


class Status(NamedTuple):
    calls: Mapping[int, float]  # when each call in progress began, by slot
    answered_s: float  # when a GPU's call last returned


def frame(*messages: object) -> bytes:
    """Readings that go in one frame share their keys, which are most of their bytes."""
    data = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
    return len(data).to_bytes(4, "big") + data


class Receiver:
    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._buffer = bytearray()

    def receive(self) -> list[Any] | None:
        """Wait for some bytes, and return the messages that are whole now, or None if the other side has gone."""
        try:
            data = self._channel.recv(1 << 16)
        except OSError:
            return None
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4], "big")):
            messages += pickle.loads(buffer[4:end])
            del buffer[:end]
        return messages if data else None
