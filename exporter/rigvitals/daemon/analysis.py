"""The `analysis` collector: it feeds the other collectors' readings to the analysis, and keeps what the API shows."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rigvitals.analysis.analyzer import Analyzer, Findings, Readings
from rigvitals.analysis.events import EventLog
from rigvitals.analysis.history import History
from rigvitals.analysis.machine_events import MachineEvents
from rigvitals.analysis.unowned_kills import UnownedKills
from rigvitals.analysis.workload_events import Ended, WorkloadEvents
from rigvitals.collectors import Result
from rigvitals.failures import Failure
from rigvitals.metrics.catalog import analysis as m
from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.metrics.model import Sample
from rigvitals.system.host import KillsReading
from rigvitals.system.problems import NodeHealth
from rigvitals.system.workloads import ProcessInfo, WorkloadsReading
from rigvitals.ui.events import events_view
from rigvitals.ui.status import KILL_IS_NEWS_S

_NO_GPU = GpuId("", "")


class Circumstances(NamedTuple):
    """What the events need beside the findings. Each is None while its collector gives nothing."""

    workloads: WorkloadsReading | None = None
    health: NodeHealth | None = None
    oom_kills: KillsReading | None = None  # of the whole node
    gpus_down: Failure | None = None


class Analysed(NamedTuple):
    unix_time: float
    findings: Findings
    processes: Mapping[int, ProcessInfo]
    ended: Iterable[Ended]


class AnalysisCollector:
    def __init__(
        self,
        readings: Callable[[], Readings],
        circumstances: Callable[[], Circumstances] = Circumstances,
        past: Callable[[], Iterable[Readings]] = tuple,
    ) -> None:
        """`past` gives the rounds that the analysis is to have seen before its first."""
        self._readings = readings
        self._circumstances = circumstances
        self._past = past
        self._analyzer = Analyzer()
        self.history = History()
        self.events = EventLog()
        self._machine = MachineEvents()
        self._workloads = WorkloadEvents(self.history, self.events)
        self._unowned_kills = UnownedKills()
        self._unix_time = 0.0

    def __call__(self) -> Result:
        for readings in () if self._unix_time else self._past():
            self._analyzer.update(readings)
        workloads, health, oom_kills, gpus_down = self._circumstances()
        findings, unix_time = self._analyzer.update(readings := self._readings()), round(time.time(), 3)
        if unix_time <= self._unix_time:  # the clock was set back, which clears the history too
            self.events.clear()
            self._workloads.ended = {}
        self._unix_time = unix_time
        events = self._workloads.find(unix_time, workloads, readings.gpus)
        events += self._unowned_kills.find(unix_time, oom_kills, workloads, events)
        events += self._machine.find(unix_time, findings, health, gpus_down)
        self.events.add(unix_time, events)  # before its round is in the history, so that no reader misses one
        self.history.victims.update(event.workload for event in events if event.kind == "kill" and event.workload)
        self.history.add(unix_time, findings)
        self.events.forget_before(min(self.history.first_time, unix_time - KILL_IS_NEWS_S))
        processes = workloads.processes if workloads else {}
        reading = Analysed(unix_time, findings, processes, self._workloads.ended.values())
        return Result(list(as_samples(findings)), reading=reading)

    def since(self, unix_time: float) -> dict[str, Any]:
        """Return the rounds after that time, as `/api/v1/history` gives them."""
        rounds = self.history.since(unix_time)
        times = rounds["times"]
        return rounds | events_view(self.events.between(times[0], times[-1]) if times else [])


def as_samples(findings: Findings) -> Iterator[Sample]:
    gpus = [(status.reading.id, judged) for status, judged in findings.gpus]
    for id, judged in [(_NO_GPU, findings.host), *gpus]:
        for signal, count in judged.anomalies.items():
            yield m.ANOMALIES, (labels := (signal, *id)), count
            if signal in judged.zscores:
                yield m.ZSCORE, labels, judged.zscores[signal]
    for metric, value in ((m.BASELINE, findings.baseline_bytes), (m.HOST_EXHAUSTION, findings.host.exhaustion_s)):
        if value is not None:
            yield metric, (), value
    for id, judged in gpus:
        if judged.exhaustion_s is not None:
            yield m.GPU_EXHAUSTION, id, judged.exhaustion_s
        if judged.bottleneck:
            yield m.GPU_BOTTLENECK, (*id, judged.bottleneck), 1
    for workload in findings.workloads:
        for container, seconds in workload.exhaustion_s.items():
            yield m.WORKLOAD_EXHAUSTION, (*workload.reading.id, container), seconds
        yield m.WORKLOAD_BOTTLENECK, (*workload.reading.id, workload.bottleneck), 1
