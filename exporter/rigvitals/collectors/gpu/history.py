"""What the daemon remembers of one GPU from round to round, and its samples."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping

from rigvitals.failures import Cause
from rigvitals.gpu.health import GpuStatus, Health
from rigvitals.gpu.reading import GpuReading, Xid, series_of
from rigvitals.gpu.xids import OF_APPLICATIONS, ONLY_IN_THE_LOG
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Metric, Sample

# These start at 0, so that `increase()` sees their first event. For the rest there is the timestamp.
_XIDS_FROM_ZERO = (13, 31, 43, 48, 62, 63, 64, 74, 79, 94, 95, 109, 119, 120, 140)
_MAX_XID_CODES = 256
_ERROR_CAUSES = {Cause.READ_FAILED: "failed", Cause.READ_IMPOSSIBLE: "impossible"}


class GpuHistory:
    def __init__(self) -> None:
        self.health = Health()
        self.last_xid: int | None = None
        self.knows_slot = False
        self._has_slept = False
        self._peaks: deque[tuple[float, float]] = deque()  # time and watts, the watts falling
        self._errors: Counter[tuple[str, str]] = Counter()
        self._xids: dict[int, int] = {}
        self._xid_ways: object = None
        self.seen_xids: Mapping[int, tuple[int, float]] = {}  # replaced and never changed, as a status holds it
        self._shape: list[object] = []  # what the next two were worked out for
        self._metrics: list[Metric] = []
        self._labels: list[tuple[str, ...]] = []
        self._state: object = None  # what the next was worked out for
        self._of_state: list[Sample] = []

    def see_reading(self, reading: GpuReading) -> None:
        self.health.see_reading(reading)
        for error in reading.errors:
            self._errors[error.subject, _ERROR_CAUSES[error.cause]] += 1
        if (watts := reading.span.peak_watts) is not None:
            while self._peaks and self._peaks[-1][1] <= watts:
                self._peaks.pop()
            self._peaks.append((reading.taken_s, watts))

    def expect_xids(self, reading: GpuReading, reads_log: bool) -> None:
        """Start the codes that we would see at 0. The events of MIG instances need rights that we may lack."""
        ways = reads_log, reading.watches_xids, reading.get(m.MIG_ENABLED)
        if reading.up and any(ways[:2]) and ways != self._xid_ways:
            unseen = () if reads_log else (*ONLY_IN_THE_LOG, *(OF_APPLICATIONS if ways[2] else ()))
            counted = {code: count for code, count in self._xids.items() if count}
            self._xids, self._xid_ways = {c: 0 for c in _XIDS_FROM_ZERO if c not in unseen} | counted, ways

    def count_xid(self, xid: Xid) -> None:
        if xid.repeats and (xid.code in self._xids or len(self._xids) < _MAX_XID_CODES):
            self._xids[xid.code] = self._xids.get(xid.code, 0) + xid.repeats
            self.seen_xids = {**self.seen_xids, xid.code: (self._xids[xid.code], xid.unix_time)}
            self.last_xid = xid.code

    def samples(self, status: GpuStatus, peak_window_s: float) -> list[Sample]:
        reading = status.reading
        if (shape := [reading.index, *reading.values]) != self._shape:
            series = list(map(series_of, reading.values))
            self._shape, self._metrics = shape, [metric for metric, _ in series]
            self._labels = [(*reading.id, *labels) for _, labels in series]
        values = zip(self._metrics, self._labels, reading.values.values(), strict=True)
        id, counts = reading.id, (dict(self._xids), self.seen_xids, dict(self._errors))
        state = (id, reading.info, reading.up, reading.failure, reading.links, status.problems, *counts)
        if state != self._state:
            self._state, self._of_state = state, list(self._state_samples(status))
        return [*self._of_state, *self._span_samples(reading, id, peak_window_s), *values, *_instances(reading, id)]

    def _state_samples(self, status: GpuStatus) -> Iterator[Sample]:
        reading, id = status.reading, status.reading.id
        if any(reading.info):
            yield m.INFO, (*id, *reading.info), 1
        is_asleep = reading.failed_by(Cause.GPU_ASLEEP)
        yield m.UP, id, reading.up or is_asleep
        self._has_slept |= is_asleep
        if self._has_slept:
            yield m.ASLEEP, id, is_asleep
        if status.healthy is not None:
            yield m.HEALTHY, id, status.healthy
        yield from ((m.PROBLEM, (*id, *problem), 1) for problem in status.problems.items())
        yield from ((m.XIDS, (*id, str(code)), count) for code, count in self._xids.items())
        yield from ((m.XID_TIME, (*id, str(code)), seen) for code, (_, seen) in self.seen_xids.items())
        yield from ((m.READ_ERRORS, (*id, *error), count) for error, count in self._errors.items())
        yield from ((m.NVLINK_UP, (*id, str(link)), up) for link, up in reading.links.items())

    def _span_samples(self, reading: GpuReading, id: m.GpuId, peak_window_s: float) -> Iterator[Sample]:
        if reading.totals.busy_s is not None:
            yield m.BUSY, id, reading.totals.busy_s
        while self._peaks and self._peaks[0][0] < reading.taken_s - peak_window_s:
            self._peaks.popleft()
        if self._peaks and reading.span.peak_watts is not None:
            yield m.POWER_PEAK, id, self._peaks[0][1]


def _instances(reading: GpuReading, id: m.GpuId) -> Iterator[Sample]:
    for instance in reading.instances:
        labels = (*id, str(instance.id), instance.profile)
        yield from ((m.MIG_INFO, (*labels, number, uuid), 1) for uuid, number in instance.devices.items())
        yield from ((series_of(key)[0], labels, value) for key, value in instance.values.items())
