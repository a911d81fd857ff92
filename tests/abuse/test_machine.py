"""A machine in trouble: its clock, its disk, its descriptors, and processes that are stopped."""

import errno
import fcntl
import http.client
import json
import os
import re
import signal
import struct
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.abuse.support import SMALL, all_well, gpus_up, rest_of, stopped
from tests.support.cluster import GIB, Node
from tests.support.driver import hopper
from tests.support.needs import program
from tests.support.programs import Daemon
from tests.support.scrapes import Scrape, eventually, write_tree

# Moves the wall clock of one process and its children by the seconds in a file. The machine's own stays.
_CLOCK = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
static volatile long long none, *offset = &none;
__attribute__((constructor)) static void start(void) {
    offset = mmap(0, sizeof none, PROT_READ, MAP_SHARED, open(getenv("CLOCK_OFFSET"), O_RDONLY | O_CLOEXEC), 0);
}
int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = REAL(clock_gettime)(clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec += *offset;
    return status;
}
int sem_timedwait(sem_t *semaphore, const struct timespec *until) { /* how Python 3.10 waits for a lock */
    return REAL(sem_timedwait)(semaphore, &(struct timespec){until->tv_sec - *offset, until->tv_nsec});
}
"""


@pytest.mark.parametrize("jump_s", [pytest.param(86400, marks=pytest.mark.slow), -86400])
def test_a_jump_of_the_clock_moves_the_time_and_nothing_else(start, driver, tmp_path, monkeypatch, jump_s):
    write_tree(tmp_path, {"clock.c": _CLOCK, "offset": bytes(8)})
    subprocess.run([program("cc"), "-shared", "-fPIC", "clock.c", "-o", "clock.so", "-ldl"], cwd=tmp_path, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "clock.so"))
    monkeypatch.setenv("CLOCK_OFFSET", str(tmp_path / "offset"))
    daemon = start()
    for gpu in range(2):  # the stand-in works its energy counter out from the wall clock, as no card does
        driver.set({"energy_mj": None}, gpu)
    with daemon.scraped_throughout():
        began = time.monotonic()
        before = daemon.until(lambda s: gpus_up(s) and "gpu_energy_joules_total" not in s.names, SMALL)
        with (tmp_path / "offset").open("r+b") as file:
            file.write(struct.pack("q", jump_s))
        jumped = time.time() + jump_s
        after = daemon.until(lambda s: 4 < s.get("node_time_seconds") - jumped < 60 and gpus_up(s), SMALL)
        busy_s = after.get("gpu_busy_seconds_total", gpu=0) - before.get("gpu_busy_seconds_total", gpu=0)
        # The stand-in stamps its whole sample buffer anew, so those 12 s count again. The day must not.
        assert 1 < busy_s < time.monotonic() - began + 20
        assert (after.get("rigvitals_gpu_worker_restarts_total"), after.get("gpu_power_peak_watts", gpu=0)) == (0, 300)
        times = json.loads(daemon.request("/api/v1/history").body)["times"]
        assert times == sorted(set(times))
        assert abs(times[-1] - jumped) < 60


def test_a_daemon_that_was_stopped_serves_nothing_stale_and_carries_on(serve, driver, connect):
    driver.install(hopper(0), hopper(1))
    daemon = serve("--interval", "0.5s")
    before = daemon.until(gpus_up)
    with stopped(daemon.process.pid):
        waiting = connect(daemon, b"GET /metrics HTTP/1.0\r\n\r\n")
        time.sleep(4)  # past three intervals, and past the collectors' deadline
        continued = time.time()
    head, _, body = rest_of(waiting).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200")
    assert (Scrape(body.decode()).get("node_time_seconds") or continued) >= continued
    after = daemon.until(lambda s: all_well(s) and s.get("node_time_seconds") > continued + 1)
    assert (daemon.request("/healthz").status, after.get("rigvitals_gpu_worker_restarts_total")) == (200, 0)
    assert after.get("gpu_energy_joules_total", gpu=0) > before.get("gpu_energy_joules_total", gpu=0) + 4 * 300
    assert "Traceback" not in daemon.log


def test_a_worker_that_is_stopped_is_reported_and_taken_back(start):
    daemon = start("--gpu-timeout", "60s")
    with daemon.scraped_throughout():
        with stopped(daemon.children()[0].pid):
            down = daemon.until(lambda s: s.by("gpu", "gpu_up") == {"0": 0, "1": 0}, SMALL)
            assert "gpu_power_watts" not in down.names
            assert (down.select("gpu_problem"), down.get("rigvitals_collector_up", collector="gpu")) == ([], 0)
        assert daemon.until(gpus_up, SMALL).get("rigvitals_gpu_worker_restarts_total") == 0


@pytest.mark.slow
def test_a_worker_that_stays_stopped_is_replaced(start):
    daemon = start("--gpu-timeout", "3s")
    (worker,) = daemon.children()
    with daemon.scraped_throughout():
        worker.suspend()
        try:
            daemon.until(lambda s: gpus_up(s) and s.get("rigvitals_gpu_worker_restarts_total"), SMALL)
            assert not worker.is_running()
        finally:
            with suppress(psutil.NoSuchProcess):
                worker.resume()


def test_a_full_disk_costs_log_lines_and_saved_state_only_while_it_lasts(serve, driver, tmp_path):
    """A limit on the size of files fails every write as a full disk does, and needs no rights."""
    driver.install(hopper(0))
    daemon, state = serve("--interval", "0.2s", "--state-dir", tmp_path / "state"), tmp_path / "state/gpu-health.json"
    daemon.until(gpus_up, SMALL)
    driver.xid(0, 48)
    eventually(state.exists)
    process = psutil.Process(daemon.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    with daemon.scraped_throughout():
        process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
        driver.xid(0, 79)
        seen = daemon.until(lambda s: s.get("gpu_problem", reason="xid_79") and gpus_up(s), SMALL)
        daemon.until(lambda s: s.get("node_time_seconds") > seen.get("node_time_seconds") + 1, SMALL)
        assert [gpu["xids"] for gpu in json.loads(state.read_text())["gpus"].values()] == [[48]]
        process.rlimit(psutil.RLIMIT_FSIZE, usual)
        eventually(lambda: [gpu["xids"] for gpu in json.loads(state.read_text())["gpus"].values()] == [[48, 79]])
    daemon.process.terminate()
    assert daemon.process.wait(10) == 0
    assert "Traceback" not in daemon.log
    assert re.search(r"WARNING the log could not be written; lines lost: [1-9]\d*\n", daemon.log)


def test_a_state_folder_on_a_full_disk_is_named_once(start, driver, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/gpu-health.new").symlink_to("/dev/full")
    daemon = start("--state-dir", tmp_path / "state")
    driver.xid(0, 79)
    seen = daemon.until(lambda s: s.get("gpu_healthy", gpu=0) == 0, SMALL)
    later = daemon.until(lambda s: s.get("node_time_seconds") > seen.get("node_time_seconds") + 1.5, SMALL)
    assert later.get("rigvitals_collector_up", collector="gpu") == 1
    assert daemon.log.count(f"cannot keep state in {tmp_path}/state/gpu-health.json: {os.strerror(errno.ENOSPC)}") == 1


@pytest.mark.parametrize("kind", ["full disk", "full pipe", "broken pipe"])
def test_the_daemon_starts_serves_and_stops_with_a_log_that_takes_nothing(kind, tmp_path):
    """A container's log is a pipe, which fills when the disk behind its reader does."""
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with open(reader, "rb") as far_end, open(writer, "wb") as pipe, open("/dev/full", "wb") as full:
        if kind == "broken pipe":
            far_end.close()
        daemon = Daemon.writing_to(full if kind == "full disk" else pipe, "--interval", "0.2s")
        try:
            with daemon.wait_for("/readyz").scraped_throughout():
                daemon.process.send_signal(signal.SIGHUP)
            daemon.process.terminate()
            assert daemon.process.wait(10) == 0
        finally:
            daemon.process.kill()


def test_with_no_descriptor_left_readings_are_absent_not_wrong_and_all_returns(serve, driver, connect, tmp_path):
    node = Node(tmp_path / "node")
    node.pod("trainer", limit=4 * GIB, pids=[100])
    write_tree(node.root, {"proc/pressure/io": "some avg10=0.00 total=1\n", "proc/2/comm": "kthreadd"})
    driver.install(hopper(0, **{"compute.0": "100 1000"}))
    daemon = serve("--interval", "0.2s", *node.flags())
    before = daemon.until(lambda s: (s.get("workload_gpu_energy_joules_total") or 0) > 600)
    kept = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=30)

    def scrape():
        kept.request("GET", "/metrics")
        return Scrape(kept.getresponse().read().decode())

    def starved(scrape):
        ups = scrape.by("collector", "rigvitals_collector_up")
        return (ups["cpu"], ups["pressure"], ups["workloads"]) == (0, 0, 0) and scrape

    scrape()
    process = psutil.Process(daemon.process.pid)
    usual = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (3, usual[1]))
    assert not {"node_cpu_seconds_total", "workload_memory_limit_bytes"} & eventually(lambda: starved(scrape())).names
    daemon.process.send_signal(signal.SIGHUP)
    waiting = connect(daemon, b"GET /metrics HTTP/1.0\r\n\r\n")
    eventually(lambda: "cannot accept connections: Too many open files" in daemon.log)
    process.rlimit(psutil.RLIMIT_NOFILE, usual)
    assert rest_of(waiting).startswith(b"HTTP/1.1 200")
    after = daemon.until(lambda s: s.get("workload_gpu_energy_joules_total") is not None)
    assert after.get("workload_gpu_energy_joules_total") >= before.get("workload_gpu_energy_joules_total")
    assert after.get("workload_memory_limit_bytes") == 4 * GIB
    assert (daemon.log.count("cannot accept"), "Traceback" in daemon.log) == (1, False)
    kept.close()


def test_idle_connections_give_way_when_descriptors_run_short_later(serve, connect):
    daemon = serve("--interval", "0.2s")
    process = psutil.Process(daemon.process.pid)
    most = process.num_fds() + 40
    process.rlimit(psutil.RLIMIT_NOFILE, (most, most))
    for _ in range(200):
        connect(daemon)
    began = time.time()
    daemon.until(lambda s: s.get("node_time_seconds") > began + 1 and "node_cpu_seconds_total" in s.names, timeout_s=8)
    assert "Traceback" not in daemon.log
