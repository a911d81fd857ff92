"""InfiniBand and RoCE ports."""

import errno
import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import Result, needs
from rigvitals.metrics.catalog.infiniband import COUNTERS, INFO, STATES
from rigvitals.metrics.model import Sample
from rigvitals.system.files import WHOLE, is_whole, list_folder, raise_if_ours, read_line, read_text

_LEADING_NUMBER = re.compile(rf"{WHOLE}(\.[0-9]+)?")  # "4: ACTIVE", "2.5 Gb/sec (1X SDR)"


class InfinibandCollector:
    def __init__(self, sys: Path) -> None:
        self._sys = sys
        self._refused: set[str] = set()  # counters that the firmware will not give, and logs an error for at each try

    def __call__(self) -> Result:
        return collect_infiniband(self._sys, self._refused)


@needs("InfiniBand adapter")
def collect_infiniband(sys: Path, refused: set[str]) -> Iterator[Sample]:
    for device in list_folder(sys / "class/infiniband"):
        folder = f"{sys}/class/infiniband/{device}"
        board, firmware, kind = (read_line(f"{folder}/{f}") or "" for f in ("board_id", "fw_ver", "hca_type"))
        yield INFO, (board, device, firmware, kind), 1
        for port in list_folder(f"{folder}/ports"):
            yield from _port(f"{folder}/ports/{port}", (device, port), refused)


def _port(folder: str, labels: tuple[str, str], refused: set[str]) -> Iterator[Sample]:
    for file, (gauge, scale) in STATES.items():
        if number := _LEADING_NUMBER.match(read_line(f"{folder}/{file}") or ""):
            yield gauge, labels, float(number[0]) * scale
    for file, (counter, scale) in COUNTERS.items():
        try:
            text = "" if (path := f"{folder}/{file}") in refused else read_text(path).strip()
        except OSError as error:
            raise_if_ours(error)
            refused.update([path] if error.errno == errno.EINVAL else [])
            continue
        if is_whole(text):
            yield counter, labels, int(text) * scale
