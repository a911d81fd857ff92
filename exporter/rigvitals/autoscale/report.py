"""A comparison as a table and as JSON."""

from typing import Any

from rigvitals.autoscale.comparison import EQUAL_COST, Comparison, Tuned
from rigvitals.autoscale.simulation import Outcome, Scenario
from rigvitals.ui.page import Table
from rigvitals.ui.terminal import aligned

_TARGETS = {"hpa": "The HPA's target is {:.1%}", "keda": "KEDA's target is {:,g} waiting requests a replica"}


def as_json(comparison: Comparison) -> dict[str, Any]:
    report = {name: _fields(comparison.scenario, outcome) for name, outcome in comparison.outcomes.items()}
    for name, peer in comparison.tuned.items():
        tuning = {"target": peer.target, "cost_ratio": round(peer.cost_ratio, 4), "equal_cost": peer.equal_cost}
        report[name] = tuning | report[name]
    return report


def _fields(scenario: Scenario, outcome: Outcome) -> dict[str, Any]:
    def time(offset_s: float) -> float:
        time_s = round(scenario.trace.origin_s + offset_s, 6)
        return int(time_s) if time_s == int(time_s) else time_s

    waits = outcome.waits._asdict() if outcome.waits else {}
    return {
        "scale_outs": outcome.scale_outs,
        "scale_ins": outcome.scale_ins,
        "flaps": outcome.flaps,
        "replica_hours": round(outcome.replica_hours, 6),
        "overloaded_minutes": round(outcome.overloaded_minutes, 4),
        **{f"{name.removesuffix('_s')}_wait_seconds": round(wait_s, 3) for name, wait_s in waits.items()},
        **({"service_time_seconds": scenario.service_s} if waits else {}),
        "initial_replicas": scenario.initial_replicas,
        "covered": [[time(start_s), time(end_s)] for start_s, end_s in scenario.trace.covered()],
        "changes": [{"time": time(time_s), "replicas": replicas} for time_s, replicas in outcome.changes],
    }


def as_text(comparison: Comparison) -> str:
    table = totals(comparison)
    return "\n".join([*aligned([table.header, *table.rows]), "", *remarks(comparison)])


def totals(comparison: Comparison) -> Table:
    rows = [
        [name, f"{o.scale_outs:,}", f"{o.scale_ins:,}", f"{o.flaps:,}"]
        + [f"{total:,.1f}" for total in (o.replica_hours, o.overloaded_minutes)]
        + [f"{wait_s:,.1f} s" for wait_s in (o.waits[:2] if o.waits else ())]
        for name, o in comparison.outcomes.items()
    ]
    header = ["autoscaler", "scale-outs", "scale-ins", "flaps", "replica-hours", "overloaded minutes"]
    return Table(header + (["mean wait", "p95 wait"] if comparison.scenario.service_s else []), rows, name="Results")


def remarks(comparison: Comparison) -> list[str]:
    scenario = comparison.scenario
    hours = sum(end_s - start_s for start_s, end_s in scenario.trace.covered()) / 3600
    peak = max(span.demand for span in scenario.trace.spans)
    lines = [f"{hours:,.1f} hours of demand up to {peak:.3g} replicas' worth, on a baseline of {scenario.baseline:g}."]
    if scenario.service_s:
        lines.append(f"A request is assumed to run for {scenario.service_s:g} s (--service-time).")
    if scenario.policy.wake:
        lines.append("Only this policy scales to zero; the others keep one replica.")
    return lines + [_tuning(_TARGETS[name].format(peer.target), peer) for name, peer in comparison.tuned.items()]


def _tuning(target: str, peer: Tuned) -> str:
    words = f"{target}, at which it spends {peer.cost_ratio:.1%} of this policy's hours."
    return words if peer.equal_cost else f"{words} No target came within {EQUAL_COST:.0%}, so the costs are not equal."
