"""One round of one GPU."""

import re
import time
from contextlib import suppress
from typing import Any

import pynvml

from rigvitals.gpu.nvidia.protocol import Options, Process, Readings, key
from rigvitals.gpu.nvidia.worker import links, table
from rigvitals.gpu.nvidia.worker.gate import Gate, as_text
from rigvitals.gpu.nvidia.worker.gpm import Monitor
from rigvitals.gpu.nvidia.worker.mig import Instances
from rigvitals.gpu.nvidia.worker.processes import Processes
from rigvitals.gpu.nvidia.worker.rows import Reader
from rigvitals.gpu.nvidia.worker.sampler import Between
from rigvitals.metrics.catalog import gpu as m

_SHARES_HOST_MEMORY = re.compile(r"\b(GB10|Orin|Thor)\b")  # their memory figures, if any, mislead
_MEMORY_PARTS = [key(metric) for metric in (m.MEMORY_USED, m.MEMORY_FREE, m.MEMORY_RESERVED)]
_USUAL_REASONS = 0x1FF
_REASONS = {key(m.THROTTLED, reason): bit for reason, bit in m.THROTTLE_BITS.items()}
_MONITORED = {name: key(metric) for name, metric in m.ACTIVITY.items()} | {w: key(m.PCIE_RATE, w) for w in ("tx", "rx")}


class Device:
    """All that is remembered of a GPU. A reset or a change of MIG mode alters what it supports, and ends this."""

    def __init__(self, gate: Gate, uuid: str, driver: str, mig: bool | None, options: Options) -> None:
        self.gate = gate
        self.uuid = uuid
        self.mig = mig
        self.info = {"driver": driver}
        self.between = Between(gate)
        self.lacks: tuple[str, ...] = ()
        self.watches_xids = False
        self._options = options
        self._each_round = Reader(
            gate, table.LOAD if options.brief else table.EVERY_ROUND + table.thermal_time_rows(driver)
        )
        self._each_minute = Reader(gate, table.EVERY_MINUTE)
        self._pcie_sample = Reader(gate, table.PCIE_SAMPLE)
        self._nvlinks = links.NvLinks(gate)
        self._limits: Readings = {}
        self._limits_due = 0.0
        support = gate.call("nvmlGpmQueryDeviceSupport", gate.handle)
        monitored = support is not None and bool(support.isSupportedDevice)
        self._monitor = Monitor(gate) if monitored else None
        self._instances = Instances(gate, monitored)
        self._processes = Processes(gate)

    def read(self) -> Readings:
        """Empty if the GPU answers nothing."""
        gate, options = self.gate, self._options
        readings = dict(self._each_round.read())
        if not readings:
            return {}
        if time.monotonic() >= self._limits_due:
            self._read_limits()
        self._check_memory(readings)
        readings |= self._limits | self._throttling() | self._activity()
        if not options.brief:
            readings |= self._nvlinks.read() | links.read_fabric(gate)
        if self.mig is not None:
            readings[key(m.MIG_ENABLED)] = self.mig
        if self.mig:
            readings |= self._instances.read()
        if options.pcie_sample and key(m.PCIE_RATE, "tx") not in readings:
            readings |= self._pcie_sample.read()
        return readings

    def processes(self) -> tuple[Process, ...] | None:
        return self._processes.read(self._instances.handles)

    def close(self) -> None:
        with suppress(pynvml.NVMLError):
            self._instances.close()
            if self._monitor:
                self._monitor.close()

    def _read_limits(self) -> None:
        gate, errors_before = self.gate, len(self.gate.errors)
        self.info |= {name: value for name, value in _identity(gate).items() if value}
        self._limits = self._each_minute.read()
        self._nvlinks.count()
        absent = self._each_round.lacking() | self._each_minute.lacking()
        self.lacks = tuple(sorted(absent | ({"GPM activity"} if self._monitor is None else set())))
        if len(gate.errors) == errors_before:
            self._limits_due = time.monotonic() + 60

    def _check_memory(self, readings: Readings) -> None:
        total = readings.get(key(m.MEMORY_TOTAL))
        if not total or _SHARES_HOST_MEMORY.search(self.info.get("name", "")):
            for part in (key(m.MEMORY_TOTAL), *_MEMORY_PARTS):
                readings.pop(part, None)
            return
        for part in _MEMORY_PARTS:
            if part in readings and not self.gate.checked(part[0], readings[part], 0, total):
                del readings[part]

    def _throttling(self) -> Readings:
        for word in ("Event", "Throttle"):  # renamed in driver 535
            if (active := self.gate.ask(f"GetCurrentClocks{word}Reasons")) is not None:
                # Only the newest drivers know the last two reasons, so those show only while they hold.
                known = _USUAL_REASONS | active
                return {reason: active & bit != 0 for reason, bit in _REASONS.items() if known & bit}
        return {}

    def _activity(self) -> Readings:
        return {_MONITORED[name]: value for name, value in self._monitor.read().items()} if self._monitor else {}


def _identity(gate: Gate) -> dict[str, str]:
    pci: Any = gate.ask("GetPciInfo")
    minor, capability = gate.ask("GetMinorNumber"), gate.ask("GetCudaComputeCapability")
    return {
        "name": as_text(gate.ask("GetName")),
        "pci_bus_id": "" if pci is None else as_text(pci.busId),
        "minor": "" if minor is None else str(minor),
        "serial": as_text(gate.ask("GetSerial")),
        "vbios": as_text(gate.ask("GetVbiosVersion")),
        "compute_capability": ".".join(map(str, capability or ())),
    }
