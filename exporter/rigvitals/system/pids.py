"""What /proc says of one process. It may end at any moment, so every reader may give None."""

import os
import re
import resource
from collections.abc import Callable
from functools import cache, lru_cache
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from rigvitals.system.files import WHOLE, read_line

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_Read = Callable[[str], str | None]
_PAGE_BYTES = resource.getpagesize()
_FORKED_WITHOUT_EXEC = 0x40
_NUMBERS = itemgetter(1, 6, 7, 9, 11, 12, 13, 14, 19, 21)  # counted from the field after the name


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    started_s: float  # after boot. With the pid, this is the process's identity.
    user_s: float
    system_s: float
    children_user_s: float  # of the children that it has waited for
    children_system_s: float
    minor_faults: int
    major_faults: int
    resident_bytes: int
    stack: str  # where it begins, which only forks of one program have in common; empty if that is hidden
    is_fork: bool = False  # it has not called exec, so it may share its parent's pages


@lru_cache(64)  # the line of a process that sleeps stays the same
def parse_stat(line: str) -> Stat | None:
    """The name is any 15 bytes, brackets and spaces included."""
    head, _, tail = line.rpartition(")")
    fields = tail.split(None, 26)
    try:
        numbers = tuple(map(int, _NUMBERS(fields)))
    except (ValueError, IndexError):
        return None
    if min(numbers) < 0 or max(numbers) >> 64:
        return None
    parent, flags, minor_faults, major_faults, user, system, child_user, child_system, started, pages = numbers
    return Stat(  # by position, which takes half the time
        head.partition("(")[2],
        fields[0],
        parent,
        started / TICKS_PER_S,
        user / TICKS_PER_S,
        system / TICKS_PER_S,
        child_user / TICKS_PER_S,
        child_system / TICKS_PER_S,
        minor_faults,
        major_faults,
        pages * _PAGE_BYTES,
        "".join(fields[25:26]).lstrip("0"),
        bool(flags & _FORKED_WITHOUT_EXEC),
    )


def read_stat(proc: Path | str, pid: int | str, read: _Read = read_line) -> Stat | None:
    return parse_stat(read(f"{proc}/{pid}/stat") or "")


def read_amounts(proc: Path | str, pid: int | str, file: str, *names: str, read: _Read = read_line) -> dict[str, int]:
    """Some numbers of `status`, `io` or `smaps_rollup`, with kB as bytes."""
    found = _amounts(names).findall("\n" + (read(f"{proc}/{pid}/{file}") or ""))
    return {name: int(value) * (1024 if kb else 1) for name, value, kb in found}


@cache
def _amounts(names: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(rf"\n({'|'.join(names)}):[ \t]*{WHOLE}( kB)?$", re.MULTILINE)
