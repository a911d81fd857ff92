"""A policy's alerts. The first two carry the count in a `replicas` label, for a webhook to act on."""

from functools import partial

from rigvitals.autoscale.policy import FLAP_S, Policy
from rigvitals.autoscale.promql import Rule, duration, quoted, recorded, since
from rigvitals.autoscale.rules import HOLDS, needs_one_cluster, several_clusters


def alerting_rules(policy: Policy) -> list[Rule]:
    return [*_orders(policy), *_troubles(policy), *_ambiguities(policy), *_lost_wake_signal(policy)]


def _alert(policy: Policy, name: str, expression: str, severity: str, words: str, for_s: int = 0) -> Rule:
    summary, _, description = words.partition("\n")
    # An alert's label is a template, so the name goes in as a quoted string.
    cluster = {"cluster": f"{{{{ {quoted(policy.cluster)} }}}}"} if policy.cluster else {}
    return {
        "alert": f"RigvitalsAutoscale{name}",
        "expr": expression,
        **({"for": duration(for_s)} if for_s else {}),
        "labels": {"policy": policy.name, "severity": severity} | cluster,
        # A template sees the labels of the expression, which may have dropped `policy`, and not those above.
        "annotations": {"summary": f"{policy.name} {summary}", "description": description},
    }


def _orders(policy: Policy) -> list[Rule]:
    own = partial(recorded, policy)
    desired, observed = own("desired_replicas"), own("observed_replicas")
    # As a label, a new count is a new alert, which Alertmanager passes on; a new annotation would wait.
    out = f'count_values("replicas", {desired} > {observed} and {observed} > 0)'
    back = f'count_values("replicas", {desired} < {observed}\nand {own("scale_in_replicas")} <= {desired}'
    for reason in "starting", "missing_data", "short_history":
        back += f"\nand on (policy) {own('hold', reason=reason)} == 0"
    back += ")"
    words = "should scale {0} to {{{{ $labels.replicas }}}} replicas\n{1} the count to that; do not {2} it."
    return [
        _alert(policy, "ScaleOut", out, "info", words.format("out", "Raise", "lower")),
        _alert(policy, "ScaleIn", back, "info", words.format("in", "Lower", "raise")),
    ]


def _troubles(policy: Policy) -> list[Rule]:
    own = partial(recorded, policy)
    out, back = since(policy, "scale_out"), since(policy, "scale_in")
    why = "".join(f'{{{{ if eq $labels.reason "{reason}" }}}}{words}{{{{ end }}}}' for reason, words in HOLDS.items())
    at_maximum = _alert(
        policy,
        "AtMaximum",
        f"max({own('scale_out_replicas')}) > {policy.max_replicas}\n"
        f"and on () {own('desired_replicas')} == {policy.max_replicas}",
        "warning",
        f"needs more than its maximum of {policy.max_replicas} replicas\n"
        "The load asks for {{ $value }}. Raise max_replicas, or use larger replicas.",
        policy.window_s,
    )
    blocked = _alert(
        policy,
        "ScaleInBlocked",
        f"({own('hold')} == 1\nand on (policy) max by (policy) ({own('load_ratio')}) < {policy.scale_in_below}\n"
        f"or {own('hold', reason='missing_data')} == 1\nor {own('hold', reason='baseline')} == 1)\n"
        f"unless on (policy) {own('hold', reason='at_minimum')} == 1"
        + (f"\nand on (policy) {own('previous_replicas')}" if policy.wake else ""),  # or it may never have had a pod
        "info",
        f"does not scale in: {{{{ $labels.reason }}}}\nIt holds because {why}.",
        3 * policy.window_s,
    )
    flapping = _alert(
        policy,
        "Flapping",
        f"abs({out} - {back}) <= {FLAP_S}\nand ({out} < {FLAP_S} or {back} < {FLAP_S})",
        "warning",
        f"reversed a change within {duration(FLAP_S)}\n"
        "If this recurs, check the baseline, then lengthen lookback or lower scale_in_below.",
    )
    return [at_maximum, blocked, flapping]


def _ambiguities(policy: Policy) -> list[Rule]:
    words = "matches replicas in {{ $value }} clusters, and holds its count\nAdd 'cluster' to the policy."
    alert = _alert(policy, "SeveralClusters", several_clusters(policy), "warning", words, policy.window_s)
    return [alert] if needs_one_cluster(policy) else []


def _lost_wake_signal(policy: Policy) -> list[Rule]:
    words = "has no wake signal\nIt cannot scale to zero, or back from it. Check that the 'wake' query gives a value."
    alert = _alert(policy, "NoWakeSignal", f"absent({recorded(policy, 'wake')})", "warning", words, policy.window_s)
    return [alert] if policy.wake else []
