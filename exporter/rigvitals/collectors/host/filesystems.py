"""Space and inodes of each mounted filesystem."""

import math
import os
import re
import select
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.host.cadence import Kept
from rigvitals.collectors.host.patterns import Filter
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog.node import Filesystem as m
from rigvitals.metrics.model import Sample
from rigvitals.system.files import raise_if_ours, read_text
from rigvitals.system.held_files import held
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


class Listing(NamedTuple):
    """All that follows from the host's list of mounts."""

    text: str
    mounts: list[tuple[Mount, str, tuple[str, ...]]]  # each with the daemon's path to it, and its labels
    paths_by_device: dict[str, list[str]]
    samples: list[Sample]


class FilesystemCollector:
    def __init__(self, proc: Path, root: Path, points: Filter, types: Filter, wait_s: float) -> None:
        self._proc = proc
        self._root = os.path.realpath(root).rstrip("/")
        self._points = points
        self._types = types
        self._probe = Prober(wait_s)
        self._listing = Listing("", [], {}, [])
        self._own = WatchedMounts(f"{proc}/self/mountinfo")
        self._hidden: Kept[set[str]] = Kept(math.inf)

    def __call__(self) -> Result:
        if not has_proc(self._proc):
            return Result(failures=[Failure(Cause.ABSENT, "/proc")])
        listing = self._list()
        answers = self._probe(listing.paths_by_device)
        own = self._own.text()  # after the calls, so that what was unmounted meanwhile shows
        hidden = self._hidden.get(lambda: _hidden_paths(listing, MountTree(own)), (listing.text, own))
        samples, failures = listing.samples.copy(), []
        for mount, path, labels in listing.mounts:
            if (answer := answers.get(path)) is None or isinstance(answer, OSError):
                why = str(answer.strerror if answer else "no answer")
            elif path in hidden:
                why = "the daemon sees another filesystem at this path"
            else:
                samples += _figures(labels, answer)
                continue
            samples.append((m.ERROR, labels, 1))
            failures.append(Failure(Cause.LEFT_OUT, mount.point, why))
        return Result(samples, failures)

    def close(self) -> None:
        self._probe.close()

    def _list(self) -> Listing:
        """It is read every round, as a filesystem that turns read-only after an error sends no event."""
        try:
            text, prefix = held.text(f"{self._proc}/1/mountinfo"), ""
        except OSError as error:  # hidepid hides process 1; in our own list, the host's mounts lie under the root
            raise_if_ours(error)
            text, prefix = read_text(f"{self._proc}/self/mountinfo"), self._root
        if text == self._listing.text:
            return self._listing
        self._own.forget()  # a folder above a mount point may have been renamed, which sends no event
        listing = Listing(text, [], {}, [])
        for mount in parse_mountinfo(text):
            point = mount.point[len(prefix) :] or "/"
            is_wanted = self._points.admits(point) and self._types.admits(mount.fstype)
            if is_wanted and f"{mount.point}/".startswith(f"{prefix}/"):
                labels, (major, _, minor) = (mount.device, mount.fstype, point), mount.device_number.partition(":")
                listing.mounts.append((mount._replace(point=point), self._root + point, labels))
                listing.paths_by_device.setdefault(mount.device_number, []).append(self._root + point)
                listing.samples.append((m.READ_ONLY, labels, mount.read_only))
                listing.samples.append((m.INFO, (mount.device, major, minor, point), 1))
        self._listing = listing
        return listing


def _hidden_paths(listing: Listing, own: MountTree) -> set[str]:
    """Our mounts differ from the host's under a unit's private /tmp, and in a container that later mounts miss."""
    return {path for mount, path, _ in listing.mounts if own.device_number(path) not in (None, mount.device_number)}


def _figures(labels: tuple[str, ...], answer: os.statvfs_result) -> tuple[Sample, ...]:
    return (
        (m.ERROR, labels, 0),
        (m.SIZE, labels, answer.f_blocks * answer.f_frsize),
        (m.FREE, labels, answer.f_bfree * answer.f_frsize),
        (m.AVAILABLE, labels, answer.f_bavail * answer.f_frsize),
        (m.FILES, labels, answer.f_files),
        (m.FILES_FREE, labels, answer.f_ffree),
    )


class WatchedMounts:
    """A `mountinfo` that is read again only when the kernel says that a mount has come or gone."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._text: str | None = None
        self._poll: select.poll | None = None

    def text(self) -> str:
        if self._text is None or not self._poll or self._poll.poll(0):
            self._text = None  # the event is spent, so a reading that fails must be tried again
            try:
                self._poll = self._poll or self._watch()
                self._text = read_text(self._path)
            except FileNotFoundError:  # a /proc in which this process is not
                return ""
        return self._text

    def forget(self) -> None:
        self._text = None

    def _watch(self) -> "select.poll | None":
        if os.stat(self._path).st_size:  # a copy of /proc, whose files send no events
            return None
        descriptor, poll = os.open(self._path, os.O_RDONLY), select.poll()
        weakref.finalize(self, os.close, descriptor)
        poll.register(descriptor, select.POLLPRI)
        return poll
