"""What happens between rounds: the power peak, the busy time and, on request, a trace of energy and power."""

import time
from collections import deque

from rigvitals.gpu.driver import Options
from rigvitals.gpu.nvidia.worker import table
from rigvitals.gpu.nvidia.worker.buffers import POWER, UTILIZATION, Buffer
from rigvitals.gpu.nvidia.worker.gate import Gate
from rigvitals.gpu.nvidia.worker.rows import Reader
from rigvitals.gpu.reading import Point, Span, Values
from rigvitals.metrics.catalog import gpu as m

_LONGEST_SAMPLE_S = 1.0  # a longer gap between utilisation samples is idle time
_UTILIZATION_EVERY_S = 6.0  # its buffer lasts longer
_JITTER_S = 0.25  # by which the samples of a drain may cover more than the time since the one before
_MAX_POINTS = 20_000


class Sampler:
    """Takes the driver's sample buffers where it can, and else whatever direct readings it is shown."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.power, self._utilization = Buffer(gate, POWER), Buffer(gate, UTILIZATION)
        self._fast_power = Reader(gate, [table.FAST_POWER])
        self._fast_load = Reader(gate, [table.FAST_POWER, table.FAST_UTILIZATION])
        self._point = Reader(gate, [table.ENERGY, table.FAST_POWER])
        self._peak_watts: float | None = None
        self._busy_s: float | None = None
        self._owed_s = 0.0  # busy time that was seen, and would have outrun the clock
        self._counted_until = self._drained = self._finished = time.monotonic()
        self._whole = False
        self._buffer_is_live = False
        self._trace: deque[Point] = deque(maxlen=_MAX_POINTS)

    def sample(self, gap_s: float) -> None:
        """To be called between rounds before the power buffer wraps, or more often for fast sampling."""
        self._drain_power()
        if time.monotonic() - self._drained > _UTILIZATION_EVERY_S:
            self._drain_utilization()
        if not self.power.exists:
            self._show((self._fast_power if self._buffer_is_live else self._fast_load).read(), gap_s)

    def trace(self) -> None:
        values = self._point.read()
        self._trace.append((self._point.taken_s, values.get(table.ENERGY.key), values.get(table.FAST_POWER.key)))

    def finish(self, values: Values, options: Options) -> Span:
        """Return what has happened since the last call."""
        if not options.brief:
            self._drain_power()
            self._drain_utilization()
            self._show(values, options.gap_s)
        now, busy_s = time.monotonic(), self._busy_s
        if busy_s is not None:
            seen_s = busy_s + self._owed_s
            busy_s = min(seen_s, now - self._finished)
            self._owed_s = min(seen_s - busy_s, _JITTER_S)
        span = Span(busy_s, self._peak_watts, tuple(self._trace), self._whole)
        self._trace.clear()
        self._busy_s = self._peak_watts = None
        self._finished, self._whole = now, True
        return span

    def _show(self, values: Values, gap_s: float) -> None:
        if (watts := values.get(table.FAST_POWER.key)) is not None:
            self._peak_watts = max(self._peak_watts or 0, watts)
        now, ratio = time.monotonic(), values.get(table.FAST_UTILIZATION.key)
        if ratio is not None:
            unseen_s = 0 if self._buffer_is_live else now - self._counted_until
            self._busy_s = (self._busy_s or 0) + (ratio * unseen_s if unseen_s <= gap_s else 0)
        if not self._buffer_is_live:
            self._counted_until = now

    def _drain_power(self) -> None:
        highest = min(table.MILLIWATTS.highest, 1000 * self._gate.max_watts)
        for milliwatts in sorted(self.power.drain()[1], reverse=True):
            if self._gate.checked(m.POWER_PEAK.name, milliwatts, 0, highest):
                self._peak_watts = max(self._peak_watts or 0, milliwatts / 1000)
                return

    def _drain_utilization(self) -> None:
        previous_us = self._utilization.newest_us
        stamps, percents = self._utilization.drain()
        now = self._drained = time.monotonic()
        if not stamps:
            self._buffer_is_live &= now - self._counted_until < 2 * _LONGEST_SAMPLE_S
            return
        elapsed_s = now - self._counted_until
        # What is older was before our time or counted from direct readings, or the driver's clock has gone back.
        if not self._buffer_is_live or previous_us > stamps[-1]:
            previous_us = stamps[-1] - int(elapsed_s * 1e6)
        busy_s = covered_s = 0.0
        for stamp_us, percent in zip(stamps, percents, strict=True):
            if (span_s := (stamp_us - previous_us) / 1e6) > 0:
                previous_us = stamp_us
                span_s = span_s if span_s < _LONGEST_SAMPLE_S else _LONGEST_SAMPLE_S
                if 0 <= percent <= 100:
                    busy_s += percent / 100 * span_s
                    covered_s += span_s
                else:
                    self._gate.refuse(m.BUSY.name)
        if covered_s > elapsed_s + _JITTER_S:  # the driver's clock has run ahead, so only the mean is of use
            busy_s *= elapsed_s / covered_s
        self._busy_s = (self._busy_s or 0) + busy_s if covered_s else self._busy_s
        self._counted_until, self._buffer_is_live = now, True
