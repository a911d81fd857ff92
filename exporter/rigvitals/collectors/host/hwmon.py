"""Temperatures from the kernel's hardware monitors."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import needs
from rigvitals.metrics.catalog.node import Hwmon
from rigvitals.metrics.model import Sample
from rigvitals.system.files import list_folder, read_int, read_line

_FILE = re.compile(rf"(temp\d+)_(label|{'|'.join(Hwmon.TEMPERATURES)})")


@needs("hardware sensors")
def collect_hwmon(sys: Path) -> Iterator[Sample]:
    for monitor in list_folder(sys / "class/hwmon"):
        folder = f"{sys}/class/hwmon/{monitor}"
        name = _clean(read_line(f"{folder}/name") or "")
        chip = _device_name(folder) or name or _clean(monitor)
        if name:
            yield Hwmon.CHIP_NAME, (chip, name), 1
        for place in (folder, f"{folder}/device"):  # older drivers keep their sensors one level down
            yield from _sensors(place, chip)


def _sensors(folder: str, chip: str) -> Iterator[Sample]:
    for match in filter(None, map(_FILE.fullmatch, list_folder(folder))):
        path, (sensor, kind) = f"{folder}/{match[0]}", match.groups()
        if kind == "label":
            if label := read_line(path):
                yield Hwmon.SENSOR_LABEL, (chip, sensor, label), 1
        elif (millidegrees := read_int(path, signed=True)) is not None:
            yield Hwmon.TEMPERATURES[kind], (chip, sensor), millidegrees / 1000


def _device_name(folder: str) -> str:
    """Bus and device, as in `platform_coretemp_0`: unlike `hwmon3`, it is the same after a reboot."""
    if not os.path.exists(f"{folder}/device"):
        return ""
    return "_".join(filter(None, map(_clean, os.path.realpath(f"{folder}/device").split("/")[-2:])))


def _clean(name: str) -> str:
    return re.sub(r"[^a-z0-9:_]", "_", name.lower()).strip("_")
