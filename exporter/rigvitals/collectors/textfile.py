"""Metrics that other programs leave in `*.prom` files. A bad file costs only itself."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.failures import Cause, Failure, failure_of
from rigvitals.metrics.catalog.node import Textfile as m
from rigvitals.metrics.model import Metric, Sample, names_taken_by
from rigvitals.system.locked_files import is_abandoned

MAX_FILE_BYTES = 1 << 20
MAX_FILES, MAX_TOTAL_BYTES, MAX_TOTAL_SERIES = 2000, 16 << 20, 100_000

_TOO_MUCH = f"left out, past {MAX_TOTAL_SERIES:,} series or {MAX_TOTAL_BYTES >> 20} MiB in all files; write fewer"
_GIVEN = "is given by a collector too, so the file's is left out; stop writing it, or turn that collector off"
_SERIES_LINE = re.compile(rb"^[ \t\0]*[^#\s\0]", re.MULTILINE)
_SCRAPE_NAMES = re.compile(  # Prometheus adds these to every scrape
    r"up|scrape_(duration_seconds|timeout_seconds|samples_scraped|samples_post_metric_relabeling|series_added"
    r"|sample_limit|body_size_bytes)"
)


class _File(NamedTuple):
    version: tuple[int, int, int]
    content: list[Sample] | str  # or what is wrong with it
    modified: float = 0
    size_bytes: int = 0
    series: int = 0


def _expand(folder: Path) -> list[Path]:
    """Return the folders that match, as Go reads a glob. With none, return the name itself, which will be an error."""
    if not any(sign in str(folder) for sign in "*?[") or os.path.isdir(folder):
        return [folder]
    pattern = re.sub(r"\*+", "*", str(folder.relative_to(folder.anchor))).replace("[^", "[!")
    return sorted(filter(os.path.isdir, Path(folder.anchor).glob(pattern))) or [folder]


class TextfileCollector:
    def __init__(
        self, folders: Path | Sequence[Path] | None, reserved: str, of_host: Callable[[], Iterable[Metric]] = tuple
    ) -> None:
        """A folder may be a glob. `reserved` is a pattern for the names of the daemon's own metrics.

        The host's names are not reserved, since people fill gaps with them. `of_host` gives those that are in use now.
        """
        self._of_host, self._host_metrics = of_host, frozenset[Metric]()
        self._folders = [folders] if isinstance(folders, Path) else folders or ()
        self._reserved = reserved
        self._files: dict[str, _File] = {}
        self._merged = Result([(m.ERROR, (), 0)])

    def __call__(self) -> Result:
        folders = dict.fromkeys(folder for given in self._folders for folder in _expand(given))
        paths: list[str] = []
        errors = {}
        for folder in folders:
            try:
                paths += (f"{folder}/{name}" for name in os.listdir(folder) if name.endswith(".prom"))
            except OSError as error:
                errors[str(folder)] = error
        if errors and len(errors) == len(folders):
            return Result([(m.ERROR, (), 1)], [failure_of(error) for error in errors.values()])
        paths.sort()
        files = self._load_all([path for path in paths[:MAX_FILES] if not is_abandoned(path)])
        files |= {folder: _File((0, 0, 0), str(error.strerror)) for folder, error in errors.items()}
        for path in paths[MAX_FILES : MAX_FILES + 1]:
            files[path] = _File((0, 0, 0), f"left out with all that sort after it, past {MAX_FILES:,} files")
        host_metrics = frozenset(self._of_host() if files else ())
        if (files, host_metrics) != (self._files, self._host_metrics):
            self._files, self._host_metrics = files, host_metrics
            self._merged = self._merge(files)
        return self._merged

    def _load_all(self, paths: list[str]) -> dict[str, _File]:
        """Take the smallest first, so that a flood of large files costs no small one."""
        files: dict[str, _File] = {}
        statuses = {}
        for path in paths:
            try:
                statuses[path] = os.stat(path)
            except OSError as error:
                files |= {path: _File((0, 0, 0), str(error.strerror))} if os.path.lexists(path) else {}
        room_bytes, room_series = MAX_TOTAL_BYTES, MAX_TOTAL_SERIES
        for path, status in sorted(statuses.items(), key=lambda item: item[1].st_size):
            if file := self._load(path, status, room_bytes, room_series):
                files[path] = file
                if not isinstance(file.content, str):
                    room_bytes, room_series = room_bytes - file.size_bytes, room_series - file.series
        return dict(sorted(files.items()))

    def _load(self, path: str, status: os.stat_result, room_bytes: int, room_series: int) -> _File | None:
        from rigvitals.collectors.textformat import parse_text  # loads prometheus-client

        version, known = (status.st_ino, status.st_ctime_ns, status.st_size), self._files.get(path)
        if known and known.version == version:
            if known.size_bytes > room_bytes or known.series > room_series:
                return known._replace(content=_TOO_MUCH)
            if known.content != _TOO_MUCH:
                return known
        if not stat.S_ISREG(status.st_mode):
            return _File(version, "not a regular file")
        try:
            with open(path, "rb") as opened:
                data = opened.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            return _File((0, 0, 0), str(error.strerror)) if os.path.lexists(path) else None
        if len(data) > MAX_FILE_BYTES:
            return _File(version, "larger than 1 MiB; split it")
        file = _File(version, _TOO_MUCH, status.st_mtime, len(data), len(_SERIES_LINE.findall(data)))
        try:
            fits = file.size_bytes <= room_bytes and file.series <= room_series
            return file._replace(content=parse_text(data)) if fits else file
        except ValueError as error:
            return _File(version, str(error))

    def _merge(self, files: dict[str, _File]) -> Result:
        samples: list[Sample] = []
        failures = []
        claims = _Claims(self._reserved)
        taken = _names(self._host_metrics)
        for path, file in files.items():
            served, fault = _serve(path, file, claims, taken)
            samples += served
            if fault:
                failures.append(Failure(Cause.LEFT_OUT, path, fault))
                samples.append((m.FILE_ERROR, (path,), 1))
        return Result([*samples, (m.ERROR, (), bool(failures))], failures)


def _serve(path: str, file: _File, claims: "_Claims", taken: set[str]) -> tuple[list[Sample], str | None]:
    """Return what may be served of one file, and what is wrong with it. The host's collectors use the `taken` names."""
    if isinstance(file.content, str):
        return [], file.content
    clashes = {metric for metric in {sample[0] for sample in file.content} if _names([metric]) & taken}
    rest = [sample for sample in file.content if sample[0] not in clashes]
    if fault := claims.add(path, rest):
        return [], fault
    fault = f"{min(metric.family for metric in clashes)} {_GIVEN}" if clashes else None
    return [*rest, (m.MODIFIED, (path,), file.modified)], fault


def _names(metrics: Iterable[Metric]) -> set[str]:
    return {name for metric in metrics for name in names_taken_by(metric)}


class _Claims:
    """Files may share a metric, if they agree on its type and repeat no series."""

    def __init__(self, reserved: str) -> None:
        self._reserved = re.compile(reserved)
        self._names: dict[str, tuple[str, str]] = {}
        self._series: dict[object, str] = {}

    def add(self, path: str, samples: list[Sample]) -> str | None:
        """Takes all of a file's names and series, or none and says why."""
        names: dict[str, tuple[str, str]] = {}
        for metric in dict.fromkeys(sample[0] for sample in samples):
            owner = (metric.family, metric.kind)
            for name in names_taken_by(metric):
                if self._reserved.fullmatch(name):
                    return f"{metric.family} is one of rigvitals' own metrics; rename it"
                if _SCRAPE_NAMES.fullmatch(name):
                    return f"{name} is one of Prometheus' own metrics; rename it"
                other = self._names.get(name) or names.setdefault(name, owner)
                if other != owner:
                    return f"the {owner[1]} {owner[0]} clashes with the {other[1]} {other[0]}; rename one"
        series: dict[object, str] = {}
        for metric, labels, _ in samples:
            key = (metric.name, metric.labels, labels)
            if key in series:  # unnamed, as this may be a link to a file of secrets
                return f"sample {len(series) + 1} repeats a series of this file; tell them apart with a label"
            if other_path := self._series.get(key):
                return f"{metric.name} repeats a series of {other_path}; tell them apart with a label"
            series[key] = path
        self._names |= names
        self._series |= series
        return None
