"""Finds the events of the machine and its GPUs between one round and the next: XIDs, problems and anomalies."""

from collections.abc import Iterator, Mapping, Sequence

from rigvitals.actions import NONE
from rigvitals.analysis.analyzer import Findings
from rigvitals.analysis.events import Event
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import SILENCES, GpuStatus, driver_failure
from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.system.problems import NodeHealth, Problem

_OLD_NEWS_S = 60  # the kernel's log has XIDs from before we started
_Problems = dict[tuple[str, str, str], Problem]  # by component, device and reason


class MachineEvents:
    def __init__(self) -> None:
        self._time: float | None = None  # of the round before
        self._anomalies: dict[str, Mapping[str, int]] = {}  # by UUID, or by nothing for the host
        self._xids: dict[str, Mapping[int, tuple[int, float]]] = {}
        self._gpu_problems: dict[str, Mapping[str, str]] = {}
        self._of_gpus: set[tuple[str, str, str]] = set()  # every problem that a GPU has had of its own
        self._health: NodeHealth | None = None
        self._node_problems: _Problems = {}
        self._driver: Failure | None = None

    def find(self, time: float, findings: Findings, health: NodeHealth | None, down: Failure | None) -> list[Event]:
        """`down` says why the GPU collector is of no use, if it is not."""
        statuses = [status for status, _ in findings.gpus]
        down = driver_failure(statuses, down)
        events = list(self._of_driver(time, statuses, down)) if down or self._driver else []
        if findings.host.anomalies != self._anomalies.get(""):
            events += self._of_anomalies(time, "", None, findings.host.anomalies)
        for status, judged in findings.gpus:  # nearly always, nothing has changed
            name = status.reading.identity
            if judged.anomalies != self._anomalies.get(name):
                events += self._of_anomalies(time, name, status.reading.id, judged.anomalies)
            if status.xids is not self._xids.get(name):
                events += self._of_xids(time, status)
            if status.problems != self._gpu_problems.get(name):
                events += self._of_gpu(time, status, is_blameless=bool(down))
        if health and health != self._health:
            events += self._of_node(time, health)
        self._time = time
        return events

    def _of_driver(self, time: float, statuses: Sequence[GpuStatus], down: Failure | None) -> Iterator[Event]:
        usual = (Cause.DRIVER_STARTING,) if self._gpu_problems else (Cause.DRIVER_STARTING, Cause.NO_DRIVER)
        if down and not self._driver and down.cause not in usual:
            self._driver = down
            yield Event(time, "problem_began", down, is_presumed=not self._gpu_problems)
        elif self._driver and not down and any(status.reading.up for status in statuses):
            yield Event(time, "problem_ended", self._driver)
            self._driver = None

    def _of_anomalies(self, time: float, name: str, gpu: GpuId | None, counts: Mapping[str, int]) -> Iterator[Event]:
        before = self._anomalies.get(name, {})
        self._anomalies[name] = {**before, **counts}  # a GPU that is down has no counts, and then has them again
        yield from (Event(time, "anomaly", s, gpu) for s, count in counts.items() if count > before.get(s, count))

    def _of_xids(self, time: float, status: GpuStatus) -> Iterator[Event]:
        gpu = status.reading
        before, self._xids[gpu.identity] = self._xids.get(gpu.identity, {}), status.xids
        for code, (count, seen) in status.xids.items():
            if (new := count - before.get(code, (0,))[0]) > 0 and seen > (self._time or time) - _OLD_NEWS_S:
                yield Event(round(min(seen, time), 3), "xid", code, gpu.id, repeats=new)

    def _of_gpu(self, time: float, status: GpuStatus, is_blameless: bool) -> Iterator[Event]:
        gpu = status.reading
        before = self._gpu_problems.get(gpu.identity)
        self._of_gpus |= {("gpu", str(gpu.index), reason) for reason in status.problems}
        now = {r: a for r, a in status.problems.items() if not (is_blameless and r in SILENCES.values())}
        now = self._gpu_problems[gpu.identity] = now if gpu.up else {**(before or {}), **now}  # silence cures nothing
        told = {f"xid_{code}" for code, (_, seen) in status.xids.items() if seen > (self._time or time) - _OLD_NEWS_S}
        for reason, action in now.items():
            if reason not in (before or ()) and reason not in told and action != NONE:
                problem = Problem("gpu", str(gpu.index), reason, action)
                yield Event(time, "problem_began", problem, gpu.id, is_presumed=before is None)
        for reason, action in (before or {}).items():
            if reason not in now and action != NONE:
                yield Event(time, "problem_ended", Problem("gpu", str(gpu.index), reason, action), gpu.id)

    def _of_node(self, time: float, health: NodeHealth) -> Iterator[Event]:
        """The node's verdict repeats the problems of the driver and the GPUs, up to a round late."""
        before, is_first = self._node_problems, self._health is None
        now = {p[:3]: p for p in health.problems if p.action != NONE and p.component != "driver"}
        now = {key: p for key, p in now.items() if key in before or key not in self._of_gpus}
        self._health, self._node_problems = health, now
        yield from (Event(time, "problem_began", p, is_presumed=is_first) for k, p in now.items() if k not in before)
        yield from (Event(time, "problem_ended", p) for key, p in before.items() if key not in now)
