"""The problems of a GPU's PCIe link, its NVLinks and its place in the NVSwitch fabric."""

import re
from collections.abc import Iterator
from itertools import filterfalse

from rigvitals.actions import REPAIR, WATCH
from rigvitals.gpu.reading import GpuReading, key
from rigvitals.metrics.catalog import gpu as m

_ON_THE_CPUS_PACKAGE = re.compile(r"\b(GB10|Orin|Thor|G[HB][23]00)\b")  # their PCIe link is a placeholder
_SLOT_POWER_WATTS = 75
_JOINED = 3
_JOINS_WITHIN_S = 180
_FAULTS = [key(m.FABRIC_FAULT, check) for check in m.FABRIC_CHECKS]
_STOP_CUDA = [key(m.FABRIC_FAULT, check) for check in ("route_unhealthy", "misconfigured")]


class _UnderLoad:
    """An idle link slows and narrows to save power, and one round of load proves nothing: it may be waking up."""

    def __init__(self) -> None:
        self._rounds = 0.0
        self.value: float | None = None  # the latest that load has confirmed, or a better one since

    def see(self, value: float | None, load: float) -> None:
        if value:
            self._rounds = self._rounds + load if load else 0
            if self._rounds >= 2 or (self.value and value > self.value):
                self.value = value


class Links:
    def __init__(self) -> None:
        self.slot_lanes: int | None = None  # the most that the bridge above it has
        self._generation, self._width = _UnderLoad(), _UnderLoad()
        self._widest = self._fastest = 0.0
        self._seen_up: set[int] = set()
        self._joining_since_s: float | None = None

    def see(self, reading: GpuReading) -> None:
        generation, width, load = reading.get(m.PCIE_GENERATION), reading.get(m.PCIE_WIDTH), _load(reading)
        self._widest, self._fastest = max(self._widest, width or 0), max(self._fastest, generation or 0)
        self._generation.see(generation, load)
        self._width.see(width, load)
        self._seen_up.update(filter(reading.links.get, reading.links))

    def lanes_under_load(self, reading: GpuReading) -> float | None:
        is_placeholder = self._widest == self._fastest == 1 or _ON_THE_CPUS_PACKAGE.search(reading.info.name)
        return None if is_placeholder else self._width.value

    def problems(self, reading: GpuReading, now: float) -> Iterator[tuple[str, str]]:
        if lanes := self.lanes_under_load(reading):
            if lanes < self._full_width(reading):
                yield "pcie_width_degraded", WATCH
            if (generation := self._generation.value) and generation < (reading.get(m.PCIE_GENERATION_MAX) or 0):
                yield "pcie_generation_degraded", WATCH
        # Off a fabric, the links that no bridge joins are down by design.
        state = reading.get(m.FABRIC_STATE)
        down = set(filterfalse(reading.links.get, reading.links))
        if down and (state or down & self._seen_up):
            yield "nvlink_down", WATCH
        yield from self._of_fabric(reading, state, now)

    def _full_width(self, reading: GpuReading) -> float:
        allowed = reading.get(m.PCIE_WIDTH_MAX) or 0
        # Slot-powered cards such as the T4 are made for x8 slots too, and report a maximum of 16 in them.
        if (reading.get(m.POWER_LIMIT) or 0) <= _SLOT_POWER_WATTS:
            allowed = min(allowed, 8)
        return max(self._widest, min(allowed, self.slot_lanes or allowed))

    def _of_fabric(self, reading: GpuReading, state: float | None, now: float) -> Iterator[tuple[str, str]]:
        if state and state < _JOINED:
            self._joining_since_s = now if self._joining_since_s is None else self._joining_since_s
            yield "fabric_not_joined", REPAIR if now - self._joining_since_s >= _JOINS_WITHIN_S else WATCH
        elif state == _JOINED:
            self._joining_since_s = None
            faults = set(filter(reading.values.get, _FAULTS))
            if not reading.get(m.FABRIC_UP) or faults.intersection(_STOP_CUDA):
                yield "fabric_failed", REPAIR
            elif faults:
                yield "fabric_degraded", WATCH


def _load(reading: GpuReading) -> float:
    """Return what this round counts for. Under MIG only the power tells, and the link is read less often."""
    if (busy := reading.get(m.UTILIZATION)) is not None:
        return busy >= 0.5
    watts, limit = reading.get(m.POWER), reading.get(m.POWER_LIMIT)
    return 0.5 if watts and limit and watts >= limit / 2 else 0
