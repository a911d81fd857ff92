"""The rules that take a fleet to no replicas and back. Going there needs evidence, so lost scrapes never empty it."""

from collections.abc import Iterator
from functools import partial

from rigvitals.autoscale.policy import Policy, may_be_backlog
from rigvitals.autoscale.promql import Rule, last, narrowed, peak, recorded, recording_rule

_EVALUATED = 0.8  # of a window; with less, Prometheus itself was away
_HOLDS = ("starting", "missing_data", "short_history", "cooldown")


def watch(policy: Policy) -> Iterator[Rule]:
    record, own = partial(recording_rule, policy), partial(recorded, policy)
    wake, quiet = own("wake"), own("quiet")
    yield record("wake", f"max({narrowed(policy.wake, policy.in_cluster)}) > bool 0")
    yield record("quiet", f"1 - max({wake}) or vector(0)")
    evaluations = _EVALUATED * policy.window_s / policy.interval_s
    conditions = [
        f"{quiet} == 1",
        f"({peak(policy, wake)}) == 0",
        f"min_over_time({quiet}{last(policy, policy.window_s)}) == 1",
        f"count_over_time({quiet}{last(policy, policy.window_s)}) >= {evaluations:g}",
        f"sum_over_time({quiet}{last(policy, policy.lookback_s)}) >= {policy.history_evaluations}",
        f"{own('scale_in_replicas')} <= 1",
        *(f"{own('peak_demand', signal=signal)} == 0" for signal in policy.baselines if may_be_backlog(signal)),
        *(f"{own('hold', reason=reason)} == 0" for reason in _HOLDS),
    ]
    yield record("idle", "\nand on () ".join(conditions))


def asleep(policy: Policy) -> str:
    """Return a query that is 0 while the fleet is to have no replicas, and else empty."""
    own = partial(recorded, policy)
    requests = [f"{own('demand', signal=signal)} > 0" for signal in policy.baselines if may_be_backlog(signal)]
    reasons = "".join(f"\nunless on () {reason}" for reason in [f"{own('wake')} == 1", *requests])
    return f"0 * {own('idle')}\nor {own('previous_replicas')} == 0{reasons}"


def waking(policy: Policy, spec: str) -> str:
    """Return the count with which a fleet wakes: what it has, as somebody may have started it by hand."""
    found = observed = f"max({recorded(policy, 'observed_replicas')})"
    if spec:
        found = f"{spec} > {observed} or {observed}"
    return f"({recorded(policy, 'previous_replicas')} == 0)\n+ on () group_left () ({found})"


def safely_empty(policy: Policy) -> str:
    """Return a query that is 0 while KEDA may empty the fleet: not while the signal or a pod's readings are lost."""
    own = partial(recorded, policy)
    return f"{own('desired_replicas')} == 0 and {own('wake')}\nand {own('data_complete')} == 1"


def activation(policy: Policy) -> Rule:
    """What KEDA goes by. With no decision yet, as for a fleet that starts with no pods, the signal alone wakes it."""
    own = partial(recorded, policy)
    woken = f"max_over_time({own('wake')}{last(policy, policy.window_s)}) == 1"
    return recording_rule(
        policy, "active", f"sgn({own('desired_replicas')} > 0)\nor {safely_empty(policy)}\nor {woken}"
    )
