"""The agent of `run --where` leaves the job as it was. Name more Pythons to try in RIGVITALS_TEST_PYTHONS."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rigvitals
from rigvitals.own_processes import AGENT_THREAD
from tests.jobs.support import job, run, run_side_by_side
from tests.support.programs import RIGVITALS

PYTHONS = [sys.executable, *os.environ.get("RIGVITALS_TEST_PYTHONS", "").split()]
BRIEF = ["looks_around", "closes_every_descriptor", "waits_for_a_blocked_signal", "forks", "forks_in_a_thread"]
BRIEF += ["counts_threads_before_exec", "frees_its_variables"]


@pytest.fixture(params=PYTHONS)
def python(request):
    return request.param


def manners(python, case, seconds):
    return [python, *job(f"manners.{case}", seconds=seconds)[1:]]


def test_a_job_prints_and_ends_as_it_does_alone(python, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("OWNER = 'the job'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    commands = {case: manners(python, case, 1.5) for case in BRIEF}
    pipes = dict(stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    alone = {case: subprocess.Popen(command, **pipes) for case, command in commands.items()}
    outcomes = run_side_by_side(tmp_path, commands, "--where")
    for case, process in alone.items():
        printed, said = process.communicate()
        status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        outcome = outcomes[case]
        assert (outcome.printed, outcome.status, said) == (printed, status, ""), case
        assert outcome.said.startswith("rigvitals: python"), case
        assert not [words for words in outcome.report["warnings"] if "--where" in words], case
    assert "the job" in outcomes["looks_around"].printed


def test_the_thread_has_its_name_in_the_kernel_and_a_missing_sitecustomize_stays_missing(python, tmp_path):
    code = "import glob, sys; print(*(open(f).read() for f in glob.glob('/proc/self/task/*/comm')), file=sys.stderr)"
    command = [python, "-c", f"{code}; print(sys.modules.get('sitecustomize'))"]
    outcome = run(tmp_path, command, "--where")
    assert AGENT_THREAD in outcome.said.split()
    assert outcome.printed == subprocess.run(command, capture_output=True, text=True).stdout


def test_the_jobs_own_tracing_comes_first_and_a_killed_recorder_leaves_nothing(python, tmp_path):
    out = tmp_path / "killed.jsonl"
    command = [*RIGVITALS, "run", "--where", "--out", out, "--", *manners(python, "outlives_the_recorder", 60)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as recorder:
        commands = {"later": manners(python, "begins_to_trace_in_a_window", 60)}
        commands["throughout"] = manners(python, "traces_throughout", 12)
        words = [*RIGVITALS, "run", "--where", "--"]
        pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        others = {name: subprocess.Popen([*words, *command], **pipes) for name, command in commands.items()}
        was_traced, had_agent, folder = recorder.stdout.readline().split()
        recorder.kill()
        recorder.wait()
        assert (was_traced, had_agent) == ("True", "True")
        assert (recorder.stdout.read(), recorder.stderr.read()) == ("False 0\n", "")
    assert not Path(folder).exists()
    assert rigvitals.read_recording(out).summary()["where"][0]["file"].endswith(("manners.py", "pacing.py"))
    assert others["later"].communicate()[0] == "True False\n0\nTrue 3 True\n"
    printed, said = others["throughout"].communicate()
    assert printed == "2 True\n"
    assert "it uses tracemalloc itself" in said


def test_the_folder_for_messages_goes_with_the_run(tmp_path):
    outcome = run(tmp_path, ["sh", "-c", 'test -d "$RIGVITALS_WHERE" && echo "$RIGVITALS_WHERE"; exit 3'], "--where")
    assert outcome.status == 3
    assert outcome.printed.strip()
    assert not Path(outcome.printed.strip()).exists()
