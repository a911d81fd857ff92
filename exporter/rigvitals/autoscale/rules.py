"""The recording rules that decide. `controller.py` is the same logic in Python, and a test holds the two together.

The rules of a group run in order, at one timestamp. So a rule sees this evaluation's result of the rules above it,
and the last evaluation's result of itself and of those below.
"""

from collections.abc import Iterator
from functools import partial

from rigvitals.autoscale import scale_to_zero, signals
from rigvitals.autoscale.policy import (
    BACK_OFF_FACTOR,
    FULL,
    SLACK,
    STEP_FACTOR,
    Matcher,
    Policy,
    may_be_backlog,
    may_saturate,
)
from rigvitals.autoscale.promql import Rule, duration, last, peak, recorded, recording_rule, selector, since

HOLDS = {
    "at_minimum": "the policy allows no fewer replicas",
    "starting": "a new replica is starting, or has not yet run for a window",
    "missing_data": "not every replica has reported throughout the window",
    "short_history": "less than half of the lookback has complete data",
    "baseline": "the baseline alone reaches scale_in_below",
    "load": "the present load would be above scale_in_below on fewer replicas",
    "recent_peak": "a recent peak would be above scale_in_below on fewer replicas",
    "cooldown": "the last change is too recent",
}
_MEMORY = "[1h]"  # the state outlasts an outage of Prometheus of up to this
_HPA_TOLERANCE = 0.1


def recording_rules(policy: Policy) -> list[Rule]:
    rules = [rule for signal in policy.baselines for rule in _measure(policy, signal)]
    for part in _lines, _count, _size, _hold, _decide, _remember:
        rules += part(policy)
    return rules


def needs_one_cluster(policy: Policy) -> bool:
    """Say whether the policy's names could match in several clusters by accident. A pool of nodes may span them."""
    return bool(policy.target or policy.pods) and not policy.cluster


def several_clusters(policy: Policy) -> str:
    """Return a query for the number of clusters that the replicas are in, if that is more than one."""
    return f"count(count by (cluster) ({recorded(policy, 'replica_load_ratio')})) > 1"


def _measure(policy: Policy, signal: str) -> Iterator[Rule]:
    record, own = partial(recording_rule, policy, signal=signal), partial(recorded, policy, signal=signal)
    load = own("replica_load_ratio")
    if needs_one_cluster(policy):  # with no data the count is held, which is safer than the sum of their demand
        load = f"({load} unless on () {several_clusters(policy)})"
    measured = signals.load(policy, signal)
    if policy.has_groups:
        yield record("pod_load_ratio", measured)
        measured = signals.of_groups(policy, signal, own("pod_load_ratio"))
    yield record("replica_load_ratio", measured)
    yield record("baseline_ratio", signals.baseline(policy, signal))
    reporting = f"count({load} > -Inf) or vector(0)"
    demand = f"sum(clamp_min(({load} > -Inf)\n- on () group_left () {own('baseline_ratio')}, 0))"
    if signal in policy.queries:  # it may give the fleet's total, which does not tell how many replicas there are
        total = f"max({load} and {own('replica_load_ratio', **{signals.replica_label(policy): ''})})"
        counted = "\nor ".join(filter(None, [signals.running_replicas(policy), _spec(policy), "vector(0)"]))
        reporting = f"({counted})\nand {total}\nor {reporting}"
        demand = f"clamp_min({total}\n- max({own('baseline_ratio')} * {own('reporting_replicas')}), 0)\nor {demand}"
    yield record("reporting_replicas", reporting)
    yield record("demand", demand)


def _lines(policy: Policy) -> Iterator[Rule]:
    """For the dashboard to draw."""
    yield recording_rule(policy, "scale_out_above_ratio", f"vector({policy.scale_out_above})")
    yield recording_rule(policy, "scale_in_below_ratio", f"vector({policy.scale_in_below})")


def _count(policy: Policy) -> Iterator[Rule]:
    record, own = partial(recording_rule, policy), partial(recorded, policy)
    observed, spec = own("observed_replicas"), _spec(policy)
    yield record("observed_replicas", f"min({own('reporting_replicas')})")
    # With no state, wait a window: at first, only some replicas have been scraped.
    seen = f"max_over_time({observed}{last(policy, policy.window_s)})" + (f"\nor {spec}" if spec else "")
    yield record(
        "previous_replicas",
        f"max(last_over_time({own('desired_replicas')}{_MEMORY}))\n"
        f"or max({seen})\nand on () {observed} > 0 and on () {observed} offset {duration(policy.window_s)} > 0"
        + (f"\nor {spec} == 0" if policy.wake else ""),
    )
    short = f"0 * ({observed} < on () group_left () {spec})\nor " if spec else ""
    yield record("data_complete", f"{short}{observed} >= bool {own('previous_replicas')}")


def _size(policy: Policy) -> Iterator[Rule]:
    """What each signal asks for, going out and going in."""
    record, own = partial(recording_rule, policy), partial(recorded, policy)
    demand, previous = own("demand"), own("previous_replicas")
    yield record("load_ratio", f"{own('baseline_ratio')} + {demand} / ({own('reporting_replicas')} > 0)")
    for signal in policy.baselines:
        yield record("scale_out_replicas", _scale_out(policy, signal), signal=signal)
    yield record("peak_demand", peak(policy, demand))
    yield record(
        "projected_load_ratio",
        f"{own('baseline_ratio')} + {own('peak_demand')}\n/ on (policy) group_left () ({previous} - 1 > 0)",
    )
    yield record("scale_in_replicas", f"max({_needed(policy, own('peak_demand'), policy.scale_in_below)})")


def _scale_out(policy: Policy, signal: str) -> str:
    """The count that one signal asks for, if that is more than the fleet has."""
    own, previous = partial(recorded, policy, signal=signal), recorded(policy, "previous_replicas")
    demand, high, exceeds = own("demand"), policy.scale_out_above, f"> on (policy) group_left () {previous}"
    wanted = now = _needed(policy, demand, high)
    mean = _needed(policy, f"avg_over_time({demand}{last(policy, policy.window_s)})", high)
    if may_saturate(signal):
        full = f"{own('load_ratio')} > {FULL[0] + SLACK:.10g} < {FULL[1] - SLACK:.10g}"
        wanted = f"({_needed(policy, f'{policy.saturation_factor} * {demand}', high)} and {full}\nor {now})"
    if may_be_backlog(signal):  # of those that have come, or a backlog would double a fleet again while it starts
        come = f"max_over_time({own('reporting_replicas')}{last(policy, policy.lookback_s)})"
        serving = f"max by (policy) ({come} > 0) < {previous}\nor {previous}"
        wanted = f"clamp_max({wanted},\n{STEP_FACTOR} * scalar({serving}))\n{exceeds}"
    burst = _needed(policy, demand, policy.burst_above)
    return f"{wanted}\nand ({now} {exceeds}\nand {mean} {exceeds}\nor {burst} {exceeds})"


def _hold(policy: Policy) -> Iterator[Rule]:
    own = partial(recorded, policy)
    previous, complete = own("previous_replicas"), own("data_complete")
    present = f"max by (policy) ({_needed(policy, own('demand'), policy.scale_in_below)})"
    settled_s = policy.startup_s + policy.window_s
    conditions = {
        "at_minimum": f"{previous} <= bool {policy.fewest_awake}",
        "starting": f"{since(policy, 'scale_out')} < bool {settled_s}",
        "missing_data": f"(1 - min_over_time({complete}{last(policy, policy.window_s)})\n"
        f"or 1 + 0 * {own('observed_replicas')})\n"
        f"* ({since(policy, 'scale_out')} >= bool {settled_s})",
        "short_history": f"sum_over_time({complete}{last(policy, policy.lookback_s)})"
        f" < bool {policy.history_evaluations}",
        "baseline": f"max({own('baseline_ratio')}) >= bool {policy.scale_in_below}",
        "load": f"{present} >= bool {previous}",
        "recent_peak": f"({own('scale_in_replicas')} >= bool {previous})\n* ({present} < bool {previous})",
        "cooldown": f"clamp_max(({since(policy, 'scale_out')} <= bool {policy.scale_in_cooldown_s})\n"
        f"+ ({since(policy, 'scale_in')} <= bool {policy.scale_in_cooldown_s}), 1)",
    }
    for reason in HOLDS:
        yield recording_rule(policy, "hold", conditions[reason], reason=reason)


def _decide(policy: Policy) -> Iterator[Rule]:
    record, own = partial(recording_rule, policy), partial(recorded, policy)
    choices = [
        *([scale_to_zero.waking(policy, _spec(policy))] if policy.wake else []),
        f"max by (policy) ({own('scale_out_replicas')})\n"
        f"and {since(policy, 'scale_out')} >= {policy.scale_out_pause_s}",
        *([_past_the_tolerance(policy)] if policy.target else []),
        # Every hold must be there and be 0, so a rule that fails or finds no data holds too.
        f"{own('scale_in_replicas')}\nand count by (policy) ({own('hold')} == 0) == {len(HOLDS)}",
        own("previous_replicas"),
    ]
    choice = "\nor ".join(choices)
    awake = f"clamp(\n{choice},\n{policy.fewest_awake}, {policy.max_replicas})"
    if policy.wake:
        yield from scale_to_zero.watch(policy)
        yield record("desired_replicas", f"{scale_to_zero.asleep(policy)}\nor {awake}")
        yield scale_to_zero.activation(policy)
    else:
        yield record("desired_replicas", awake)
    if policy.target:
        yield record("requested_replicas", _request(policy))


def _request(policy: Policy) -> str:
    """What the HPA reads. With no metric it leaves the count alone, even one that somebody has raised by hand."""
    desired, observed = recorded(policy, "desired_replicas"), recorded(policy, "observed_replicas")
    # The HPA clamps to the same bounds, so a step to one of them can be overstated, past the tolerance, and stay exact.
    choices = [desired]
    if policy.max_replicas <= (policy.max_replicas - 1) * (1 + _HPA_TOLERANCE) + SLACK:
        choices.insert(0, f"2 * ({desired} == {policy.max_replicas} > {observed})")
    if policy.min_replicas >= (policy.min_replicas + 1) * (1 - _HPA_TOLERANCE) - SLACK:
        choices.insert(0, f"0.5 * ({desired} == {policy.min_replicas} < {observed})")
    choice = "\nor ".join(choices)
    return (
        f"({choice})\nand {observed} > 0\n"
        f"unless ({desired} < on () group_left () {_spec(policy)}\nand {recorded(policy, 'data_complete')} == 0)"
    ) + (f"\nor {scale_to_zero.safely_empty(policy)}" if policy.wake else "")


def _past_the_tolerance(policy: Policy) -> str:
    """For clusters that ignore `tolerance: 0`: a small step that has brought no replica is made large enough."""
    previous, observed = recorded(policy, "previous_replicas"), recorded(policy, "observed_replicas")
    wait_s = policy.scale_out_pause_s + 4 * policy.interval_s
    return (
        f"(floor({observed} * {1 + _HPA_TOLERANCE} + {SLACK}) + 1 > {previous})\n"
        f"and {since(policy, 'scale_out')} >= {wait_s} < {2 * wait_s}\n"
        f"and max_over_time({observed}{last(policy, 2 * wait_s)}) < {previous}\n"
        f"and changes({observed}{last(policy, wait_s)}) == 0\n"
        f"unless {previous} <= on () group_left () {_spec(policy)}"
    )


def _remember(policy: Policy) -> Iterator[Rule]:
    desired, previous = recorded(policy, "desired_replicas"), recorded(policy, "previous_replicas")
    too_soon = f"{since(policy, 'scale_in')} < {BACK_OFF_FACTOR * policy.lookback_s}"
    events = {
        "back_off": f"{desired} > {previous}\nand {too_soon}",
        "scale_out": f"{desired} > {previous}",
        "scale_in": f"{desired} < {previous}",
    }
    for event, happened in events.items():
        name = f"{event}_timestamp_seconds"
        before = f"max(last_over_time({recorded(policy, name)}{_MEMORY}))"
        yield recording_rule(policy, name, f"vector(time()) and on () ({happened})\nor {before}\nor vector(-Inf)")


def _needed(policy: Policy, demand: str, line: float) -> str:
    """The fewest replicas on which `demand` stays at or below `line`, for each signal."""
    room = f"{line} - {recorded(policy, 'baseline_ratio')}"
    room = f"clamp_min({room}, 0.01)" if None in policy.baselines.values() else f"({room})"
    return f"ceil({demand} / {room} - {SLACK})"


def _spec(policy: Policy) -> str:
    """The count that Kubernetes has been told to run. The rules use it if kube-state-metrics is there."""
    if policy.target is None:
        return ""
    kind, name = policy.target
    # A LeaderWorkerSet's leaders are in a StatefulSet of its name.
    label = "deployment" if kind == "Deployment" else "statefulset"
    metric = "kube_deployment_spec_replicas" if kind == "Deployment" else "kube_statefulset_replicas"
    matchers = [*policy.in_cluster, Matcher("namespace", policy.namespace), Matcher(label, name)]
    return f"max({selector(metric, matchers)})"
