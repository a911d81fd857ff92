import importlib
import importlib.util
import os
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack

from rigvitals.collectors.textfile import TextfileCollector
from tests.support.needs import ROOT, missing
from tests.support.scrapes import collected, eventually

# Left to the frameworks, the store would listen on every address.
_JOIN = """
    import json, os, sys
    def join():
        import torch.distributed as dist
        rank, port, listening = int(os.environ["RANK"]), int(os.environ["MASTER_PORT"]), int(sys.argv[1])
        store = dist.TCPStore("127.0.0.1", port, 2, rank == 0, master_listen_fd=None if rank else listening)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
"""


def need(*packages):
    for package in packages:
        if importlib.util.find_spec(package) is None:
            missing(f"needs {package}: run `make frameworks`")


def framework(name):
    """Imported by the test that needs it, so that collecting the tests stays quick."""
    need(name.partition(".")[0])
    return importlib.import_module(name)


def python(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def run(command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=150, **options)
    assert done.returncode == status, done.stderr[-4000:]
    return done


def run_ranks(code):
    """Runs the code as two ranks, which meet on loopback when it calls `join()`. Returns the last line of each."""
    with socket.create_server(("127.0.0.1", 0)) as server, ExitStack() as stack:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(server.getsockname()[1]), "GLOO_SOCKET_IFNAME": "lo"}
        meeting |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
        command = python(textwrap.dedent(_JOIN) + textwrap.dedent(code), server.fileno())
        options = {"cwd": ROOT, "stdout": subprocess.PIPE, "pass_fds": [server.fileno()]}
        ranks = []
        for rank in "01":
            ranks.append(
                subprocess.Popen(command, env=os.environ | meeting | {"RANK": rank, "LOCAL_RANK": rank}, **options)
            )
            stack.callback(ranks[-1].kill)
        return [rank.communicate(timeout=150)[0].splitlines()[-1] for rank in ranks]


def take_steps(meter, step_s=0.0):
    while not meter.is_done:
        with meter.step():
            time.sleep(step_s)
    return meter


def published(folder, check=lambda _: True):
    """What the daemon's collector makes of the folder, once `check` holds of it."""
    return eventually(lambda: check(scrape := collected(TextfileCollector(folder, "gpu_up"))) and scrape)
