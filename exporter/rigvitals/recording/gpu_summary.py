"""What a recording says of one GPU."""

import math
from collections import defaultdict
from collections.abc import Iterator

from rigvitals import units
from rigvitals.gpu.energy import EnergyMeter
from rigvitals.recording.curves import Curve
from rigvitals.recording.rows import DIPS, MEANS, PEAKS, PLOTTED, Row

_LATE_S = 1.0
_SHORTEST_USE_S = 1.5  # the driver is asked for its processes once a second
_LONG_GAP_S, _LONG_GAP_STEPS = 60, 20  # a gap past both of these is a pause of the log, of which nothing is known


def longest_step_s(usual_s: float) -> float:
    """Return the longest step between two readings that is no pause."""
    return max(_LONG_GAP_S, _LONG_GAP_STEPS * usual_s)


def _is_pause(step_s: float, usual_s: float) -> bool:
    return step_s > longest_step_s(usual_s)


def is_billed(gpu: Row) -> bool:
    """Return whether a GPU of a report counts as the job's, as it does unless it is known to be unused."""
    return gpu["used_by_job"] is not False


class GpuSummary:
    def __init__(self, first: Row) -> None:
        self.curves: dict[str, Curve] = defaultdict(Curve)
        self.used_by_job = self.shared = False
        self.spent: tuple[float, float, float] | None = None  # from when, until when, and the joules of the last row
        self._blind = False  # at some time the driver did not say whose processes were on it
        self._skipped_s = 0.0
        self._activity = (0.0, 0.0)  # the area under `sm_active_ratio`, and the time that it covers
        self.index = int(first.get("gpu", 0))
        self._about = {"index": self.index, "uuid": first.get("uuid"), "name": first.get("name")}
        self._highest: dict[str, float] = {}
        self._before: Row | None = None
        self._step_s = 0.0  # the usual one
        self._late_s: float = first.get("unmeasured_seconds", 0)
        self._counted_s = 0.0  # when the energy was last up to date
        self._restart()

    def _restart(self) -> None:
        self._meter = EnergyMeter()
        self._last: dict[str, tuple[float, float]] = {}
        self._areas: dict[str, list[float]] = {}  # under each curve, and the time that this covers
        self._steps = 0

    def add(self, row: Row) -> None:
        now, before, self._before = row["elapsed_seconds"], self._before, row
        self.used_by_job |= bool(row.get("own_processes"))
        self.shared |= bool(row.get("other_processes"))
        self._blind |= "own_processes" not in row
        if "memory_total_bytes" in row:
            self._highest["memory_total_bytes"] = max(
                self._highest.get("memory_total_bytes", 0), row["memory_total_bytes"]
            )
        if before and (step_s := now - before["elapsed_seconds"]) > 0:
            # Only now can the first step show for a pause.
            if self._steps == 1 and _is_pause(self._step_s, step_s):
                for curve in self.curves.values():
                    curve.cut(longest_step_s(step_s))
                if self._meter.source != "counter":
                    self._skipped_s += self._step_s
                    self._restart()
                    self._integrate(before)
            if "sm_active_ratio" in row:
                self._activity = self._activity[0] + step_s * row["sm_active_ratio"], self._activity[1] + step_s
            self._steps += 1
            if not (self._step_s and _is_pause(step_s, self._step_s)):
                self._step_s = step_s
        self._plot(row)
        self._integrate(row)

    def _plot(self, row: Row) -> None:
        # A row with means stands for all the readings since the row before, however long ago that was.
        merged = not row.keys().isdisjoint(MEANS.values())
        for name in PLOTTED:
            if name in row:
                value = row[MEANS[name]] if merged and MEANS.get(name) in row else row[name]
                top, dip = max(row[name], row.get(PEAKS[name], 0)), min(row[name], row.get(DIPS[name], math.inf))
                self._highest[name] = max(self._highest.get(name, 0), top)
                self.curves[name].add(row["elapsed_seconds"], (value, min(dip, value), max(top, value)), merged)
                self.curves[name].cut(longest_step_s(self._step_s))  # what the figures leave out is never a line

    def _integrate(self, row: Row) -> None:
        now, paused, meter = row["elapsed_seconds"], False, self._meter
        joules, uneven_joules = meter.joules, 0.0
        for name in (name for name in ("utilization_ratio", "power_watts") if name in row):
            (then, before), self._last[name] = self._last.get(name, (now, 0)), (now, row[name])
            if paused := _is_pause(step_s := now - then, self._step_s):
                self._skipped_s += step_s if name == "power_watts" else 0
            elif step_s > 0:
                area = self._areas.setdefault(name, [0, 0])
                mean = row.get(MEANS[name], straight := (before + row[name]) / 2)
                area[:] = area[0] + step_s * mean, area[1] + step_s
                uneven_joules = step_s * (mean - straight) if name == "power_watts" else 0
        self.spent = None
        if meter.add(now, row.get("energy_joules"), row.get("power_watts"), gap=paused):
            meter.joules += uneven_joules if meter.source == "power" else 0
            self.spent = (self._counted_s, now, meter.joules - joules) if meter.source else None
            self._counted_s = now

    def _seen_s(self) -> float:
        return float((self._before or {}).get("elapsed_seconds", 0) - self._late_s)

    def holes(self) -> Iterator[str]:
        """What the figures lack between the first reading and the last."""
        if self._skipped_s:
            pauses = f"pauses of {units.span(self._skipped_s)} in all"
            yield f"GPU {self.index}: {pauses} are left out of the figures from power samples"
        uncounted_s = (self._before or {}).get("elapsed_seconds", 0) - self._counted_s
        if self._meter.source and uncounted_s > _LATE_S + 2 * self._step_s:
            yield f"GPU {self.index}: its energy lacks the last {units.span(uncounted_s)}, which could not be read"
        if self._meter.breaks:
            yield f"GPU {self.index}: its energy counter began anew, so its energy lacks the time just before that"

    def result(self, duration_s: float, hz: float | None) -> Row:
        """The GPU was read `hz` times a second, or at its own pace if that is None, until `duration_s`."""
        means = {name: area / covered_s for name, (area, covered_s) in self._areas.items()}
        tail_s = duration_s - (self._before or {}).get("elapsed_seconds", duration_s)
        tail_s = tail_s if tail_s > _LATE_S + 2 * (1 / hz if hz else self._step_s) else 0
        return self._about | {
            "utilization_ratio": means.get("utilization_ratio", self._highest.get("utilization_ratio")),
            "sm_active_ratio": self._activity[0] / self._activity[1] if self._activity[1] else None,
            "peak_memory_bytes": self._highest.get("memory_used_bytes"),
            "memory_total_bytes": self._highest.get("memory_total_bytes"),
            "energy_joules": self._meter.joules if self._meter.source else None,
            "energy_source": {"counter": "counter", "power": "power samples", None: None}[self._meter.source],
            "mean_power_watts": means.get("power_watts"),
            "peak_power_watts": self._highest.get("power_watts"),
            "peak_temperature_celsius": self._highest.get("temperature_celsius"),
            "shared": self.shared,
            "used_by_job": self.used_by_job or (None if self._blind or self._seen_s() < _SHORTEST_USE_S else False),
            "unmeasured_start_seconds": self._late_s,
            "unmeasured_end_seconds": round(tail_s, 3),
        }
