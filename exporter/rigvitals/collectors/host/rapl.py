"""Energy used by processor packages and memory, from RAPL."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import Unavailable
from rigvitals.metrics.model import Sample, Template
from rigvitals.system.files import WHOLE, list_folder, read_int, read_line

ENERGY = Template("counter", "node_rapl_<field>_joules_total", "Energy that the <field> zone used.", ("index", "path"))


def collect_rapl(sys: Path) -> Iterator[Sample]:
    seen: dict[str, int] = {}
    readable = False
    for zone in list_folder(sys / "class/powercap"):
        folder = f"{sys}/class/powercap/{zone}"
        if not (name := read_line(f"{folder}/name")):
            continue
        if numbered := re.fullmatch(f"(.+)-{WHOLE}", name):  # package-1
            name, index = numbered[1], int(numbered[2])
        else:  # every socket's memory zone is just "dram"
            index = seen[name] = seen.get(name, -1) + 1
        if (microjoules := read_int(f"{folder}/energy_uj")) is not None:
            readable = True
            yield ENERGY[name], (str(index), folder), microjoules / 1e6
    if not readable:
        raise Unavailable("no RAPL counter can be read (where they exist, they need root)")
