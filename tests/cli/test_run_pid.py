"""`rigvitals run --pid`, on processes that the tests start."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import psutil
import pytest

import rigvitals as package
from rigvitals.recording import attachment
from rigvitals.system.files import read_int
from rigvitals.system.pids import read_stat
from tests.support.needs import missing
from tests.support.programs import RIGVITALS, rigvitals
from tests.support.scrapes import eventually

# It notes every signal, stops and continuations included, until a line comes in.
JOB = """\
import signal, sys
got = []
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
    signal.signal(number, lambda number, _: got.append(number))
def listen():
    print(flush=True)
    sys.stdin.readline()
listen()
print(got)
"""
WITHOUT_SPY = (
    "from rigvitals.recording.where import locator; locator.find_spy = lambda: None; import rigvitals.__main__"
)
PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(*command):
            process = stack.enter_context(subprocess.Popen(list(map(str, command)), **PIPES))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def job(start):
    process = start(sys.executable, "-c", JOB)
    process.stdout.readline()
    return process


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.jsonl"


def wait_for_row(out, kind):
    eventually(lambda: out.exists() and f'"type":"{kind}"' in out.read_text(), 60)


def need_rights():
    scope = read_int("/proc/sys/kernel/yama/ptrace_scope") or 0
    if scope == 3 or (scope and os.geteuid()):
        pytest.skip("Yama keeps py-spy from a process that is not its child")


def test_the_recording_ends_with_the_job_even_if_nobody_reaps_it(start, job, out):
    recorder = start(*RIGVITALS, "run", "--out", out, "--pid", job.pid)
    wait_for_row(out, "sample")
    job.stdin.close()
    said = recorder.communicate(timeout=60)[1]
    report = package.read_recording(out).summary()
    assert (recorder.returncode, report["complete"], report["exit_status"]) == (0, True, None)
    assert report["peak_memory_process"]["pid"] == job.pid
    assert "still running" not in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_only_the_recording(start, job, out, number):
    recorder = start("env", "--default-signal", *RIGVITALS, "run", "--out", out, "--pid", job.pid)
    wait_for_row(out, "sample")
    recorder.send_signal(number)
    assert "it is still running" in recorder.communicate(timeout=60)[1]
    assert recorder.returncode == 0
    assert job.communicate("\n") == ("[]\n", "")


def test_where_names_the_line_from_outside_without_stopping_the_job(start, job, out):
    need_rights()
    recorder = start(*RIGVITALS, "run", "--where", "--out", out, "--pid", job.pid)
    wait_for_row(out, "where")
    switches = psutil.Process(job.pid).num_ctx_switches()
    eventually(lambda: out.read_text().count('"type":"where"') > 2, 60)
    assert psutil.Process(job.pid).num_ctx_switches() == switches  # it has not even been woken
    recorder.terminate()
    assert "<string>:7 in listen" in recorder.communicate(timeout=60)[1]
    recording = package.read_recording(out)
    assert recording.summary()["where"] == [
        dict(what="waiting", pid=job.pid, file="<string>", line=7, function="listen", share=1)
    ]
    assert {row["processes"] for row in recording if row["type"] == "sample"} == {1}
    assert job.communicate("\n") == ("[]\n", "")


def test_without_py_spy_it_says_so_at_once_and_gives_the_rest(start, job, out):
    recorder = start(sys.executable, "-c", WITHOUT_SPY, "run", "--where", "--out", out, "--pid", job.pid)
    assert "py-spy is not installed (pip install py-spy)" in recorder.stderr.readline()
    wait_for_row(out, "sample")
    recorder.terminate()
    recorder.wait(60)
    report = package.read_recording(out).summary()
    assert [words for words in report["warnings"] if "--where" in words] == [
        "--where names no lines: py-spy is not installed (pip install py-spy)"
    ]
    assert report["peak_memory_bytes"] > 1 << 20


def test_without_the_rights_it_says_which_and_gives_the_rest(start, out):
    if not os.geteuid() and not shutil.which("setpriv"):
        missing("needs setpriv")
    job = start(sys.executable, "-c", f"import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\n{JOB}")  # not dumpable
    job.stdout.readline()
    unprivileged = [] if os.geteuid() else ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    recorder = start(*unprivileged, *RIGVITALS, "run", "--where", "--out", out, "--pid", job.pid)
    eventually(lambda: out.exists() and "CAP_SYS_PTRACE" in out.read_text(), 60)
    recorder.terminate()
    assert "py-spy may not read it" in recorder.communicate(timeout=60)[1]
    report = package.read_recording(out).summary()
    assert (recorder.returncode, report["where"]) == (0, [])
    assert report["peak_memory_bytes"] > 1 << 20


def test_the_shell_that_started_the_recorder_is_recorded_without_it(start, out):
    shell = start("sh", "-c", '"$@" --pid $$ & read line', "sh", *RIGVITALS, "run", "--out", out)
    wait_for_row(out, "sample")
    shell.communicate("\n", timeout=60)
    assert max(row.get("processes", 0) for row in package.read_recording(out)) == 1


def test_what_is_no_running_process_is_refused_before_the_file_is_made(start, out):
    zombie, done = start("true"), threading.Event()
    eventually(lambda: psutil.Process(zombie.pid).status() == psutil.STATUS_ZOMBIE)
    (thread := threading.Thread(target=done.wait, daemon=True)).start()
    refusals = {
        ("0",): "give the number of one process",
        ("-1",): "give the number of one process",
        ("12 13",): "give the number of one process",
        (2**22 + 1,): "there is no process",
        (zombie.pid,): "has ended already",
        (thread.native_id,): f"is a thread; give its process, {os.getpid()}",
        (os.getpid(), "--", "true"): "either --pid or a command",
    }
    for words, message in refusals.items():
        result = rigvitals("run", "--out", out, "--pid", *words)
        assert (result.returncode, result.stderr.count("\n"), out.exists()) == (2, 1, False), words
        assert message in result.stderr
    done.set()


def test_a_later_process_with_the_same_pid_is_not_the_job(job, monkeypatch):
    monkeypatch.setattr(signal, "pthread_sigmask", lambda *_: None)
    attached = attachment.Attachment(job.pid)
    assert attached.is_alive()
    stat = read_stat("/proc", job.pid)
    monkeypatch.setattr(attachment, "read_stat", lambda *_: stat._replace(started_s=stat.started_s + 0.01))
    assert not attached.is_alive()
