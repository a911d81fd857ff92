"""The simulator's queue, and the policy beside KEDA's rule on it."""

import csv
import heapq
import statistics
import subprocess
import sys

import pytest

from benchmarks import model_servers
from rigvitals.autoscale.controller import Controller, Rigvitals
from rigvitals.autoscale.peers import Keda
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.simulation import simulate
from rigvitals.autoscale.waits import Flow, measure_waits
from tests.autoscale.support import make_scenario, make_trace
from tests.support.needs import ROOT, shared_data

POLICY = Policy({"vllm": 0}, 40, 0.85, 0.7, capacities={"vllm": 16})


class Fixed(Controller):
    def __init__(self):
        self.seen = []

    def decide(self, now_s, demand, ready, replicas):
        self.seen.append(demand)
        return replicas


@pytest.mark.parametrize(
    ("flows", "waits"),
    [
        ([(0, 100, 1, 1)], (0, 0, 0)),
        ([(0, 100, 2, 1)], (50, 95, 100)),  # what comes at t waits for t, the last of it past the end
        ([(0, 100, 2, 1), (100, 400, 0.5, 1)], (15_000 / 350, 100 - 17.5 / 3, 100)),
        ([(0, 100, 1, 0), (100, 200, 0, 2)], (75, 97.5, 100)),  # a cold start
        ([(0, 10, 2, 1), (10, 1000, 0.5, 1)], (150 / 515, 10 - 25.75 / 3, 10)),
        ([(0, 10, 2, 1), (10, 2000, 0.5, 1)], (150 / 1015, 0, 10)),
        ([(0, 100, 2, 1), (5000, 5200, 1, 1)], (25, 90, 100)),  # a gap adds no wait
    ],
)
def test_waits_as_worked_out_by_hand(flows, waits):
    assert measure_waits([Flow(*flow) for flow in flows], 1) == pytest.approx(waits, abs=2e-3)


@pytest.mark.parametrize(("name", "replicas"), [("conv_10s", 2), ("code_10s", 1)])
def test_the_fluid_queue_agrees_with_one_of_single_requests(name, replicas):
    """Each request takes one of 16 slots for its own step's mean time. The load is scaled to overrun them."""
    path, times = shared_data(f"traces/azure-llm/{name}.csv"), 1 if name == "conv_10s" else 4
    free_s, waits = [0.0] * 16 * replicas, []
    with path.open() as file:
        for row in csv.DictReader(file):
            count = int(row["requests"]) * times
            work_s = (int(row["context_tokens"]) * 1e-4 + int(row["generated_tokens"]) * 0.03) * times
            for at_s in (float(row["offset_seconds"]) + 10 * n / count for n in range(count)):
                waits.append(max(0, free_s[0] - at_s))
                heapq.heapreplace(free_s, at_s + waits[-1] + work_s / count)
    demands, service_s = model_servers.read_hour(path.parent, name)
    trace = make_trace([times * demand for demand in demands], 10)
    ours = simulate(make_scenario(POLICY, trace, replicas, service_s=service_s), Fixed()).waits
    assert ours.mean_s == pytest.approx(statistics.mean(waits), rel=0.1)
    assert ours.p95_s == pytest.approx(statistics.quantiles(waits, n=20)[-1], rel=0.1)


def test_an_autoscaler_sees_what_runs_plus_what_waits():
    watcher = Fixed()
    simulate(make_scenario(POLICY, make_trace([3, 1, 1], 30), 2, service_s=5), watcher)
    assert watcher.seen == [2, 2 + 15 / 5, 2 + 30 / 5, 2 + 15 / 5, 1, 1]


def test_on_a_steady_load_kedas_rule_empties_and_floods_the_fleet_and_ours_holds():
    scenario = make_scenario(POLICY, make_trace([4] * 60), service_s=5)
    keda = simulate(scenario, Keda(POLICY, 0, capacity=16, target=5))
    # No queue for five minutes, so one replica. 15 s later 144 wait, and each step adds four or doubles.
    assert keda.changes[:5] == [(285, 1), (300, 5), (315, 10), (330, 20), (345, 40)]
    ours = simulate(scenario, Rigvitals(POLICY, 0))
    assert (ours.changes, ours.waits.longest_s) == ([], 0)


@pytest.mark.parametrize("startup_minutes", [2, 8])
@pytest.mark.parametrize("name", model_servers.TRACES)
def test_a_fifth_of_kedas_flaps_and_half_its_wait_with_its_best_target_at_our_cost(name, startup_minutes):
    scenario = model_servers.scenario(shared_data("traces"), name, "half a day", startup_minutes)
    ours, keda = model_servers.outcomes(scenario, peers=["KEDA"]).values()
    assert keda.replica_hours <= 1.05 * ours.replica_hours
    assert ours.flaps <= keda.flaps / 5
    assert ours.waits.p95_s <= keda.waits.p95_s / 2


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_manual_has_the_table_that_the_benchmark_prints():
    command = [sys.executable, "-m", "benchmarks.model_servers", "--data", shared_data("traces")]
    table = subprocess.check_output(command, cwd=ROOT, text=True).strip().split("\n\n")[-1]
    assert table in (ROOT / "docs/model-servers.md").read_text(), table
