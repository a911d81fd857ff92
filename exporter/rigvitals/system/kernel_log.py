"""The kernel's own messages, from /dev/kmsg or from a log file."""

import os
import re
from pathlib import Path
from typing import NamedTuple

DEFAULT_PATH = Path("/dev/kmsg")
_HEADER = re.compile(r"([0-9]{1,10}),([0-9]{1,20}),([0-9]{1,20}),[^;]*;")
# A syslog line's time and host, which have colons only before digits; or dmesg's time.
_SYSLOG_HEAD = re.compile(r"(?:(?:[^:]|:[0-9])*? kernel: )?(?:\[ *[0-9.]+\] )?")
_KERNEL_PRIORITIES = 8  # programs can write to the log too, but never with the kernel's facility
_RECORD_BYTES = 8192
_MAX_READS_A_ROUND = 4096


class Record(NamedTuple):
    text: str  # only its start is surely the kernel's: it may go on to quote a program's name, or a file's
    sequence: int | None = None  # within this boot; a line of a syslog file has none
    uptime_s: float | None = None
    is_old: bool = False  # it was logged before we began to read


class KernelLog:
    """Reads from the start of this boot. A syslog file holds earlier boots too, so there only new lines count."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.behind = False  # the last read stopped at its limit
        self._descriptor: int | None = None
        self._rest = b""
        self._has_caught_up = False

    def read(self) -> list[Record]:
        if self._descriptor is None:
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            if self.path.is_file() and not _HEADER.match(os.pread(self._descriptor, 80, 0).decode(errors="replace")):
                os.lseek(self._descriptor, 0, os.SEEK_END)
        records = self._drain(self._descriptor)
        self._has_caught_up |= not self.behind
        if self.path != DEFAULT_PATH and self._was_rotated(self._descriptor):
            self.close()
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        return records

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._rest = None, b""

    def _was_rotated(self, descriptor: int) -> bool:
        try:
            opened, named = os.fstat(descriptor), os.stat(self.path)
        except FileNotFoundError:  # the new file is still to come
            return False
        return self.path.is_file() and (
            opened.st_ino != named.st_ino or named.st_size < os.lseek(descriptor, 0, os.SEEK_CUR)
        )

    def _drain(self, descriptor: int) -> list[Record]:
        records: list[Record] = []
        self.behind = False
        for _ in range(_MAX_READS_A_ROUND):
            try:
                data = os.read(descriptor, _RECORD_BYTES)
            except BrokenPipeError:  # the ring has overwritten what we had not read; carry on after it
                continue
            except BlockingIOError:
                break
            if not data:
                break
            lines, _, self._rest = (self._rest[-_RECORD_BYTES:] + data).rpartition(b"\n")
            parsed = (
                parse_record(line, not self._has_caught_up) for line in lines.decode(errors="replace").split("\n")
            )
            records += filter(None, parsed)
        else:
            self.behind = True
        return records


def parse_record(line: str, is_old: bool = False) -> Record | None:
    """Return None for a program's message, and for the lines of keys and values that may follow a record."""
    if not (header := _HEADER.match(line)):
        return Record(_SYSLOG_HEAD.sub("", line, 1)) if line[:1].strip() else None
    priority, sequence, microseconds = map(int, header.groups())
    return Record(line[header.end() :], sequence, microseconds / 1e6, is_old) if priority < _KERNEL_PRIORITIES else None
