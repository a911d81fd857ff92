"""Keeps open the kernel's files that the daemon reads in every round. Opening one costs more than reading it."""

import errno
import os
import resource
import time
from contextlib import suppress

from rigvitals.system.files import HALF_PAGE_BYTES, read_line, read_text

_MAX_FILES = 128
_SHARE_OF_LIMIT = 8
_PIECE_BYTES, _MAX_BYTES = 16384, 65536
_HELD_FOR_S = 60  # then all are closed, which is how those of ended processes go
_NO_VALUE = "\0"  # for a file that is there and refuses the read, as the speed of a link that is down does


class HeldFiles:
    """Any thread may read, since a descriptor is out of the table while it is in use.

    The file of a process or a device that has gone fails to read, and its path is then opened again.
    """

    def __init__(self) -> None:
        self._room = 0
        self._descriptors: dict[str, int] = {}
        self._until_s = 0.0

    def begin(self) -> None:
        """Until this is called nothing is held, as befits a library in another's program."""
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._room = _MAX_FILES if limit < 0 else min(_MAX_FILES, limit // _SHARE_OF_LIMIT)

    def text(self, path: str) -> str:
        """Return what `read_text` would."""
        if (text := self._read(path)) is not None:
            return text
        if len(text := read_text(path)) < _MAX_BYTES:
            self._hold(path)
        return text

    def line(self, path: str) -> str | None:
        """Return what `read_line` would."""
        if (text := self._read(path, is_short=True)) is not None:
            return None if text == _NO_VALUE else text.strip()
        if (text := read_line(path)) is not None or path.startswith("/sys/"):
            self._hold(path)
        return text

    def let_go(self, prefix: str = "") -> None:
        """Call this when a path may have come to mean another file, as when a device is renamed."""
        for path in list(self._descriptors):
            if path.startswith(prefix) and (descriptor := self._descriptors.pop(path, None)) is not None:
                os.close(descriptor)

    def _read(self, path: str, is_short: bool = False) -> str | None:
        if (now := time.monotonic()) > self._until_s:
            self._until_s = now + _HELD_FOR_S
            self.let_go()
        if (descriptor := self._descriptors.pop(path, None)) is None:
            return None
        try:
            text = _read_from_start(descriptor, is_short)
        except OSError as error:
            if not (is_short and error.errno == errno.EINVAL):
                os.close(descriptor)
                return None
            text = _NO_VALUE
        self._put(path, descriptor)
        return text

    def _hold(self, path: str) -> None:
        if len(self._descriptors) < self._room:
            with suppress(OSError):
                if not os.statvfs(path).f_blocks:  # a copy of /proc on a disk may have its files replaced
                    self._put(path, os.open(path, os.O_RDONLY))

    def _put(self, path: str, descriptor: int) -> None:
        if self._descriptors.setdefault(path, descriptor) != descriptor:
            os.close(descriptor)


def _read_from_start(descriptor: int, is_short: bool) -> str:
    data = piece = os.pread(descriptor, _PIECE_BYTES, 0)
    while piece and not (is_short and len(data) < HALF_PAGE_BYTES):
        data += (piece := os.pread(descriptor, _PIECE_BYTES, len(data)))
        if len(data) > _MAX_BYTES:
            raise OSError(errno.EFBIG, "too large to be worth holding")
    return data.decode("utf-8", "surrogateescape")


held = HeldFiles()
