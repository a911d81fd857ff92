"""rigvitals beside nvitop-exporter plus node_exporter, at the same time and on the same stand-in driver."""

import argparse
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from pathlib import Path

import psutil

from tests.support import driver as stand_in
from tests.support.needs import program
from tests.support.programs import RIGVITALS, Server, free_port

GPUS = 8
SCENARIOS = {"quiet": "a quiet node", "busy": "a busy node", "slow": "a busy node on a slow driver"}
OURS, NVITOP, NODE = "rigvitals", "nvitop-exporter", "node_exporter"
# nvitop-exporter would otherwise look for the machine's outside address.
NVITOP_ON_LOOPBACK = "import nvitop_exporter.cli as c; c.get_ip_address = lambda: '127.0.0.1'; c.main()"
LAST_TO_APPEAR = {OURS: (b"\ngpu_power_watts{", GPUS), NVITOP: (b"\ngpu_power_usage_W{", GPUS)}
REQUEST = (
    b"GET /metrics HTTP/1.1\r\nHost: 127.0.0.1\r\nAccept-Encoding: gzip\r\nConnection: close\r\n"
    b"Accept: application/openmetrics-text;version=1.0.0,text/plain;version=0.0.4;q=0.5,*/*;q=0.1\r\n\r\n"
)


@contextmanager
def rig(scenario="busy"):
    """Eight H100s with sample buffers. Unless the node is quiet, each has a real process."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        own = [{} for _ in range(GPUS)]
        for card in own if scenario != "quiet" else ():
            job = stack.enter_context(subprocess.Popen(["sleep", "infinity"]))
            stack.callback(job.kill)
            card |= {"compute.0": f"{job.pid} {2**34}", "busy.0": f"{job.pid} 80"}
        links = {f"field.{field}.{link}": 1000 for field in (138, 139) for link in range(18)}  # as nvitop asks
        driver = stand_in.Driver(stand_in.build(folder), folder)
        driver.install(*(stand_in.hopper(index, **links, **own[index]) for index in range(GPUS)))
        yield driver.make_awkward() if scenario == "slow" else driver


def launch(name, driver, interval_s):
    port = free_port()
    command = {
        OURS: [*RIGVITALS, "serve", "--listen", f"127.0.0.1:{port}", "--interval", f"{interval_s}s"],
        NVITOP: [sys.executable, "-c", NVITOP_ON_LOOPBACK, "-B", "127.0.0.1", "-p", port, "--interval", interval_s],
        NODE: [program("prometheus-node-exporter"), f"--web.listen-address=127.0.0.1:{port}"],
    }[name]
    return Server(command, driver.path.with_name(f"{name}.log"), port, driver.environment)


def scrape(server):
    """Seconds from the request to the last byte, and the reply. A bare socket adds the least of its own."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        began = time.perf_counter()
        connection.sendall(REQUEST)
        reply = b"".join(iter(lambda: connection.recv(1 << 20), b""))
        elapsed_s = time.perf_counter() - began
    assert reply[9:12] == b"200", reply[:200]
    return elapsed_s, reply


def text(server):
    response = server.request("/metrics", {"Accept-Encoding": "gzip"})
    return zlib.decompress(response.body, 31)


def wait_until_full(name, server):
    words, count = LAST_TO_APPEAR.get(name, (b"\nnode_load1 ", 1))
    while server.process.poll() is None:
        with suppress(OSError):
            if text(server).count(words) == count and (name != OURS or server.request("/readyz").status == 200):
                return
        time.sleep(0.01)
    raise SystemExit(server.log)


@contextmanager
def all_three(driver, interval_s):
    with ExitStack() as stack:
        servers = {name: stack.enter_context(launch(name, driver, interval_s)) for name in (OURS, NVITOP, NODE)}
        for name, server in servers.items():
            wait_until_full(name, server)
        yield servers


def family(server):
    return [psutil.Process(server.process.pid), *server.children()]


def cpu_s(server):
    """From each process's clock, which is finer than the 10 ms ticks of /proc."""
    return sum(time.clock_gettime((~process.pid << 3) | 2) for process in family(server))


def steady_cost(driver, minutes):
    """A 5 s interval and a scrape every 15 s, after a minute to settle."""
    with all_three(driver, 5) as servers:

        def spend(minutes):
            began = time.monotonic()
            for turn in range(round(4 * minutes)):
                for server in servers.values():
                    scrape(server)
                time.sleep(max(0, began + 15 * (turn + 1) - time.monotonic()))
            return {name: cpu_s(server) for name, server in servers.items()}

        time.sleep(2.5)  # so that the ends of the measurement fall between two rounds
        before, after = spend(min(1, minutes)), spend(minutes)
        return {
            "CPU a minute, ms": {name: 1000 * (after[name] - before[name]) / minutes for name in servers},
            "memory (PSS), MiB": {
                name: sum(p.memory_full_info().pss for p in family(server)) / 2**20 for name, server in servers.items()
            },
            "series": {
                name: sum(not line.startswith(b"#") for line in text(server).splitlines())
                for name, server in servers.items()
            },
        }


def latency(driver, scrapes):
    """Rounds come every second here, and scrapes a little further apart: each finds new values to encode."""
    chance = random.Random(0)
    with all_three(driver, 1) as servers:
        times = {name: [] for name in servers}
        for _ in range(scrapes):
            for name, server in servers.items():
                time.sleep(chance.uniform(0.34, 0.4))
                times[name].append(1000 * scrape(server)[0])
    return {
        "scrape, median, ms": {name: statistics.median(found) for name, found in times.items()},
        "scrape, 99th percentile, ms": {
            name: statistics.quantiles(found, n=100, method="inclusive")[98] for name, found in times.items()
        },
    }


def start_time(driver):
    def once(name):
        began = time.perf_counter()
        with launch(name, driver, 5) as server:
            wait_until_full(name, server)
            return time.perf_counter() - began

    return {
        "start to a full scrape, s": {n: statistics.median(once(n) for _ in range(5)) for n in (OURS, NVITOP, NODE)}
    }


def driver_calls(driver, rounds=12):
    """Those of one GPU in a minute's rounds, with what is asked between them, and its share of those that name none."""
    with all_three(driver, 5) as servers:
        time.sleep(7.5)
        driver.start_trace()
        time.sleep(5 * rounds)
        driver.set({"trace": None})
        calls = Counter(pid for pid, *_ in driver.calls())
        counts = {name: sum(calls[p.pid] for p in family(servers[name])) for name in (OURS, NVITOP)}
    return {"driver calls a GPU and round": {name: count / GPUS / rounds for name, count in counts.items()}}


def show(rows):
    for measure, found in rows.items():
        peers = [found[name] for name in (NVITOP, NODE) if name in found]
        ratio = f"{found[OURS] / sum(peers):.2f} x the pair"
        if measure.startswith("scrape"):
            ratio = f"{min(peers) / found[OURS]:.1f} x as fast as the faster"
        cells = [f"{found[name]:.4g}" if name in found else "" for name in (OURS, NVITOP, NODE)]
        print(f"| {measure} | {' | '.join(cells)} | {'' if measure.startswith('start') else ratio} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--scrapes", type=int, default=200)
    parser.add_argument("--only", choices=["cost", "latency", "start", "calls"])
    parser.add_argument("--scenario", choices=SCENARIOS, action="append")
    options = parser.parse_args()
    parts = {
        "cost": lambda driver: steady_cost(driver, options.minutes),
        "latency": lambda driver: latency(driver, options.scrapes),
        "start": start_time,
        "calls": driver_calls,
    }
    for scenario in options.scenario or SCENARIOS:
        print(f"\n| {SCENARIOS[scenario]} | {OURS} | {NVITOP} | {NODE} | ratio |\n|---|---|---|---|---|", flush=True)
        with rig(scenario) as driver:
            for name, measure in parts.items():
                if name == options.only or (not options.only and (scenario == "busy" or name in ("cost", "latency"))):
                    with redirect_stdout(None):  # a Server prints its log as it ends
                        rows = measure(driver)
                    show(rows)


if __name__ == "__main__":
    main()
