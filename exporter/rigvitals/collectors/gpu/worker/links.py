"""NVLink's state and errors, and the NVSwitch fabric."""

import ctypes

import pynvml

from rigvitals.collectors.gpu import metrics as m
from rigvitals.collectors.gpu.protocol import Readings, key
from rigvitals.collectors.gpu.worker.gate import Gate
from rigvitals.collectors.gpu.worker.rows import read_rows
from rigvitals.collectors.gpu.worker.table import COUNT, Call, Field, Row, Unit, row

_LINK_COUNT = Field(91)
_MOST_LINKS = 128
_UP = {0: 0, 1: 1, 2: 1, 3: 0}  # inactive, active, asleep, barred from traffic
_ERRORS = {
    "replay": (161,),
    "recovery": (162, 215),
    "crc": (163,),
    "recovery_failed": (214,),
}  # 2xx: Blackwell
_FABRIC_JOINED = 3


def nvlink_rows(gate: Gate) -> list[Row]:
    count = int(gate.fields([_LINK_COUNT]).get(_LINK_COUNT, 0))
    rows = []
    for link in range(count if gate.checked(m.NVLINK_UP.name, count, 0, _MOST_LINKS) else 0):
        state = (Field(165, link), Call("GetNvLinkState", (link,)))
        rows.append(row(key(m.NVLINK_UP, str(link)), Unit(0, 255), *state))
        for kind, ids in _ERRORS.items():
            rows.append(row(key(m.NVLINK_ERRORS, kind, str(link)), COUNT, *(Field(i, link) for i in ids)))
    return rows


def read_nvlinks(gate: Gate, rows: list[Row]) -> Readings:
    errors_before = len(gate.errors)
    readings: Readings = {}
    sums: Readings = {}
    for found, value in read_rows(gate, rows).items():
        if found[0] == m.NVLINK_ERRORS.name:
            sums[found[:2]] = sums.get(found[:2], 0) + value
        elif value in _UP:
            readings[found] = _UP[int(value)]
    # A sum that lacks one link would fall, which reads as a counter reset.
    return readings | sums if len(gate.errors) == errors_before else readings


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
