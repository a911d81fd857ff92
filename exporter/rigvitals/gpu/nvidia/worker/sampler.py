"""What happens between rounds: the power peak, the busy time and, on request, a trace of energy and power."""

import time
from collections import deque
from operator import itemgetter

from rigvitals.gpu.nvidia.protocol import Point, Readings, key
from rigvitals.gpu.nvidia.worker import table
from rigvitals.gpu.nvidia.worker.buffers import POWER, UTILIZATION, Buffer
from rigvitals.gpu.nvidia.worker.gate import Gate
from rigvitals.gpu.nvidia.worker.rows import Reader
from rigvitals.metrics.catalog import gpu as m

_LONGEST_SAMPLE_S = 1.0  # a longer gap between utilisation samples is idle time
_UTILIZATION_EVERY_S = 5.0  # its buffer lasts longer
_MOST_POINTS = 20_000


class Between:
    """Takes the driver's sample buffers where it can, and else whatever direct readings it is shown."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.power, self._utilization = Buffer(gate, POWER), Buffer(gate, UTILIZATION)
        self._fast_power = Reader(gate, [table.FAST_POWER])
        self._fast_load = Reader(gate, [table.FAST_POWER, table.FAST_UTILIZATION])
        self._point = Reader(gate, [table.ENERGY, table.FAST_POWER])
        self._peak_watts: float | None = None
        self._busy_s: float | None = None
        self._counted_until = self._drained = time.monotonic()
        self._buffer_is_live = False
        self._trace: deque[Point] = deque(maxlen=_MOST_POINTS)

    def sample(self, fast: bool) -> None:
        """To be called between rounds before the power buffer wraps, or more often for fast sampling."""
        self._drain_power()
        if time.monotonic() - self._drained > _UTILIZATION_EVERY_S:
            self._drain_utilization()
        if fast:
            self._show((self._fast_power if self._buffer_is_live else self._fast_load).read())

    def trace(self) -> None:
        before = time.monotonic()
        readings = self._point.read()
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
        for _, milliwatts in sorted(self.power.drain(), key=itemgetter(1), reverse=True):
            if self._gate.checked(m.POWER_PEAK.name, milliwatts, 0, table.MILLIWATTS.highest):
                self._peak_watts = max(self._peak_watts or 0, milliwatts / 1000)
                return

    def _drain_utilization(self) -> None:
        previous_us = self._utilization.newest_us
        samples = self._utilization.drain()
        now = self._drained = time.monotonic()
        if not samples:
            self._buffer_is_live &= now - self._counted_until < 2 * _LONGEST_SAMPLE_S
            return
        if not self._buffer_is_live:  # what is older was before our time, or counted from direct readings
            previous_us = max(previous_us, samples[-1][0] - int((now - self._counted_until) * 1e6))
        for stamp_us, percent in samples:
            if (span_s := (stamp_us - previous_us) / 1e6) <= 0:
                continue
            if 0 <= percent <= 100:
                span_s = span_s if span_s < _LONGEST_SAMPLE_S else _LONGEST_SAMPLE_S
                self._busy_s = (self._busy_s or 0) + percent / 100 * span_s
            else:
                self._gate.refuse(m.BUSY.name)
            previous_us = stamp_us
        self._counted_until, self._buffer_is_live = now, True
