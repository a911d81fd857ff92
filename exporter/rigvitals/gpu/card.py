"""What the daemon knows of one GPU. It outlives every worker, so that our counters never go back."""

from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from rigvitals.gpu.health import NEEDS_OPERATOR, Health
from rigvitals.gpu.nvidia.protocol import Readings, Report, Xid
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Metric, Sample

# These start at 0, so that `increase()` sees their first event. For the rest there is the timestamp.
_XIDS_FROM_ZERO = (13, 31, 43, 48, 62, 63, 64, 74, 79, 94, 95, 109, 119, 120, 140)
_MOST_XID_CODES = 256


class View(NamedTuple):
    """A GPU as other threads may see it."""

    labels: tuple[str, str]
    minor: str
    report: Report | None  # None unless it is fresh


class Card:
    def __init__(self, uuid: str, slot: int) -> None:
        self.uuid = uuid  # empty for a GPU that never told it
        self.index = slot  # the `gpu` label
        self.slot = slot  # where the driver has it now
        self.info: dict[str, str] = {}
        self.report: Report | None = None
        self.readings: Readings = {}  # empty unless they are fresh
        self.trouble = ""
        self.health = Health()
        self.last_xid: int | None = None
        self._busy_s: float | None = None
        self._peaks: deque[tuple[float, float]] = deque()  # time and watts, the watts falling
        self._errors: Counter[tuple[str, str]] = Counter()
        self._xids: dict[int, int] = {}
        self._xid_times: dict[int, float] = {}
        self._shape: list[object] = []  # what the next two were worked out for
        self._metrics: list[Metric] = []
        self._labels: list[tuple[str, ...]] = []

    @property
    def labels(self) -> tuple[str, str]:
        return str(self.index), self.uuid

    def view(self) -> View:
        return View(self.labels, self.info.get("minor", ""), self.report if self.readings else None)

    def take_report(self, report: Report) -> None:
        self.report, self.slot = report, report.slot
        self.info |= report.info
        self.health.see_readings(report.readings)
        self._errors.update(error[:2] for error in report.errors)
        if report.busy_s is not None:
            self._busy_s = (self._busy_s or 0) + report.busy_s
        if report.peak_watts is not None:
            while self._peaks and self._peaks[-1][1] <= report.peak_watts:
                self._peaks.pop()
            self._peaks.append((report.started, report.peak_watts))
        if report.watches_xids and not self._xids.keys() >= set(_XIDS_FROM_ZERO):
            self._xids = dict.fromkeys(_XIDS_FROM_ZERO, 0) | self._xids

    def take_xid(self, xid: Xid, now: float) -> None:
        if xid.code in self._xids or len(self._xids) < _MOST_XID_CODES:
            self._xids[xid.code] = self._xids.get(xid.code, 0) + 1
            self._xid_times[xid.code] = xid.unix_time
            self.last_xid = xid.code
            self.health.see_xid(xid.code, now)

    def samples(self, now: float, peak_window_s: float) -> list[Sample]:
        return [*self._own_samples(now, peak_window_s), *self._reading_samples()]

    def _own_samples(self, now: float, peak_window_s: float) -> Iterator[Sample]:
        labels = self.labels
        if self.info:
            yield m.INFO, (*labels, *(self.info.get(name, "") for name in m.INFO.labels[2:])), 1
        yield m.UP, labels, bool(self.readings)
        problems = self.health.problems(self.readings, self.trouble, now)
        sick = any(action in NEEDS_OPERATOR for action in problems.values())
        if sick or self.readings:  # of a GPU that is merely silent, we do not know
            yield m.HEALTHY, labels, not sick
        for problem in problems.items():
            yield m.PROBLEM, (*labels, *problem), 1
        for code, count in self._xids.items():
            yield m.XIDS, (*labels, str(code)), count
        for code, seen in self._xid_times.items():
            yield m.XID_TIME, (*labels, str(code)), seen
        for error, count in self._errors.items():
            yield m.READ_ERRORS, (*labels, *error), count
        if self.readings and self.report:
            if self._busy_s is not None and self.report.busy_s is not None:
                yield m.BUSY, labels, self._busy_s
            while self._peaks and self._peaks[0][0] < self.report.started - peak_window_s:
                self._peaks.popleft()
            if self._peaks and self.report.peak_watts is not None:
                yield m.POWER_PEAK, labels, self._peaks[0][1]

    def _reading_samples(self) -> Iterator[Sample]:
        if (shape := [self.index, *self.readings]) != self._shape:
            self._shape = shape
            self._metrics = [m.BY_NAME[key[0]] for key in self.readings]
            self._labels = [(*self.labels, *key[1:]) for key in self.readings]
        return zip(self._metrics, self._labels, self.readings.values(), strict=True)
