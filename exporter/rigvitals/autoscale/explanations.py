"""A policy, its peers and the simulation in plain words. Every figure comes from the code that acts on it."""

from collections.abc import Iterator

from rigvitals.autoscale.comparison import Comparison
from rigvitals.autoscale.peers import STABILIZATION_S, TOLERANCE
from rigvitals.autoscale.policy import (
    BACK_OFF_FACTOR,
    BACK_OFF_S,
    FLAP_S,
    FULL,
    STEP_FACTOR,
    may_be_backlog,
    may_saturate,
)
from rigvitals.autoscale.promql import duration, selector
from rigvitals.autoscale.simulation import Scenario
from rigvitals.autoscale.trace import LONG_GAP_S, LONG_GAP_STEPS

NICKNAMES = {
    "rigvitals": "this policy",
    "threshold": "the plain rule",
    "guarded": "the plain rule, with a guard that ignores the baseline",
    "hpa": "Kubernetes' default behaviour",
    "keda": "KEDA's rule on the queue",
}
_SIGNAL_NAMES = {"cpu": "CPU", "gpu_utilization": "GPU", "gpu_memory": "GPU memory"}
_SIGNAL_NAMES |= {"vllm": "vLLM", "sglang": "SGLang", "tgi": "TGI"}
_COLUMNS = (
    ("scale-outs", "How often it added replicas."),
    ("scale-ins", "How often it took replicas away."),
    ("flaps", f"Changes that reversed the one before them within {FLAP_S / 60:g} minutes."),
    ("replica-hours", "The cost: each replica's time, from when it was asked for."),
    ("overloaded minutes", "The time for which the load was more than the ready replicas could take."),
)
_WAIT_COLUMNS = (
    ("mean wait", "The time from a request's arrival until a replica took it, on average over all requests."),
    ("p95 wait", "The wait that 95 % of all requests stayed within."),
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


def signal_name(signal: str) -> str:
    return _SIGNAL_NAMES.get(signal, signal)


def columns(scenario: Scenario) -> tuple[tuple[str, str], ...]:
    return _COLUMNS + _WAIT_COLUMNS if scenario.service_s else _COLUMNS


def in_brief(scenario: Scenario) -> str:
    policy, signal = scenario.policy, scenario.signal
    return (
        f"The policy keeps {policy.min_replicas:,} to {policy.max_replicas:,} replicas. It scales out above "
        f"{share(policy.scale_out_above)} {signal_name(signal)} load and in below {share(policy.scale_in_below)}. "
        f"An idle replica is at {share(scenario.baseline)}, the baseline; demand is the use above that."
    )


def _baselines(scenario: Scenario, simulated: str) -> Iterator[str]:
    for signal, value in scenario.policy.baselines.items():
        is_replaced = signal == simulated and value != scenario.baseline
        instead = f" (simulated with {share(scenario.baseline)}, from --baseline)" * is_replaced
        yield f"{signal}: {'measured' if value is None else share(value)}{instead}"


def policy_rows(scenario: Scenario) -> list[tuple[str, str, str]]:
    """Return each key that bears on the policy, with its value or its default, and its meaning."""
    policy, signal = scenario.policy, scenario.signal
    rows = [("name", policy.name, "The policy's name in Prometheus and Kubernetes.")]
    if target := policy.target:
        rows.append((target.kind.lower(), target.name, "What Kubernetes is to scale."))
        rows.append(("namespace", policy.namespace, "Where that is."))
    if policy.pods:
        rows.append(("pods", selector("", policy.pods), "The replicas are the pods with these labels."))
    else:
        rows.append(("nodes", selector("", policy.nodes) or "every node", "The nodes that are the replicas."))
    rows += [("cluster", policy.cluster, "The only cluster that it reads.")] * bool(policy.cluster)
    rows += [(f"queries: {name}", query, "A signal of the policy's own.") for name, query in policy.queries.items()]
    if capacities := [f"{name}: {capacity:g}" for name, capacity in policy.capacities.items()]:
        rows.append(("capacity", ", ".join(capacities), "How many requests, or other units, fill one replica."))
    rows += [("wake", policy.wake, "Above 0 while there are requests in front of the replicas.")] * bool(policy.wake)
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
            f"A load between {full} may hide more demand, so demand is then multiplied by this."
            + " A model server's requests hide none, and are taken as they are." * (not may_saturate(signal)),
        ),
    ]


def autoscalers(comparison: Comparison) -> list[tuple[str, str]]:
    policy, signal = comparison.scenario.policy, comparison.scenario.signal
    high, low, window = share(policy.scale_out_above), share(policy.scale_in_below), duration(policy.window_s)
    tuned = "was chosen on this trace to come nearest to the policy's replica-hours."
    behaviours = {
        "rigvitals": (
            f"This policy. It scales out to the fewest replicas that bring the load to {high}, when the load is above "
            f"that both now and on average over {window}, or at once above {share(policy.burst_above)}. It scales in "
            f"to the fewest on which the highest demand of the last {duration(policy.lookback_s)} stays within {low}. "
            f"After a scale-in that did not last, it looks back {BACK_OFF_FACTOR} times as far for "
            f"{duration(BACK_OFF_S)}."
            + f" One step brings at most {STEP_FACTOR} times the ready replicas." * may_be_backlog(signal)
            + " With no demand in all that time it goes to zero, and any demand brings one back." * bool(policy.wake)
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
            f"{duration(STABILIZATION_S)} before a scale-in. Its target load, "
            f"{share(comparison.tuned['hpa'].target)}, {tuned}"
        ),
    }
    if keda := comparison.tuned.get("keda"):
        behaviours["keda"] = (
            "The usual rule for a model server: the same HPA, on the requests that wait alone. Its target, "
            f"{keda.target:,g} of them for each replica, {tuned}"
        )
    return [(name, behaviours[name]) for name in comparison.outcomes]


def assumptions(scenario: Scenario) -> list[str]:
    policy = scenario.policy
    return [
        f"Every autoscaler starts from a count of {scenario.initial_replicas:,}, keeps within the policy's limits, "
        f"and decides every {duration(policy.interval_s)}.",
        f"A replica costs from when it is asked for, serves {duration(policy.startup_s)} later, and never fails.",
        *_serving(scenario),
        f"Each value of the trace holds until the next. A gap of more than {duration(LONG_GAP_S)} and more than "
        f"{LONG_GAP_STEPS} of its usual steps is left out of the totals.",
        *["Only the trace's signal is simulated, not the policy's others."] * (len(policy.baselines) > 1),
    ]


def _serving(scenario: Scenario) -> tuple[str, str]:
    if scenario.service_s:
        return (
            f"Requests arrive evenly within each step of the trace. Each runs for {scenario.service_s:g} s, however "
            "full its replica is. Those that find no room wait in one queue, in order, and never give up.",
            "All but KEDA's rule see the requests that run plus those that wait.",
        )
    return (
        "Demand is spread evenly over the ready replicas. What they cannot take does not queue up for later.",
        "No autoscaler sees a load above 100 %, as with real gauges."
        if scenario.saturate
        else "Every autoscaler sees the true demand, even above 100 % load, where a real gauge would stop.",
    )
