"""Finds the workloads that start, finish or are killed, and remembers those that have ended."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rigvitals.analysis.events import Event, EventLog
from rigvitals.analysis.history import History
from rigvitals.gpu.health import GpuStatus
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.cgroup_paths import PROCESS
from rigvitals.system.workloads import WorkloadReading, WorkloadsReading

MAX_ENDED = 500


class Ended(NamedTuple):
    """What is worth keeping of a workload that is gone."""

    id: WorkloadId
    time: float
    user: str
    gpus: Sequence[int]
    oom_kills: float | None


class WorkloadEvents:
    def __init__(self, history: History, log: EventLog) -> None:
        self._history = history
        self._log = log
        self._before: WorkloadsReading | None = None
        self._living: dict[WorkloadId, WorkloadReading] = {}
        self._kills: dict[WorkloadId, float] = {}
        self._listing: set[str] = set()  # the GPUs whose processes were known in the round before
        self.ended: dict[WorkloadId, Ended] = {}  # replaced and never changed, as another thread reads it

    def find(self, time: float, now: WorkloadsReading | None, gpus: Sequence[GpuStatus]) -> list[Event]:
        """While the collector gives nothing, nothing starts or finishes."""
        if now is None or now is self._before:
            return []
        before, self._before = self._before, now
        listing = {status.reading.uuid for status in gpus if status.reading.processes is not None}
        living = {r.id: r for r in now.living if r.uid}  # but not a pod that only the kubelet knows
        events: list[Event] = []
        if before and living.keys() != self._living.keys():
            self._follow_names(living)
            events += self._starts(time, living, before.left_out)
            events += self._finishes(time, living, now.left_out)
        counts = (
            (r.id, self._kills.get(r.id) if r.oom_kills is None else r.oom_kills) for r in (*now.ended, *now.living)
        )
        kills = {id: count for id, count in counts if count}  # a count that could not be read is no new beginning
        if before and kills != self._kills:
            events += self._new_kills(time, kills, now, before.left_out)
        self._living, self._kills, self._listing = living, kills, listing
        if self.ended:
            self._tidy()
        return events

    def _follow_names(self, living: dict[WorkloadId, WorkloadReading]) -> None:
        names = {reading.key: id for id, reading in living.items()}
        for old, reading in list(self._living.items()):
            if old not in living and (new := names.get(reading.key)):
                self._living[new] = self._living.pop(old)
                self._kills[new] = self._kills.pop(old, 0)
                self._history.rename(old, new)
                self._log.rename(old, new)

    def _starts(
        self, time: float, living: dict[WorkloadId, WorkloadReading], left_out: Collection[WorkloadId]
    ) -> Iterator[Event]:
        self.ended = {id: ended for id, ended in self.ended.items() if id not in living}
        for id, reading in living.items():
            if id not in self._living and id not in left_out and _is_in_sight(reading, self._listing):
                yield Event(time, "workload_started", workload=id)

    def _finishes(
        self, time: float, living: dict[WorkloadId, WorkloadReading], left_out: Collection[WorkloadId]
    ) -> Iterator[Event]:
        gone = {id: reading for id, reading in self._living.items() if id not in living and id not in left_out}
        ended = {id: _ended(r, time, self._kills.get(id, r.oom_kills)) for id, r in gone.items()}
        self.ended = self.ended | ended
        yield from (Event(time, "workload_finished", workload=id) for id in ended)

    def _new_kills(
        self, time: float, kills: dict[WorkloadId, float], now: WorkloadsReading, left_out: Collection[WorkloadId]
    ) -> Iterator[Event]:
        new = {id: int(count - self._kills.get(id, 0)) for id, count in kills.items() if id not in left_out}
        yield from (Event(time, "kill", workload=id, repeats=count) for id, count in new.items() if count > 0)
        # A victim may have lived and died between two rounds.
        victims = [self.ended.get(r.id) or _ended(r, time, None) for r in now.ended if new.get(r.id, 0) > 0]
        self.ended = self.ended | {victim.id: victim._replace(oom_kills=kills[victim.id]) for victim in victims}

    def _tidy(self) -> None:
        first_time, victims = self._history.first_time, self._history.victims
        if len(self.ended) > MAX_ENDED or next(iter(self.ended.values())).time < first_time:
            lasting = [ended for ended in self.ended.values() if ended.time >= first_time]
            kept = {
                e.id for e in sorted(lasting, key=lambda e: (bool(e.oom_kills) or e.id in victims, e.time))[-MAX_ENDED:]
            }
            self._history.forget(self.ended.keys() - kept)
            self.ended = {id: ended for id, ended in self.ended.items() if id in kept}


def _is_in_sight(reading: WorkloadReading, listing: set[str]) -> bool:
    """A bare process is a workload only while a driver lists it, so it may be older than its GPU's first answer."""
    return reading.id.kind != PROCESS or all(share.gpu.uuid in listing for share in reading.gpus if share.in_use)


def _ended(reading: WorkloadReading, time: float, oom_kills: float | None) -> Ended:
    """Its processes may have left their GPUs before it ended, so those that it was only billed for count too."""
    gpus = {int(gpu.gpu) for gpu in (*(share.gpu for share in reading.gpus), *reading.silent_gpus)}
    return Ended(reading.id, time, reading.info.user, sorted(gpus), oom_kills)
