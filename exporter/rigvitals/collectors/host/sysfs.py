"""From the folders of devices in /sys to samples, without looking again for what cannot have changed."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from rigvitals.collectors.host.cadence import LAYOUT_S
from rigvitals.metrics.model import Gauge, Metric, Sample
from rigvitals.system.files import read_int, read_line

Files = Mapping[str, tuple[Metric, float]]  # by the file's name, with the unit of its number
Source = tuple[Metric, tuple[str, ...], str, float]  # a series, with the path and the unit of its number
Reader = Callable[[], Iterable[Sample]]

_NOT_UTF8 = re.compile("[\ud800-\udfff]+")


def list_entries(folder: str) -> dict[str, int]:
    """Return each name with its inode, which differs when another device has taken the name."""
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry.inode() for entry in entries}
    except (FileNotFoundError, NotADirectoryError):
        return {}


class EachDevice:
    """A collector of the entries of a folder. `study(path, name, *arguments)` gives an entry's reader, or None."""

    def __init__(self, folder: str, study: Callable[..., Reader | None], *arguments: object) -> None:
        self._folder, self._study, self._arguments = folder, study, arguments
        self._entries: dict[str, int] = {}
        self._readers: dict[str, Reader | None] = {}
        self._study_at_s = -math.inf

    def __call__(self) -> list[Sample]:
        if not os.access(self._folder, os.F_OK):  # the usual case, and much cheaper than an exception
            return []
        entries, known = list_entries(self._folder), self._entries
        if (now := time.monotonic()) >= self._study_at_s:
            known, self._readers, self._entries, self._study_at_s = {}, {}, {}, now + LAYOUT_S
        if entries != known:
            self._readers = {
                name: self._readers[name]
                if known.get(name) == inode
                else self._study(f"{self._folder}/{name}", name, *self._arguments)
                for name, inode in sorted(entries.items())
            }
            self._entries = entries
        samples: list[Sample] = []
        for read in filter(None, self._readers.values()):
            samples += read()
        return samples


def find_sources(folder: str, files: Files, labels: tuple[str, ...]) -> list[Source]:
    """Return those of the files that the folder has."""
    found = ((metric, labels, f"{folder}/{file}", unit) for file, (metric, unit) in files.items())
    return [source for source in found if os.access(source[2], os.R_OK)]


def read_sources(sources: Iterable[Source], signed: bool = False) -> list[Sample]:
    return [
        (metric, labels, value * unit)
        for metric, labels, path, unit in sources
        if (value := read_int(path, signed)) is not None
    ]


def read_label(path: str) -> str:
    return as_label(read_line(path) or "")


def as_label(text: str) -> str:
    """Firmware pads its texts with any bytes. As in node_exporter, a run of them becomes one U+FFFD."""
    return text if text.isascii() else _NOT_UTF8.sub("\ufffd", text)


def info_sample(metric: Metric, labels: Mapping[str, str]) -> Sample:
    """Return a sample that has only some of the metric's labels."""
    return _with_labels(metric, tuple(labels)), tuple(labels.values()), 1


@lru_cache(64)
def _with_labels(metric: Metric, labels: tuple[str, ...]) -> Metric:
    return Gauge(metric.name, metric.help, labels)
