"""Runs a controller over a trace, and adds up what came of it."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from rigvitals.autoscale.controller import Controller
from rigvitals.autoscale.policy import FLAP_S, SLACK, Policy
from rigvitals.autoscale.trace import Trace
from rigvitals.autoscale.waits import Flow, Waits, measure_waits

MAX_EVALUATIONS = 1_000_000


class Change(NamedTuple):
    time_s: float  # from the start of the trace
    replicas: int


class Stretch(NamedTuple):
    """A time in which nothing changes."""

    start_s: float
    end_s: float
    demand: float
    replicas: int
    ready: int


@dataclass(frozen=True)
class Scenario:
    policy: Policy
    baseline: float
    trace: Trace
    initial_replicas: int
    saturate: bool = False  # controllers see no more load than the ready replicas can take
    signal: str = ""  # which of the policy's the trace is, if it has several
    service_s: float | None = None  # how long a request runs; with it, what the replicas cannot take waits in a queue


@dataclass(frozen=True)
class Outcome:
    scale_outs: int
    scale_ins: int
    flaps: int
    replica_hours: float
    overloaded_minutes: float
    changes: list[Change]
    waits: Waits | None = None


class _Fleet:
    """A new replica costs from when it is asked for, and serves from `startup_s` later. The newest go first."""

    def __init__(self, scenario: Scenario) -> None:
        self._startup_s = scenario.policy.startup_s
        self.replicas = self.ready = scenario.initial_replicas
        self._starting: deque[Change] = deque()  # when, and up to which count

    @property
    def next_ready_s(self) -> float:
        return self._starting[0].time_s if self._starting else math.inf

    def advance(self, now_s: float) -> None:
        while self._starting and self._starting[0].time_s <= now_s:
            self.ready = self._starting.popleft().replicas

    def scale(self, now_s: float, replicas: int) -> None:
        if replicas > self.replicas:
            self._starting.append(Change(now_s + self._startup_s, replicas))
        else:
            self.ready = min(self.ready, replicas)
            self._starting = deque(Change(time_s, min(count, replicas)) for time_s, count in self._starting)
        self.replicas = replicas


class _Queue:
    """The work that waits, in replica-seconds, and the demand that an autoscaler sees with it."""

    def __init__(self, scenario: Scenario, fleet: _Fleet) -> None:
        self._scenario, self._fleet = scenario, fleet
        self._now_s = self.backlog = 0.0

    def begin(self, now_s: float) -> None:
        if now_s > self._now_s:  # a long gap
            self._now_s, self.backlog = now_s, 0
            self._fleet.advance(now_s)

    def advance(self, now_s: float, demand: float) -> None:
        while self._scenario.service_s and self._now_s < now_s:
            until_s = min(now_s, self._fleet.next_ready_s)
            self.backlog = max(0, self.backlog + (demand - self._room()) * (until_s - self._now_s))
            self._fleet.advance(until_s)
            self._now_s = until_s
        self._fleet.advance(now_s)
        self._now_s = now_s

    def seen(self, demand: float) -> float:
        if not (service_s := self._scenario.service_s):
            return min(demand, self._room()) if self._scenario.saturate and self._fleet.ready else demand
        return self._room() + self.backlog / service_s if self.backlog > SLACK else min(demand, self._room())

    def is_steady(self, demand: float) -> bool:
        return not self._scenario.service_s or (self.backlog <= SLACK and demand <= self._room())

    def _room(self) -> float:
        return self._fleet.ready * (1 - self._scenario.baseline)


def simulate(scenario: Scenario, controller: Controller) -> Outcome:
    changes = list(_decisions(scenario, controller))
    counts = [scenario.initial_replicas, *(change.replicas for change in changes)]
    outward = [after > before for before, after in pairwise(counts)]
    flaps = sum(
        was_out != is_out and second.time_s - first.time_s <= FLAP_S
        for (first, was_out), (second, is_out) in pairwise(zip(changes, outward, strict=True))
    )
    replica_s = overloaded_s = 0.0
    for start_s, end_s, demand, replicas, ready in stretches(scenario, changes):
        replica_s += replicas * (end_s - start_s)
        if demand + scenario.baseline * ready > ready + SLACK:
            overloaded_s += end_s - start_s
    outs, waits = sum(outward), _waits(scenario, changes) if scenario.service_s else None
    return Outcome(outs, len(changes) - outs, flaps, replica_s / 3600, overloaded_s / 60, changes, waits)


def _waits(scenario: Scenario, changes: list[Change]) -> Waits:
    room = 1 - scenario.baseline
    return measure_waits(
        (Flow(s.start_s, s.end_s, s.demand, s.ready * room) for s in stretches(scenario, changes)), room
    )


def _decisions(scenario: Scenario, controller: Controller) -> Iterator[Change]:
    fleet, interval_s = _Fleet(scenario), scenario.policy.interval_s
    queue = _Queue(scenario, fleet)
    for start_s, end_s, demand in scenario.trace.spans:
        queue.begin(start_s)
        now_s = math.ceil(start_s / interval_s) * interval_s
        while now_s < end_s:
            queue.advance(now_s, demand)
            wanted = controller.decide(now_s, queue.seen(demand), fleet.ready, fleet.replicas)
            if wanted != fleet.replicas:
                fleet.scale(now_s, wanted)
                yield Change(now_s, wanted)
            wake_s = controller.wake_s(now_s)
            now_s += interval_s
            if wake_s > now_s and queue.is_steady(demand):
                now_s = math.ceil(min(wake_s, fleet.next_ready_s, end_s) / interval_s) * interval_s
        queue.advance(end_s, demand)


def stretches(scenario: Scenario, changes: list[Change]) -> Iterator[Stretch]:
    """The trace, cut wherever the count or the ready count changes."""
    fleet, pending = _Fleet(scenario), deque([*changes, Change(math.inf, 0)])
    for now_s, end_s, demand in scenario.trace.spans:
        while now_s < end_s:
            while pending[0].time_s <= now_s:
                fleet.scale(*pending.popleft())
            fleet.advance(now_s)
            until_s = min(end_s, pending[0].time_s, fleet.next_ready_s)
            yield Stretch(now_s, until_s, demand, fleet.replicas, fleet.ready)
            now_s = until_s
