"""What happened on a machine and when, as values. `ui/events.py` puts them into words."""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple, get_args

from rigvitals.failures import Failure
from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.problems import Problem

MAX_OF_A_KIND = 200  # so that a flood of one kind never pushes out a kill

Kind = Literal["workload_started", "xid", "problem_ended", "problem_began", "kill", "anomaly", "workload_finished"]
_RANKS = {kind: rank for rank, kind in enumerate(get_args(Kind))}  # among the events of one round


class Event(NamedTuple):
    time: float  # Unix time
    kind: Kind
    what: Problem | Failure | int | str | None = None  # a problem, the driver's failure, an XID's code or a signal
    gpu: GpuId | None = None
    workload: WorkloadId | None = None
    repeats: int = 1
    is_presumed: bool = False  # the time of a problem that we found on starting, or the victim of a kill


class EventLog:
    """One thread adds to it while another reads. Each event is filed under the round that found it."""

    def __init__(self) -> None:
        self._by_kind: dict[Kind, deque[tuple[float, Event]]] = defaultdict(partial(deque, maxlen=MAX_OF_A_KIND))

    def add(self, round_time: float, events: Iterable[Event]) -> None:
        for event in events:
            self._by_kind[event.kind].append((round_time, event))

    def rename(self, old: WorkloadId, new: WorkloadId) -> None:
        for log in self._by_kind.values():
            for at, (round_time, event) in enumerate(list(log)):
                if event.workload == old:
                    log[at] = round_time, event._replace(workload=new)

    def forget_before(self, first_time: float) -> None:
        for log in self._by_kind.values():
            while log and log[0][0] < first_time:
                log.popleft()

    def clear(self) -> None:
        self._by_kind.clear()

    def between(self, first_time: float, last_time: float, kind: Kind | None = None) -> list[Event]:
        """Return what the rounds from the first to the last have found, oldest first."""
        logs = [list(log) for of, log in list(self._by_kind.items()) if kind in (None, of)]
        found = [event for log in logs for round_time, event in log if first_time <= round_time <= last_time]
        return sorted(found, key=lambda event: (event.time, _RANKS[event.kind]))
