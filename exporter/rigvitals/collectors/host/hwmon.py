"""Temperatures from the kernel's hardware monitors."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import Unavailable
from rigvitals.metrics.model import Gauge, Sample
from rigvitals.system.files import list_folder, read_int, read_line

_SENSOR = ("chip", "sensor")
CHIP_NAME = Gauge("node_hwmon_chip_names", "The chip's own name, as a label.", ("chip", "chip_name"))
SENSOR_LABEL = Gauge("node_hwmon_sensor_label", "What the sensor measures, as a label.", (*_SENSOR, "label"))
TEMPERATURES = {
    "input": Gauge("node_hwmon_temp_celsius", "The sensor's temperature.", _SENSOR),
    "max": Gauge("node_hwmon_temp_max_celsius", "The highest normal temperature.", _SENSOR),
    "min": Gauge("node_hwmon_temp_min_celsius", "The lowest normal temperature.", _SENSOR),
    "crit": Gauge("node_hwmon_temp_crit_celsius", "The critical temperature.", _SENSOR),
    "crit_alarm": Gauge("node_hwmon_temp_crit_alarm_celsius", "Above 0 while it is critical.", _SENSOR),
}

_FILE = re.compile(rf"(temp\d+)_(label|{'|'.join(TEMPERATURES)})")


def collect_hwmon(sys: Path) -> Iterator[Sample]:
    monitors = list_folder(sys / "class/hwmon")
    if not monitors:
        raise Unavailable("no hardware sensors")
    for monitor in monitors:
        folder = f"{sys}/class/hwmon/{monitor}"
        name = _clean(read_line(f"{folder}/name") or "")
        chip = _device_name(folder) or name or _clean(monitor)
        if name:
            yield CHIP_NAME, (chip, name), 1
        for place in (folder, f"{folder}/device"):  # older drivers keep their sensors one level down
            yield from _sensors(place, chip)


def _sensors(folder: str, chip: str) -> Iterator[Sample]:
    for match in filter(None, map(_FILE.fullmatch, list_folder(folder))):
        path, (sensor, kind) = f"{folder}/{match[0]}", match.groups()
        if kind == "label":
            if label := read_line(path):
                yield SENSOR_LABEL, (chip, sensor, label), 1
        elif (millidegrees := read_int(path, signed=True)) is not None:
            yield TEMPERATURES[kind], (chip, sensor), millidegrees / 1000


def _device_name(folder: str) -> str:
    """Bus and device, as in `platform_coretemp_0`: unlike `hwmon3`, it is the same after a reboot."""
    if not os.path.exists(f"{folder}/device"):
        return ""
    return "_".join(filter(None, map(_clean, os.path.realpath(f"{folder}/device").split("/")[-2:])))


def _clean(name: str) -> str:
    return re.sub(r"[^a-z0-9:_]", "_", name.lower()).strip("_")
