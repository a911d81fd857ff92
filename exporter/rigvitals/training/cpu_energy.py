"""The energy of the processors and their memory between two moments. RAPL moves every millisecond."""

import os
from pathlib import Path

from rigvitals.system.files import read_int
from rigvitals.system.rapl import read_zones
from rigvitals.training.notices import guarded

_ZONES = ("package", "dram")  # `core` and `uncore` are parts of a package; `psys` holds all


class CpuEnergy:
    def __init__(self) -> None:
        self._sys = Path(os.environ.get("RIGVITALS_SYSFS") or "/sys")
        self._before: dict[str, float] = {}
        self._joules = 0.0
        self._why_not = ""

    def start(self) -> None:
        self._before = self._read()

    def stop(self) -> None:
        now = self._read()
        if now.keys() != self._before.keys():
            self._why_not = self._why_not or "a RAPL counter could not be read throughout"
        for folder in () if self._why_not else now:
            used = now[folder] - self._before[folder]
            if used < 0:  # it has wrapped
                used += (read_int(f"{folder}/max_energy_range_uj") or 0) / 1e6
            if used < 0:
                self._why_not = "a RAPL counter was reset"
            self._joules += used

    def total_joules(self) -> float:
        if self._why_not or not self._joules:
            raise RuntimeError(f"no CPU energy: {self._why_not or 'no RAPL counter of a package has moved'}")
        return self._joules

    def _read(self) -> dict[str, float]:
        if self._why_not:
            return {}
        # Some machines show the same package a second time, through another interface.
        zones = {}
        with guarded("reading RAPL"):
            zones = {z.folder: z.joules for z in read_zones(self._sys) if z.name in _ZONES and "-mmio:" not in z.folder}
        self._why_not = "" if zones else "no RAPL counter can be read (where they exist, they need root)"
        return zones
