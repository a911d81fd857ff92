"""The kernel's kills that no workload has counted: those of bare processes and of the system's services."""

from collections import deque
from collections.abc import Iterator

from rigvitals.analysis.events import Event
from rigvitals.system.cgroup_paths import PROCESS
from rigvitals.system.workloads import WorkloadsReading

_SAME_KILL_S = 120  # the node's count and a workload's are read at different moments
_MAX_OWNED = 4096


class UnownedKills:
    def __init__(self) -> None:
        self._count: int | None = None
        self._owned: deque[float] = deque(
            maxlen=_MAX_OWNED
        )  # the times of workloads' kills that the node is yet to count
        self._waiting: Event | None = None  # for the workloads' next reading, which may own it
        self._read: WorkloadsReading | None = None
        self._left: list[Event] = []  # the bare processes that have finished since the node's kill

    def find(
        self, time: float, count: int | None, workloads: WorkloadsReading | None, events: list[Event]
    ) -> list[Event]:
        """`count` is the node's, and `events` are this round's."""
        before, self._count = self._count, self._count if count is None else count
        new = count - before if count and before is not None else 0
        if not (events or self._waiting or new > 0):
            return []
        for event in events:
            self._owned.extend([time] * min(_MAX_OWNED, event.repeats) if event.kind == "kill" else ())
        left = [e for e in events if e.kind == "workload_finished" and e.workload and e.workload.kind == PROCESS]
        found = []
        if self._waiting:
            self._left += left
            if workloads is None or workloads is not self._read:
                found, self._waiting = list(self._settle(self._waiting)), None
        if new > 0 and self._waiting:
            self._waiting = self._waiting._replace(repeats=self._waiting.repeats + new)
        elif new > 0:
            self._waiting, self._read, self._left = Event(time, "kill", repeats=new), workloads, left
        return found

    def _settle(self, kill: Event) -> Iterator[Event]:
        count = kill.repeats
        while count and self._owned:
            count -= self._owned.popleft() > kill.time - _SAME_KILL_S
        if count:
            victim = self._left[0].workload if len(self._left) == 1 else None
            yield kill._replace(repeats=count, workload=victim, is_presumed=bool(victim))
