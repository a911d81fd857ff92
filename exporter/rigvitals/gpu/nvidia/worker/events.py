"""XID errors from the driver's event stream, in a thread of their own: a hung GPU has the most to say."""

import ctypes
import time
from collections.abc import Iterator
from typing import Any

import pynvml

from rigvitals.gpu.nvidia.protocol import Xid
from rigvitals.gpu.nvidia.worker.gate import TIMEOUT, Gate, as_text, stopping

_XID_EVENT = 0x8
_WAIT_MS = 700  # an orderly shutdown has to wait this long


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


class Events:
    def __init__(self) -> None:
        self._set = Gate().call("nvmlEventSetCreate")
        self._uuids: dict[int | None, str] = {}  # a GPU that has fallen off the bus cannot be asked its UUID

    def register(self, gate: Gate, uuid: str) -> bool:
        supported = gate.ask("GetSupportedEventTypes")
        if self._set is None or not (supported or 0) & _XID_EVENT:
            return False
        self._uuids[_address(gate.handle)] = uuid
        return bool(gate.call("nvmlDeviceRegisterEvents", gate.handle, _XID_EVENT, self._set, key="events"))

    def __iter__(self) -> Iterator[Xid]:
        # Not through the gate: here a timeout is routine, and no error belongs to any one GPU.
        while self._set is not None and not stopping.is_set():
            try:
                event = pynvml.nvmlEventSetWait_v2(self._set, _WAIT_MS)
                if event.eventType & _XID_EVENT:
                    known = self._uuids.get(_address(event.device))
                    uuid = known or as_text(pynvml.nvmlDeviceGetUUID(event.device))
                    yield Xid(uuid, event.eventData, time.time())
            except pynvml.NVMLError as error:
                if error.value != TIMEOUT:
                    stopping.wait(_WAIT_MS / 1000)

    def close(self) -> None:
        if self._set is not None:
            pynvml.nvmlEventSetFree(self._set)
