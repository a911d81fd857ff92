"""Temperatures, fans, voltages and power from the kernel's hardware monitors."""

import math
import os
import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors.host.cadence import DETAILS_S, LAYOUT_S, Kept
from rigvitals.collectors.host.patterns import Filter
from rigvitals.collectors.host.sysfs import Source, list_entries, read_label, read_sources
from rigvitals.metrics.catalog.node_hardware import Hwmon
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.files import list_folder, read_line
from rigvitals.system.runtime_power import PowerState

_FILE = re.compile(r"(in|cpu|fan|pwm|temp|curr|power|energy|humidity|intrusion|freq)([0-9]{1,9})(?:_(.+))?")
_OF_CHIP = {  # files that belong to no sensor
    "beep_enable": ("beep_enabled", 1),
    "update_interval": ("update_interval_seconds", 1e-3),
    "vrm": ("voltage_regulator_version", 1),
}
# The end of a metric's name and its unit. The first row that matches `kind_item` holds.
_UNITS = (
    (r"[a-z]+_(alarm|fault)|temp_type", "", 1),
    (r"[a-z]+_beep", "_enabled", 1),
    (r"(in|cpu)_.*", "_volts", 1e-3),
    (r"temp_.*", "_celsius", 1e-3),
    (r"curr_.*", "_amps", 1e-3),
    (r"power_accuracy|(humidity|energy)_.*", "", 1e-6),
    (r"power_average_interval(_min|_max)?", "_seconds", 1e-3),
    (r"power_.*", "_watt", 1e-6),
    (r"fan_(input|min|max|target)", "_rpm", 1),
    (r"freq_input", "_freq_mhz", 1e-6),
)
_SPINS_FOR_S = 30  # after its last request; no useful standby timer is shorter


class Sensors(NamedTuple):
    labels: list[Sample]
    temperatures: list[Source]
    others: list[Source]


class Spindle:
    """Tells that a disk spins from its recent requests. Asking the disk for its temperature may spin it up, or keep
    it from ever stopping, and only root could ask whether it is in standby."""

    def __init__(self, disk: str) -> None:
        self._file = f"{disk}/stat"
        self._counts = read_line(self._file)
        self._until_s = -math.inf

    def is_spinning(self) -> bool:
        if (counts := read_line(self._file)) != self._counts:
            self._counts, self._until_s = counts, time.monotonic() + _SPINS_FOR_S
        return time.monotonic() < self._until_s


class Monitor:
    def __init__(self, folder: str, chip: str, name: str, wanted: Filter, spindles: list[Spindle]) -> None:
        self._folder, self._chip, self._wanted = folder, chip, wanted
        self._name: list[Sample] = [(Hwmon.CHIP_NAME, (chip, name), 1)] if name else []
        self._power = PowerState.behind(folder)
        self._spindles = spindles
        self._sensors: Kept[Sensors] = Kept(math.inf)
        self._others: Kept[list[Sample]] = Kept(DETAILS_S)

    def read(self) -> list[Sample]:
        if self._power.is_asleep() or not all(spindle.is_spinning() for spindle in self._spindles):
            return self._name
        sensors = self._sensors.get(lambda: find_sensors(self._folder, self._chip, self._wanted))
        others = self._others.get(lambda: read_sources(sensors.others, signed=True))
        # Dividing keeps 38850 at 38.85, which multiplying by 0.001 would not.
        temperatures = [(m, labels, n / 1000) for m, labels, n in read_sources(sensors.temperatures, signed=True)]
        return self._name + sensors.labels + temperatures + others


class HwmonCollector:
    def __init__(self, sys: Path, chips: Filter, sensors: Filter) -> None:
        self._folder, self._chips, self._sensors = f"{sys}/class/hwmon", chips, sensors
        self._monitors: Kept[list[Monitor]] = Kept(LAYOUT_S)
        self._spindles: dict[str, Spindle] = {}

    def __call__(self) -> list[Sample]:
        entries = list_entries(self._folder) if os.access(self._folder, os.F_OK) else {}
        monitors = self._monitors.get(lambda: self._find(sorted(entries)), entries)
        return [sample for monitor in monitors for sample in monitor.read()]

    def _find(self, entries: list[str]) -> list[Monitor]:
        """Monitors of one device are told apart by their names, or else by their folders' names."""
        names = {entry: _clean(read_line(f"{self._folder}/{entry}/name") or "") for entry in entries}
        devices = {entry: _device_name(f"{self._folder}/{entry}") or names[entry] or _clean(entry) for entry in entries}
        of_device, of_name = Counter(devices.values()), Counter((devices[entry], names[entry]) for entry in entries)
        disks = {entry: _rotating_disks(f"{self._folder}/{entry}/device/block") for entry in entries}
        self._spindles = {disk: self._spindles.get(disk) or Spindle(disk) for each in disks.values() for disk in each}
        monitors = []
        for entry, name in names.items():
            if of_device[chip := devices[entry]] > 1:
                chip += f"_{name if name and of_name[chip, name] == 1 else _clean(entry)}"
            if self._chips.admits(chip):
                spindles = [self._spindles[disk] for disk in disks[entry]]
                monitors.append(Monitor(f"{self._folder}/{entry}", chip, name, self._sensors, spindles))
        return monitors


def _rotating_disks(folder: str) -> list[str]:
    return [f"{folder}/{disk}" for disk in list_folder(folder) if read_line(f"{folder}/{disk}/queue/rotational") == "1"]


def find_sensors(folder: str, chip: str, wanted: Filter) -> Sensors:
    # Older drivers keep their sensors one level down.
    paths = {file: f"{place}/{file}" for place in (f"{folder}/device", folder) for file in list_folder(place)}
    sensors = Sensors([], [], [])
    for file, (field, unit) in _OF_CHIP.items():
        if file in paths and wanted.admits(f"{chip};{file}0"):
            sensors.others.append((Hwmon.OTHER[field], (chip, f"{file}0"), paths[file], unit))
    for match in filter(None, map(_FILE.fullmatch, paths)):
        path, (kind, number, item) = paths[match[0]], match.groups("")
        if not wanted.admits(f"{chip};{(sensor := kind + number)}") or item == "reset_history":
            continue
        if item == "label":
            if label := read_label(path):
                sensors.labels.append((Hwmon.SENSOR_LABEL, (chip, sensor, label), 1))
        elif kind == "temp" and (item or "input") in Hwmon.TEMPERATURES:
            sensors.temperatures.append((Hwmon.TEMPERATURES[item or "input"], (chip, sensor), path, 1))
        else:
            if (kind, item) == ("freq", "input"):  # node_exporter names a clock by its label
                sensor = _clean(read_label(paths[file])) if (file := f"{sensor}_label") in paths else ""
            if sensor:
                metric, unit = _metric(kind, item, has_bare_file=sensor in paths)
                sensors.others.append((metric, (chip, sensor), path, unit))
    return sensors


def _metric(kind: str, item: str, has_bare_file: bool) -> tuple[Metric, float]:
    ending, unit = next((row[1:] for row in _UNITS if re.fullmatch(row[0], f"{kind}_{item}")), ("", 1))
    field = kind if not item or (item == "input" and not has_bare_file) else f"{kind}_{_clean(item)}"
    return Hwmon.ENERGY[field] if kind == "energy" and unit != 1 else Hwmon.OTHER[field + ending], unit


def _device_name(folder: str) -> str:
    """Bus and device, as in `platform_coretemp_0`: unlike `hwmon3`, it is the same after a reboot."""
    if not os.path.exists(f"{folder}/device"):
        return ""
    return "_".join(filter(None, map(_clean, os.path.realpath(f"{folder}/device").split("/")[-2:])))


def _clean(name: str) -> str:
    return re.sub(r"[^a-z0-9:_]", "_", name.lower()).strip("_")
