"""Single readings of the whole system, such as its load, paging, pressure, energy and name."""

import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from rigvitals.collectors import Result, needs
from rigvitals.collectors.host.patterns import Pattern
from rigvitals.failures import Cause, Failure, Malformed
from rigvitals.metrics.catalog.node import (
    Entropy,
    Filefd,
    HungTasks,
    Load,
    Pressure,
    Rapl,
    Schedstat,
    Stat,
    Uname,
    Vmstat,
)
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system import portable
from rigvitals.system.files import WHOLE, is_whole, list_folder, read_int, read_line, whole_numbers
from rigvitals.system.held_files import held
from rigvitals.system.host import KillsReading, has_proc, parse_oom_kills, parse_pressure
from rigvitals.system.rapl import read_zones

_SCHEDSTAT_LINE = rf"\ncpu{WHOLE}(?: [0-9]+){{6}} {WHOLE} {WHOLE} {WHOLE}"
_LOADS = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?)(?:\s+|$)" * len(Load.AVERAGES))


def collect_stat(proc: Path) -> Iterator[Sample]:
    for line in held.text(f"{proc}/stat").split("\n") if has_proc(proc) else [f"btime {portable.boot_time():.0f}"]:
        key, _, rest = line.partition(" ")
        if key in Stat.TOTALS:
            yield Stat.TOTALS[key], (), whole_numbers(rest.split(None, 1)[:1], "stat")[0]


def collect_load(proc: Path) -> Iterator[Sample]:
    text = held.text(f"{proc}/loadavg") if has_proc(proc) else "{:f} {:f} {:f}".format(*os.getloadavg())
    if not (loads := _LOADS.match(text)):
        raise Malformed("loadavg")
    for metric, value in zip(Load.AVERAGES, loads.groups(), strict=True):
        yield metric, (), float(value)


def collect_vmstat(proc: Path, wanted: Pattern) -> Result:
    text = held.text(f"{proc}/vmstat") if has_proc(proc) else ""
    words = text.split()
    values, fields = words[1::2], _vmstat_fields(" ".join(words[:-1:2]), wanted)
    samples = [(metric, (), int(values[at])) for at, metric in fields if is_whole(values[at])]
    reading = None if (kills := parse_oom_kills(text)) is None else KillsReading(time.monotonic(), kills)
    return Result(samples, [] if samples else [Failure(Cause.ABSENT, "/proc")], reading)


@lru_cache(2)
def _vmstat_fields(names: str, wanted: Pattern) -> list[tuple[int, Metric]]:
    return [(at, Vmstat.FIELD[name]) for at, name in enumerate(names.split()) if not wanted or wanted.search(name)]


def collect_schedstat(proc: Path) -> Iterator[Sample]:
    text = read_line(path) if os.access(path := f"{proc}/schedstat", os.F_OK) else None
    for cpu, running_ns, waiting_ns, slices in re.findall(_SCHEDSTAT_LINE, text) if text else ():
        labels = (cpu,)
        yield Schedstat.RUNNING, labels, int(running_ns) / 1e9
        yield Schedstat.WAITING, labels, int(waiting_ns) / 1e9
        yield Schedstat.SLICES, labels, int(slices)


def collect_entropy(proc: Path) -> Iterator[Sample]:
    for metric, file in ((Entropy.AVAILABLE, "entropy_avail"), (Entropy.SIZE, "poolsize")):
        if (bits := read_int(f"{proc}/sys/kernel/random/{file}")) is not None:
            yield metric, (), bits


def collect_hung_tasks(proc: Path) -> Iterator[Sample]:
    if (count := read_int(f"{proc}/sys/kernel/hung_task_detect_count")) is not None:  # since Linux 6.13
        yield HungTasks.FOUND, (), count


@needs("pressure figures (they need Linux 4.20 and psi=1)")
def collect_pressure(proc: Path) -> Iterator[Sample]:
    for resource, metrics in Pressure.STALLS.items():
        for extent, seconds in parse_pressure(held.line(f"{proc}/pressure/{resource}") or "").items():
            if extent in metrics:
                yield metrics[extent], (), seconds


@needs("sys/fs/file-nr in procfs")
def collect_filefd(proc: Path) -> Iterator[Sample]:
    if line := held.line(f"{proc}/sys/fs/file-nr"):
        allocated, _, maximum = whole_numbers(line.split(), "sys/fs/file-nr", at_least=3)[:3]
        yield Filefd.ALLOCATED, (), allocated
        yield Filefd.MAXIMUM, (), maximum


class RaplCollector:
    """The kernel's counters wrap every few minutes under load. These go on rising."""

    def __init__(self, sys: Path) -> None:
        self._sys, self._folder = sys, f"{sys}/class/powercap"
        self._before: dict[str, tuple[float, float, float]] = {}  # when it was read, what it said, and its wraps

    def __call__(self) -> Result:
        if not os.access(self._folder, os.F_OK):
            return Result()
        samples: list[Sample] = []
        for zone in read_zones(self._sys):
            now_s = time.monotonic()
            then_s, before, wrapped = self._before.get(zone.folder, (now_s, 0, 0))
            if zone.joules < before:
                used = zone.joules_since(before, now_s - then_s)
                wrapped = 0 if used is None else wrapped + before + used - zone.joules
            self._before[zone.folder] = now_s, zone.joules, wrapped
            samples.append((Rapl.ENERGY[zone.name], (str(zone.number), zone.folder), wrapped + zone.joules))
        if not samples and any("rapl:" in name for name in list_folder(self._folder)):
            return Result(failures=[Failure(Cause.ABSENT, "RAPL counter can be read (they need root)")])
        return Result(samples)


def host_name(root: Path) -> str:
    """In a container, both uname and a mounted /proc give the container's name. The host's is in its root."""
    lines = (read_line(root / "etc/hostname") or "").split("\n") if str(root) != "/" else []
    return next((line for line in lines if line and line[0] != "#"), os.environ.get("NODE_NAME") or os.uname().nodename)


def collect_uname(proc: Path, root: Path) -> Iterator[Sample]:
    system = os.uname()
    domain = held.line(f"{proc}/sys/kernel/domainname") or "(none)"
    yield Uname.INFO, (domain, system.machine, host_name(root), system.release, system.sysname, system.version), 1
