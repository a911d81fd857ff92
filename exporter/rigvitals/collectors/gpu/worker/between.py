"""What happens between rounds: the power peak, the busy time and, on request, a trace of energy and power."""

import struct
import time
from collections import deque

from rigvitals.collectors.gpu import metrics as m
from rigvitals.collectors.gpu.protocol import Point, Readings, key
from rigvitals.collectors.gpu.worker import table
from rigvitals.collectors.gpu.worker.gate import VALUE_FORMATS, Gate
from rigvitals.collectors.gpu.worker.rows import read_rows

DRAIN_EVERY_S = 1.0  # the power buffer may hold as little as 2 s
_POWER, _UTILIZATION = 0, 1  # nvmlSamplingType_t
_LONGEST_SAMPLE_S = 1.0  # a longer gap between utilisation samples is idle time
_UTILIZATION_EVERY_S = 5.0  # its buffer lasts longer
_MOST_POINTS = 20_000
_SAMPLES = [struct.Struct(f"Q{code}{8 - struct.calcsize(code)}x") for code in VALUE_FORMATS]  # nvmlSample_t


class Between:
    """Takes the driver's sample buffers where it can, and else whatever direct readings it is shown."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._newest_us = {_POWER: 0, _UTILIZATION: 0}  # by the driver's clock, never ours
        self._peak_watts: float | None = None
        self._busy_s: float | None = None
        self._counted_until = self._drained = time.monotonic()
        self._buffer_is_live = False
        self._trace: deque[Point] = deque(maxlen=_MOST_POINTS)

    @property
    def has_power_buffer(self) -> bool:
        return ("samples", _POWER) not in self._gate.unsupported

    def sample(self, fast: bool) -> None:
        """To be called about every second between rounds, or more often for fast sampling."""
        self._drain_power()
        if time.monotonic() - self._drained > _UTILIZATION_EVERY_S:
            self._drain_utilization()
        if fast:
            rows = (table.FAST_POWER, *(() if self._buffer_is_live else (table.FAST_UTILIZATION,)))
            self._show(read_rows(self._gate, rows))

    def trace(self) -> None:
        before = time.monotonic()
        readings = read_rows(self._gate, (table.ENERGY, table.FAST_POWER))
        self._trace.append(((before + time.monotonic()) / 2, readings.get(key(m.ENERGY)), readings.get(key(m.POWER))))

    def take_trace(self) -> tuple[Point, ...]:
        points = tuple(self._trace)
        self._trace.clear()
        return points

    def finish(self, readings: Readings) -> tuple[float | None, float | None]:
        """Busy seconds and peak watts since the last call."""
        self._drain_power()
        self._drain_utilization()
        self._show(readings)
        result = (self._busy_s, self._peak_watts)
        self._busy_s = self._peak_watts = None
        return result

    def _show(self, readings: Readings) -> None:
        if (watts := readings.get(key(m.POWER))) is not None:
            self._peak_watts = max(self._peak_watts or 0, watts)
        now, ratio = time.monotonic(), readings.get(key(m.UTILIZATION))
        if ratio is not None:
            unseen_s = 0 if self._buffer_is_live else now - self._counted_until
            self._busy_s = (self._busy_s or 0) + ratio * unseen_s
        if not self._buffer_is_live:
            self._counted_until = now

    def _drain_power(self) -> None:
        for _, milliwatts in self._drain(_POWER):
            if self._gate.checked(m.POWER_PEAK.name, milliwatts, 0, table.MILLIWATTS.highest):
                self._peak_watts = max(self._peak_watts or 0, milliwatts / 1000)

    def _drain_utilization(self) -> None:
        previous_us = self._newest_us[_UTILIZATION]
        samples = self._drain(_UTILIZATION)
        now = self._drained = time.monotonic()
        if not samples:
            self._buffer_is_live &= now - self._counted_until < 2 * _LONGEST_SAMPLE_S
            return
        if not self._buffer_is_live:  # what is older was before our time, or counted from direct readings
            previous_us = max(previous_us, samples[-1][0] - int((now - self._counted_until) * 1e6))
        for stamp_us, percent in samples:
            if stamp_us > previous_us and self._gate.checked(m.BUSY.name, percent, 0, 100):
                span_s = min((stamp_us - previous_us) / 1e6, _LONGEST_SAMPLE_S)
                self._busy_s = (self._busy_s or 0) + percent / 100 * span_s
            previous_us = max(previous_us, stamp_us)
        self._counted_until, self._buffer_is_live = now, True

    def _drain(self, kind: int) -> list[tuple[int, float]]:
        """New samples as microseconds and value, oldest first."""
        gate, newest = self._gate, self._newest_us[kind]
        answer = gate.call("nvmlDeviceGetSamples", gate.handle, kind, newest, key=("samples", kind))
        if answer is None or answer[0] >= len(_SAMPLES):
            return []
        samples = sorted(s for s in _SAMPLES[answer[0]].iter_unpack(b"".join(answer[1])) if s[0] > newest)
        if samples:
            self._newest_us[kind] = samples[-1][0]
        return samples
