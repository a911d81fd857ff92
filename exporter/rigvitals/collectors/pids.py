"""What /proc says of one process. It may end at any moment, so every reader may give None."""

import os
import re
import resource
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors.files import read_line

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_PAGE_BYTES = resource.getpagesize()
_AMOUNT = re.compile(r"^(\w+):\s*(\d+)( kB)?$", re.MULTILINE)


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    started_s: float  # after boot. With the pid, this is the process's identity.
    user_s: float
    system_s: float
    children_s: float  # CPU time of the children that it has waited for
    minor_faults: int
    major_faults: int
    resident_bytes: int


def parse_stat(line: str) -> Stat | None:
    """The name is any 15 bytes, brackets and spaces included."""
    head, _, tail = line.rpartition(")")
    fields = tail.split()
    try:
        user, system, child_user, child_system = (int(field) / TICKS_PER_S for field in fields[11:15])
        return Stat(
            name=head.partition("(")[2],
            state=fields[0],
            parent=int(fields[1]),
            started_s=int(fields[19]) / TICKS_PER_S,
            user_s=user,
            system_s=system,
            children_s=child_user + child_system,
            minor_faults=int(fields[7]),
            major_faults=int(fields[9]),
            resident_bytes=int(fields[21]) * _PAGE_BYTES,
        )
    except (ValueError, IndexError, OverflowError):
        return None


def read_stat(proc: Path | str, pid: int | str) -> Stat | None:
    return parse_stat(read_line(f"{proc}/{pid}/stat") or "")


def read_amounts(proc: Path | str, pid: int | str, file: str) -> dict[str, int]:
    """The numbers of `status`, `io` or `smaps_rollup`, with kB as bytes."""
    found = _AMOUNT.findall(read_line(f"{proc}/{pid}/{file}") or "")
    return {name: int(value) * (1024 if kb else 1) for name, value, kb in found}
