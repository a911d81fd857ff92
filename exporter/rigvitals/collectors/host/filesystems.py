"""Space and inodes of each mounted filesystem."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Incomplete
from rigvitals.metrics.model import Gauge, Sample
from rigvitals.system.files import raise_if_ours, read_text
from rigvitals.system.statfs import Prober

_MOUNT = ("device", "fstype", "mountpoint")
SIZE = Gauge("node_filesystem_size_bytes", "The filesystem's size.", _MOUNT)
FREE = Gauge("node_filesystem_free_bytes", "Free space, with what is reserved for root.", _MOUNT)
AVAILABLE = Gauge("node_filesystem_avail_bytes", "Space that other users than root can fill.", _MOUNT)
FILES = Gauge("node_filesystem_files", "Inodes.", _MOUNT)
FILES_FREE = Gauge("node_filesystem_files_free", "Free inodes.", _MOUNT)
READ_ONLY = Gauge("node_filesystem_readonly", "1 if it is mounted read-only.", _MOUNT)
ERROR = Gauge("node_filesystem_device_error", "1 if it failed to give its size, or to answer.", _MOUNT)

_ESCAPE = re.compile(r"\\(040|011|012|134)")


class Mount(NamedTuple):
    device: str
    fstype: str
    point: str
    read_only: bool
    device_number: str


def parse_mountinfo(text: str) -> list[Mount]:
    """Of several mounts on one path only the last, which hides the others."""
    mounts = {}
    for line in text.split("\n"):
        head, _, tail = line.partition(" - ")
        left, right = head.split(" "), tail.split(" ")
        if len(left) >= 6 and len(right) >= 3:
            point = _unescape(left[4])
            read_only = "ro" in (left[5][:2], right[2][:2])
            mounts[point] = Mount(_unescape(right[1]), right[0], point, read_only, left[2])
    return list(mounts.values())


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 8)), text)


class FilesystemCollector:
    def __init__(
        self,
        proc: Path,
        root: Path,
        exclude_points: re.Pattern[str] | None,
        exclude_types: re.Pattern[str] | None,
        wait_s: float,
    ) -> None:
        self._proc = proc
        self._root = os.path.abspath(root).rstrip("/")
        self._exclude_points = exclude_points
        self._exclude_types = exclude_types
        self._probe = Prober(wait_s)
        self._listed: tuple[str, list[Mount]] = ("", [])

    def __call__(self) -> Iterator[Sample]:
        mounts = self._mounts()
        paths: dict[str, list[str]] = {}
        for mount in mounts:
            paths.setdefault(mount.device_number, []).append(self._root + mount.point)
        answers = self._probe(paths)
        troubles = []
        for mount in mounts:
            labels, answer = mount[:3], answers.get(self._root + mount.point)
            yield READ_ONLY, labels, mount.read_only
            yield ERROR, labels, answer is None or isinstance(answer, OSError)
            if answer is None or isinstance(answer, OSError):
                troubles.append(f"{mount.point}: {answer.strerror if answer else 'no answer'}")
                continue
            yield SIZE, labels, answer.f_blocks * answer.f_frsize
            yield FREE, labels, answer.f_bfree * answer.f_frsize
            yield AVAILABLE, labels, answer.f_bavail * answer.f_frsize
            yield FILES, labels, answer.f_files
            yield FILES_FREE, labels, answer.f_ffree
        if troubles:
            raise Incomplete(*troubles)

    def _mounts(self) -> list[Mount]:
        try:
            text, prefix = read_text(self._proc / "1/mountinfo"), ""
        except OSError as error:  # hidepid hides process 1; in our own list, the host's mounts lie under the root
            raise_if_ours(error)
            text, prefix = read_text(self._proc / "self/mountinfo"), self._root
        if text != self._listed[0]:
            mounts = (
                mount._replace(point=mount.point[len(prefix) :] or "/")
                for mount in parse_mountinfo(text)
                if f"{mount.point}/".startswith(f"{prefix}/")
            )
            self._listed = (text, [mount for mount in mounts if self._wanted(mount)])
        return self._listed[1]

    def _wanted(self, mount: Mount) -> bool:
        filters = ((self._exclude_points, mount.point), (self._exclude_types, mount.fstype))
        return not any(pattern and pattern.search(text) for pattern, text in filters)
