"""Real programs whose use of time is known, each beside a healthy one that looks like it."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

import rigvitals
from tests.jobs.support import job, run, run_side_by_side
from tests.support import programs
from tests.training.support import need

ONE_CPU = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]


def bounds(outcomes):
    return {name: outcome.report["bottleneck"] for name, outcome in outcomes.items()}


def test_a_blocked_job_is_waiting_and_is_told_on_what(tmp_path):
    waits = {"on_a_lock": "a lock", "on_a_lock_in_a_child": "a lock", "on_a_file_lock": "a lock"}
    waits |= {"on_a_pipe": "a pipe", "on_a_socket": "a socket"}
    found = run_side_by_side(tmp_path, {name: job(f"waits.{name}", "lock", seconds=9) for name in waits})
    assert bounds(found) == dict.fromkeys(waits, "waiting")
    for name, what in waits.items():
        assert re.match(rf"It was blocked on {what}.* \d+ % of the time", found[name].report["advice"])


def test_a_job_that_only_sleeps_is_idle_whatever_is_blocked_beside_it(tmp_path):
    names = ["", "_in_select", "_in_asyncio", "_beside_idle_workers", "_in_a_spawned_child"]
    commands = {name: job(f"waits.asleep{name}", seconds=9) for name in names}
    commands["logged"] = ["sh", "-c", '"$@" | tee log', "sh", *commands[""]]
    assert bounds(run_side_by_side(tmp_path, commands)) == dict.fromkeys(commands, "idle")


@contextmanager
def busy_loop_on_one_cpu():
    with subprocess.Popen([*ONE_CPU, sys.executable, "-c", "while True: pass"]) as loop:
        try:
            yield
        finally:
            loop.kill()


def test_a_job_that_is_starved_of_cpu_is_not_idle_but_one_that_sleeps_beside_it_is(tmp_path):
    # Each is made nice only once it has started, or starting would take all the time.
    def nice(code):
        return [*ONE_CPU, sys.executable, "-c", f"import os, time; os.nice(19); end = time.time() + 7\n{code}"]

    with busy_loop_on_one_cpu():
        found = run_side_by_side(
            tmp_path, {"starved": nice("while time.time() < end: pass"), "asleep": nice("time.sleep(12)")}
        )
    assert bounds(found) == {"starved": "cpu", "asleep": "idle"}
    assert re.search(r"got 0.0\d cores of 1, so it shares .* more CPUs", found["starved"].report["advice"])


def test_a_wait_for_the_disk_counts_in_any_thread_unless_the_work_goes_on_meanwhile(tmp_path):
    if subprocess.check_output(["stat", "-fc%T", tmp_path], text=True).strip() == "tmpfs":
        pytest.skip("needs a temporary folder on a disk")
    ahead = ["nice", "-n", "-15"]  # of other tests, where that is allowed, or it would mostly wait for a CPU
    syncing = run(tmp_path, [*ahead, *job("waits.syncs_in_a_thread", "data", seconds=6)]).report
    assert syncing["bottleneck"] == "io"
    assert re.search(r"waited for a disk \d+ % of the time, and wrote .* fsync", syncing["advice"])
    assert (
        run(tmp_path, job("waits.busy_beside_a_thread_that_syncs", "data", seconds=4), "--force").report["bottleneck"]
        == "cpu"
    )


def test_each_phase_has_its_own_verdict(tmp_path):
    subprocess.run(job("waits.phases", tmp_path / "run.jsonl", seconds=9), check=True)
    phases = rigvitals.read_recording(tmp_path / "run.jsonl").summary()["phases"]
    assert {phase["name"]: phase["bottleneck"] for phase in phases} == {
        "compute": "cpu",
        "wait": "waiting",
        "sleep": "idle",
    }
    assert phases[0]["cpu_seconds"] > 3 * phases[1]["cpu_seconds"]
    assert re.search(r"phase +wait: .*; waiting: ", programs.rigvitals("report", tmp_path / "run.jsonl").stdout)


def torchrun(name, ranks=2, seconds=15):
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1"]
    python, *program = job(name, seconds=seconds)
    return ["env", "GLOO_SOCKET_IFNAME=lo", python, *launcher, f"--master-port={programs.free_port()}", *program]


def once_started(outcome):
    """Return the verdict that held longest but for `cpu`: imports take long beside other tests."""
    return next(bound for bound in outcome.report["bottleneck_shares"] if bound != "cpu")


@pytest.mark.slow
def test_a_rank_that_waits_for_a_slow_one_is_waiting_and_the_files_together_name_the_slow_one(tmp_path):
    need("torch")
    meeting = ["MASTER_ADDR=127.0.0.1", f"MASTER_PORT={programs.free_port()}", "WORLD_SIZE=2", "GLOO_SOCKET_IFNAME=lo"]
    files = [tmp_path / f"{rank}.jsonl" for rank in range(2)]
    recorders = [
        ["env", f"RANK={rank}", *meeting, *programs.RIGVITALS, "run", "--out", file, "--"]
        for rank, file in enumerate(files)
    ]
    for process in [subprocess.Popen([*words, *job("ranks.rank_1_sleeps")]) for words in recorders]:
        assert process.wait(150) == 0
    merged = json.loads(programs.rigvitals("report", "--json", *files).stdout)
    assert next(bound for bound in merged["parts"][0]["bottleneck_shares"] if bound != "cpu") == "waiting"
    assert (merged["bottleneck"], merged["straggler_rank"]) == ("straggler", 1)


@pytest.mark.parametrize(
    ("name", "ranks", "words"),
    [
        ("rank_1_sleeps", 2, r"It used only 0\.\d+ cores"),
        pytest.param("rank_1_computes_longer", 3, r"It kept \d\.\d cores busy", marks=pytest.mark.slow),
    ],
)
def test_the_slow_rank_under_torchrun_is_named(tmp_path, name, ranks, words):
    need("torch")
    outcome = run(tmp_path, torchrun(f"ranks.{name}", ranks))
    assert once_started(outcome) == "straggler"
    if outcome.report["bottleneck"] == "straggler":
        assert outcome.report["straggler_rank"] == 1
        assert re.match(rf"Speed up rank 1, .* {words}", outcome.report["advice"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["in_step", "slow_in_turn"])
def test_ranks_that_wait_alike_have_no_straggler(tmp_path, name):
    need("torch")
    report = run(tmp_path, torchrun(f"ranks.{name}")).report
    assert report["bottleneck"] != "straggler"
    assert report["bottleneck_shares"].get("straggler", 0) < 0.3


@pytest.mark.slow
def test_one_thread_with_a_core_to_spare_is_not_told_to_get_more(tmp_path):
    advice = run(tmp_path, job("waits.busy", seconds=6)).report["advice"]
    assert re.match(r"One thread at a time does the work, on [01]\.\d of its \d+ cores", advice)
    assert "more CPUs" not in advice


@pytest.mark.slow
def test_a_loop_that_waits_for_a_busy_loader_is_told_to_start_more_workers(tmp_path):
    need("torch")
    report = run(tmp_path, job("loaders.slow_worker")).report
    assert (report["bottleneck"], "num_workers" in report["advice"]) == ("cpu", True)
