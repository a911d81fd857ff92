"""XID errors from the kernel log, which has some that the driver's event stream lacks."""

import os
import re
import time
from pathlib import Path

from rigvitals.gpu.reading import Xid

_LINE = re.compile(rb"NVRM: Xid \((?:PCI:)?([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})[^)\n]{0,40}\): (\d{1,4})\b")
_MAX_READS_A_ROUND = 4096


def pci_address(text: str) -> str:
    """Domain, bus and device alike from NVML's `00000000:3B:00.0` and the kernel's `0000:3b:00`."""
    return text.lower().partition(".")[0].lstrip("0")


def parse_xids(data: bytes, unix_time: float) -> list[Xid]:
    return [Xid(pci_address(address.decode()), int(code), unix_time) for address, code in _LINE.findall(data)]


class KernelLog:
    """Follows /dev/kmsg, or a log file, from the moment of the first read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None
        self._rest = b""
        self.behind = False  # the last read stopped at its limit

    def read(self) -> list[Xid]:
        if self._descriptor is None:
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            os.lseek(self._descriptor, 0, os.SEEK_END)
        xids = self._drain(self._descriptor)
        opened, named = os.fstat(self._descriptor), os.stat(self.path)
        if self.path.is_file() and (
            opened.st_ino != named.st_ino or named.st_size < os.lseek(self._descriptor, 0, os.SEEK_CUR)
        ):  # rotated
            self.close()
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        return xids

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._rest = None, b""

    def _drain(self, descriptor: int) -> list[Xid]:
        xids, self.behind = [], False
        for _ in range(_MAX_READS_A_ROUND):
            try:
                data = os.read(descriptor, 8192)
            except BrokenPipeError:  # the ring has overwritten what we had not read; carry on after it
                continue
            except BlockingIOError:
                break
            if not data:
                break
            lines, _, self._rest = (self._rest[-8192:] + data).rpartition(b"\n")
            xids += parse_xids(lines, time.time())
        else:
            self.behind = True
        return xids


class Pairing:
    """Lets an XID that comes both ways count once, whichever way is first."""

    def __init__(self) -> None:
        self._unpaired: dict[tuple[str, int], tuple[int, float]] = {}  # the driver's lead over the log, and its time

    def count_new(self, uuid: str, code: int, repeats: int, from_log: bool, now: float) -> int:
        """Return how many of these have not come the other way already."""
        lead = self._unpaired.get((uuid, code), (0, now))[0]
        self._unpaired[uuid, code] = (lead - repeats if from_log else lead + repeats, now)
        return max(0, repeats - max(0, lead if from_log else -lead))

    def forget_before(self, time_s: float) -> None:
        """What has found no twin by now has none."""
        self._unpaired = {xid: (lead, when) for xid, (lead, when) in self._unpaired.items() if lead and when >= time_s}
