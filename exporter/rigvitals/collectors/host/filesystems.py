"""Space and inodes of each mounted filesystem."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog.node import Filesystem as m
from rigvitals.metrics.model import Metric, Sample
from rigvitals.system.files import raise_if_ours, read_text
from rigvitals.system.host import has_proc
from rigvitals.system.statfs import Prober

_ESCAPE = re.compile(r"\\(040|011|012|134)")


class Mount(NamedTuple):
    device: str
    fstype: str
    point: str
    read_only: bool
    device_number: str
    id: str
    parent_id: str


def parse_mountinfo(text: str) -> list[Mount]:
    """Of several mounts on one path only the last, which hides the others."""
    return list({mount.point: mount for mount in _parse_lines(text)}.values())


def _parse_lines(text: str) -> Iterator[Mount]:
    for line in text.split("\n"):
        head, _, tail = line.partition(" - ")
        left, right = head.split(" "), tail.split(" ")
        if len(left) >= 6 and len(right) >= 3:
            read_only = "ro" in (left[5][:2], right[2][:2])
            yield Mount(_unescape(right[1]), right[0], _unescape(left[4]), read_only, left[2], left[0], left[1])


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 8)), text)


class MountTree:
    """Tells which filesystem a path leads to, without touching any. `st_dev` would not do: Btrfs has its own."""

    def __init__(self, text: str) -> None:
        self.text = text
        mounts = list(_parse_lines(text))
        ids = {mount.id for mount in mounts}
        self._mounts = {
            (mount.parent_id if mount.parent_id in ids and mount.parent_id != mount.id else None, mount.point): mount
            for mount in mounts
        }

    def device_number(self, path: str) -> str | None:
        found, passed = None, set()
        for end in [1, *(slash.start() for slash in re.finditer("(?<=.)/", path)), len(path)]:
            while (above := self._mounts.get((found and found.id, path[:end]))) and above not in passed:
                passed.add(found := above)
        return found and found.device_number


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
        self._root = os.path.realpath(root).rstrip("/")
        self._exclude_points = exclude_points
        self._exclude_types = exclude_types
        self._probe = Prober(wait_s)
        self._listed: tuple[str, list[Mount]] = ("", [])
        self._own = MountTree("")

    def __call__(self) -> Result:
        if not has_proc(self._proc):
            return Result(failures=[Failure(Cause.ABSENT, "/proc")])
        mounts = self._mounts()
        paths: dict[str, list[str]] = {}
        for mount in mounts:
            paths.setdefault(mount.device_number, []).append(self._root + mount.point)
        answers = self._probe(paths)
        own = self._own_mounts()  # after the calls, so that what was unmounted meanwhile shows
        samples: list[Sample] = []
        failures = []
        for mount in mounts:
            labels, answer = (mount.device, mount.fstype, mount.point), answers.get(self._root + mount.point)
            values: dict[Metric, float] = {m.READ_ONLY: mount.read_only, m.ERROR: 1}
            if answer is None or isinstance(answer, OSError):
                failures.append(Failure(Cause.LEFT_OUT, mount.point, str(answer.strerror if answer else "no answer")))
            elif own.device_number(self._root + mount.point) not in (None, mount.device_number):
                failures.append(Failure(Cause.LEFT_OUT, mount.point, "the daemon sees another filesystem at this path"))
            else:
                blocks = {m.SIZE: answer.f_blocks, m.FREE: answer.f_bfree, m.AVAILABLE: answer.f_bavail}
                values |= {metric: count * answer.f_frsize for metric, count in blocks.items()}
                values |= {m.ERROR: 0, m.FILES: answer.f_files, m.FILES_FREE: answer.f_ffree}
            samples += [(metric, labels, value) for metric, value in values.items()]
        return Result(samples, failures)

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

    def _own_mounts(self) -> MountTree:
        """Ours differ from the host's under a unit's private /tmp, and in a container that later mounts miss."""
        try:
            text = read_text(self._proc / "self/mountinfo")
        except FileNotFoundError:  # a /proc in which this process is not
            text = ""
        if text != self._own.text:
            self._own = MountTree(text)
        return self._own

    def _wanted(self, mount: Mount) -> bool:
        filters = ((self._exclude_points, mount.point), (self._exclude_types, mount.fstype))
        return not any(pattern and pattern.search(text) for pattern, text in filters)
