"""The rules that take a fleet to no replicas and back. Going there needs evidence, so lost scrapes never empty it."""

from collections.abc import Iterator
from functools import partial

from rigvitals.autoscale.policy import Policy, may_be_backlog
from rigvitals.autoscale.promql import Rule, last, narrowed, peak, recorded, recording_rule

_HOLDS = ("starting", "missing_data", "short_history", "cooldown")


def watch(policy: Policy) -> Iterator[Rule]:
    record, own = partial(recording_rule, policy), partial(recorded, policy)
    wake, quiet = own("wake"), own("quiet")
    yield record("wake", f"max({narrowed(policy.wake, policy.in_cluster)}) > bool 0")
    yield record("quiet", f"1 - max({wake}) or vector(0)")
    conditions = [
        f"{quiet} == 1",
        f"({peak(policy, wake)}) == 0",
        f"min_over_time({quiet}{last(policy, policy.window_s)}) == 1",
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


def activation(policy: Policy) -> Rule:
    """What KEDA goes by. With no decision yet, as for a fleet that starts with no pods, the signal alone wakes it.

    It is never 0 without the signal, so that KEDA leaves alone a fleet that somebody has then started by hand.
    """
    own = partial(recorded, policy)
    woken = f"max_over_time({own('wake')}{last(policy, policy.window_s)}) == 1"
    desired = own("desired_replicas")
    return recording_rule(policy, "active", f"sgn({desired} > 0\nor {desired} and {own('wake')})\nor {woken}")
