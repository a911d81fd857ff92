"""Space and inodes of each mounted filesystem."""

import os
import re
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

    def __call__(self) -> Result:
        if not has_proc(self._proc):
            return Result(failures=[Failure(Cause.ABSENT, "/proc")])
        mounts = self._mounts()
        paths: dict[str, list[str]] = {}
        for mount in mounts:
            paths.setdefault(mount.device_number, []).append(self._root + mount.point)
        answers = self._probe(paths)
        samples: list[Sample] = []
        failures = []
        for mount in mounts:
            labels, answer = (mount.device, mount.fstype, mount.point), answers.get(self._root + mount.point)
            values: dict[Metric, float] = {m.READ_ONLY: mount.read_only, m.ERROR: 1}
            if answer is None or isinstance(answer, OSError):
                failures.append(Failure(Cause.LEFT_OUT, mount.point, str(answer.strerror if answer else "no answer")))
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

    def _wanted(self, mount: Mount) -> bool:
        filters = ((self._exclude_points, mount.point), (self._exclude_types, mount.fstype))
        return not any(pattern and pattern.search(text) for pattern, text in filters)
