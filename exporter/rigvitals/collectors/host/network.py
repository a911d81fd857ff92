"""The state of each network link, from /sys."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.metrics.catalog.node import Netclass
from rigvitals.metrics.model import Sample
from rigvitals.system.files import list_folder, read_int, read_line


def collect_links(sys: Path, exclude: re.Pattern[str] | None) -> Iterator[Sample]:
    for name in list_folder(sys / "class/net"):
        folder = f"{sys}/class/net/{name}"
        if (exclude and exclude.search(name)) or (state := read_line(f"{folder}/operstate")) is None:
            continue
        yield Netclass.UP, (name,), state == "up"
        for file, (metric, unit) in Netclass.FILES.items():
            if (value := read_int(f"{folder}/{file}")) is not None:  # a speed of -1 means unknown
                yield metric, (name,), value * unit
