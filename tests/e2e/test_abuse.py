"""Bad clients and a bad machine, against daemons on loopback. docs/limits.md has the bounds that these hold to."""

import asyncio
import errno
import fcntl
import gzip
import http.client
import json
import os
import random
import re
import resource
import signal
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import psutil
import pytest
import trustme

from rigvitals.daemon.routes import Turns
from tests.support.cluster import GIB, Node
from tests.support.driver import hopper
from tests.support.needs import program
from tests.support.programs import RIGVITALS, Daemon, Server, free_port
from tests.support.scrapes import Scrape, eventually, write_tree

INTERVAL_S = 1
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
SMALL = "?collect[]=time&collect[]=gpu"

# The daemon with one more collector, which notes the tick that each of its rounds began in.
_COUNTING = """
import sys, time
from rigvitals.cli import main
from rigvitals.daemon import registry
def note():
    with open(sys.argv[1], "a") as file:
        print(time.monotonic(), file=file)
    return ()
registry.COLLECTORS["rounds"] = registry.Entry(note, lambda c, r: (), ())
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def start(serve, driver, tmp_path):
    """A daemon that must miss no round and log no traceback while the test abuses it."""
    rounds, daemons = tmp_path / "rounds", []

    def start(*flags, files=None):
        driver.install(hopper(0), hopper(1))
        command = [*with_files(files), sys.executable, "-c", _COUNTING, rounds]
        daemons.append(serve("--interval", f"{INTERVAL_S}s", *flags, command=command))
        daemons[0].until(gpus_up, SMALL)
        return daemons[0]

    yield start
    so_far = len(rounds.read_text().split())
    times = eventually(lambda: len(found := rounds.read_text().split()) > so_far and list(map(float, found)))
    # Rounds are on a grid, so the count follows from the span. The first and the last may each be a little late.
    assert len(times) >= 1 + (times[-1] - times[0]) / INTERVAL_S - 0.95
    assert "Traceback" not in daemons[0].log
    assert "Too many open files" not in daemons[0].log


def with_files(most):
    return ["sh", "-c", f'ulimit -n {most} && exec "$@"', "sh"] if most else []


def gpus_up(scrape):
    return set(scrape.by("gpu", "gpu_up").values()) == {1} and scrape.select("gpu_power_watts")


def all_well(scrape):
    return gpus_up(scrape) and set(scrape.by("collector", "rigvitals_collector_up").values()) == {1}


@pytest.fixture
def connect():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with ExitStack() as stack:

        def connect(daemon, sending=b"", narrow=False):
            client = stack.enter_context(socket.socket())
            if narrow:  # so that the kernel cannot take a whole reply off the daemon's hands
                client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 536)
            client.settimeout(30)
            client.connect(("127.0.0.1", daemon.port))
            with suppress(ConnectionError):
                client.sendall(sending)
            return client

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def rest_of(client):
    """All that comes until the daemon ends the connection."""
    received = bytearray()
    with suppress(ConnectionError):
        while chunk := client.recv(1 << 16):
            received += chunk
    return bytes(received)


def connections(daemon):
    """How many the daemon holds."""
    held = psutil.Process(daemon.process.pid).net_connections("tcp")
    return sum(connection.status != psutil.CONN_LISTEN for connection in held)


def large_textfiles(folder, mebibytes):
    line = 'filler{{file="{}",row="{}",pad="' + "x" * 1000 + '"}} 1\n'
    files = {f"{n}.prom": "".join(line.format(n, row) for row in range(1000)) for n in range(mebibytes)}
    return "--textfile-dir", write_tree(folder / "text", files)


# Clients


@pytest.mark.parametrize("keep_alive", [pytest.param(True, marks=pytest.mark.slow), False])
def test_two_hundred_scrapers_at_once_all_get_whole_fresh_scrapes(start, keep_alive):
    daemon, together = start(), threading.Barrier(200)
    until = time.monotonic() + 4 * INTERVAL_S

    def scraper(number):
        headers = {"Accept-Encoding": "gzip"} if number % 2 else {}
        headers |= {"Accept": "application/openmetrics-text"} if number % 3 else {}
        connection, times = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=30), []
        together.wait()
        while len(set(times)) < 3 or time.monotonic() < until:
            connection.request("GET", "/metrics", headers=headers)
            response = connection.getresponse()
            body = gzip.decompress(response.read()) if number % 2 else response.read()
            assert (response.status, body.endswith(b"# EOF\n")) == (200, bool(number % 3))
            assert b"\nnode_cpu_seconds_total{" in body
            assert b'\nrigvitals_collector_up{collector="cpu"} 1\n' in body
            times.append(float(re.search(rb"\nnode_time_seconds (\S+)", body)[1]))
            if not keep_alive:
                connection.close()
            time.sleep(0.05)
        connection.close()
        return times

    with ThreadPoolExecutor(200) as pool:
        assert all(times == sorted(times) for times in pool.map(scraper, range(200)))


@pytest.mark.parametrize(
    "sending", [b"", REQUEST[:-2], b"GET /healthz HTTP/1.1\r\n\r\n"], ids=["silent", "stalled", "idle"]
)
@pytest.mark.parametrize(("files", "most"), [(4096, 512), (64, 16)])
def test_more_connections_than_the_limit_do_not_lock_a_scraper_out(start, connect, sending, files, most):
    daemon = start(files=files)
    with daemon.scraped_throughout():
        for _ in range(1200):
            connect(daemon, sending)
        assert gpus_up(daemon.scrape(SMALL))
        eventually(lambda: most // 2 <= connections(daemon) <= most, timeout_s=5)


@pytest.mark.parametrize("files", [4096, 64])
def test_a_scrape_is_answered_though_a_flood_arrives_right_behind_it(serve, connect, files):
    daemon = serve(command=[*with_files(files), *RIGVITALS])
    kept = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=30)
    kept.request("GET", "/metrics")
    kept.getresponse().read()
    with stopped(daemon.process.pid):  # so that all of them wait in the kernel's queue at once
        scraper = connect(daemon, b"GET /metrics HTTP/1.0\r\n\r\n")
        for _ in range(1000):
            connect(daemon)
    assert b"\nnode_cpu_seconds_total{" in rest_of(scraper)
    assert daemon.request("/healthz").status == 200  # by now the whole flood has been taken in
    kept.request("GET", "/metrics")
    assert kept.getresponse().status == 200
    kept.close()
    assert "Too many open files" not in daemon.log


def test_replies_that_take_work_are_all_given_and_hold_up_no_scrape(start, connect):
    daemon, chance = start(), random.Random(1)
    names = sorted(daemon.scrape().by("collector", "rigvitals_collector_up"))
    paths = [f"/metrics?exclude[]={chance.choice(names)}&exclude[]={chance.choice(names)}" for _ in range(200)]
    paths += ["/api/v1/history", "/api/v1/now"] * 100
    with daemon.scraped_throughout():
        clients = [connect(daemon, f"GET {path} HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n".encode()) for path in paths]
        assert {rest_of(client)[:12] for client in clients} == {b"HTTP/1.1 200"}


def test_such_replies_take_turns_with_the_loop_and_only_so_many_wait():
    events = []

    async def costly(_):
        events.append("work")
        asyncio.get_running_loop().call_soon(events.append, "loop")
        return SimpleNamespace(status_code=200)

    async def flood():
        turns = Turns()
        requests = [SimpleNamespace(scope={"has_gone": lambda n=n: n >= 10}) for n in range(1030)]
        return await asyncio.gather(*(turns.take(costly, request) for request in requests))

    assert [reply.status_code for reply in asyncio.run(flood())] == [200] * 10 + [408] * 1015 + [429] * 5
    assert events == ["work", "loop"] * 10


def test_stalled_tls_handshakes_do_not_lock_a_scraper_out(connect, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    write_tree(tmp_path, {"web.yml": "tls_server_config: {cert_file: both.pem, key_file: both.pem}"})
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    command = [*RIGVITALS, "serve", f"--listen=127.0.0.1:{port}", f"--web-config-file={tmp_path}/web.yml"]
    with Server(command, tmp_path / "log", port) as daemon:
        eventually(lambda: "ready;" in daemon.log)
        for number in range(700):
            connect(daemon, [b"", b"\x16\x03\x01\x02\x00\x01", REQUEST][number % 10 % 3])
        with context.wrap_socket(connect(daemon), server_hostname="127.0.0.1") as scraper:
            scraper.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            assert b"\nnode_cpu_seconds_total{" in rest_of(scraper)
        assert "Traceback" not in daemon.log


REFUSALS = {
    b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03": 400,  # TLS on a plain port
    b"GET /metrics HTTP/9.9\r\n\r\n": 400,
    b"GET /\xff\xfe HTTP/1.1\r\n\r\n": 400,
    b"GET /metrics HTTP/1.1\r\nContent-Length: -1\r\n\r\n": 400,
    b"GET /metrics HTTP/1.1\r\n" + b"A: b\r\n" * 101 + b"\r\n": 400,
    b"GET /metrics?collect[]=%00%ff HTTP/1.0\r\n\r\n": 400,
    b"GET /api/v1/history?since=x HTTP/1.0\r\n\r\n": 400,
    b"GET /static/../../__init__.py HTTP/1.0\r\n\r\n": 404,
    b"DELETE /metrics HTTP/1.0\r\n\r\n": 405,
    b"GET /" + b"a" * 33_000 + b" HTTP/1.1\r\n\r\n": 431,
    b"GET /metrics HTTP/1.1\r\nCookie: " + b"a" * 33_000: 431,
}


def test_junk_and_oversized_requests_are_refused_without_a_word_in_the_log(start, connect):
    daemon, chance = start(), random.Random(1)
    with daemon.scraped_throughout():
        for request, status in REFUSALS.items():
            assert rest_of(connect(daemon, request)).startswith(b"HTTP/1.1 %d " % status), request[:60]
        endless = b"POST /metrics HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n" + bytes(1 << 20)
        assert b" 200 " not in rest_of(connect(daemon, endless))
        whole = b"GET /metrics/?collect[]=cpu HTTP/1.1\r\nHost: a\r\nAccept: */*;q=1\r\nUpgrade: websocket\r\n\r\n"
        for _ in range(500):
            damaged = bytes(chance.randrange(256) if chance.random() < 0.02 else byte for byte in whole)
            with connect(daemon, damaged) as client, suppress(OSError):
                client.shutdown(socket.SHUT_WR)
                assert not rest_of(client).startswith(b"HTTP/1.1 5"), damaged
    assert not re.search(r" ERROR |HTTP", daemon.log)


def test_requests_may_be_pipelined_but_not_piled_up(start, connect):
    daemon, probe, last = start(), b"GET /healthz HTTP/1.1\r\n\r\n", b"GET /healthz HTTP/1.0\r\n\r\n"
    assert rest_of(connect(daemon, probe * 7 + last)).count(b" 200 OK") == 8
    assert rest_of(connect(daemon, probe * 1000 + last)).count(b" 200 OK") <= 17


def test_clients_that_vanish_leave_nothing_behind(start, connect, tmp_path):
    daemon = start(*large_textfiles(tmp_path, 1))
    with daemon.scraped_throughout():
        for number in range(300):
            with connect(daemon, [b"", REQUEST[:20], REQUEST, REQUEST * 3][number % 4], narrow=True) as client:
                if number % 8 > 5:  # in the middle of the reply
                    assert client.recv(100).startswith(b"HTTP/1.1 200")
                if number % 3:  # by a reset
                    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    eventually(lambda: connections(daemon) == 0, timeout_s=8)  # sooner than any deadline would end them
    assert not re.search(r" ERROR |socket\.send", daemon.log)


def test_clients_that_never_read_do_not_each_hold_a_copy_of_the_scrape(start, connect, tmp_path):
    daemon = start(*large_textfiles(tmp_path, 4))
    size = eventually(lambda: (length := len(daemon.request("/metrics").body)) > 4e6 and length)
    process = psutil.Process(daemon.process.pid)
    before = process.memory_info().rss
    for client in [connect(daemon, REQUEST, narrow=True) for _ in range(100)]:
        assert client.recv(12) == b"HTTP/1.1 200"
    assert process.memory_info().rss - before < 100 * size / 4
    assert len(daemon.request("/metrics").body) > 4e6


@pytest.mark.slow
def test_a_stalled_request_or_reply_ends_after_ten_seconds_but_a_slow_reader_is_served(start, connect, tmp_path):
    daemon = start(*large_textfiles(tmp_path, 2))
    eventually(lambda: len(daemon.request("/metrics").body) > 2e6)
    began = time.monotonic()
    silent, dripping, deaf = connect(daemon), connect(daemon, REQUEST[:-2]), connect(daemon, REQUEST, narrow=True)
    slow = connect(daemon, b"GET /metrics HTTP/1.0\r\nAccept: application/openmetrics-text\r\n\r\n", narrow=True)
    received, dripped_until = b"", began
    while time.monotonic() < began + 13:
        goal = len(received) + 40_000
        while len(received) < goal:
            received += slow.recv(4096) or pytest.fail("the slow reader was cut off")
        with suppress(ConnectionError):
            dripping.sendall(b"A: b\r\n")
            dripped_until = time.monotonic()
        time.sleep(0.4)
    assert (received + rest_of(slow)).endswith(b"# EOF\n")
    assert dripped_until > began + 8
    eventually(lambda: connections(daemon) == 0, timeout_s=5)
    assert (rest_of(silent), rest_of(dripping)) == (b"", b"")
    assert len(rest_of(deaf)) < 2e6


@pytest.mark.slow
def test_an_idle_connection_outlasts_a_minute_but_not_two(start, connect):
    daemon, probe = start(), b"GET /healthz HTTP/1.1\r\n\r\n"
    used, unused = connect(daemon, probe), connect(daemon, probe)
    time.sleep(62)
    used.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    assert rest_of(used).count(b" 200 OK") == 2
    assert rest_of(unused).count(b" 200 OK") == 1  # which raises unless the daemon ends it within 30 s


# The machine


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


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
            assert down.by("gpu", "gpu_problem", reason="unresponsive") == {"0": 1, "1": 1}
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
