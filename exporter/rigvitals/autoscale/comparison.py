"""A policy and its peers on one trace, with the HPA and KEDA tuned to the same cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from statistics import fmean

from rigvitals.autoscale.controller import Rigvitals, needed
from rigvitals.autoscale.peers import STABILIZATION_S, Hpa, Keda, Threshold
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.simulation import Outcome, Scenario, simulate
from rigvitals.autoscale.trace import Trace

EQUAL_COST = 0.05
_SEARCH_STEPS = 1_000_000
_STEPS = range(10, 1501)  # the HPA's targets in thousandths; one above 100 % may be the only one as cheap as ours


@dataclass(frozen=True)
class Tuned:
    outcome: Outcome
    target: float
    cost_ratio: float  # its replica-hours over ours

    @property
    def equal_cost(self) -> bool:
        return abs(self.cost_ratio - 1) <= EQUAL_COST


@dataclass(frozen=True)
class Comparison:
    scenario: Scenario
    outcomes: dict[str, Outcome]
    tuned: dict[str, Tuned]


def first_count(policy: Policy, baseline: float, trace: Trace, has_queue: bool = False) -> int:
    """Requests come unevenly, and a start that is too small leaves a backlog. So a queue goes by the first window."""
    first = list(takewhile(lambda span: span.start_s < policy.window_s, trace.spans)) if has_queue else trace.spans[:1]
    return policy.clamp(needed(fmean(span.demand for span in first), baseline, policy.scale_out_above))


def compare(scenario: Scenario) -> Comparison:
    policy, baseline = scenario.policy, scenario.baseline
    outcomes = {
        "rigvitals": simulate(scenario, Rigvitals(policy, baseline, scenario.signal)),
        "threshold": simulate(scenario, Threshold(policy, baseline, guarded=False)),
        "guarded": simulate(scenario, Threshold(policy, baseline, guarded=True)),
    }
    hours = outcomes["rigvitals"].replica_hours
    tuned = {"hpa": tune_hpa(scenario, hours)} | ({"keda": tune_keda(scenario, hours)} if scenario.service_s else {})
    return Comparison(scenario, outcomes | {name: peer.outcome for name, peer in tuned.items()}, tuned)


def tune_hpa(scenario: Scenario, replica_hours: float, stabilization_s: int = STABILIZATION_S) -> Tuned:
    peer = partial(Hpa, scenario.policy, scenario.baseline, stabilization_s=stabilization_s)
    return _tune(scenario, replica_hours, peer, lambda step: step / 1000)


def tune_keda(scenario: Scenario, replica_hours: float, stabilization_s: int = STABILIZATION_S) -> Tuned:
    """Its targets run from a thousandth of what fills a replica to a thousand times that."""
    capacities = scenario.policy.capacities
    capacity = capacities[scenario.signal or next(iter(capacities))]
    peer = partial(Keda, scenario.policy, scenario.baseline, capacity, stabilization_s=stabilization_s)
    return _tune(scenario, replica_hours, peer, lambda step: float(f"{capacity * 10 ** (step / 250 - 3):.3g}"))


def _tune(
    scenario: Scenario, replica_hours: float, peer: Callable[[float], Hpa], target: Callable[[int], float]
) -> Tuned:
    """The target that comes nearest to `replica_hours`. Among those within 1 %, the one that serves the peer best."""
    tried: dict[int, Tuned] = {}

    def attempt(step: int) -> Tuned:
        if step not in tried:
            outcome = simulate(scenario, peer(target(step)))
            tried[step] = Tuned(outcome, target(step), outcome.replica_hours / replica_hours)
        return tried[step]

    def rank(tuned: Tuned) -> tuple[float, ...]:
        outcome = tuned.outcome
        wait_s = outcome.waits.p95_s if outcome.waits else 0
        return max(abs(tuned.cost_ratio - 1), 0.01), wait_s, outcome.overloaded_minutes, outcome.flaps, tuned.target

    dear, cheap = _STEPS[0], _STEPS[-1]
    while cheap - dear > 1:
        middle = (dear + cheap) // 2
        dear, cheap = (middle, cheap) if attempt(middle).cost_ratio > 1 else (dear, middle)
    # Cost falls with the target only on the whole: the tolerance makes it jump both ways. So try others, the likeliest
    # first, as many as a few seconds allow. On a short trace that is all of them.
    likeliest = sorted(_STEPS, key=lambda step: abs(step - dear) / math.gcd(step, 25))
    pass_s = (
        scenario.policy.interval_s if scenario.service_s else STABILIZATION_S
    )  # none is skipped while a queue moves
    size = sum(math.ceil((span.end_s - span.start_s) / pass_s) for span in scenario.trace.spans)
    for step in likeliest[: max(10, _SEARCH_STEPS // size)]:
        if any(tuned.equal_cost for tuned in tried.values()):
            break
        attempt(step)
    return min(tried.values(), key=rank)
