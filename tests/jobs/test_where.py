"""`run --where` on real programs, whose lines are marked by comments."""

import linecache
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import rigvitals
from rigvitals.recording.where.places import Places
from tests.jobs.support import job, run, run_side_by_side
from tests.support.cgroups import container_cgroup
from tests.support.cluster import container_id
from tests.support.needs import missing
from tests.support.programs import free_port

LEAKS = {
    "memory.leak": ("# the leak", "leak"),
    "memory.leak_in_a_small_worker": ("# the leak", "leak"),
    "memory.leak_in_a_spawned_worker": ("# the leak", "leak"),
    "memory.leak_under_a_sawtooth": ("# the leak under a sawtooth", "leak_under_a_sawtooth"),
    "arrays.small_leak_beside_a_large_temporary": ("# the leak", "small_leak_beside_a_large_temporary"),
    "lines.leaks_small_objects": ("# the leak of small objects", "leaks_small_objects"),
    "lines.leaks_beside_a_full_buffer": ("# the leak beside a buffer", "leaks_beside_a_full_buffer"),
}
HEALTHY = ["memory.warm_up", "memory.cache_that_fills", "memory.sawtooth"]
WAITS = {
    "waits.on_a_lock_in_a_child": "# the wait for a lock",
    "waits.on_a_pipe": "# the wait for a pipe",
    "lines.waits_beside_idle_helpers": "# the wait that matters",
    "lines.joins_a_thread_that_waits": "# the wait in a thread",
}
WORK = {"lines.short_work_between_writes": "# the work", "lines.long_calls_between_sleeps": "# the call"}


def named(places, what):
    """Return the source of the lines of one kind, the largest share first."""
    return [linecache.getline(p["file"], p["line"]).strip() for p in places if p["what"] == what]


def in_rows(path):
    """Return the places before the report has held them against its pattern of memory."""
    places = Places()
    for row in rigvitals.read_recording(path):
        if row["type"] == "where":
            places.add(row)
    return places.result()


def need(module):
    if not find_spec(module):
        missing(f"needs {module}: run `make frameworks`")


@pytest.fixture(scope="module")
def memory_jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory")
    names = [*LEAKS, *HEALTHY, "lines.leaks_in_native_code"]
    return folder, run_side_by_side(folder, {name: job(name, seconds=20) for name in names}, "--where")


def test_leaks_are_named_and_their_look_alikes_are_not(memory_jobs):
    folder, outcomes = memory_jobs
    places = {name: [p for p in in_rows(folder / f"{name}.jsonl") if p["what"] == "memory"] for name in outcomes}
    for name, (comment, function) in LEAKS.items():
        assert [line[-len(comment) :] for line in named(places[name], "memory")] == [comment], outcomes[name].said
        assert places[name][0]["function"] == function
    for name in ("memory.leak_in_a_small_worker", "memory.leak_in_a_spawned_worker"):
        assert places[name][0]["pid"] == int(outcomes[name].printed)
    for name in HEALTHY:
        assert (places[name], outcomes[name].report["warnings"]) == ([], []), name
    plain = outcomes["memory.leak"]
    assert plain.report["where"][0] == places["memory.leak"][0]
    assert f"memory.py:{places['memory.leak'][0]['line']} in leak" in plain.said
    assert places["lines.leaks_in_native_code"] == []  # though a line of it keeps a little
    assert "names no line for the growth" in outcomes["lines.leaks_in_native_code"].said


def test_work_and_waits_are_named_and_idle_helpers_are_not_first(tmp_path):
    outcomes = run_side_by_side(tmp_path, {name: job(name, seconds=8) for name in WAITS | WORK}, "--where")
    for what, comments in (("waiting", WAITS), ("time", WORK)):
        for name, comment in comments.items():
            assert named(outcomes[name].report["where"], what)[0].endswith(comment), outcomes[name].said
    assert named(outcomes["lines.short_work_between_writes"].report["where"], "waiting") == []


def test_what_the_agent_cannot_see_is_seen_from_outside_or_said(tmp_path):
    python, *wait = job("waits.on_a_pipe", seconds=8)
    commands = {"isolated": [python, "-E", *wait], "silent": job("lines.keeps_the_lock", seconds=8)}
    outcomes = run_side_by_side(tmp_path, commands | {"other": ["sleep", "4"]}, "--where")
    assert named(outcomes["isolated"].report["where"], "waiting")[0].endswith("# the wait for a pipe")
    assert named(outcomes["silent"].report["where"], "waiting")[0].endswith("# the call that keeps the lock")
    assert (outcomes["other"].status, outcomes["other"].report["where"]) == (0, [])
    assert "it saw no process run Python" in outcomes["other"].said


def test_names_stay_text_and_no_value_is_recorded(tmp_path):
    script = tmp_path / "a\tb\x1b[2J\udcff é.py"
    script.write_text("import time\ndef größe(token):\n    time.sleep(3)\ngröße('hunter' + str(2))\n", "utf-8")
    outcome = run(tmp_path, [sys.executable, script], "--where")
    (place,) = [place for place in outcome.report["where"] if place["what"] == "waiting"]
    assert (place["file"], place["line"], place["function"]) == (f"{tmp_path}/a?b\x1b[2J\\udcff é.py", 3, "größe")
    assert "\x1b" not in outcome.said
    assert "hunter" not in (tmp_path / "job.jsonl").read_text()


def test_the_time_that_tracing_takes_is_not_put_down_to_the_line_that_allocates(tmp_path):
    program = """import time
kept, ends = [], time.monotonic() + 11
while time.monotonic() < ends:
    rows = [{"name": str(number)} for number in range(2000)]
    kept.append(b"x" * 100_000)
    time.sleep(0.02)
"""
    run(tmp_path, [sys.executable, "-c", program], "--where")
    rows = list(rigvitals.read_recording(tmp_path / "job.jsonl"))
    assert any(row["type"] == "tracing" for row in rows)
    work = [row for row in rows if row["type"] == "where" and row["what"] == "time" and row["line"] == 4]
    assert sum(row["weight"] for row in work) < 1.5  # a traced step takes 50 times as long


def test_a_job_that_is_killed_for_memory_after_seconds_has_its_line(tmp_path):
    with container_cgroup(container_id(f"where {tmp_path}"), memory_limit=200 << 20) as inside:
        outcome = run(tmp_path, [*inside, *job("memory.fast_leak", seconds=60)], "--where")
    assert outcome.report["killed_for_memory"]
    assert named(in_rows(tmp_path / "job.jsonl"), "memory")[0].endswith("# the leak"), outcome.said


def test_a_list_that_keeps_tensors_is_named(tmp_path):
    need("torch")
    run(tmp_path, job("loaders.keeps_tensors", seconds=20), "--where")
    assert named(in_rows(tmp_path / "job.jsonl"), "memory") == ["output = model(batch.repeat(20, 1))  # the leak"]


@pytest.mark.slow
def test_a_slow_worker_of_a_data_loader_is_named_and_a_loop_that_keeps_nothing_is_not(tmp_path):
    need("torch")
    outcomes = run_side_by_side(tmp_path, {n: job(f"loaders.{n}") for n in ("slow_worker", "keeps_nothing")}, "--where")
    places = outcomes["slow_worker"].report["where"]
    assert named(places, "time")[0].endswith("# the decoding")
    assert named(places, "waiting")[0].endswith("# the wait for a batch")
    assert named(in_rows(tmp_path / "keeps_nothing.jsonl"), "memory") == []


@pytest.mark.slow
def test_a_lightning_module_that_keeps_its_outputs_is_named(tmp_path):
    need("lightning")
    commands = {name: job(f"modules.{name}", seconds=20) for name in ("keeps_outputs", "clears_outputs")}
    run_side_by_side(tmp_path, commands, "--where")
    assert named(in_rows(tmp_path / "keeps_outputs.jsonl"), "memory") == ["output = self.layer(batch)  # the leak"]
    assert named(in_rows(tmp_path / "clears_outputs.jsonl"), "memory") == []


@pytest.mark.slow
def test_the_slow_rank_and_the_one_that_waits_are_named_but_not_their_launcher(tmp_path, monkeypatch):
    need("torch")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [Path(sys.executable).with_name("torchrun"), "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={free_port()}", *job("ranks.rank_1_computes_longer")[1:]]
    places = run(tmp_path, command, "--where").report["where"]
    assert named(places, "time")[0].endswith("# the work")
    assert named(places, "waiting")[0].endswith("# the wait for the others")
    assert all("/programs/" in place["file"] for place in places if place["what"] == "waiting")
