"""The energy counters of processor packages and their memory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigvitals.system.files import WHOLE, list_folder, read_int, read_line

_MOST_WATTS = 2000  # of any zone, even a whole platform
_LEAST_GAP_S = 5


class Zone(NamedTuple):
    name: str
    number: int
    folder: str
    joules: float

    def range_joules(self) -> float:
        """Return where the counter wraps, or 0 if it does not say."""
        return (read_int(f"{self.folder}/max_energy_range_uj") or 0) / 1e6

    def joules_since(self, before: float, elapsed_s: float) -> float | None:
        """Return None if it fell from too far below its limit to have wrapped: a suspend resets it."""
        if self.joules >= before:
            return self.joules - before
        limit = self.range_joules()
        used = limit - before + self.joules
        could_be = max(limit / 2, _MOST_WATTS * max(elapsed_s, _LEAST_GAP_S))
        return used if before <= limit and used <= could_be else None


def read_zones(sys: Path) -> Iterator[Zone]:
    seen: dict[str, int] = {}
    for zone in list_folder(sys / "class/powercap"):
        folder = f"{sys}/class/powercap/{zone}"
        if not (name := read_line(f"{folder}/name")):
            continue
        if numbered := re.fullmatch(f"(.+)-{WHOLE}", name):  # package-1
            name, index = numbered[1], int(numbered[2])
        else:  # every socket's memory zone is just "dram"
            index = seen[name] = seen.get(name, -1) + 1
        if (microjoules := read_int(f"{folder}/energy_uj")) is not None:
            yield Zone(name, index, folder, microjoules / 1e6)
