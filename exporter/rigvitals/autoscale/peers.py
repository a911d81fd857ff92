"""The autoscalers that a policy is compared with. They see each replica's load, baseline and all."""

import math

from rigvitals.autoscale.controller import Controller, Mean, Peak
from rigvitals.autoscale.policy import SLACK, Policy

STABILIZATION_S = 300
TOLERANCE = 0.1


class Threshold(Controller):
    """One replica more above one line and one fewer below the other, with the policy's window and cooldowns.

    The guard is Azure's: no scale-in if load x n / (n - 1) would reach the upper line.
    """

    def __init__(self, policy: Policy, baseline: float, guarded: bool) -> None:
        self._policy, self._baseline, self._guarded = policy, baseline, guarded
        self._mean = Mean(policy)
        self._changed_s = -math.inf

    def decide(self, now_s: int, demand: float, ready: int, replicas: int) -> int:
        policy = self._policy
        load = self._mean.add(now_s, self._baseline + demand / ready)
        waited_s = now_s - self._changed_s
        if waited_s < policy.window_s or ready < replicas:  # the mean is still that of another count
            return replicas
        wanted = replicas
        if load > policy.scale_out_above + SLACK and waited_s >= policy.scale_out_cooldown_s:
            wanted = policy.clamp(replicas + 1)
        elif load < policy.scale_in_below - SLACK and waited_s > policy.scale_in_cooldown_s:
            refused = self._guarded and load * replicas >= policy.scale_out_above * (replicas - 1) - SLACK
            wanted = replicas if refused else policy.clamp(replicas - 1)
        if wanted != replicas:
            self._changed_s = now_s
        return wanted


class Hpa(Controller):
    """Kubernetes' HorizontalPodAutoscaler on a per-pod utilisation, with the default `behavior`."""

    def __init__(self, policy: Policy, baseline: float, target: float, stabilization_s: int = STABILIZATION_S) -> None:
        self._policy, self._baseline, self._target = policy, baseline, target
        self._highest = Peak(stabilization_s)
        self._proposal: int | None = None
        self._steady = self._falling = False

    def decide(self, now_s: int, demand: float, ready: int, replicas: int) -> int:
        # The last proposal stood for as long as it slept. Like the real one, it starts from the count that it finds.
        self._highest.add(now_s - self._policy.interval_s, replicas if self._proposal is None else self._proposal)
        self._proposal = proposal = self._propose(demand, ready, replicas)
        highest = int(self._highest.add(now_s, proposal))
        step_limit = max(2 * replicas, replicas + 4)
        wanted = self._policy.clamp(min(proposal, step_limit) if proposal > replicas else min(replicas, highest))
        self._steady, self._falling = wanted == replicas, highest > proposal
        return wanted

    def wake_s(self, now_s: int) -> float:
        if not self._steady:
            return now_s
        return self._highest.expiry_s if self._falling else math.inf

    def _propose(self, demand: float, ready: int, replicas: int) -> int:
        ratio = (self._baseline + demand / ready) / self._target
        if ratio < 1:
            return math.ceil(ratio * ready - SLACK) if ratio < 1 - TOLERANCE else replicas
        ratio *= ready / replicas  # going up, a pod that is not ready counts as idle
        return math.ceil(ratio * replicas - SLACK) if ratio > 1 + TOLERANCE else replicas


class Keda(Hpa):
    """KEDA's usual rule for a model server: an HPA that aims at `target` waiting requests for each replica."""

    def __init__(
        self, policy: Policy, baseline: float, capacity: float, target: float, stabilization_s: int = STABILIZATION_S
    ) -> None:
        super().__init__(policy, baseline, target, stabilization_s)
        self._capacity = capacity

    def _propose(self, demand: float, ready: int, replicas: int) -> int:
        waiting = max(0, demand - ready * (1 - self._baseline)) * self._capacity
        return (
            replicas
            if abs(waiting / self._target / replicas - 1) <= TOLERANCE
            else math.ceil(waiting / self._target - SLACK)
        )
