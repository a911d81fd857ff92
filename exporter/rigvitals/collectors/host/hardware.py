"""Small devices in /sys. Each `study_` function looks at one, and gives its reader to `EachDevice`."""

import os
import re
from collections.abc import Iterator
from functools import partial

from rigvitals.collectors.host.patterns import Pattern
from rigvitals.collectors.host.sysfs import Files, Reader, Source, find_sources, info_sample, read_label, read_sources
from rigvitals.metrics.catalog.node_hardware import Cpufreq, Edac, PowerSupply, Thermal, Watchdog
from rigvitals.metrics.model import Sample
from rigvitals.system.files import list_folder, read_line
from rigvitals.system.runtime_power import PowerState

_THERMAL: dict[str, Files] = {"thermal_zone": Thermal.ZONE_FILES, "cooling_device": Thermal.COOLER_FILES}
_SUPPLY_UNITS = {  # the files of a power supply, by the unit of their numbers
    1: "authentic calibrate capacity capacity_alert_max capacity_alert_min cycle_count online present "
    "time_to_empty_now time_to_full_now",
    1e-6: "current_boot current_max current_now energy_empty energy_empty_design energy_full energy_full_design "
    "energy_now voltage_boot voltage_max voltage_max_design voltage_min voltage_min_design voltage_now voltage_ocv "
    "charge_control_limit charge_control_limit_max charge_counter charge_empty charge_empty_design charge_full "
    "charge_full_design charge_now charge_term_current constant_charge_current constant_charge_current_max "
    "constant_charge_voltage constant_charge_voltage_max precharge_current input_current_limit power_now",
    0.1: "temp temp_alert_max temp_alert_min temp_ambient temp_ambient_max temp_ambient_min temp_max temp_min",
}
_SUPPLY_NAMES = {  # where node_exporter's name is not the file's
    "cycle_count": "cyclecount",
    "time_to_empty_now": "time_to_empty_seconds",
    "time_to_full_now": "time_to_full_seconds",
    "current_now": "current_ampere",
    "energy_now": "energy_watthour",
    "voltage_now": "voltage_volt",
    "charge_now": "charge_ampere",
    "power_now": "power_watt",
}


def _unless_asleep(folder: str, read: Reader) -> Reader:
    power = PowerState.behind(folder)
    return lambda: () if power.is_asleep() else read()


def study_cpu_clock(folder: str, name: str) -> Reader | None:
    """`cpuinfo_cur_freq` is left alone: to read it, the kernel interrupts that CPU, idle or not."""
    folder, labels = f"{folder}/cpufreq", (name.removeprefix("cpu"),)
    if not labels[0].isdigit() or not (sources := find_sources(folder, Cpufreq.FILES, labels)):
        return None
    limits = read_sources(find_sources(folder, Cpufreq.FIXED_FILES, labels))
    governors = [(*labels, each) for each in read_label(f"{folder}/scaling_available_governors").split()]

    def read() -> list[Sample]:
        if not (samples := read_sources(sources)):  # it is offline
            return []
        if current := read_line(f"{folder}/scaling_governor"):
            samples += [(Cpufreq.GOVERNOR, governor, governor[1] == current) for governor in governors]
        return samples + limits

    return read


def study_thermal(folder: str, name: str) -> Reader | None:
    kind = name.rstrip("0123456789")
    if kind not in _THERMAL:
        return None
    sources = find_sources(folder, _THERMAL[kind], (read_label(f"{folder}/type"), name.removeprefix(kind)))
    return _unless_asleep(folder, partial(read_sources, sources, signed=True))


def study_memory_controller(folder: str, name: str) -> Reader | None:
    if not re.fullmatch("mc[0-9]+", name):
        return None
    return partial(read_sources, [*find_sources(folder, Edac.FILES, (name[2:],)), *_memory_rows(folder, name[2:])])


def _memory_rows(folder: str, controller: str) -> Iterator[Source]:
    for kind, metric in Edac.ROWS.items():
        yield metric, (controller, "unknown"), f"{folder}/{kind}_noinfo_count", 1
    for row in (name[5:] for name in list_folder(folder) if name.startswith("csrow")):
        place = f"{folder}/csrow{row}"
        for match in filter(None, (re.fullmatch("(?:ch([0-9]+)_)?(ce|ue)_count", file) for file in list_folder(place))):
            path, (channel, kind) = f"{place}/{match[0]}", match.groups()
            if channel is None:
                yield Edac.ROWS[kind], (controller, row), path, 1
            else:  # node_exporter writes `mc#0csrow#1channel#0` as `mc0_csrow1_channel0`
                label = re.sub("(?=csrow|channel)", "_", read_label(f"{place}/ch{channel}_dimm_label").replace("#", ""))
                yield Edac.CHANNELS[kind], (channel, controller, row, label or "unknown"), path, 1


def study_power_supply(folder: str, name: str, ignored: Pattern) -> Reader | None:
    if ignored and ignored.search(name):
        return None
    present = set(list_folder(folder))
    sources = [
        (PowerSupply.FIELD[_SUPPLY_NAMES.get(file, file) + "_celsius" * file.startswith("temp")], (name,), path, unit)
        for unit, files in _SUPPLY_UNITS.items()
        for file in files.split()
        if file in present and (path := f"{folder}/{file}")
    ]
    texts = [label for label in PowerSupply.INFO.labels if label in present]

    def read() -> list[Sample]:
        labels = {"power_supply": name} | {file: text for file in texts if (text := read_label(f"{folder}/{file}"))}
        return [info_sample(PowerSupply.INFO, labels), *read_sources(sources, signed=True)]

    return _unless_asleep(folder, read)


def study_watchdog(folder: str, name: str) -> Reader | None:
    """Its files in /sys are harmless. Opening the one in /dev would start it."""
    sources = find_sources(folder, Watchdog.FILES, (name,))
    paths = [os.access(path := f"{folder}/{file}", os.R_OK) and path for file in Watchdog.INFO.labels[1:]]

    def read() -> list[Sample]:
        labels = (name, *(read_label(path) if path else "" for path in paths))
        return [(Watchdog.INFO, labels, 1), *read_sources(sources)]

    return _unless_asleep(folder, read)
