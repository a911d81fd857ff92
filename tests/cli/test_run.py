import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import psutil
import pytest

import rigvitals as package
from rigvitals.recording.rows import header
from tests.support.cgroups import container_cgroup
from tests.support.cluster import container_id
from tests.support.driver import MIB, hopper, uuid
from tests.support.programs import RIGVITALS, rigvitals
from tests.support.scrapes import eventually


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


def python(code):
    return [sys.executable, "-c", code]


def start(out, code, **options):
    """The job's first line of output says that it is ready."""
    command = [*RIGVITALS, "run", "--out", out, "--", *python(code)]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process = subprocess.Popen(command, text=True, **pipes | options)
    process.ready = process.stdout.readline().strip()
    return process


def rows(out, kind):
    return [row for row in map(json.loads, out.read_text().split("\n")[:-1]) if row["type"] == kind]


def summary(out):
    return package.read_recording(out).summary()


def test_input_output_arguments_and_status_pass_through():
    code = "import sys; print(input(), sys.argv[1:]); print('oops', file=sys.stderr); sys.exit(7)"
    result = rigvitals("run", "--", *python(code), "--out", "a b", input="hello\n")
    assert (result.returncode, result.stdout) == (7, "hello ['--out', 'a b']\n")
    assert result.stderr.startswith("oops\nrigvitals: ")
    assert "exit status 7" in result.stderr


def test_the_command_gets_the_callers_environment_signal_settings_and_descriptors(tmp_path):
    probe = ["sh", "-c", "env; grep -E 'SigIgn|SigBlk' /proc/self/status; ls /proc/self/fd"]
    with (tmp_path / "open").open("w") as file:
        options = dict(capture_output=True, pass_fds=[file.fileno()], env={"PATH": os.environ["PATH"]})
        plain, wrapped = (subprocess.run([*words, *probe], **options) for words in ([], [*RIGVITALS, "run", "--"]))

    def seen(result):  # but for signals 32 and 33, which glibc keeps for itself
        return re.sub(rb"(?<=SigIgn:\t)\w+", lambda mask: b"%x" % (int(mask[0], 16) & ~(3 << 31)), result.stdout)

    assert seen(wrapped) == seen(plain)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP])
def test_a_signal_reaches_the_command(out, number):
    code = f"import signal, sys, time; signal.signal({number}, lambda *_: sys.exit(42)); print(flush=True)"
    with start(out, f"{code}; time.sleep(60)") as process:
        process.send_signal(number)
        assert process.wait(30) == 42


COUNT_SIGINTS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [2])
print(flush=True)
signal.sigwait([2])
print(flush=True)
raise SystemExit(3 + sum(1 for _ in iter(lambda: signal.sigtimedwait([2], 2), None)))
"""


def test_a_signal_to_the_whole_group_arrives_once_and_a_later_one_to_us_alone_still_does(out):
    with start(out, COUNT_SIGINTS, start_new_session=True) as process:
        os.killpg(process.pid, signal.SIGINT)
        process.stdout.readline()
        time.sleep(0.7)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 4


def test_a_command_that_ignores_sigterm_has_its_verdict_before_sigkill_comes(out):
    code = "import signal; signal.signal(15, signal.SIG_IGN); print(flush=True); input()"
    with start(out, code, start_new_session=True) as process:
        eventually(lambda: len(rows(out, "sample")) > 5)
        process.terminate()
        process.terminate()
        verdict = "".join(takewhile(lambda line: not line.startswith("  try"), process.stderr))
        os.killpg(process.pid, signal.SIGKILL)
    assert re.search(r"SIGTERM at .*, and it is still running\n.*bottleneck", verdict, re.DOTALL)
    assert re.search(r"SIGTERM at .*, and then the recording breaks off", rigvitals("report", out).stdout)


def test_more_sigterms_after_the_command_has_ended_cost_neither_the_verdict_nor_its_status(out):
    code = "import os, signal; signal.signal(15, lambda *_: os._exit(42)); print(flush=True); input()"
    with start(out, code) as process:
        eventually(lambda: process.terminate() or process.poll() is not None, every_s=0.002)
        assert (process.returncode, summary(out)["exit_status"]) == (42, 42)
        assert "exit status 42" in process.stderr.read()


def test_a_signal_to_the_whole_job_while_the_driver_starts_reaches_the_command(out, driver):
    driver.install(hopper()).set({"init_ms": 5000})
    command = [*RIGVITALS, "run", "--out", out, "--", "sleep", "100"]
    with subprocess.Popen(command, start_new_session=True) as process:
        eventually(lambda: len(psutil.Process(process.pid).children()) > 1, every_s=0.005)
        os.killpg(process.pid, signal.SIGTERM)
        assert process.wait(30) == 143


@pytest.mark.parametrize(("told", "blamed"), [([], True), ([{"type": "signal", "signal": 15}], False)])
def test_a_job_near_its_limit_that_was_told_to_end_is_not_taken_for_killed_for_memory(out, told, blamed):
    sample = {"type": "sample", "memory_bytes": 95 * MIB, "memory_limit_bytes": 100 * MIB}
    out.write_text("".join(json.dumps(row | {"elapsed_seconds": 1}) + "\n" for row in [header(), sample, *told]))
    report = rigvitals("report", out).stdout
    assert ("breaks off" in report, "killed for memory" in report) == (True, blamed)


@pytest.fixture
def sleeper_named(tmp_path):
    return lambda name: shutil.copy(shutil.which("sleep"), tmp_path / name)


@pytest.mark.parametrize(("name", "seconds"), [("srun", 3), ("salloc", 3), ("sbatch", 0)])
def test_a_client_of_slurm_is_not_called_idle_and_the_right_command_is_given(out, sleeper_named, name, seconds):
    said = rigvitals("run", "--out", out, "--", sleeper_named(name), seconds).stderr
    first, *_, last = said.splitlines()
    assert "only the client" in first
    assert "srun rigvitals run --out " in first
    assert "srun rigvitals run --out " in last
    assert (summary(out)["bottleneck"], "idle" in said) == ("unknown", False)
    assert "only the client" in rigvitals("report", out).stdout


@pytest.mark.parametrize(("name", "bound"), [("srun", "unknown"), ("srunner", "idle")])
def test_a_script_that_waits_for_a_client_is_not_called_idle(out, sleeper_named, name, bound):
    said = rigvitals("run", "--out", out, "--", "sh", "-c", f"{sleeper_named(name)} 4; true").stderr
    assert (summary(out)["bottleneck"], "only the client" in said) == (bound, bound == "unknown")


def test_a_busy_program_beside_a_client_keeps_its_verdict(sleeper_named):
    spin = f"{sys.executable} -c 'import time\nwhile time.process_time() < 3: pass'"
    said = rigvitals("run", "--", "sh", "-c", f"{sleeper_named('ssh')} 60 & {spin}; kill $!").stderr
    assert "bottleneck cpu" in said


def test_a_script_with_no_first_line_runs_as_in_a_shell(tmp_path):
    (script := tmp_path / "script").write_text('exit "$1"')
    script.chmod(0o755)
    assert rigvitals("run", "--", script, "5").returncode == 5


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&-", "2>/dev/full"])
def test_a_closed_or_full_stream_changes_nothing_for_the_command(closing):
    shell = ["sh", "-c", f'"$@" {closing}', "sh", *RIGVITALS, "run", "--", "sh", "-c", "exit 5"]
    result = subprocess.run(shell, capture_output=True, timeout=60)
    assert (result.returncode, result.stdout) == (5, b"")


def test_ctrl_c_at_a_terminal_arrives_once(out):
    ours, theirs = pty.openpty()
    take_terminal = lambda: os.close(os.open(os.ttyname(theirs), os.O_RDWR))  # noqa: E731
    with start(out, COUNT_SIGINTS, start_new_session=True, preexec_fn=take_terminal) as process:
        os.write(ours, b"\x03")
        assert process.wait(30) == 3


@pytest.mark.parametrize(("name", "status"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start_leaves_no_file(out, name, status):
    result = rigvitals("run", "--out", out, "--", name)
    assert (result.returncode, out.exists()) == (status, False)
    assert result.stderr.startswith(f"rigvitals: cannot run {name}")


def test_an_existing_file_is_kept_unless_forced(out):
    out.write_text("precious")
    result = rigvitals("run", "--out", out, "--", "echo", "ran")
    assert (result.returncode, result.stdout, out.read_text()) == (2, "", "precious")
    assert "--force" in result.stderr
    assert rigvitals("run", "--out", out, "--force", "--", "true").returncode == 0
    assert summary(out)["exit_status"] == 0


FORKS = """
import mmap, os
def touch(space): space[::4096] = bytes(len(space) // 4096)
def pause(): os.write(1, b'\\n'), os.read(0, 1)
data, segment = bytearray(b'x') * (100 << 20), mmap.mmap(-1, 100 << 20)
touch(segment)
pause()
for _ in range(4):
    if not os.fork():
        open('/proc/self/comm', 'w').write('pt_data_worker')
        {}
        pause()
        os._exit(0)
for _ in range(4): os.wait()
"""


@pytest.mark.parametrize(
    ("work", "more_mib"),
    [
        ("own = b'y' * (20 << 20)", 80),
        ("touch(segment)", 0),
        ("touch(data)", 400),
        ("touch(own := mmap.mmap(-1, 50 << 20))", 200),
    ],
)
def test_memory_that_forked_workers_share_counts_once_and_what_they_do_not_share_for_each(out, work, more_mib):
    def holds(processes, mib):
        last = [(row["processes"], row.get("memory_bytes", 0) / MIB) for row in rows(out, "sample")[-10:]]
        return last == [(processes, pytest.approx(mib, abs=25))] * 10

    with start(out, FORKS.format(work)) as process:
        eventually(lambda: holds(1, 210), timeout_s=60)
        print(file=process.stdin, flush=True)
        for _ in range(4):
            process.stdout.readline()
        eventually(lambda: holds(5, 210 + more_mib), timeout_s=60)
        process.communicate()
    assert summary(out)["peak_memory_bytes"] / MIB == pytest.approx(210 + more_mib, abs=25)


def test_a_spike_that_no_sample_saw_counts_and_is_given_no_time_however_large_the_launcher():
    launcher = python("import os, sys; held = b'x' * (400 << 20); os.execv(sys.argv[1], sys.argv[1:])")
    run = [*RIGVITALS, "run", "--hz", "0.01", "--", *python("import time; time.sleep(1); b'x' * (300 << 20)")]
    verdict = subprocess.run([*launcher, *run], capture_output=True, text=True).stderr
    assert re.search(r"peak 3[01]\d MiB of .*, between two samples\n", verdict)


def test_cpu_time_of_short_lived_and_orphaned_children_counts(out):
    spin = f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.5: pass'"
    script = f"{spin}; ( ({spin}; touch {out}.done) & ); until [ -e {out}.done ]; do sleep 0.2; done; sleep 0.3"
    rigvitals("run", "--out", out, "--", "sh", "-c", script)
    assert summary(out)["cpu_seconds"] == pytest.approx(1.05, abs=0.2)


def test_cpu_time_of_a_child_that_ends_with_its_shell_counts_once(out):
    spin = f"{sys.executable} -c 'import time\nwhile time.process_time() < 1: pass'; true"
    rigvitals("run", "--out", out, "--", *python(f"import os, time; os.system({spin!r}); time.sleep(0.5)"))
    assert summary(out)["cpu_seconds"] == pytest.approx(1.05, abs=0.2)


@pytest.mark.parametrize(
    ("code", "bound"), [("time.sleep(4)", "idle"), ("\nwhile time.process_time() < 3: pass", "cpu")]
)
def test_the_bottleneck_of_a_real_program(code, bound):
    assert f"bottleneck {bound}" in rigvitals("run", "--", *python(f"import time; {code}")).stderr


def test_only_the_jobs_own_gpu_is_reported(out, driver):
    driver.install(hopper(0, **{"compute.0": f"1 {MIB}"}), hopper(1, power_mw=200_000, utilization=97))
    with start(out, "import os; print(os.getpid(), flush=True); input()") as process:
        driver.set({"compute.0": f"{process.ready} {MIB}"}, gpu=1)
        eventually(lambda: len(rows(out, "gpu")) > 40, timeout_s=60)
        verdict = process.communicate("\n")[1]
    (gpu,) = summary(out)["gpus"]
    times = [row["elapsed_seconds"] for row in rows(out, "gpu")]
    assert (gpu["uuid"], gpu["peak_memory_bytes"]) == (uuid(1), 20000 * MIB)
    assert gpu["energy_joules"] == pytest.approx(200 * (times[-1] - times[0]), rel=0.05)
    assert "gpu 1      97 % busy" in verdict
    assert "bottleneck compute" in verdict


def test_a_gpu_that_is_hidden_from_the_job_is_seldom_asked_and_yet_found_if_the_job_uses_it(out, driver):
    driver.install(hopper(0), hopper(1)).start_trace()
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    with start(out, "import os; print(os.getpid(), flush=True); input()", env=hidden) as process:
        eventually(lambda: rows(out, "gpu") and rows(out, "gpu")[-1]["elapsed_seconds"] > 4, timeout_s=60)
        asked = sum(device == "1" for _, _, device, _ in driver.calls("nvmlDeviceGetUtilizationRates"))
        assert 1 <= asked <= 2 + rows(out, "sample")[-1]["elapsed_seconds"] / 5
        driver.set({"compute.0": f"{process.ready} {MIB}"}, gpu=1)
        eventually(lambda: any(row["gpu"] == 1 for row in rows(out, "gpu")), timeout_s=60)
        process.communicate("\n")
    assert [gpu["uuid"] for gpu in summary(out)["gpus"]] == [uuid(1)]
    assert not driver.calls("nvmlDeviceGetSamples")  # a recording has no use for the driver's buffers


@pytest.mark.parametrize("hang", ["first", "middle", "last", None])
def test_the_report_says_for_how_long_a_hung_gpu_is_missing_unless_the_counter_bridges_it(out, driver, hang):
    driver.install(hopper(0, fault="hang" if hang == "first" else None), hopper(1))

    def wait(seconds):
        def elapsed_s():
            return rows(out, "sample")[-1]["elapsed_seconds"] if rows(out, "sample") else 0

        until_s = elapsed_s() + seconds
        eventually(lambda: elapsed_s() > until_s, timeout_s=60)

    with start(out, "print(flush=True); input()", env=os.environ | {"CUDA_VISIBLE_DEVICES": "0"}) as process:
        for part in ("first", "middle", "last"):
            written = len(rows(out, "gpu"))
            driver.set({"fault": "hang" if hang == part else None}, gpu=0)
            wait(4) if hang == part else eventually(lambda n=written: len(rows(out, "gpu")) > n + 5, timeout_s=60)
        verdict = process.communicate("\n")[1]
    found = summary(out)
    (gpu,) = found["gpus"]
    missing_s = gpu["unmeasured_start_seconds"] + gpu["unmeasured_end_seconds"]
    assert (missing_s >= 3.5, "missing    GPU 0 gave no readings" in verdict) == (hang in ("first", "last"),) * 2
    assert (hang in ("first", "last")) == any(f"in the {hang} " in words for words in found["warnings"])
    assert gpu["energy_joules"] == pytest.approx(300 * (found["duration_seconds"] - missing_s), abs=450)


def test_a_gpu_that_never_answers_is_named_in_the_report(out, driver):
    driver.install(hopper(0), hopper(1, fault="hang"))
    verdict = rigvitals(
        "run", "--out", out, "--", "sleep", "5", env=os.environ | {"CUDA_VISIBLE_DEVICES": "0,1"}
    ).stderr
    assert summary(out)["warnings"] == ["no GPU readings: GPU 1: unresponsive"]
    assert "missing    no GPU readings: GPU 1" in verdict


def test_a_gpu_that_hangs_before_the_job_is_seen_on_it_is_named_in_the_report(out, driver):
    driver.install(hopper(0), hopper(1)).start_trace()
    with start(out, "print(flush=True); input()") as process:
        eventually(lambda: len(driver.calls("nvmlDeviceGetUtilizationRates")) > 4)
        driver.set({"fault": "hang"}, gpu=1)
        eventually(lambda: len(driver.calls("nvmlDeviceGetUtilizationRates")) > 12)
        process.communicate("\n")
    assert summary(out)["warnings"] == ["no GPU readings: GPU 1: unresponsive"]


def test_a_dead_pid_that_stays_listed_does_not_give_the_job_a_gpu(out, driver):
    driver.install(hopper())
    with start(out, "import subprocess; print(flush=True); input(); subprocess.run(['sleep', '3'])") as process:
        last_pid = int(Path("/proc/loadavg").read_text().split()[-1])
        driver.set({f"compute.{n}": f"{last_pid + n + 1} {MIB}" for n in range(3000)}, gpu=0).start_trace()
        eventually(lambda: len(driver.calls("nvmlDeviceGetComputeRunningProcesses_v3")) > 4)
        process.communicate("\n")
    assert max(row["processes"] for row in rows(out, "sample")) == 2
    assert summary(out)["gpus"] == []


def test_recording_at_10_hz_takes_few_driver_calls(out, driver):
    driver.install(hopper(0))
    with start(out, "import os; print(os.getpid(), flush=True); input()") as process:
        driver.set({"compute.0": f"{process.ready} {MIB}"}, gpu=0)
        eventually(lambda: rows(out, "gpu"))
        driver.start_trace()
        eventually(lambda: (calls := driver.calls()) and calls[-1][1] - calls[0][1] > 6, every_s=0.5)
        calls = driver.calls()
        process.communicate("\n")
    seconds = calls[-1][1] - calls[0][1]
    assert len(calls) / seconds <= 60
    assert sum("Process" in function for *_, function in calls) / seconds <= 3


def test_the_worker_of_a_job_that_measures_itself_is_not_the_jobs(out, driver):
    driver.install(hopper())
    rigvitals("run", "--out", out, "--", *python("import rigvitals, time; rigvitals.snapshot(); time.sleep(2)"))
    assert rows(out, "sample")[-5]["processes"] == 1


def test_what_others_do_on_a_gpu_that_the_job_may_use_is_not_its_bottleneck(driver):
    driver.install(hopper(0, **{"compute.0": f"1 {MIB}"}))
    verdict = rigvitals("run", "--", "sleep", "3", env=os.environ | {"CUDA_VISIBLE_DEVICES": "0"}).stderr
    assert "others used it" in verdict
    assert "bottleneck idle: it used 0.0" in verdict


@pytest.mark.parametrize("fault", ["hang", "segv", 18])
def test_a_sick_driver_harms_neither_the_command_nor_the_rest(out, driver, fault):
    driver.install(hopper()).set({"fault": fault})
    result = rigvitals("run", "--out", out, "--", "sh", "-c", "sleep 1; echo done; exit 3")
    assert (result.returncode, result.stdout) == (3, "done\n")
    assert "no GPU readings" in result.stderr
    assert summary(out)["peak_memory_bytes"] > 0


def test_a_full_disk_is_reported_and_the_command_goes_on():
    result = rigvitals("run", "--out", "/dev/full", "--force", "--", "echo", "done")
    assert (result.returncode, result.stdout) == (0, "done\n")
    assert result.stderr.count("No space left") == 1


LEAK = "import time\nheld = []\nwhile True: held.append(b'x' * (8 << 20)); time.sleep(0.1)"


@pytest.mark.parametrize("recorder_inside", [False, True])
def test_a_kill_for_memory_is_named_with_the_limit_and_the_climb(out, recorder_inside):
    with container_cgroup(container_id(str(out)), memory_limit=256 * MIB) as enter:
        run = [*RIGVITALS, "run", "--out", out, "--"]
        command = [*enter, *run] if recorder_inside else [*run, *enter]
        result = subprocess.run([*command, *python(LEAK)], capture_output=True, text=True, timeout=60)
    assert result.returncode == 137
    assert "killed for memory (OOM)" in result.stderr
    assert result.stderr.count("climb") == 6
    found = summary(out)
    assert (found["bottleneck"], found["memory_limit_bytes"]) == ("memory_capacity", 256 * MIB)
    assert 200 * MIB < found["peak_memory_bytes"] < 275 * MIB


def test_any_other_sigkill_is_not_blamed_on_memory():
    with container_cgroup(container_id("sigkill"), memory_limit=256 * MIB) as enter:
        command = [*enter, *RIGVITALS, "run", "--", "sh", "-c", "kill -9 $$"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 137
    assert "for memory" not in result.stderr


def test_the_recording_outlasts_a_killed_recorder_and_so_does_the_command(out, driver):
    driver.install(hopper())
    with start(out, "import os; print(os.getpid(), flush=True); print(input())") as process:
        written = eventually(lambda: len(found := rows(out, "sample")) > 5 and found)
        own = [child for child in psutil.Process(process.pid).children() if child.pid != int(process.ready)]
        process.kill()
        assert process.communicate("alive\n")[0] == "alive\n"
    found = summary(out)
    assert not found["complete"]
    assert found["duration_seconds"] >= written[-1]["elapsed_seconds"]
    assert len(own) == 2
    for child in own:
        with suppress(psutil.NoSuchProcess):
            eventually(lambda child=child: child.status() == psutil.STATUS_ZOMBIE)


def test_the_ranks_of_a_job_write_their_own_files_which_report_merges(tmp_path, driver):
    driver.install(hopper(0), hopper(1), hopper(2))
    for rank, visible in enumerate(["0,1", "1"]):
        environment = os.environ | {"SLURM_JOB_ID": "77", "SLURM_PROCID": str(rank), "CUDA_VISIBLE_DEVICES": visible}
        job = python(f"import time; data = b'x' * ({100 * rank} << 20); time.sleep(1)")
        rigvitals("run", "--out", tmp_path / "{host}-{job}-{rank}.jsonl", "--", *job, env=environment)
    files = [tmp_path / f"{os.uname().nodename}-77-{rank}.jsonl" for rank in (0, 1)]
    merged = json.loads(rigvitals("report", "--json", *files).stdout)
    assert [gpu["uuid"] for gpu in merged["gpus"]] == [uuid(0), uuid(1)]
    assert merged["peak_memory_bytes"] == merged["parts"][1]["peak_memory_bytes"] > 100 * MIB


def test_perf_counts_or_says_why_not(out):
    result = rigvitals("run", "--perf", "--out", out, "--", *python("import time; sum(range(10**7)); time.sleep(.5)"))
    assert result.returncode == 0
    assert bool(rows(out, "thread")) != ("perf counters" in result.stderr)
