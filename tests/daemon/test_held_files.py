"""On the real /proc, since only the kernel's own files are held."""

import os
import resource
import signal
import subprocess
import time

import psutil
import pytest

from rigvitals.collectors.process import ProcessCollector
from rigvitals.system.files import read_text
from rigvitals.system.held_files import HeldFiles
from tests.support.scrapes import collected, eventually


@pytest.fixture
def held():
    held = HeldFiles()
    held.begin()
    yield held
    held.let_go()


@pytest.fixture
def child():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process
        process.kill()


def descriptors(prefix):
    return sum(file.path.startswith(prefix) for file in psutil.Process().open_files())


def test_a_held_file_is_opened_once_and_gives_new_text_each_time(held, child):
    path = f"/proc/{child.pid}/oom_score_adj"
    for value in ("900", "1000", "950"):
        with open(path, "w") as file:
            file.write(value)
        assert (held.line(path), descriptors(path)) == (value, 1)


def test_a_file_of_many_pages_is_read_whole(held, child):
    path = f"/proc/{child.pid}/smaps"
    eventually(lambda: len(read_text(path)) > 2 * resource.getpagesize())
    child.send_signal(signal.SIGSTOP)
    os.waitpid(child.pid, os.WUNTRACED)
    assert [held.text(path).count("VmFlags") for _ in range(2)] == [read_text(path).count("VmFlags")] * 2


def test_an_ended_process_gives_nothing_and_its_descriptor_goes(held, child):
    path = f"/proc/{child.pid}/stat"
    assert held.line(path).startswith(f"{child.pid} (")
    child.kill()
    child.wait()
    before = psutil.Process().num_fds()
    assert held.line(path) is None
    assert psutil.Process().num_fds() == before - 1


def test_files_that_are_not_read_again_are_closed_within_a_minute(held, child, monkeypatch):
    held.line(path := f"/proc/{child.pid}/stat")
    assert descriptors(path) == 1
    later = time.monotonic() + 61
    monkeypatch.setattr(time, "monotonic", lambda: later)
    held.line("/proc/uptime")
    assert descriptors(path) == 0


def test_a_copy_on_a_disk_may_be_replaced(held, tmp_path):
    for text in ("old", "new"):
        (tmp_path / "next").write_text(text)
        (tmp_path / "next").replace(tmp_path / "loadavg")
        assert held.text(f"{tmp_path}/loadavg") == text


@pytest.mark.parametrize(("limit", "most"), [(None, 0), (64, 8), (1_000_000, 128)])
def test_the_daemon_holds_an_eighth_of_its_descriptors_at_most_and_a_library_none(child, monkeypatch, limit, most):
    held = HeldFiles()
    if limit:
        monkeypatch.setattr(resource, "getrlimit", lambda _: (limit, limit))
        held.begin()
    assert all(held.line(f"/proc/{child.pid}/{'./' * n}stat") for n in range(200))
    assert descriptors(f"/proc/{child.pid}/") == most
    held.let_go()


def test_a_file_that_has_no_value_now_stays_held_and_gives_nothing(held):
    path, before = "/sys/class/net/lo/speed", psutil.Process().num_fds()
    assert [held.line(path), held.line(path), held.line("/sys/class/net/lo/none")] == [None] * 3
    assert psutil.Process().num_fds() == before + 1


def test_the_count_of_our_descriptors_is_psutils():
    assert collected(ProcessCollector(list)).get("process_open_fds") == psutil.Process().num_fds() - 1  # its listing's
