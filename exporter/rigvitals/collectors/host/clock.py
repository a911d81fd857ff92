"""The time, the clock that it comes from, and how well that is kept."""

import time
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors import Result
from rigvitals.collectors.host.cadence import SETTINGS_S, Seldom
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog.node import Time, Timex
from rigvitals.metrics.model import Sample
from rigvitals.system.files import list_folder, read_line


class TimeCollector:
    def __init__(self, sys: Path) -> None:
        self._sources = Seldom(SETTINGS_S, _clock_sources, f"{sys}/devices/system/clocksource")

    def __call__(self) -> list[Sample]:
        local = time.localtime()
        return [(Time.NOW, (), time.time()), (Time.ZONE, (local.tm_zone,), local.tm_gmtoff), *self._sources()]


def _clock_sources(folder: str) -> Iterator[Sample]:
    for device in (name for name in list_folder(folder) if name.startswith("clocksource")):
        for file, metric in Time.SOURCES.items():
            for source in (read_line(f"{folder}/{device}/{file}") or "").split():
                yield metric, (source, device.removeprefix("clocksource")), 1


def collect_timex() -> Result:
    from rigvitals.system.timex import read_timex  # with ctypes, which a daemon without this collector can spare

    try:
        if not (state := read_timex()):
            return Result()
    except PermissionError:
        return Result(failures=[Failure(Cause.ABSENT, "right to call adjtimex (see the unit's SystemCallFilter)")])
    is_synchronised, fields = state
    samples: list[Sample] = [(metric, (), fields[name]) for name, metric in Timex.FIELDS.items()]
    return Result([(Timex.SYNCHRONISED, (), is_synchronised), *samples])
