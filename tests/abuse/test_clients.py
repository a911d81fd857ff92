"""Bad clients, against daemons on loopback. docs/limits.md has the bounds that these hold to."""

import asyncio
import gzip
import http.client
import random
import re
import socket
import ssl
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
import trustme

from rigvitals.daemon.routes import Turns
from tests.abuse.support import (
    INTERVAL_S,
    REQUEST,
    SMALL,
    connections,
    gpus_up,
    large_textfiles,
    rest_of,
    stopped,
    with_files,
)
from tests.support.programs import RIGVITALS, Server, free_port
from tests.support.scrapes import eventually, write_tree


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
