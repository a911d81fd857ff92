"""A comparison as a table and as JSON."""

from typing import Any

from rigvitals.autoscale.comparison import EQUAL_COST, Comparison
from rigvitals.autoscale.simulation import Outcome, Scenario
from rigvitals.ui.page import Table


def as_json(comparison: Comparison) -> dict[str, Any]:
    report = {name: _fields(comparison.scenario, outcome) for name, outcome in comparison.outcomes.items()}
    hpa = comparison.hpa
    tuning = {"target": hpa.target, "cost_ratio": round(hpa.cost_ratio, 4), "equal_cost": hpa.equal_cost}
    return report | {"hpa": tuning | report["hpa"]}


def _fields(scenario: Scenario, outcome: Outcome) -> dict[str, Any]:
    def time(offset_s: float) -> float:
        time_s = round(scenario.trace.origin_s + offset_s, 6)
        return int(time_s) if time_s == int(time_s) else time_s

    return {
        "scale_outs": outcome.scale_outs,
        "scale_ins": outcome.scale_ins,
        "flaps": outcome.flaps,
        "replica_hours": round(outcome.replica_hours, 6),
        "overloaded_minutes": round(outcome.overloaded_minutes, 4),
        "initial_replicas": scenario.initial_replicas,
        "covered": [[time(start_s), time(end_s)] for start_s, end_s in scenario.trace.covered()],
        "changes": [{"time": time(time_s), "replicas": replicas} for time_s, replicas in outcome.changes],
    }


def as_text(comparison: Comparison) -> str:
    table = totals(comparison)
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n".join([*lines, "", *remarks(comparison)])


def totals(comparison: Comparison) -> Table:
    rows = [
        [name, f"{o.scale_outs:,}", f"{o.scale_ins:,}", f"{o.flaps:,}"]
        + [f"{total:,.1f}" for total in (o.replica_hours, o.overloaded_minutes)]
        for name, o in comparison.outcomes.items()
    ]
    return Table(
        ["autoscaler", "scale-outs", "scale-ins", "flaps", "replica-hours", "overloaded minutes"], rows, name="Results"
    )


def remarks(comparison: Comparison) -> list[str]:
    scenario, hpa = comparison.scenario, comparison.hpa
    hours = sum(end_s - start_s for start_s, end_s in scenario.trace.covered()) / 3600
    peak = max(span.demand for span in scenario.trace.spans)
    tuning = f"The HPA's target is {hpa.target:.1%}, at which it spends {hpa.cost_ratio:.1%} of this policy's hours."
    return [
        f"{hours:,.1f} hours of demand up to {peak:.3g} replicas' worth, on a baseline of {scenario.baseline:g}.",
        tuning if hpa.equal_cost else f"{tuning} No target came within {EQUAL_COST:.0%}, so the costs are not equal.",
    ]
