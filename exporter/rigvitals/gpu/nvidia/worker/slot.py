"""One index of the driver's list, whichever GPU is there."""

import time
from collections.abc import Callable

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.driver import Options
from rigvitals.gpu.nvidia.worker.device import Cadence, Device
from rigvitals.gpu.nvidia.worker.events import Events
from rigvitals.gpu.nvidia.worker.gate import NO_PERMISSION, NOT_SUPPORTED, Gate, GpuLost, as_text
from rigvitals.gpu.reading import GpuReading


class Slot:
    def __init__(
        self, index: int, driver: str, events: Events, options: Options, deliver: Callable[[GpuReading], None]
    ) -> None:
        self.options = options
        self.trace_every_s: float | None = None
        self.moved = False  # the driver's list has changed, so another GPU may be here
        self._index = index
        self._driver = driver
        self._events = events
        self._deliver = deliver
        self._device: Device | None = None
        self._watches_xids = self._had_uuid = False
        self._identity_checks = Cadence(0.25 if options.brief else 0)

    def serve(self, asked: bool) -> None:
        try:
            reading = self._read() if asked else self._sample()
        except GpuLost:
            self._forget()
            reading = GpuReading(self._index, "", time.monotonic(), failure=Failure(Cause.GPU_LOST))
        if asked and reading:
            self._deliver(reading)

    def pause_s(self) -> float | None:
        if self._device is None or self.moved or self._index in self.options.asleep:
            return None
        if self.trace_every_s or self.options.brief:
            return self.trace_every_s
        power = self._device.sampler.power
        return power.drain_every_s if power.exists else self.options.fast_sample_s

    def _sample(self) -> GpuReading | None:
        if self._device and self.trace_every_s:
            self._device.sampler.trace()
        elif self._device and not self.options.brief:
            self._device.sampler.sample(self.options.gap_s)
        return None

    def _read(self) -> GpuReading:
        if self._index in self.options.asleep:
            return GpuReading(self._index, "", time.monotonic(), failure=Failure(Cause.GPU_ASLEEP))
        gate = Gate(self._index)
        if (device := self._find(gate)) is None:
            cause = Cause.GPU_FORBIDDEN if gate.last_code == NO_PERMISSION else Cause.GPU_FAILING
            failure = Failure(Cause.GPU_RESET_REQUIRED if gate.needs_reset else cause)
            return GpuReading(self._index, "", time.monotonic(), failure=failure, errors=tuple(gate.errors))
        gate = device.gate
        self._watches_xids = self._watches_xids or self._events.register(gate, device.uuid)
        if self.trace_every_s:  # rounds may follow each other too closely to leave time for a point
            device.sampler.trace()
        reading = device.read(self.options, self._watches_xids)
        if gate.needs_reset or not reading.up:
            cause = Cause.GPU_RESET_REQUIRED if gate.needs_reset else Cause.GPU_FAILING
            reading = reading._replace(failure=Failure(cause))
        if gate.errors:
            reading = reading._replace(errors=tuple(dict.fromkeys(gate.errors)))
        gate.needs_reset, gate.errors = False, []
        if device.outdated:
            self._forget()
        return reading

    def _find(self, gate: Gate) -> Device | None:
        """Return the GPU that is here now, or None if it will not say who it is."""
        known, moved, self.moved = self._device, self.moved, False
        if known and not (self._identity_checks.tick() or moved):
            return known
        gate.handle = known.gate.handle if known and not moved else gate.call("nvmlDeviceGetHandleByIndex", self._index)
        if not (uuid := "" if gate.handle is None else self._uuid(gate)):
            self.moved = True
            return None
        if known and known.uuid == uuid:
            known.gate.handle = gate.handle
            return known
        self._forget()
        self._device = Device(gate, uuid, self._driver, self.options.brief)
        return self._device

    def _uuid(self, gate: Gate) -> str:
        uuid = as_text(gate.ask("GetUUID"))
        self._had_uuid |= bool(uuid)  # then a card with none is the same one failing, not a newcomer
        return f"no-uuid-{self._index}" if gate.last_code == NOT_SUPPORTED and not self._had_uuid else uuid

    def _forget(self) -> None:
        device, self._device, self._watches_xids = self._device, None, False
        if device:
            device.close()
