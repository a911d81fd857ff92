"""The energy of the processors and their memory between two moments. RAPL moves every millisecond."""

import os
import time
from pathlib import Path

from rigvitals.system.rapl import Zone, read_zones
from rigvitals.training.notices import guarded

# With the most watts that each draws. `core` and `uncore` are parts of a package; `psys` holds all.
_ZONES = {"package": 500, "dram": 100}
_SHORTEST_TURN_S = 60  # no counter goes all the way round sooner


class CpuEnergy:
    def __init__(self) -> None:
        self._sys = Path(os.environ.get("RIGVITALS_SYSFS") or "/sys")
        self._before: dict[str, Zone] = {}
        self._started_s = 0.0
        self._joules = 0.0
        self._why_not = ""

    def start(self) -> None:
        self._before, self._started_s = self._read(), time.monotonic()

    def stop(self) -> None:
        now, elapsed_s = self._read(), time.monotonic() - self._started_s
        if now.keys() != self._before.keys():
            self._why_not = self._why_not or "a RAPL counter could not be read throughout"
        for zone in () if self._why_not else now.values():
            if elapsed_s > _SHORTEST_TURN_S and 0 < zone.range_joules() < elapsed_s * _ZONES[zone.name]:
                self._why_not = "a step was so long that a RAPL counter may have gone all the way round"
            elif (used := zone.joules_since(self._before[zone.folder].joules, elapsed_s)) is None:
                self._why_not = "a RAPL counter was reset"
            else:
                self._joules += used

    def total_joules(self) -> float:
        if self._why_not or not self._joules:
            raise RuntimeError(f"no CPU energy: {self._why_not or 'no RAPL counter of a package has moved'}")
        return self._joules

    def _read(self) -> dict[str, Zone]:
        if self._why_not:
            return {}
        # Some machines show the same package a second time, through another interface.
        zones = {}
        with guarded("reading RAPL"):
            zones = {z.folder: z for z in read_zones(self._sys) if z.name in _ZONES and "-mmio:" not in z.folder}
        self._why_not = "" if zones else "no RAPL counter can be read (where they exist, they need root)"
        return zones
