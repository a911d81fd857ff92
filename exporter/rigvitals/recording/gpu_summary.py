"""What a recording says of one GPU."""

from collections import defaultdict

from rigvitals.recording.curves import Curve
from rigvitals.recording.rows import Row

_PLOTTED = ("utilization_ratio", "memory_used_bytes", "power_watts", "temperature_celsius")
_LONG_GAP_S, _LONG_GAP_STEPS = 60, 20  # a gap past both of these is a pause of the log, of which nothing is known


def _is_pause(step_s: float, usual_s: float) -> bool:
    return step_s > max(_LONG_GAP_S, _LONG_GAP_STEPS * usual_s)


class GpuSummary:
    def __init__(self, first: Row) -> None:
        self.curves: dict[str, Curve] = defaultdict(Curve)
        self.used_by_job = self.shared = False
        self.skipped_s = 0.0
        self.index = int(first.get("gpu", 0))
        self._about = {"index": self.index, "uuid": first.get("uuid"), "name": first.get("name")}
        self._last: dict[str, tuple[float, float]] = {}
        self._areas: dict[str, list[float]] = {}  # under each curve, and the time that this covers
        self._highest: dict[str, float] = {}
        self._counted_joules: float | None = None
        self._steps_s: dict[str, float] = {}

    def add(self, row: Row) -> None:
        now = row["elapsed_seconds"]
        self.used_by_job |= bool(row.get("own_processes"))
        self.shared |= bool(row.get("other_processes"))
        for name in ("memory_total_bytes", *_PLOTTED):
            if name in row:
                self._highest[name] = max(self._highest.get(name, 0), row[name])
                self.curves[name].add(now, row[name])
        for name in ("utilization_ratio", "power_watts"):
            if name in row:
                self._integrate(name, now, row[name])
        if (joules := row.get("energy_joules")) is not None:
            if "energy_joules" in self._last:
                before = self._last["energy_joules"][1]
                self._counted_joules = (self._counted_joules or 0) + (joules - before if joules >= before else joules)
            self._last["energy_joules"] = (now, joules)

    def _integrate(self, name: str, now: float, value: float) -> None:
        then, before = self._last.get(name, (now, value))
        self._last[name] = (now, value)
        step_s = now - then
        if step_s <= 0:
            return
        area = self._areas.setdefault(name, [0, 0])
        usual_s = self._steps_s.get(name)
        if usual_s == area[1] and _is_pause(area[1], step_s):  # only now does the first step show for what it was
            self.skipped_s += area[1] if name == "power_watts" else 0
            area[:] = 0, 0
        if usual_s and _is_pause(step_s, usual_s):
            self.skipped_s += step_s if name == "power_watts" else 0
        else:
            self._steps_s[name] = step_s
            area[:] = area[0] + step_s * (before + value) / 2, area[1] + step_s

    def result(self) -> Row:
        means = {name: area / covered_s for name, (area, covered_s) in self._areas.items()}
        from_power = self._areas["power_watts"][0] if "power_watts" in self._areas else None
        counted = self._counted_joules is not None
        return self._about | {
            "utilization_ratio": means.get("utilization_ratio", self._highest.get("utilization_ratio")),
            "peak_memory_bytes": self._highest.get("memory_used_bytes"),
            "memory_total_bytes": self._highest.get("memory_total_bytes"),
            "energy_joules": self._counted_joules if counted else from_power,
            "energy_source": "counter" if counted else None if from_power is None else "power samples",
            "mean_power_watts": means.get("power_watts"),
            "peak_power_watts": self._highest.get("power_watts"),
            "peak_temperature_celsius": self._highest.get("temperature_celsius"),
            "shared": self.shared,
        }
