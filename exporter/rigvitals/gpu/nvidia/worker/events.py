"""XID errors from the driver's queue of events, and the events that the worst of them raise instead."""

import ctypes
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pynvml

from rigvitals.gpu.nvidia.worker.gate import Gate, stopping
from rigvitals.gpu.reading import Xid
from rigvitals.gpu.xids import RECOVERY_CHANGED, UNAVAILABLE

_XID_EVENT = 0x8
_WITHOUT_A_CODE = {0x4000: UNAVAILABLE, 0x8000: RECOVERY_CHANGED}
_MAX_AT_ONCE = 1000
_TIMEOUT = 10


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value


class Events:
    def __init__(self, gate: Gate) -> None:
        self._set = gate.call("nvmlEventSetCreate")
        self._uuids: dict[int | None, str] = {}  # a GPU that has fallen off the bus cannot be asked its UUID

    def register(self, gate: Gate, uuid: str) -> bool:
        wanted = (gate.ask("GetSupportedEventTypes") or 0) & (_XID_EVENT | sum(_WITHOUT_A_CODE))
        if self._set is None or not wanted & _XID_EVENT:
            return False
        self._uuids[_address(gate.handle)] = uuid
        return bool(gate.call("nvmlDeviceRegisterEvents", gate.handle, wanted, self._set, key="events"))

    def take(self, wait_s: float) -> Iterator[Xid]:
        """Wait for XIDs. The first of each kind is yielded at once, since the next call may never return."""
        # Not through the gate, and with no turn: a hung GPU has the most to say, and no error belongs to any one GPU.
        counts: Counter[tuple[str, int]] = Counter()
        try:
            while self._set is not None and counts.total() < _MAX_AT_ONCE:
                event = pynvml.nvmlEventSetWait_v2(self._set, 0 if counts else int(1000 * wait_s))
                code = event.eventData if event.eventType & _XID_EVENT else _WITHOUT_A_CODE.get(event.eventType)
                if code is None:
                    break
                uuid = self._uuids.get(_address(event.device)) or pynvml.nvmlDeviceGetUUID(event.device)
                counts[uuid, code] += 1
                if counts[uuid, code] == 1:
                    yield Xid(uuid, code, time.time(), repeats=int(code > 0))
        except pynvml.NVMLError as error:
            stopping.wait(0 if error.value == _TIMEOUT else wait_s)
        yield from (Xid(uuid, code, time.time(), n - 1) for (uuid, code), n in counts.items() if n > 1 and code > 0)

    @property
    def exist(self) -> bool:
        return self._set is not None

    def close(self) -> None:
        if self._set is not None:
            pynvml.nvmlEventSetFree(self._set)
