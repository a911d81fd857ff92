"""Causes that this machine cannot stage at will, as the rows that they would leave."""

import pytest

from rigvitals.recording.merging import merge
from rigvitals.recording.summary import Summary


def report(cores=0.0, limit=8, gpus=(), ranks=(), header=None, **shares):
    """`shares` gives the pace of some counters. Each of `gpus` and `ranks` has the columns of its rows."""
    summary = Summary()
    summary.add({"type": "header", "elapsed_seconds": 0, "scope": "command"} | (header or {}))
    paces = {"cpu_seconds": cores, "observed_seconds": 1, "cpu_waiting_seconds": 0, "waiting_seconds": 0} | shares
    for now in range(11):
        for index, columns in enumerate(gpus):
            summary.add({"type": "gpu", "gpu": index, "elapsed_seconds": now, "own_processes": 1} | columns)
        for number, waiting in enumerate(ranks):
            counters = {"waiting_seconds": waiting * now, "cpu_seconds": now}
            summary.add({"type": "rank", "rank": number, "pid": 10 + number, "elapsed_seconds": now} | counters)
        counters = {name: pace * now for name, pace in paces.items()}
        summary.add({"type": "sample", "elapsed_seconds": now, "cpu_limit_cores": limit} | counters)
    return summary.result()


@pytest.mark.parametrize(
    ("job", "words", "gets_more"),
    [
        (dict(cores=1), "One thread at a time does the work, on 1.0 of its 8 cores", False),
        (dict(cores=1, limit=1), "One thread kept its one core busy", False),
        (dict(cores=0.5, limit=1, cpu_waiting_seconds=0.5), "waited for a CPU 50 % of the time and got 0.50", True),
        (dict(cores=7.9, cpu_waiting_seconds=0.5), "It kept all of its 8 cores busy", True),
        (dict(cores=2, limit=2, cpu_periods=10, cpu_throttled_periods=9), "quota of 2 cores ran out in 90 %", True),
        (
            dict(cores=2, waiting_seconds=0.8, forks=1),
            "waited 80 % of the time for workers, which used 2.0 of its 8",
            False,
        ),
        (dict(cores=0.65, cpu_waiting_seconds=0.3), "waited for a CPU 30 % of the time and got 0.65", True),
        (dict(cores=3), "It used 3.0 of its 8 cores", False),
        (dict(cores=1, gpus=[{"utilization_ratio": 0.2}]), "The GPU was busy only 20 % of the time. One thread", False),
    ],
)
def test_each_want_of_cpu_has_its_own_advice(job, words, gets_more):
    found = report(**job)
    assert (found["bottleneck"], words in found["advice"], "more CPUs" in found["advice"]) == ("cpu", True, gets_more)


@pytest.mark.parametrize(("busy", "bound"), [(0.02, "waiting"), (0.6, "unknown"), (0.95, "compute")])
def test_a_job_that_blocks_while_its_gpu_works_is_not_waiting(busy, bound):
    assert report(waiting_seconds=0.9, gpus=[{"utilization_ratio": busy}])["bottleneck"] == bound


def gpu(rank, busy, active):
    return {"rank_pid": 10 + rank, "utilization_ratio": busy, "sm_active_ratio": active}


@pytest.mark.parametrize(
    ("gpus", "waits", "slow"),
    [
        ([], [0.8, 0.85, 0.05, 0.8], 2),
        ([], [0.5, 0.4, 0.55, 0.45], None),
        ([], [0.9, 0.1, 0.1, 0.1], None),
        ([gpu(0, 1, 0.35), gpu(1, 0.4, 0.33)], [0, 0], 1),
        ([gpu(0, 1, 0.9), gpu(1, 0.4, 0.33)], [0, 0], None),
        ([gpu(0, 1, 0.9), gpu(1, 1, 0.9)], [0.9, 0], None),
    ],
    ids=["one is slow", "all wait alike", "one has less to do", "NCCL spins", "one GPU has less to do", "own GPU"],
)
def test_the_straggler_in_one_file_or_in_one_for_each_rank(gpus, waits, slow):
    together = report(cores=len(waits), gpus=gpus, ranks=waits)
    apart = merge(
        [report(cores=0.5, gpus=gpus[n : n + 1], header={"rank": n}, waiting_seconds=w) for n, w in enumerate(waits)]
    )
    for found in (together, apart):
        assert (found["bottleneck"] == "straggler", found["straggler_rank"]) == (slow is not None, slow)
