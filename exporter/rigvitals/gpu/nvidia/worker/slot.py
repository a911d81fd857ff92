"""The thread that serves one index of the driver's list, whichever GPU is there."""

import threading
import time
from collections.abc import Callable

from rigvitals.gpu.nvidia.protocol import FAILING, FORBIDDEN, LOST, Options, Report, key, pack
from rigvitals.gpu.nvidia.worker.device import Device
from rigvitals.gpu.nvidia.worker.events import Events
from rigvitals.gpu.nvidia.worker.gate import NO_PERMISSION, Gate, GpuLost, as_text, stopping
from rigvitals.metrics.catalog import gpu as m


class Slot:
    def __init__(self, index: int, driver: str, events: Events, options: Options) -> None:
        self.answered = threading.Event()
        self.trace_every_s: float | None = None
        self._index = index
        self._driver = driver
        self._events = events
        self._options = options
        self._device: Device | None = None
        self._energy = 0.0
        self._wanted = threading.Event()

    def ask(self) -> bool:
        """For a round. False if the last one is not over."""
        was_free = self.answered.is_set()
        self.answered.clear()
        self._wanted.set()
        return was_free

    def serve(self, deliver: Callable[[tuple[object, ...]], None]) -> None:
        before = None
        try:
            while not stopping.is_set():
                report = self._report()
                self._wanted.clear()  # a request that came during a slow round is too old to answer
                deliver(pack(report, before))
                before = report
                self.answered.set()
                while not stopping.is_set() and not self._wanted.wait(self._pause_s()):
                    self._sample()
        finally:
            self.answered.set()
            self._forget()

    def _pause_s(self) -> float | None:
        if self._device is None:
            return None
        if every_s := self.trace_every_s:
            return every_s
        if self._options.brief:
            return None
        between = self._device.between
        return between.power.drain_every_s if between.power.exists else self._options.fast_sample_s

    def _sample(self) -> None:
        try:
            if self._device and self.trace_every_s:
                self._device.between.trace()
            elif self._device and not self._options.brief:
                self._device.between.sample(fast=not self._device.between.power.exists)
        except GpuLost:
            self._forget()

    def _report(self) -> Report:
        started = time.monotonic()
        try:
            report = self._read(Report(self._index, started, 0, "", {}, {}))
        except GpuLost:
            report = Report(self._index, started, 0, "", {}, {}, LOST)
        energy = report.readings.get(key(m.ENERGY), self._energy)
        if not report.readings or energy < self._energy:
            self._forget()
        self._energy = energy
        return report._replace(duration_s=time.monotonic() - started)

    def _read(self, report: Report) -> Report:
        gate = Gate()
        gate.handle = gate.call("nvmlDeviceGetHandleByIndex", self._index)
        uuid = "" if gate.handle is None else as_text(gate.ask("GetUUID"))
        if not uuid:
            trouble = FORBIDDEN if gate.last_code == NO_PERMISSION else gate.trouble or FAILING
            return report._replace(trouble=trouble, errors=tuple(gate.errors))
        device = self._attach(gate, uuid)
        gate = device.gate
        device.watches_xids = device.watches_xids or self._events.register(gate, uuid)
        readings = device.read()
        busy_s, peak_watts = (None, None) if self._options.brief else device.between.finish(readings)
        processes = device.processes() if readings else None
        if self.trace_every_s:  # rounds may follow each other too closely to leave time for a point
            device.between.trace()
        trouble, errors = gate.trouble or ("" if readings else FAILING), tuple(dict.fromkeys(gate.errors))
        gate.trouble, gate.errors = "", []
        return report._replace(
            uuid=uuid,
            info=device.info,
            readings=readings,
            trouble=trouble,
            busy_s=busy_s,
            peak_watts=peak_watts,
            errors=errors,
            lacks=device.lacks,
            watches_xids=device.watches_xids,
            processes=processes,
            trace=device.between.take_trace(),
        )

    def _attach(self, gate: Gate, uuid: str) -> Device:
        known = self._device if self._device and self._device.uuid == uuid else None
        if known:
            known.gate.handle = gate.handle
        mode = (known.gate if known else gate).ask("GetMigMode")
        mig = None if mode is None else bool(mode[0])
        if known and mig in (known.mig, None):
            return known
        self._forget()
        self._device = Device(gate, uuid, self._driver, mig, self._options)
        return self._device

    def _forget(self) -> None:
        if self._device:
            self._device.close()
        self._device = None
