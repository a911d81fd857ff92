"""The kernel's kills that no workload has counted: those of bare processes and of the system's services."""

from collections import deque
from collections.abc import Iterator

from rigvitals.analysis.events import Event
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.cgroup_paths import PROCESS
from rigvitals.system.host import KillsReading
from rigvitals.system.workloads import WorkloadsReading

_SAME_KILL_S = 120  # the node's count and a workload's are read at different moments
_MAX_OWNED = 4096


class UnownedKills:
    def __init__(self) -> None:
        self._before: KillsReading | None = None
        self._owned: deque[float] = deque(
            maxlen=_MAX_OWNED
        )  # the times of workloads' kills that the node is yet to count
        self._waiting: Event | None = None  # for the workloads' next reading, which may own it
        self._read: WorkloadsReading | None = None
        self._left: list[WorkloadId] = []  # bare processes that may be the victim; two are enough to name none

    def find(
        self, time: float, node: KillsReading | None, workloads: WorkloadsReading | None, events: list[Event]
    ) -> list[Event]:
        """`events` are the workloads' of this round."""
        before, self._before = self._before, node or self._before
        while self._owned and self._owned[0] < time - _SAME_KILL_S and not self._waiting:
            self._owned.popleft()
        for event in events:
            self._owned.extend([time] * min(_MAX_OWNED, event.repeats) if event.kind == "kill" else ())
        gone = (event.workload for event in events if event.kind == "workload_finished" and event.workload)
        left = [id for id in gone if id.kind == PROCESS]
        self._left = (self._left + left)[:2]
        found = []
        if self._waiting and (workloads is None or workloads is not self._read):
            found, self._waiting, self._left = list(self._settle(self._waiting)), None, []
        if node and before and (new := node.kills - before.kills) > 0:
            kill = self._waiting or Event(time, "kill", repeats=0)
            self._waiting, self._read = kill._replace(repeats=kill.repeats + new), workloads
        elif node and node is not before and not self._waiting:
            self._left = left[:2]  # these may have gone just after the count was read
        return found

    def _settle(self, kill: Event) -> Iterator[Event]:
        count = kill.repeats
        while count and self._owned:
            count -= self._owned.popleft() > kill.time - _SAME_KILL_S
        if count:
            victim = self._left[0] if len(self._left) == 1 else None
            yield kill._replace(repeats=count, workload=victim, is_presumed=bool(victim))
