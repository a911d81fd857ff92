"""One round of one GPU."""

import math
import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from rigvitals.gpu.driver import Options
from rigvitals.gpu.energy import EnergyMeter
from rigvitals.gpu.nvidia.worker import links, table
from rigvitals.gpu.nvidia.worker.gate import Gate, as_text
from rigvitals.gpu.nvidia.worker.gpm import Monitor
from rigvitals.gpu.nvidia.worker.mig import Instances
from rigvitals.gpu.nvidia.worker.processes import Processes
from rigvitals.gpu.nvidia.worker.rows import Reader
from rigvitals.gpu.nvidia.worker.sampler import Sampler
from rigvitals.gpu.reading import GpuProcess, GpuReading, MigInstance, Values, key, series_of
from rigvitals.metrics.catalog import gpu as m

_SHARES_HOST_MEMORY = re.compile(r"\b(GB10|Orin|Thor)\b")  # their memory figures, if any, mislead
_MEMORY_TOTAL, *_MEMORY_PARTS = map(key, (m.MEMORY_TOTAL, m.MEMORY_USED, m.MEMORY_FREE, m.MEMORY_RESERVED))
_UTILIZATION = key(m.UTILIZATION)
_USUAL_REASONS = 0x1FF
_REASONS = {key(m.THROTTLED, reason): bit for reason, bit in table.THROTTLE_BITS.items()}
_MONITORED = {name: key(metric) for name, metric in m.ACTIVITY.items()} | {w: key(m.PCIE_RATE, w) for w in ("tx", "rx")}
_BUSY = 0.5
_POWER_OVERSHOOT = 2  # times the highest limit that can be set


class Cadence:
    """Is due at first, and then after so many seconds or rounds, whichever comes sooner."""

    def __init__(self, seconds: float, rounds: float = math.inf) -> None:
        self._seconds, self._rounds = seconds, rounds
        self._due_s, self._rounds_left = 0.0, rounds

    def tick(self) -> bool:
        now, self._rounds_left = time.monotonic(), self._rounds_left - 1
        if due := now >= self._due_s or self._rounds_left <= 0:
            self._due_s, self._rounds_left = now + self._seconds, self._rounds
        return due


class Device:
    """All that is remembered of a GPU. A reset or a change of MIG mode alters what it supports, and ends this."""

    def __init__(self, gate: Gate, uuid: str, driver: str, brief: bool) -> None:
        self.gate = gate
        self.uuid = uuid
        self.sampler = Sampler(gate)
        self.outdated = False
        self._brief = brief
        self._info = m.GpuInfo(driver=driver)
        self._mig: tuple[MigInstance, ...] = ()  # these three as last read
        self._listed: tuple[GpuProcess, ...] | None = None
        self._lacking: tuple[str, ...] = ()
        self._paces = Cadence(1 if brief else 0)
        self._now_and_then, self._minutes = Cadence(15, rounds=3), Cadence(60)
        self._kept: dict[str, Values] = {}  # what is not read in every round
        self._failed: set[str] = set()  # which is asked again in the next
        self._meter = EnergyMeter()
        self._nvlinks = links.NvLinks(0)
        self._load = Reader(gate, ())
        self._pace = Reader(gate, (*table.PACE, table.POWER_LIMIT) if brief else table.PACE)
        self._link, self._busy_rounds = Reader(gate, table.PCIE_LINK), 0
        self._others, self._settings = Reader(gate, table.NOW_AND_THEN), Reader(gate, table.EVERY_MINUTE)
        self._limits, self._pcie_sample = Reader(gate, table.ONCE), Reader(gate, table.PCIE_SAMPLE)
        support = gate.call("nvmlGpmQueryDeviceSupport", gate.handle)
        monitored = support is not None and bool(support.isSupportedDevice)
        self._monitor = Monitor(gate) if monitored else None
        self._instances = Instances(gate, monitored)
        self._processes = Processes(gate)

    def read(self, options: Options, watches_xids: bool) -> GpuReading:
        self._keep("once", False, self._read_once)
        values = self._load.read()
        taken_s, nvlinks = self._load.taken_s, self._nvlinks.extract(values, self._load.served)
        if not values and (self.gate.errors or self._load.served()):
            return GpuReading(self.gate.slot, self.uuid, taken_s, info=self._info, watches_xids=watches_xids)
        self._meter.add(taken_s, values.get(table.ENERGY.key))
        self.outdated = self._meter.reset_s is not None
        self._check_memory(values)
        span = self.sampler.finish(values, options)
        if self._paces.tick():
            self._read_the_rest(values, options)
        for kept in self._kept.values():
            values |= kept
        parts = self.gate.slot, self.uuid, taken_s, values, self._info, nvlinks, self._mig, self._listed, span
        return GpuReading(*parts, unsupported=self._lacking, watches_xids=watches_xids, answered=True)

    def close(self) -> None:
        self._instances.close()
        if self._monitor:
            self._monitor.close()

    def _keep(self, name: str, due: bool, read: Callable[[], Values]) -> Values:
        if due or name not in self._kept or name in self._failed:
            errors_before = len(self.gate.errors)
            self._kept[name] = read()
            (self._failed.add if len(self.gate.errors) > errors_before else self._failed.discard)(name)
        return self._kept[name]

    def _read_once(self) -> Values:
        self._info = _identity(self.gate, self._info.driver)
        values = self._limits.read()
        count = int(values.pop(table.NVLINK_COUNT.key, 0))
        self.gate.max_watts = _POWER_OVERSHOOT * values.pop(table.HIGHEST_POWER_LIMIT.key, math.inf)
        self._nvlinks = links.NvLinks(0 if self._brief else count)
        more = () if self._brief else (*table.CONDITION, *table.thermal_time_rows(self._info.driver))
        self._load = Reader(self.gate, (*table.LOAD, *more, *self._nvlinks.rows))
        return values

    def _read_the_rest(self, load: Values, options: Options) -> None:
        now_and_then = self._now_and_then.tick()
        pace = self._keep("pace", True, lambda: self._pace.read() | self._throttling() | self._activity())
        # An idle link slows down, so what it was before the load began is no evidence of what it is under load.
        self._busy_rounds = self._busy_rounds + 1 if load.get(_UTILIZATION, 0) >= _BUSY else 0
        doubted = self._busy_rounds in (1, 2) and self._link_is_slow()
        self._keep("link", now_and_then or doubted, self._link.read)
        if not self._brief:
            self._keep("others", now_and_then, lambda: self._others.read() | links.read_fabric(self.gate))
            self._keep("settings", self._minutes.tick(), self._settings.read)
        was_split = self._kept.get("mig")
        split = self._keep("mig", now_and_then, self._mig_mode)
        self.outdated |= bool(was_split and split and was_split != split)
        self._mig = self._instances.read() if any(split.values()) else ()
        self._listed = self._processes.read(self._instances.handles, now_and_then, shares=not self._brief)
        if options.pcie_sample and _MONITORED["tx"] not in pace:
            pace |= self._pcie_sample.read()
        if was_split is None:
            self._lacking = self._unsupported()

    def _unsupported(self) -> tuple[str, ...]:
        """Return the metrics of which the GPU supports no row, once all rows have been tried."""
        readers = [self._load, self._pace, self._link, self._others, self._settings, self._limits]
        names = {series_of(row.key)[0].name for reader in readers for row in reader.rows}
        names -= {series_of(k)[0].name for reader in readers for k in reader.served()}
        return tuple(sorted(names | (set() if self._monitor else {"GPM activity"})))

    def _link_is_slow(self) -> bool:
        now, best = self._kept.get("link", {}), self._kept["once"]
        pairs = ((m.PCIE_GENERATION, m.PCIE_GENERATION_MAX), (m.PCIE_WIDTH, m.PCIE_WIDTH_MAX))
        return any(now.get(key(metric), math.inf) < best.get(key(most), 0) for metric, most in pairs)

    def _mig_mode(self) -> Values:
        return {} if (mode := self.gate.ask("GetMigMode")) is None else {key(m.MIG_ENABLED): bool(mode[0])}

    def _check_memory(self, values: Values) -> None:
        total = values.get(_MEMORY_TOTAL)
        if not total or _SHARES_HOST_MEMORY.search(self._info.name):
            for part in (_MEMORY_TOTAL, *_MEMORY_PARTS):
                values.pop(part, None)
            return
        for part in _MEMORY_PARTS:
            if values.get(part, 0) > total:
                del values[part]
                self.gate.refuse(series_of(part)[0].name)

    def _throttling(self) -> Values:
        for word in ("Event", "Throttle"):  # renamed in driver 535
            if (active := self.gate.ask(f"GetCurrentClocks{word}Reasons")) is not None:
                return _reasons(active)
        return {}

    def _activity(self) -> Values:
        return {_MONITORED[name]: value for name, value in self._monitor.read().items()} if self._monitor else {}


@lru_cache(16)
def _reasons(active: int) -> Values:
    """Only the newest drivers know the last two reasons, so those show only while they hold."""
    return {reason: active & bit != 0 for reason, bit in _REASONS.items() if (_USUAL_REASONS | active) & bit}


def _identity(gate: Gate, driver: str) -> m.GpuInfo:
    pci: Any = gate.ask("GetPciInfo")
    minor, capability = gate.ask("GetMinorNumber"), gate.ask("GetCudaComputeCapability")
    return m.GpuInfo(
        name=as_text(gate.ask("GetName")),
        driver=driver,
        pci_bus_id="" if pci is None else as_text(pci.busId),
        minor="" if minor is None else str(minor),
        serial=as_text(gate.ask("GetSerial")),
        vbios=as_text(gate.ask("GetVbiosVersion")),
        compute_capability=".".join(map(str, capability or ())),
    )
