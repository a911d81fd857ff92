"""The energy counters of processor packages and their memory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigvitals.system.files import WHOLE, list_folder, read_int, read_line


class Zone(NamedTuple):
    name: str
    number: int
    folder: str
    joules: float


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
