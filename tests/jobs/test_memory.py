"""Real programs whose use of memory is known, each beside a healthy one that looks like it."""

import platform
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

import rigvitals
from rigvitals.recording.memory import Diagnosis, Leak
from rigvitals.recording.memory_advice import memory_advice
from tests.jobs.support import job, run, run_side_by_side
from tests.support.cgroups import container_cgroup
from tests.support.cluster import container_id
from tests.support.driver import MIB
from tests.training.support import need

ASKS_FOR_MORE = re.compile(r"ask for|more memory", re.IGNORECASE)


@pytest.fixture
def shm():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.fixture
def limited(tmp_path):
    """Puts a command in a cgroup of its own, with a limit in MiB."""
    with ExitStack() as stack:

        def enter(mib, command):
            return [
                *stack.enter_context(container_cgroup(container_id(f"{tmp_path}{mib}{command}"), mib * MIB)),
                *command,
            ]

        yield enter


def side_by_side(folder, names, *arguments):
    return run_side_by_side(folder, {name: job(name, *arguments) for name in names})


def patterns(outcomes):
    return {name: outcome.report["memory_pattern"] for name, outcome in outcomes.items()}


def test_a_leak_has_its_rate_and_its_process_and_its_time_to_the_limit(tmp_path):
    rates = {"memory.leak": 10, "memory.leak_after_a_warm_up": 5, "memory.leak_in_each_epoch": 8}
    rates |= {
        "memory.leak_under_a_sawtooth": 5,
        "memory.leak_in_a_small_worker": 5,
        "memory.leak_in_a_spawned_worker": 5,
    }
    outcomes = side_by_side(tmp_path, rates)
    assert patterns(outcomes) == dict.fromkeys(rates, "leak")
    for name, (report, said, printed, _) in outcomes.items():
        assert report["memory_growth_bytes_per_second"] / MIB == pytest.approx(rates[name], rel=0.2), name
        largest = report["peak_memory_process"]["pid"]
        assert (report["growing_pid"], report["growing_process"][:6]) == (int(printed or largest), "python"), name
        assert (report["growing_pid"] == largest) == ("worker" not in name)
        assert 0 < report["seconds_to_memory_limit"] < report["memory_limit_bytes"] / (0.8 * rates[name] * MIB)
        assert "warning" not in said  # the limit is far off
        assert not ASKS_FOR_MORE.search(said)


def test_what_only_looks_like_a_leak_is_not_one(tmp_path):
    expected = dict.fromkeys(
        ("warm_up", "cache_that_fills", "cache_that_fills_ever_more_slowly", "second_stage"), "steady"
    )
    expected |= {"spike": "spike", "sawtooth": "sawtooth", "slow_sawtooth": "sawtooth"}
    outcomes = side_by_side(tmp_path, expected := {f"memory.{name}": pattern for name, pattern in expected.items()})
    assert patterns(outcomes) == expected
    for report, *_ in outcomes.values():
        assert [report[key] for key in ("memory_growth_bytes_per_second", "growing_pid", "memory_advice")] == [None] * 3


def test_a_small_leak_is_found_beside_a_large_temporary_which_alone_is_none(tmp_path):
    need("numpy")
    leaking, healthy = side_by_side(
        tmp_path, ["arrays.small_leak_beside_a_large_temporary", "arrays.large_temporary"]
    ).values()
    assert leaking.report["memory_pattern"] == "leak"
    assert leaking.report["memory_growth_bytes_per_second"] < 3 * MIB
    assert healthy.report["memory_pattern"] in ("sawtooth", "spike")  # by how often a sample meets it


def test_workers_that_copy_their_parent_are_told_the_cure_and_those_that_share_are_not(tmp_path):
    copying, sharing = side_by_side(tmp_path, ["memory.workers_that_copy", "memory.workers_that_share"]).values()
    assert copying.report["copied_memory_bytes"] / MIB == pytest.approx(2 * 153, rel=0.2)  # 160 bytes a string
    assert copying.report["growing_pid"] in map(int, copying.printed.split()[1:])
    assert re.search(r"2 forked workers copied .*NumPy arrays", copying.said)
    assert copying.report["seconds_to_memory_limit"] is None  # there is only so much to copy
    assert (sharing.report["memory_pattern"], sharing.report["memory_advice"]) == ("steady", None)


def test_workers_that_start_anew_in_each_epoch_do_not_make_memory_dip(tmp_path):
    report = run(tmp_path, job("memory.new_workers_in_each_epoch", seconds=9)).report
    rows = [row for row in rigvitals.read_recording(tmp_path / "job.jsonl") if "memory_bytes" in row]
    loaded = next(number for number, row in enumerate(rows) if row["processes"] > 1)
    assert min(row["memory_bytes"] for row in rows[loaded:-10]) > 100 * MIB
    assert report["memory_pattern"] == "steady"


def test_the_advice_under_a_limit_follows_from_the_pattern(tmp_path, limited):
    commands = {
        "leak": limited(256, job("memory.fast_leak", seconds=60)),
        "spike": limited(128, job("memory.spike")),
        "tight": limited(200, job("memory.steady", 188)),
        "fitting": limited(256, job("memory.steady", 100)),
        "roomy": limited(4096, job("memory.steady", 100)),
        "unlimited": job("memory.steady", 100),
        "cache": limited(640, job("memory.cache_that_fills")),
    }
    found = run_side_by_side(tmp_path, commands)
    leak, spike = found["leak"], found["spike"]
    assert (leak.status, leak.report["memory_pattern"], spike.status, spike.report["memory_pattern"]) == (
        137,
        "leak",
        137,
        "spike",
    )
    assert "--where" in leak.report["advice"]
    assert not ASKS_FOR_MORE.search(leak.said)
    left_s = re.match(r"rigvitals: warning: memory grows like a leak.* in about (\S+) s: save a checkpoint", leak.said)[
        1
    ]
    assert float(left_s) >= 2
    assert re.search(r"about 3\d\.\d MiB, but a spike took it over .* ask for more", spike.report["advice"])
    assert re.search(r"It runs at 9\d % of its limit of 200 MiB.* ask for 256 MiB", found["tight"].said)
    assert re.search(r"3 % of the 4.0 GiB that it asked for. 192 MiB would do", found["roomy"].said)
    for name in ("fitting", "unlimited", "cache"):
        assert (found[name].report["memory_advice"], "warning" in found[name].said) == (None, False)


def test_a_run_of_a_few_seconds_has_no_pattern(tmp_path):
    assert run(tmp_path, job("memory.leak", seconds=3)).report["memory_pattern"] is None


def huge_faults():
    return re.findall(r"thp_fault_alloc (\d+)", Path("/proc/vmstat").read_text())


@pytest.mark.parametrize(("seconds", "hz"), [(1, "10"), (0, "0.01")], ids=["held", "between two samples"])
def test_a_mapped_file_does_not_count(tmp_path, seconds, hz):
    if subprocess.check_output(["stat", "-fc%T", tmp_path], text=True).strip() == "tmpfs":
        pytest.skip("needs a temporary folder on a disk")
    (file := tmp_path / "data").write_bytes(bytes(300 * MIB))
    for _ in range(20):  # a peak that no sample saw is told from huge pages by the host's count of those
        before = huge_faults()
        report = run(tmp_path, job("memory.mapped_file", file, seconds=seconds), "--force", "--hz", hz).report
        if huge_faults() == before:
            break
    assert (report["peak_memory_bytes"] or 0) < 20 * MIB
    assert report["peak_memory_bytes"] or not seconds  # it may have come and gone before the first sample


WRITERS = {
    "at once": "open(f'{folder}/a', 'wb').writelines([chunk] * 120)",
    "in small files": "for n in range(120): open(f'{folder}/{n}', 'wb').write(chunk)",
    "by a child": "os.system(f'head -c 120M /dev/zero > {folder}/a')",
    "beside a segment": "m = mmap.mmap(-1, 60 << 20); [m.write(chunk) for _ in range(60)]\n"
    "open(f'{folder}/a', 'wb').writelines([chunk] * 60)",
    "deleted but open": "f = open(f'{folder}/a', 'wb'); os.remove(f.name); f.writelines([chunk] * 120)",
    "and mapped": "f = open(f'{folder}/a', 'w+b'); f.writelines([chunk] * 120)\n"
    "m = mmap.mmap(f.fileno(), 0); m[::4096]",
    "mapped no more": "f = open(f'{folder}/a', 'w+b'); f.truncate(120 << 20); m = mmap.mmap(f.fileno(), 0)\n"
    "for _ in range(120): m.write(chunk)\ntime.sleep(1); m.close(); f.close()",
}


def writer(folder, code):
    start = f"import mmap, os, time; folder, chunk = {str(folder)!r}, b'x' * 2**20; time.sleep(0.5)"
    return [sys.executable, "-c", f"{start}\n{code}\ntime.sleep(2)"]


def held_mib(outcome, folder):
    rows = [row for row in rigvitals.read_recording(folder / "job.jsonl") if "memory_bytes" in row]
    return outcome.report["peak_memory_bytes"] / MIB, rows[-4]["memory_bytes"] / MIB


@pytest.mark.parametrize("how", WRITERS)
def test_files_written_to_shared_memory_count_once(tmp_path, shm, how):
    outcome = run(tmp_path, writer(shm, WRITERS[how]))
    assert held_mib(outcome, tmp_path) == (pytest.approx(128, abs=12),) * 2


def test_a_cgroup_of_the_jobs_own_counts_even_what_was_only_reserved(tmp_path, shm, limited):
    code = "os.system(f'fallocate -l 120M {folder}/a')"
    assert held_mib(run(tmp_path, limited(512, writer(shm, code))), tmp_path) == (pytest.approx(128, abs=12),) * 2


def test_so_does_one_that_the_job_entered_too_late_for_the_first_look(tmp_path, shm, limited):
    command = limited(512, ["sh", "-c", f"fallocate -l 120M {shm}/a; sleep 3"])
    outcome = run(tmp_path, ["sh", "-c", 'sleep 0.2; exec "$@"', "sh", *command])
    assert held_mib(outcome, tmp_path) == (pytest.approx(124, abs=8),) * 2


def test_a_deleted_file_counts_no_more(tmp_path, shm):
    outcome = run(tmp_path, writer(shm, WRITERS["at once"] + "; time.sleep(1); os.remove(f'{folder}/a')"))
    assert held_mib(outcome, tmp_path) == (pytest.approx(128, abs=12), pytest.approx(8, abs=8))


def test_files_that_pile_up_are_a_leak_of_their_writer_and_not_of_its_neighbour(tmp_path, shm):
    chatty = [sys.executable, "-c", "import time\nfor _ in range(140): print('x' * 50_000); time.sleep(0.1)"]
    found = run_side_by_side(
        tmp_path, {"writer": job("memory.leak_into_shared_memory", shm / "a"), "neighbour": chatty}
    )
    assert patterns(found) == {"writer": "leak", "neighbour": "steady"}
    assert "/dev/shm" in found["writer"].report["memory_advice"]
    assert found["neighbour"].report["peak_memory_bytes"] < 20 * MIB


@pytest.mark.slow
def test_a_training_loop_that_keeps_tensors_leaks_and_one_that_does_not_is_steady(tmp_path):
    need("torch")
    keeping, healthy = side_by_side(tmp_path, ["loaders.keeps_tensors", "loaders.keeps_nothing"]).values()
    assert keeping.report["memory_growth_bytes_per_second"] / MIB == pytest.approx(9.4, rel=0.25)  # 960 KiB a step
    assert (healthy.report["memory_pattern"], healthy.report["memory_advice"]) == ("steady", None)


@pytest.mark.slow
def test_a_data_loader_copies_a_list_and_not_an_array(tmp_path):
    need("torch")
    in_list, in_array = side_by_side(tmp_path, ["loaders.rows_in_a_list", "loaders.rows_in_an_array"]).values()
    assert "2 forked workers copied" in in_list.report["memory_advice"]
    assert (in_array.report["memory_pattern"], in_array.report["memory_advice"]) == ("steady", None)


@pytest.mark.slow
def test_a_heap_that_grows_though_nothing_is_kept_is_cured_by_the_advice(tmp_path):
    need("torch")
    if tuple(map(int, platform.libc_ver()[1].split("."))) >= (2, 38):
        pytest.skip("glibc uses freed aligned blocks again since 2.38")
    # It grows by fits and starts, so its own pattern varies. The advice is that for any leak.
    advice = memory_advice(Diagnosis("leak", Leak(MIB, None, None, None, 1, None)), None, None, killed=False)
    plain = job("loaders.fragments_the_heap")
    found = run_side_by_side(
        tmp_path, {"plain": plain, "cured": ["env", re.search(r"MALLOC_\w+=\d+", advice)[0], *plain]}
    )
    assert found["cured"].report["memory_pattern"] == "steady"
    assert found["plain"].report["peak_memory_bytes"] > found["cured"].report["peak_memory_bytes"] + 20 * MIB


@pytest.mark.slow
def test_a_lightning_module_leaks_unless_it_clears_its_outputs(tmp_path):
    need("lightning")
    found = patterns(side_by_side(tmp_path, ["modules.keeps_outputs", "modules.clears_outputs"]))
    assert found["modules.keeps_outputs"] == "leak"
    assert found["modules.clears_outputs"] in ("steady", "sawtooth")
