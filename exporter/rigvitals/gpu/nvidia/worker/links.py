"""NVLink's state and errors, and the NVSwitch fabric."""

import ctypes
from functools import cache

import pynvml

from rigvitals.gpu.nvidia.protocol import Readings, key
from rigvitals.gpu.nvidia.worker.gate import Gate
from rigvitals.gpu.nvidia.worker.rows import Reader
from rigvitals.gpu.nvidia.worker.table import COUNT, Call, Field, Row, Unit, row
from rigvitals.metrics.catalog import gpu as m

_LINK_COUNT = row(key(m.NVLINK_UP), Unit(0, 128), Field(91))
_UP = {0: 0, 1: 1, 2: 1, 3: 0}  # inactive, active, asleep, barred from traffic
_ERRORS = {"replay": (161,), "recovery": (162, 215), "crc": (163,), "recovery_failed": (214,)}  # 2xx: Blackwell
_FABRIC_JOINED = 3


@cache
def _rows(count: int) -> list[Row]:
    rows = []
    for link in range(count):
        rows.append(row(key(m.NVLINK_UP, str(link)), Unit(0, 255), Field(165, link), Call("GetNvLinkState", (link,))))
        for kind, ids in _ERRORS.items():
            rows.append(row(key(m.NVLINK_ERRORS, kind, str(link)), COUNT, *(Field(i, link) for i in ids)))
    return rows


class NvLinks:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._count, self._reader = 0, Reader(gate, ())
        self._each: Readings = {}
        self._states: Readings = {}
        self._sums: Readings = {}

    def count(self) -> None:
        count = int(Reader(self._gate, [_LINK_COUNT]).read().get(_LINK_COUNT.key, 0))
        if count != self._count:
            self._count, self._reader = count, Reader(self._gate, _rows(count))

    def read(self) -> Readings:
        """Each link's state, and the errors of all together."""
        errors_before = len(self._gate.errors)
        if (each := self._reader.read()) is not self._each:
            self._each, self._states, self._sums = each, {}, {}
            for found, value in each.items():
                if found[0] == m.NVLINK_ERRORS.name:
                    self._sums[found[:2]] = self._sums.get(found[:2], 0) + value
                elif value in _UP:
                    self._states[found] = _UP[int(value)]
        # A sum that lacks one link would fall, which reads as a counter reset.
        return self._states | self._sums if len(self._gate.errors) == errors_before else self._states


def read_fabric(gate: Gate) -> Readings:
    versions = (
        ("GetGpuFabricInfoV", "c_nvmlGpuFabricInfoV_t"),
        ("GetGpuFabricInfo", "c_nvmlGpuFabricInfo_t"),
    )
    for function, structure in versions:
        if function in gate.unsupported or not hasattr(pynvml, structure):
            continue
        info = getattr(pynvml, structure)()
        answer = gate.call(f"nvmlDevice{function}", gate.handle, ctypes.byref(info), key=function)
        state = info.state & 0xFF  # one byte in C, four in some bindings
        if answer is not None and state:
            return {key(m.FABRIC_STATE): state, key(m.FABRIC_UP): state == _FABRIC_JOINED and not info.status}
        if function not in gate.unsupported:
            break
    return {}
