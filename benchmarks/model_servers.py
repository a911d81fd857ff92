"""Compares the autoscaler with its peers on Azure's LLM traces, and prints the table of docs/model-servers.md.

Run `python -m benchmarks.model_servers`.
"""

import argparse
import csv
import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.autoscale import DATA, print_table
from rigvitals.autoscale.comparison import EQUAL_COST, first_count, tune_hpa, tune_keda
from rigvitals.autoscale.controller import Rigvitals
from rigvitals.autoscale.peers import Keda
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.simulation import Outcome, Scenario, simulate
from rigvitals.autoscale.trace import Reading, build_trace

TRACES = ("code_10s", "conv_10s")  # the design was tried on the first alone
SLOTS, STEP_S = 16, 10
CONTEXT_TOKEN_S, GENERATED_TOKEN_S = 1e-4, 0.03
TIMES = 4  # as traced, the load needs one to three replicas
_QUEUE_TARGETS = [digit * 10**power for power in range(4) for digit in (1, 2, 5)]
COLD = "one hour, from one replica"
LOADS = {  # hours, and the share of the traced load at each moment
    "one hour": (1, lambda _: 1),
    COLD: (1, lambda _: 1),
    "half a day": (12, lambda _: 1),
    "day and night": (24, lambda time_s: 0.6 - 0.4 * math.cos(2 * math.pi * time_s / 86_400)),
}


def read_hour(data: Path, name: str) -> tuple[list[float], float]:
    """Return each step's demand in replicas' worth, and the mean time for which a request runs."""
    with next(data.rglob(f"{name}.csv")).open() as file:
        rows = list(csv.DictReader(file))
    work_s = [int(r["context_tokens"]) * CONTEXT_TOKEN_S + int(r["generated_tokens"]) * GENERATED_TOKEN_S for r in rows]
    return [each_s / SLOTS / STEP_S for each_s in work_s], sum(work_s) / sum(int(row["requests"]) for row in rows)


def scenario(data: Path, name: str, load: str, startup_minutes: int) -> Scenario:
    (demands, service_s), (hours, share) = read_hour(data, name), LOADS[load]
    readings = [Reading("", n * STEP_S, TIMES * d * share(n * STEP_S)) for n, d in enumerate(demands * hours)]
    trace = build_trace(name, readings, print)
    policy = Policy({"vllm": 0}, 30, 0.85, 0.7, startup_s=60 * startup_minutes, capacities={"vllm": SLOTS})
    count = 1 if load == COLD else first_count(policy, 0, trace, has_queue=True)
    return Scenario(policy, 0, trace, count, signal="vllm", service_s=service_s)


def _fixed(scenario: Scenario, replica_hours: float) -> Outcome:
    count = round(replica_hours * 3600 / scenario.trace.spans[-1].end_s)
    policy = replace(scenario.policy, min_replicas=count, max_replicas=count)
    return simulate(replace(scenario, policy=policy, initial_replicas=count), Rigvitals(policy, 0))


def _tuned(tune, stabilization_s: int, scenario: Scenario, replica_hours: float) -> Outcome:
    return tune(scenario, replica_hours, stabilization_s).outcome


def _best_keda(scenario: Scenario, replica_hours: float) -> Outcome:
    """Its waits do not fall as it spends more, so a cheaper target may serve it better than the one at our cost."""
    others = (simulate(scenario, Keda(scenario.policy, 0, SLOTS, target)) for target in _QUEUE_TARGETS)
    affordable = [other for other in others if other.replica_hours <= (1 + EQUAL_COST) * replica_hours]
    return min([tune_keda(scenario, replica_hours).outcome, *affordable], key=lambda outcome: outcome.waits.p95_s)


PEERS = {
    "KEDA": _best_keda,
    "KEDA, 65 min": partial(_tuned, tune_keda, 3900),
    "HPA": partial(_tuned, tune_hpa, 300),
    "HPA, 65 min": partial(_tuned, tune_hpa, 3900),
    "fixed": _fixed,
}


def outcomes(scenario: Scenario, peers: Iterable[str] = PEERS) -> dict[str, Outcome]:
    ours = simulate(scenario, Rigvitals(scenario.policy, 0))
    return {"rigvitals": ours} | {peer: PEERS[peer](scenario, ours.replica_hours) for peer in peers}


def _cell(own: Outcome, ours: Outcome) -> str:
    """Flaps / p95 wait in seconds. Bold is better than ours, and a cost is shown where it is not equal to ours."""
    pairs = (own.flaps, ours.flaps), (round(own.waits.p95_s), round(ours.waits.p95_s))
    text = " / ".join(f"**{value:,}**" if value < our else f"{value:,}" for value, our in pairs)
    cost = own.replica_hours / ours.replica_hours
    return text if abs(cost - 1) <= EQUAL_COST else f"{text} at {cost:.0%}"


def _row(data: Path, name: str, load: str, startup_minutes: int) -> list[str]:
    case = scenario(data, name, load, startup_minutes)
    found, spans = outcomes(case), case.trace.spans
    replicas, demand = found["rigvitals"].replica_hours * 3600 / spans[-1].end_s, fmean(span.demand for span in spans)
    cells = (_cell(outcome, found["rigvitals"]) for outcome in found.values())
    return [f"{name.removesuffix('_10s')}, {load}", f"{startup_minutes} min", f"{replicas:.1f} / {demand:.1f}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="a folder with the traces")
    data = parser.parse_args().data
    for name in TRACES:
        if not any(data.rglob(f"{name}.csv")):
            parser.error(f"{name}.csv is not under {data}; docs/autoscaling.md names the sources")
        print(f"A request of {name} runs for {read_hour(data, name)[1]:.1f} s on average.")
    print()
    cases = [(name, load) for name in TRACES for load in LOADS]
    cases.remove(("code_10s", COLD))  # it begins so quietly that it starts from one anyway
    rows = (_row(data, *case, minutes) for case in cases for minutes in (2, 5, 8))
    print_table(["load", "start-up", "replicas / load", "rigvitals", *PEERS], rows)


if __name__ == "__main__":
    main()
