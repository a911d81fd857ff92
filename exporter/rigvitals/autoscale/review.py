"""What a policy's numbers imply, and the numbers that would work instead."""

import re
from collections.abc import Iterator

from rigvitals.autoscale.policy import FLAP_S, SERVERS, SLACK, Policy
from rigvitals.autoscale.promql import duration

_LONGEST_INTERVAL_S = 120  # each evaluation must find the last one's results, which Prometheus shows for 5 minutes
_NARROWEST_BAND = 0.03
_HIGHEST_LINE = 0.97


class Flaw(Exception):
    def __init__(self, key: str, words: str) -> None:
        self.key, self.words = key, words

    def describe(self, place: str) -> str:
        return f"{place}: {self.key}: {self.words}"


def doubts(policy: Policy) -> list[Flaw]:
    """What deserves a warning. Raises the Flaw of a policy that cannot work."""
    for flaw in _faults(policy):
        raise flaw
    return list(_doubts(policy))


def _faults(policy: Policy) -> Iterator[Flaw]:
    high, low = policy.scale_out_above, policy.scale_in_below
    if policy.min_replicas > policy.max_replicas:
        yield Flaw("max_replicas", f"{policy.max_replicas} is below min_replicas; use {policy.min_replicas} or more")
    if policy.min_replicas == 0 and not policy.wake:
        fix = "add 'wake' with a query that is above 0 while a request waits in front of the pods, or use 1"
        yield Flaw("min_replicas", f"with no replica there is no signal; {fix}")
    if policy.wake and policy.min_replicas:
        yield Flaw("wake", "only a fleet with no replicas needs waking; add 'min_replicas: 0', or delete the line")
    if policy.wake and not policy.target:
        yield Flaw("wake", "only KEDA scales to zero; add 'deployment: NAME' for it to scale")
    for signal, baseline in _given_baselines(policy):
        if baseline >= min(low, high):
            words = f"an idle replica's {signal} is already at {baseline:g}, so this policy can never scale in"
            yield Flaw("scale_in_below" if baseline >= low else "scale_out_above", f"{words}; {_advice(policy)}")
    if low >= high:
        words = f"{low:g} is not below scale_out_above, {high:g}, so this policy must flap"
        yield Flaw("scale_in_below", f"{words}; {_advice(policy)}")
    if low == 0:
        yield Flaw("scale_in_below", f"no load is below 0, so this policy can never scale in; {_advice(policy)}")
    if policy.interval_s > _LONGEST_INTERVAL_S:
        yield Flaw("interval", f"the rules would lose their state; use {duration(_LONGEST_INTERVAL_S)} or less")
    if policy.window_s < policy.interval_s:
        yield Flaw("window", f"shorter than the interval; use {duration(policy.interval_s)} or more")
    if policy.lookback_s < policy.window_s:
        yield Flaw("lookback", f"shorter than the window; use {duration(policy.window_s)} or more")


def _doubts(policy: Policy) -> Iterator[Flaw]:
    high, low = policy.scale_out_above, policy.scale_in_below
    if policy.min_replicas == policy.max_replicas:
        yield Flaw("max_replicas", f"equals min_replicas, so nothing will scale; use {policy.max_replicas + 1} or more")
    if high - low < _NARROWEST_BAND - SLACK:
        yield Flaw("scale_in_below", f"noise of {high - low:.3g} after a scale-in will flap; {_advice(policy)}")
    for signal, baseline in _given_baselines(policy):
        if (fall := (low - baseline) / (high - baseline)) < 0.25:
            words = f"{signal} will hardly ever scale in: only at {fall:.0%} of the demand that scaled it out"
            yield Flaw("scale_in_below", f"{words}; {_advice(policy)}")
    if len(servers := [signal for signal in policy.baselines if signal in SERVERS]) > 1:
        words = f"a replica must report both {servers[0]} and {servers[1]}, or it counts as missing"
        yield Flaw("signal", f"{words}; write a policy for each server")
    if policy.wake and (own := re.search(r"\b(vllm[:_]num_requests_|sglang[:_]num_|tgi_)\w*", policy.wake)):
        yield Flaw("wake", f"with no pods there is no {own[0]}; ask a router or a gateway in front of them")
    if re.search(r"\bor\s+(on\s*\(\s*\)\s*)?vector\s*\(", policy.wake):
        yield Flaw(
            "wake", "'or vector()' makes a lost signal read as no request, and the fleet may never wake; delete it"
        )
    if policy.lookback_s <= FLAP_S and policy.scale_in_cooldown_s < FLAP_S:
        words = f"a scale-out can be undone within {duration(FLAP_S)}, which is a flap"
        yield Flaw("lookback", f"{words}; use {duration(Policy.lookback_s)}, or scale_in_cooldown: {duration(FLAP_S)}")


def _given_baselines(policy: Policy) -> list[tuple[str, float]]:
    return [(signal, baseline) for signal, baseline in policy.baselines.items() if baseline is not None]


def _advice(policy: Policy) -> str:
    """Two thresholds that raise no doubt, with the policy's own upper one if that will do."""
    baseline = max((value for _, value in _given_baselines(policy)), default=0)
    high = max(policy.scale_out_above, min(round(baseline + 0.2, 2), _HIGHEST_LINE))
    if high - baseline < 0.07:
        return "use larger replicas, on which the baseline is at most 0.9"
    low = round(high - max(min(0.1, (high - baseline) / 2), 0.04), 2)
    if high == policy.scale_out_above:
        return f"use scale_in_below: {low:g}"
    return f"use scale_out_above: {high:g} and scale_in_below: {low:g}"
