"""InfiniBand and RoCE ports."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import needs
from rigvitals.metrics.catalog.infiniband import COUNTERS, INFO, STATES
from rigvitals.metrics.model import Sample
from rigvitals.system.files import WHOLE, list_folder, read_int, read_line

_LEADING_NUMBER = re.compile(rf"{WHOLE}(\.[0-9]+)?")  # "4: ACTIVE", "2.5 Gb/sec (1X SDR)"


@needs("InfiniBand adapter")
def collect_infiniband(sys: Path) -> Iterator[Sample]:
    for device in list_folder(sys / "class/infiniband"):
        folder = f"{sys}/class/infiniband/{device}"
        board, firmware, kind = (read_line(f"{folder}/{f}") or "" for f in ("board_id", "fw_ver", "hca_type"))
        yield INFO, (board, device, firmware, kind), 1
        for port in list_folder(f"{folder}/ports"):
            yield from _port(f"{folder}/ports/{port}", (device, port))


def _port(folder: str, labels: tuple[str, str]) -> Iterator[Sample]:
    for file, (gauge, scale) in STATES.items():
        if number := _LEADING_NUMBER.match(read_line(f"{folder}/{file}") or ""):
            yield gauge, labels, float(number[0]) * scale
    for file, (counter, scale) in COUNTERS.items():
        if (value := read_int(f"{folder}/{file}")) is not None:
            yield counter, labels, value * scale
