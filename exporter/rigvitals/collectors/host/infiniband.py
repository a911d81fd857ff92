"""InfiniBand and RoCE ports."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors.host.patterns import Filter
from rigvitals.metrics.catalog.infiniband import COUNTERS, INFO, STATES
from rigvitals.metrics.model import Sample
from rigvitals.system.files import WHOLE, is_whole, list_folder, raise_if_ours, read_line, read_text

_LEADING_NUMBER = re.compile(rf"{WHOLE}(\.[0-9]+)?")  # "4: ACTIVE", "2.5 Gb/sec (1X SDR)"


class InfinibandCollector:
    def __init__(self, sys: Path, devices: Filter) -> None:
        self._folder, self._devices = f"{sys}/class/infiniband", devices
        self._refused: set[str] = set()  # counters that the firmware will not give, and logs an error for at each try

    def __call__(self) -> list[Sample]:
        is_there = os.access(self._folder, os.F_OK)
        return list(collect_infiniband(self._folder, self._devices, self._refused)) if is_there else []


def collect_infiniband(adapters: str, devices: Filter, refused: set[str]) -> Iterator[Sample]:
    for device in filter(devices.admits, list_folder(adapters)):
        folder = f"{adapters}/{device}"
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
