"""A policy, its peers and the simulation in plain words. Every figure comes from the code that acts on it."""

from collections.abc import Iterator

from rigvitals.autoscale.comparison import Comparison
from rigvitals.autoscale.peers import STABILIZATION_S, TOLERANCE
from rigvitals.autoscale.policy import BACK_OFF_FACTOR, BACK_OFF_S, FLAP_S, FULL
from rigvitals.autoscale.promql import duration, selector
from rigvitals.autoscale.simulation import Scenario
from rigvitals.autoscale.trace import LONG_GAP_S, LONG_GAP_STEPS

NICKNAMES = {
    "rigvitals": "this policy",
    "threshold": "the plain rule",
    "guarded": "the plain rule, with a guard that ignores the baseline",
    "hpa": "Kubernetes' default behaviour",
}
SIGNAL_NAMES = {"memory": "memory", "cpu": "CPU", "gpu_utilization": "GPU", "gpu_memory": "GPU memory"}
COLUMNS = (
    ("scale-outs", "How often it added replicas."),
    ("scale-ins", "How often it took replicas away."),
    ("flaps", f"Changes that reversed the one before them within {FLAP_S / 60:g} minutes."),
    ("replica-hours", "The cost: each replica's time, from when it was asked for."),
    ("overloaded minutes", "The time for which the load was more than the ready replicas could take."),
)
_TIMES = {
    "window": "The time over which load is averaged.",
    "lookback": "How far back a peak of demand holds off a scale-in.",
    "startup": "From asking for a replica until it serves.",
    "scale_out_cooldown": "The least time between two scale-outs is the longer of this and startup.",
    "scale_in_cooldown": "The least time from any change to a scale-in. After a scale-out, startup plus window must "
    "have passed too.",
    "interval": "The time between two decisions.",
}


def share(ratio: float) -> str:
    return f"{100 * ratio:.6g} %"


def in_brief(scenario: Scenario, signal: str) -> str:
    policy = scenario.policy
    return (
        f"The policy keeps {policy.min_replicas:,} to {policy.max_replicas:,} replicas. It scales out above "
        f"{share(policy.scale_out_above)} {SIGNAL_NAMES[signal]} load and in below {share(policy.scale_in_below)}. "
        f"An idle replica is at {share(scenario.baseline)}, the baseline; demand is the use above that."
    )


def _baselines(scenario: Scenario, simulated: str) -> Iterator[str]:
    for signal, value in scenario.policy.baselines.items():
        is_replaced = signal == simulated and value != scenario.baseline
        instead = f" (simulated with {share(scenario.baseline)}, from --baseline)" * is_replaced
        yield f"{signal}: {'measured' if value is None else share(value)}{instead}"


def policy_rows(scenario: Scenario, signal: str) -> list[tuple[str, str, str]]:
    """Return each key that bears on the policy, with its value or its default, and its meaning."""
    policy = scenario.policy
    rows = [("name", policy.name, "The policy's name in Prometheus and Kubernetes.")]
    if target := policy.target:
        rows.append((target.kind.lower(), target.name, "What Kubernetes is to scale."))
        rows.append(("namespace", policy.namespace, "Where that is."))
    if policy.pods:
        rows.append(("pods", selector("", policy.pods), "The replicas are the pods with these labels."))
    else:
        rows.append(("nodes", selector("", policy.nodes) or "every node", "The nodes that are the replicas."))
    rows += [("cluster", policy.cluster, "The only cluster that it reads.")] * bool(policy.cluster)
    baselines = _baselines(scenario, signal)
    full = f"{share(FULL[0])} and {share(FULL[1])}"
    return [
        *rows,
        ("signal", ", ".join(policy.baselines), "What load is measured by. Of several, the most demanding wins."),
        ("baseline", ", ".join(baselines), "The share of a replica that is used with no demand."),
        ("scale_out_above", share(policy.scale_out_above), "The load above which replicas are added."),
        ("scale_in_below", share(policy.scale_in_below), "The most load that a scale-in may leave on the others."),
        ("min_replicas", f"{policy.min_replicas:,}", "The fewest replicas."),
        ("max_replicas", f"{policy.max_replicas:,}", "The most replicas."),
        *((key, duration(getattr(policy, f"{key}_s")), meaning) for key, meaning in _TIMES.items()),
        (
            "saturation_factor",
            f"{policy.saturation_factor:g}",
            f"A load between {full} may hide more demand, so demand is then multiplied by this.",
        ),
    ]


def autoscalers(comparison: Comparison) -> list[tuple[str, str]]:
    policy = comparison.scenario.policy
    high, low, window = share(policy.scale_out_above), share(policy.scale_in_below), duration(policy.window_s)
    behaviours = {
        "rigvitals": (
            f"This policy. It scales out to the fewest replicas that bring the load to {high}, when the load is above "
            f"that both now and on average over {window}, or at once above {share(policy.burst_above)}. It scales in "
            f"to the fewest on which the highest demand of the last {duration(policy.lookback_s)} stays within {low}. "
            f"After a scale-in that did not last, it looks back {BACK_OFF_FACTOR} times as far for "
            f"{duration(BACK_OFF_S)}."
        ),
        "threshold": (
            f"The plain rule: one replica more when the mean load over {window} is above {high}, and one fewer when "
            f"it is below {low}, with the policy's cooldowns and at least {window} between changes."
        ),
        "guarded": (
            f"The plain rule, but with no scale-in if the same load on one replica fewer would reach {high}. "
            "That guard takes the baseline for demand."
        ),
        "hpa": (
            f"Kubernetes' HorizontalPodAutoscaler with its defaults: a tolerance of {share(TOLERANCE)}, and a wait of "
            f"{duration(STABILIZATION_S)} before a scale-in. Its target load, {share(comparison.hpa.target)}, was "
            "chosen on this trace to come nearest to the policy's replica-hours."
        ),
    }
    return [(name, behaviours[name]) for name in comparison.outcomes]


def assumptions(scenario: Scenario) -> list[str]:
    policy = scenario.policy
    return [
        f"Every autoscaler starts from a count of {scenario.initial_replicas:,}, keeps within the policy's limits, "
        f"and decides every {duration(policy.interval_s)}.",
        f"A replica costs from when it is asked for, serves {duration(policy.startup_s)} later, and never fails.",
        "Demand is spread evenly over the ready replicas. What they cannot take does not queue up for later.",
        "No autoscaler sees a load above 100 %, as with real gauges."
        if scenario.saturate
        else "Every autoscaler sees the true demand, even above 100 % load, where a real gauge would stop.",
        f"Each value of the trace holds until the next. A gap of more than {duration(LONG_GAP_S)} and more than "
        f"{LONG_GAP_STEPS} of its usual steps is left out of the totals.",
        *["Only the trace's signal is simulated, not the policy's others."] * (len(policy.baselines) > 1),
    ]
