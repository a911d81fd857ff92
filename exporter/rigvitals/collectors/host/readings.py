"""The parts of the host's reading as samples: CPU time, memory, disks and network. They also feed the analysis."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from rigvitals.collectors import Result
from rigvitals.collectors.host.cadence import DETAILS_S, LAYOUT_S, SETTINGS_S, Kept
from rigvitals.collectors.host.storage import describe_disk
from rigvitals.collectors.host.sysfs import Source, read_sources
from rigvitals.metrics.catalog.node import Cpu, Disks, Meminfo, Netdev
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.files import is_whole, list_folder, read_line
from rigvitals.system.host import CPU_MODES, HostSampler, IoReading

_CPU_METRICS = [*[Cpu.SECONDS] * len(CPU_MODES), Cpu.GUEST, Cpu.GUEST]


@lru_cache(8192)  # the encoder compares the same tuples at once
def _cpu_labels(cpu: str) -> list[tuple[str, str]]:
    return [(cpu, mode) for mode in (*CPU_MODES, "user", "nice")]


class CpuCollector:
    def __init__(self, sampler: HostSampler, sys: Path) -> None:
        self._sampler, self._folder = sampler, f"{sys}/devices/system/cpu"
        self._layout: Kept[tuple[list[Source], list[Sample]]] = Kept(LAYOUT_S)
        self._details: Kept[list[Sample]] = Kept(DETAILS_S)

    def __call__(self) -> Result:
        reading = self._sampler.cpu()
        samples: list[Sample] = []
        for cpu, seconds in reading.seconds.items():
            samples += zip(_CPU_METRICS, _cpu_labels(cpu), seconds, strict=False)
        samples += self._details.get(lambda: self._read_details(list(reading.seconds)))
        return Result(samples, reading=reading)

    def _read_details(self, online: list[str]) -> list[Sample]:
        throttles, isolated = self._layout.get(lambda: (_throttles(self._folder, online), self._isolated()), online)
        return read_sources(throttles) + isolated

    def _isolated(self) -> list[Sample]:
        spans = re.findall(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", read_line(f"{self._folder}/isolated") or "")
        return [
            (Cpu.ISOLATED, (str(n),), 1) for first, last in spans for n in range(int(first), int(last or first) + 1)
        ]


def _throttles(folder: str, cpus: Iterable[str]) -> list[Source]:
    """Every thread of a core, and every core of a package, shows the same count, so one of them is read."""
    paths: dict[tuple[Metric, tuple[str, ...]], str] = {}
    for place in (f"{folder}/cpu{cpu}" for cpu in cpus if is_whole(cpu)):
        if not (files := list_folder(f"{place}/thermal_throttle")):
            continue
        core, package = read_line(f"{place}/topology/core_id"), read_line(f"{place}/topology/physical_package_id")
        if core and package and (file := "core_throttle_count") in files:
            paths.setdefault((Cpu.CORE_THROTTLES, (core, package)), f"{place}/thermal_throttle/{file}")
        if package and (file := "package_throttle_count") in files:
            paths.setdefault((Cpu.PACKAGE_THROTTLES, (package,)), f"{place}/thermal_throttle/{file}")
    return [(metric, labels, path, 1) for (metric, labels), path in paths.items()]


def collect_meminfo(sampler: HostSampler) -> Result:
    reading = sampler.memory()
    metrics = _meminfo_metrics(tuple(reading.fields))
    return Result([(m, (), value) for m, value in zip(metrics, reading.fields.values(), strict=True)], reading=reading)


@lru_cache(1)
def _meminfo_metrics(names: tuple[str, ...]) -> list[Metric]:
    return [Meminfo.FIELD[name] for name in names]


class DiskCollector:
    def __init__(self, sampler: HostSampler, sys: Path, udev: Path) -> None:
        self._sampler, self._sys, self._udev = sampler, sys, udev
        self._details: Kept[list[Sample]] = Kept(SETTINGS_S)

    def __call__(self) -> Result:
        reading = self._sampler.disks()
        details = self._details.get(lambda: list(self._describe(reading.numbers)), reading.numbers)
        return Result(_by_device(reading, Disks.COLUMNS) + details, reading=reading)

    def _describe(self, disks: Mapping[str, tuple[str, str]]) -> Iterator[Sample]:
        for name, numbers in disks.items():
            yield from describe_disk(self._sys, self._udev, name, *numbers)


class TrafficCollector:
    def __init__(self, sampler: HostSampler, sys: Path) -> None:
        self._sampler, self._folder = sampler, f"{sys}/class/net"
        self._unhandled: Kept[list[Sample]] = Kept(DETAILS_S)

    def __call__(self) -> Result:
        reading = self._sampler.network()
        unhandled = self._unhandled.get(lambda: self._read_unhandled(reading.devices), list(reading.devices))
        return Result(_by_device(reading, Netdev.COLUMNS) + unhandled, reading=reading)

    def _read_unhandled(self, names: Iterable[str]) -> list[Sample]:
        """/proc/net/dev has no column for it."""
        file = "statistics/rx_nohandler"
        return read_sources((Netdev.UNHANDLED, (n,), f"{self._folder}/{n}/{file}", 1) for n in names if "\0" not in n)


def _by_device(reading: IoReading, columns: Sequence[tuple[Metric, float]]) -> list[Sample]:
    return [
        (metric, labels, value * unit)
        for labels, device in zip(zip(reading.devices), reading.devices.values(), strict=True)
        for (metric, unit), value in zip(columns, device.columns, strict=False)
        if value is not None
    ]
