"""A policy and its peers on one trace, with the HPA tuned to the same cost."""

import math
from dataclasses import dataclass

from rigvitals.autoscale.controller import Rigvitals, needed
from rigvitals.autoscale.peers import STABILIZATION_S, Hpa, Threshold
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.simulation import Outcome, Scenario, simulate
from rigvitals.autoscale.trace import Trace

EQUAL_COST = 0.05
_SEARCH_STEPS = 1_000_000
_TARGETS = range(10, 1501)  # in thousandths; a target above 100 % is valid, and may be the only one as cheap as ours


@dataclass(frozen=True)
class TunedHpa:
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
    hpa: TunedHpa


def first_count(policy: Policy, baseline: float, trace: Trace) -> int:
    return policy.clamp(needed(trace.spans[0].demand, baseline, policy.scale_out_above))


def compare(scenario: Scenario) -> Comparison:
    policy, baseline = scenario.policy, scenario.baseline
    outcomes = {
        "rigvitals": simulate(scenario, Rigvitals(policy, baseline)),
        "threshold": simulate(scenario, Threshold(policy, baseline, guarded=False)),
        "guarded": simulate(scenario, Threshold(policy, baseline, guarded=True)),
    }
    hpa = tune_hpa(scenario, outcomes["rigvitals"].replica_hours)
    return Comparison(scenario, outcomes | {"hpa": hpa.outcome}, hpa)


def tune_hpa(scenario: Scenario, replica_hours: float, stabilization_s: int = STABILIZATION_S) -> TunedHpa:
    """The target that comes nearest to `replica_hours`. Among those within 1 %, the one that serves the HPA best."""
    tried: dict[int, TunedHpa] = {}

    def attempt(thousandths: int) -> TunedHpa:
        if thousandths not in tried:
            target = thousandths / 1000
            outcome = simulate(scenario, Hpa(scenario.policy, scenario.baseline, target, stabilization_s))
            tried[thousandths] = TunedHpa(outcome, target, outcome.replica_hours / replica_hours)
        return tried[thousandths]

    def rank(hpa: TunedHpa) -> tuple[float, ...]:
        return max(abs(hpa.cost_ratio - 1), 0.01), hpa.outcome.overloaded_minutes, hpa.outcome.flaps, hpa.target

    dear, cheap = _TARGETS[0], _TARGETS[-1]
    while cheap - dear > 1:
        middle = (dear + cheap) // 2
        dear, cheap = (middle, cheap) if attempt(middle).cost_ratio > 1 else (dear, middle)
    # Cost falls with the target only on the whole: the tolerance makes it jump both ways. So try others, the likeliest
    # first, as many as a few seconds allow. On a short trace that is all of them.
    likeliest = sorted(_TARGETS, key=lambda t: abs(t - dear) / math.gcd(t, 25))
    size = sum(math.ceil((span.end_s - span.start_s) / STABILIZATION_S) for span in scenario.trace.spans)
    for thousandths in likeliest[: max(10, _SEARCH_STEPS // size)]:
        if any(hpa.equal_cost for hpa in tried.values()):
            break
        attempt(thousandths)
    return min(tried.values(), key=rank)
