"""Metrics that other programs leave in `*.prom` files. A bad file costs only itself.

A file named `*.locked.prom` counts only while its writer holds an exclusive `flock` on it. The kernel drops that
lock however the writer ends, and shows it across containers, where a process id would mean nothing.
"""

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Failed, Incomplete, Unavailable
from rigvitals.metrics.model import Gauge, Sample

MODIFIED = Gauge("node_textfile_mtime_seconds", "When each good file was last written.", ("file",))
ERROR = Gauge("node_textfile_scrape_error", "1 if any file could not be used.")
FILE_ERROR = Gauge("rigvitals_textfile_error", "1 for each file that could not be used.", ("file",))

MAX_FILE_BYTES = 1 << 20
LOCKED_SUFFIX = ".locked.prom"


def is_abandoned(path: str) -> bool:
    """Whether this is a file that its writer should hold, and does not."""
    if not path.endswith(LOCKED_SUFFIX):
        return False
    try:
        with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            # A living writer, too, lets go of a file: the one that it has just replaced.
            return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except OSError:
        return False


class _File(NamedTuple):
    version: tuple[int, int, int]
    modified: float
    content: list[Sample] | str  # or what is wrong with it


class TextfileCollector:
    def __init__(self, folder: Path | None, reserved: str) -> None:
        """`reserved` is a pattern for the names of the daemon's own metrics."""
        self._folder = folder
        self._reserved = reserved
        self._files: dict[str, _File] = {}
        self._merged: tuple[list[Sample], list[str]] = ([(ERROR, (), 0)], [])

    def __call__(self) -> Iterator[Sample]:
        if self._folder is None:
            raise Unavailable("no textfile_dir is set")
        try:
            names = sorted(name for name in os.listdir(self._folder) if name.endswith(".prom"))
        except OSError as error:
            yield ERROR, (), 1
            raise Failed(f"cannot list {self._folder}: {error.strerror}") from None
        paths = (f"{self._folder}/{name}" for name in names)
        files = {path: file for path in paths if not is_abandoned(path) and (file := self._load(path))}
        if files != self._files:
            self._files, self._merged = files, self._merge(files)
        samples, troubles = self._merged
        yield from samples
        if troubles:
            raise Incomplete(*troubles)

    def _load(self, path: str) -> _File | None:
        from rigvitals.collectors.textformat import parse_text  # loads prometheus-client

        try:
            status = os.stat(path)
            version = (status.st_ino, status.st_ctime_ns, status.st_size)
            if path in self._files and self._files[path].version == version:
                return self._files[path]
            if not stat.S_ISREG(status.st_mode):
                return _File(version, 0, "not a regular file")
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            return _File((0, 0, 0), 0, str(error.strerror)) if os.path.lexists(path) else None
        if len(data) > MAX_FILE_BYTES:
            return _File(version, 0, "larger than 1 MiB; split it")
        try:
            return _File(version, status.st_mtime, parse_text(data))
        except ValueError as error:
            return _File(version, 0, str(error))

    def _merge(self, files: dict[str, _File]) -> tuple[list[Sample], list[str]]:
        samples: list[Sample] = []
        troubles = []
        claims = _Claims(self._reserved)
        for path, (_, modified, content) in files.items():
            trouble = content if isinstance(content, str) else claims.add(path, content)
            if trouble or isinstance(content, str):
                troubles.append(f"{path}: {trouble}")
                samples.append((FILE_ERROR, (path,), 1))
            else:
                samples += [*content, (MODIFIED, (path,), modified)]
        return [*samples, (ERROR, (), bool(troubles))], troubles


class _Claims:
    """Files may share a metric, if they agree on its type and repeat no series."""

    def __init__(self, reserved: str) -> None:
        self._reserved = re.compile(reserved)
        self._names: dict[str, tuple[str, str]] = {}
        self._series: dict[object, str] = {}

    def add(self, path: str, samples: list[Sample]) -> str | None:
        """Takes all of a file's names and series, or none and says why."""
        from rigvitals.collectors.textformat import names_taken_by

        names: dict[str, tuple[str, str]] = {}
        for metric in dict.fromkeys(sample[0] for sample in samples):
            owner = (metric.family, metric.kind)
            for name in names_taken_by(metric):
                if self._reserved.fullmatch(name):
                    return f"{metric.family} is one of rigvitals' own metrics; rename it"
                other = self._names.get(name) or names.setdefault(name, owner)
                if other != owner:
                    return f"the {owner[1]} {owner[0]} clashes with the {other[1]} {other[0]}; rename one"
        series: dict[object, str] = {}
        for metric, labels, _ in samples:
            key = (metric.name, metric.labels, labels)
            if other_path := self._series.get(key) or series.get(key):
                return f"{metric.name} repeats a series of {other_path}; tell them apart with a label"
            series[key] = path
        self._names |= names
        self._series |= series
        return None
