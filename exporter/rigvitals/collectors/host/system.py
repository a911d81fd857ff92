"""Single readings of the whole system: load, file descriptors, identity and time."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import Unavailable
from rigvitals.metrics.model import Gauge, Sample
from rigvitals.system.files import malformed, read_line, read_text, whole_numbers

LOAD = tuple(Gauge(f"node_load{n}", f"Load average over {n} min.") for n in (1, 5, 15))
FILES_ALLOCATED = Gauge("node_filefd_allocated", "File handles in use.")
FILES_MAXIMUM = Gauge("node_filefd_maximum", "The most file handles that the kernel will allocate.")
UNAME = Gauge(
    "node_uname_info",
    "The system's names, as labels.",
    ("domainname", "machine", "nodename", "release", "sysname", "version"),
)
TIME = Gauge("node_time_seconds", "The system's Unix time at the last round, up to an interval ago.")
ZONE = Gauge("node_time_zone_offset_seconds", "How far local time is ahead of UTC.", ("time_zone",))

_LOADS = re.compile(r"([0-9]{1,20}(?:\.[0-9]+)?)(?:\s+|$)" * len(LOAD))


def collect_load(proc: Path) -> Iterator[Sample]:
    if not (loads := _LOADS.match(read_text(proc / "loadavg"))):
        raise malformed("loadavg")
    for metric, value in zip(LOAD, loads.groups(), strict=True):
        yield metric, (), float(value)


def collect_filefd(proc: Path) -> Iterator[Sample]:
    line = read_line(proc / "sys/fs/file-nr")
    if not line:
        raise Unavailable(f"cannot read {proc}/sys/fs/file-nr")
    allocated, _, maximum = whole_numbers(line.split(), "sys/fs/file-nr", at_least=3)[:3]
    yield FILES_ALLOCATED, (), allocated
    yield FILES_MAXIMUM, (), maximum


def host_name(root: Path) -> str:
    """In a container, both uname and a mounted /proc give the container's name. The host's is in its root."""
    lines = (read_line(root / "etc/hostname") or "").split("\n") if root != Path("/") else []
    return next((line for line in lines if line and line[0] != "#"), os.uname().nodename)


def collect_uname(proc: Path, root: Path) -> Iterator[Sample]:
    system = os.uname()
    domain = read_line(proc / "sys/kernel/domainname") or "(none)"
    yield UNAME, (domain, system.machine, host_name(root), system.release, system.sysname, system.version), 1


def collect_time() -> Iterator[Sample]:
    local = time.localtime()
    yield TIME, (), time.time()
    yield ZONE, (local.tm_zone,), local.tm_gmtoff
