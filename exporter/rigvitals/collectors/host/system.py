"""Single readings of the whole system, such as its load, paging, pressure, energy, identity and time."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import needs
from rigvitals.failures import Malformed
from rigvitals.metrics.catalog.node import Filefd, Load, Pressure, Rapl, Stat, Time, Uname, Vmstat
from rigvitals.metrics.model import Sample
from rigvitals.system import portable
from rigvitals.system.files import read_line, read_text, whole_numbers
from rigvitals.system.host import has_proc, parse_pressure, parse_vmstat
from rigvitals.system.rapl import read_zones

_LOADS = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?)(?:\s+|$)" * len(Load.AVERAGES))


def collect_stat(proc: Path) -> Iterator[Sample]:
    for line in read_text(proc / "stat").split("\n") if has_proc(proc) else [f"btime {portable.boot_time():.0f}"]:
        key, _, rest = line.partition(" ")
        if key in Stat.TOTALS:
            yield Stat.TOTALS[key], (), whole_numbers(rest.split(None, 1)[:1], "stat")[0]


def collect_load(proc: Path) -> Iterator[Sample]:
    text = read_text(proc / "loadavg") if has_proc(proc) else "{:f} {:f} {:f}".format(*os.getloadavg())
    if not (loads := _LOADS.match(text)):
        raise Malformed("loadavg")
    for metric, value in zip(Load.AVERAGES, loads.groups(), strict=True):
        yield metric, (), float(value)


@needs("/proc")
def collect_vmstat(proc: Path) -> Iterator[Sample]:
    for name, value in parse_vmstat(read_text(proc / "vmstat") if has_proc(proc) else "").items():
        yield Vmstat.FIELD[name], (), value


@needs("pressure figures (they need Linux 4.20 and psi=1)")
def collect_pressure(proc: Path) -> Iterator[Sample]:
    for resource, metrics in Pressure.STALLS.items():
        for extent, seconds in parse_pressure(read_line(f"{proc}/pressure/{resource}") or "").items():
            if extent in metrics:
                yield metrics[extent], (), seconds


@needs("sys/fs/file-nr in procfs")
def collect_filefd(proc: Path) -> Iterator[Sample]:
    if line := read_line(proc / "sys/fs/file-nr"):
        allocated, _, maximum = whole_numbers(line.split(), "sys/fs/file-nr", at_least=3)[:3]
        yield Filefd.ALLOCATED, (), allocated
        yield Filefd.MAXIMUM, (), maximum


@needs("RAPL counter can be read (where they exist, they need root)")
def collect_rapl(sys: Path) -> Iterator[Sample]:
    for zone in read_zones(sys):
        yield Rapl.ENERGY[zone.name], (str(zone.number), zone.folder), zone.joules


def host_name(root: Path) -> str:
    """In a container, both uname and a mounted /proc give the container's name. The host's is in its root."""
    lines = (read_line(root / "etc/hostname") or "").split("\n") if root != Path("/") else []
    return next((line for line in lines if line and line[0] != "#"), os.environ.get("NODE_NAME") or os.uname().nodename)


def collect_uname(proc: Path, root: Path) -> Iterator[Sample]:
    system = os.uname()
    domain = read_line(proc / "sys/kernel/domainname") or "(none)"
    yield Uname.INFO, (domain, system.machine, host_name(root), system.release, system.sysname, system.version), 1


def collect_time() -> Iterator[Sample]:
    local = time.localtime()
    yield Time.NOW, (), time.time()
    yield Time.ZONE, (local.tm_zone,), local.tm_gmtoff
