import os
import signal
from contextlib import contextmanager, suppress

import psutil

from tests.support.scrapes import write_tree

INTERVAL_S = 1
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
SMALL = "?collect[]=time&collect[]=gpu"


def with_files(most):
    return ["sh", "-c", f'ulimit -n {most} && exec "$@"', "sh"] if most else []


def gpus_up(scrape):
    return set(scrape.by("gpu", "gpu_up").values()) == {1} and scrape.select("gpu_power_watts")


def all_well(scrape):
    return gpus_up(scrape) and set(scrape.by("collector", "rigvitals_collector_up").values()) == {1}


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


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
