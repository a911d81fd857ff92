"""XID errors from the driver's queue of events, which is emptied once a round and once more at the end."""

import ctypes
import time
from collections import Counter
from typing import Any

import pynvml

from rigvitals.gpu.nvidia.worker.gate import Gate
from rigvitals.gpu.reading import Xid

_XID_EVENT = 0x8
_MAX_AT_ONCE = 1000


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


class Events:
    def __init__(self, gate: Gate) -> None:
        self._set = gate.call("nvmlEventSetCreate")
        self._uuids: dict[int | None, str] = {}  # a GPU that has fallen off the bus cannot be asked its UUID

    def register(self, gate: Gate, uuid: str) -> bool:
        supported = gate.ask("GetSupportedEventTypes")
        if self._set is None or not (supported or 0) & _XID_EVENT:
            return False
        self._uuids[_address(gate.handle)] = uuid
        return bool(gate.call("nvmlDeviceRegisterEvents", gate.handle, _XID_EVENT, self._set, key="events"))

    def take(self) -> list[Xid]:
        """Return some of the XIDs that wait, or none if none does."""
        # Not through the gate, and with no turn: a hung GPU has the most to say, and no error belongs to any one GPU.
        counts: Counter[tuple[str, int]] = Counter()
        try:
            for _ in range(_MAX_AT_ONCE if self._set is not None else 0):
                event = pynvml.nvmlEventSetWait_v2(self._set, 0)
                if event.eventType & _XID_EVENT:
                    uuid = self._uuids.get(_address(event.device)) or pynvml.nvmlDeviceGetUUID(event.device)
                    counts[uuid, event.eventData] += 1
        except pynvml.NVMLError:  # as a rule the timeout, which says that the queue is empty
            pass
        return [Xid(uuid, code, time.time(), repeats) for (uuid, code), repeats in counts.items()]

    def close(self) -> None:
        if self._set is not None:
            pynvml.nvmlEventSetFree(self._set)
