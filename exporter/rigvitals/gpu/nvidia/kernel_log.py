"""XID errors from the kernel log, which has some that the driver's event stream lacks."""

import os
import re
import time
from collections import deque
from pathlib import Path

from rigvitals.gpu.nvidia.protocol import Xid

_LINE = re.compile(rb"NVRM: Xid \((?:PCI:)?([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})[^)\n]{0,40}\): (\d{1,4})\b")
_MOST_READS_A_ROUND = 4096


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
        xids = []
        for _ in range(_MOST_READS_A_ROUND):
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
        return xids


class Pairing:
    """Lets an XID that comes both ways count once, whichever way is first."""

    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._unpaired: dict[tuple[str, int, bool], deque[float]] = {}

    def is_new(self, uuid: str, code: int, from_log: bool, now: float) -> bool:
        twins = self._unpaired.get((uuid, code, not from_log), deque())
        while twins:
            if now - twins.popleft() <= self._window_s:
                return False
        self._unpaired.setdefault((uuid, code, from_log), deque(maxlen=10_000)).append(now)
        return True
