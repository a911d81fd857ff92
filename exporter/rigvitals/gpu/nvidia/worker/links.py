"""NVLink's state and errors, and the NVSwitch fabric."""

import ctypes
from collections.abc import Callable
from itertools import repeat

import pynvml

from rigvitals.gpu.nvidia.worker.gate import Gate
from rigvitals.gpu.nvidia.worker.table import COUNT, Call, Field, Unit, row
from rigvitals.gpu.reading import Key, Values, key
from rigvitals.metrics.catalog import gpu as m

_UP = {0: False, 1: True, 2: True, 3: False}  # inactive, active, asleep, barred from traffic
_ERRORS = {"replay": (161,), "recovery": (162, 215), "crc": (163,), "recovery_failed": (214,)}  # 2xx: Blackwell
_FABRIC_JOINED = 3
# For each of FABRIC_CHECKS, the shift and the width of its number in the mask, and the good one. 0 is unsupported.
_HEALTH_MASK = ((0, 2, 2), (2, 2, 2), (4, 2, 2), (6, 2, 2), (8, 4, 1), (12, 2, 1), (14, 2, 1), (18, 3, 1))


class NvLinks:
    """Has rows for each link, to be read with the round's other fields."""

    def __init__(self, count: int) -> None:
        self._states = {link: key(m.NVLINK_UP, str(link)) for link in range(count)}
        self._errors = {kind: [key(m.NVLINK_ERRORS, kind, str(link)) for link in range(count)] for kind in _ERRORS}
        self.rows = [row(k, Unit(0, 255), Field(165, n), Call("GetNvLinkState", (n,))) for n, k in self._states.items()]
        for kind, keys in self._errors.items():
            self.rows += [row(k, COUNT, *(Field(id, link) for id in _ERRORS[kind])) for link, k in enumerate(keys)]
        self._keys = [row.key for row in self.rows]
        self._found: list[float | None] = []  # what the next two were worked out from
        self._sums: Values = {}
        self._up: dict[int, bool] = {}
        self._lacks_a_link = False  # which may yet turn out to be unsupported, with no change in the values

    def extract(self, values: Values, served: Callable[[], set[Key]]) -> dict[int, bool]:
        """Replace the links' own values by the errors of all together, and return each link's state."""
        found = list(map(values.pop, self._keys, repeat(None)))
        if found != self._found or self._lacks_a_link:
            own = {k: value for k, value in zip(self._keys, found, strict=True) if value is not None}
            self._found, self._sums = found, self._add_errors(own, served)
            self._up = {link: _UP[int(state)] for link, k in self._states.items() if (state := own.get(k, -1)) in _UP}
        values |= self._sums
        return self._up

    def _add_errors(self, own: Values, served: Callable[[], set[Key]]) -> Values:
        sums, self._lacks_a_link = {}, False
        for kind, keys in self._errors.items():
            counts = [own[k] for k in keys if k in own]
            # A sum that lacks one link would fall, which reads as a counter reset.
            if counts and (len(counts) == len(keys) or len(counts) == len(served().intersection(keys))):
                sums[key(m.NVLINK_ERRORS, kind)] = sum(counts)
            elif counts:
                self._lacks_a_link = True
        return sums


def read_fabric(gate: Gate) -> Values:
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
            joined = {key(m.FABRIC_STATE): state, key(m.FABRIC_UP): state == _FABRIC_JOINED and not info.status}
            return joined | _faults(getattr(info, "healthMask", 0))
        if function not in gate.unsupported:
            break
    return {}


def _faults(mask: int) -> Values:
    return {
        key(m.FABRIC_FAULT, check): number != good
        for check, (shift, width, good) in zip(m.FABRIC_CHECKS, _HEALTH_MASK, strict=True)
        if (number := mask >> shift & (1 << width) - 1)
    }
