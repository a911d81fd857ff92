"""Loads a real Prometheus with a fleet's series, and times the rules and the dashboards: docs/sizing.md.

Run `python -m benchmarks.fleet`. It takes over six minutes, since the five-minute windows must fill.
"""

import argparse
import ctypes
import json
import math
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psutil
import pytest
import yaml

from rigvitals.autoscale.manifests import rule_file
from rigvitals.autoscale.policy import Policy
from rigvitals.inputs.values import duration
from tests.deploy.dashboards import ALL, DASHBOARDS, interpolated, label_values, panels, variables
from tests.deploy.stack import ShippedPrometheus
from tests.support.needs import ROOT, program
from tests.support.programs import Daemon
from tests.support.scrapes import eventually

SCRAPE_S, RULES_S = 15, 30
FILL_S, WATCH_S = 330, 120  # the watch is the end of the filling
DEMO_PODS = 6
OPENED = ("n0", "n1", "n2")  # the nodes that the dashboards are opened on
_POINTS = 1000  # about the width of a panel in pixels, from which Grafana works out its step
_BLOCK_S = 7200
_OPENMETRICS = "application/openmetrics-text; version=1.0.0"
# All that a rule or a dashboard reads from more than ten minutes ago: a selector, how far back, and at what step.
_HISTORY = (
    ('{__name__=~"fleet:.+|namespace:.+|node:rigvitals_gpus:count"}', 86_400, RULES_S),
    ('row:rigvitals_usage:step{per="namespace"}', 86_400, RULES_S),
    ('{__name__=~"rigvitals:autoscale_.+", instance=""}', 43_200, SCRAPE_S),
    (f'{{node=~"{"|".join(OPENED)}", __name__!~"ALERTS.*|node:rigvitals_gpus:count"}}', 10_800, SCRAPE_S),
    (f'node_filesystem_avail_bytes{{node!~"{"|".join(OPENED)}"}}', 3600, SCRAPE_S),
)


class Shape(NamedTuple):
    nodes: int = 1000
    cpus: int = 16
    pods: int = DEMO_PODS
    rule_interval: int = RULES_S
    clusters: int = 0  # among which the nodes are divided; with 0, they have no such label


class Rule(NamedTuple):
    group: str
    name: str
    seconds: float  # of CPU, for its query
    live_seconds: float  # by the clock, in its last evaluation, which also stored its result and wrote its alerts' text


class Query(NamedTuple):
    dashboard: str
    panel: str
    seconds: float
    samples: int  # that it read
    series: int  # that it returned


Timed = TypeVar("Timed", Rule, Query)


class Result(NamedTuple):
    of_a_node: Counter[str]  # scraped series, by the first word of their names
    series: int
    gpus: float
    alerts: int
    cores: float
    resident_bytes: int
    rules: list[Rule]
    rule_errors: dict[str, str]
    missed_evaluations: float
    scrapes_made: float  # of those that were due
    queries: list[Query]


def widened(scrape: str, shape: Shape) -> bytes:
    """The demo's scrape with more CPUs and pods. <node> and <team> mark the names that differ between nodes."""
    lines = []
    for line in scrape.splitlines(keepends=True):
        if 'cpu="0"' in line:
            lines += [line.replace('cpu="0"', f'cpu="{cpu}"') for cpu in range(shape.cpus)]
        elif 'pod="web"' in line:
            lines += [line.replace('web"', f'web{pod}"') for pod in range(shape.pods - DEMO_PODS + 1)]
        elif not re.search(r'[{,]cpu="', line):
            lines.append(line)
    text = re.sub(r'\b((?:pod|workload|uid|uuid)="[^"]+)', r"\1-<node>", "".join(lines))
    return re.sub(r'\b(namespace|workload)="simulated', r'\1="<team>', text).encode()


@contextmanager
def copies(daemon: Daemon, shape: Shape) -> Iterator[int]:
    """A port on which /N is node N: the daemon's latest scrape under that node's names."""
    latest, lock = {}, threading.Lock()

    def template() -> bytes:
        with lock:
            if (second := int(time.monotonic())) not in latest:
                latest.clear()
                latest[second] = widened(daemon.request("/metrics", {"Accept": _OPENMETRICS}).body.decode(), shape)
            return latest[second]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            node = int(self.path[1:])
            body = template().replace(b"<node>", b"n%d" % node).replace(b"<team>", b"team%d" % (node % 50))
            with suppress(ConnectionError):  # a Prometheus that is short of CPU gives up on a scrape
                self.send_response(200)
                self.send_header("Content-Type", _OPENMETRICS)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 1024

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def values(prometheus: ShippedPrometheus, query: str) -> list[float]:
    return [float(series["value"][1]) for series in prometheus.api("query", query=query)["result"]]


def backfill(prometheus: ShippedPrometheus, folder: Path, end_s: int) -> None:
    """Gives the long windows a past, in which each series held its present value. Prometheus finds it in a minute."""
    wanted = []
    for selector, span_s, step_s in _HISTORY:
        for found in prometheus.api("query", query=selector)["result"]:
            labels, value = found["metric"], found["value"][1]
            name = labels.pop("__name__")
            series = name + "{" + ",".join(f"{key}={json.dumps(text)}" for key, text in labels.items()) + "}"
            wanted.append((f"{series} {value} ", end_s - span_s, step_s))
    first_s = min(start_s for _, start_s, _ in wanted)
    for block_s in range(first_s - first_s % _BLOCK_S, end_s, _BLOCK_S):  # promtool rereads its file for each block
        with (folder / "past.txt").open("w") as file:
            for sample, start_s, step_s in wanted:
                times = range(max(block_s, start_s), min(block_s + _BLOCK_S, end_s), step_s)
                file.write("".join(f"{sample}{time_s}\n" for time_s in times))
            file.write("# EOF\n")
        command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "past.txt", "tsdb"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


class Stopwatch:
    """Stops all scrapes and rules, so that Prometheus' CPU time is that of one query, however busy the machine."""

    def __init__(self, prometheus: ShippedPrometheus, folder: Path) -> None:
        self._prometheus, self._clock, self.now = prometheus, ctypes.c_int(), time.time()
        ctypes.CDLL(None).clock_getcpuclockid(prometheus.process.pid, ctypes.byref(self._clock))
        (folder / "prometheus.yaml").write_text("{}")
        prometheus.process.send_signal(signal.SIGHUP)
        eventually(lambda: prometheus.log.count("Completed loading of configuration file") > 1, 300, 1)

    def __call__(self, path: str, **parameters: object) -> tuple[float, Any]:
        started = time.clock_gettime(self._clock.value)
        data = self._prometheus.api(path, time=self.now, **parameters)
        return time.clock_gettime(self._clock.value) - started, data


def best(one_pass: Callable[[], Iterable[Timed]]) -> list[Timed]:
    """Of three passes, and not of three tries in a row: a garbage collection lasts for many queries."""
    passes = [list(one_pass()) for _ in range(3)]
    return [min(tries, key=lambda each: each.seconds) for tries in zip(*passes, strict=True)]


def time_rules(timed: Stopwatch, groups: list[dict[str, Any]]) -> Iterator[Rule]:
    """`count` spares the JSON of a result that a rule would store instead."""
    for group in groups:
        for rule in group["rules"]:
            seconds, _ = timed("query", query=f"count({rule['query']})")
            yield Rule(group["name"], rule["name"], seconds, rule["evaluationTime"])


def time_dashboard(timed: Stopwatch, name: str) -> Iterator[Query]:
    """Over its default time range but at most a day, with All where that is offered and else three values."""
    dashboard, chosen, now = DASHBOARDS[name], {}, timed.now
    range_s = min(86_400, int(duration(dashboard["time"]["from"].removeprefix("now-"), longest_s=math.inf)))
    for variable in variables(dashboard):
        path, match = label_values(variable, dashboard, chosen)
        seconds, options = timed(path, **match, start=now - range_s, end=now)
        opened = [option for option in options if option.rpartition("-")[2] in OPENED] or options
        chosen[variable["name"]] = ALL if "allValue" in variable else opened[:3]
        yield Query(name, f"${variable['name']}", seconds, 0, len(options))
    for panel in panels(dashboard):
        step_s = max(range_s // _POINTS, SCRAPE_S, int(duration(panel.get("interval", "1s"))))
        for target in panel["targets"]:
            query = interpolated(target["expr"], dashboard, chosen, range_s, step_s, SCRAPE_S)
            span = {"start": now - range_s, "end": now, "step": step_s} if target["range"] else {}
            seconds, data = timed("query_range" if span else "query", query=query, stats="all", **span)
            samples = data["stats"]["samples"]["totalQueryableSamples"]
            yield Query(name, panel["title"], seconds, samples, len(data["result"]))


def watch(prometheus: ShippedPrometheus) -> dict[str, Any]:
    """What scrapes and rules cost together, and whether Prometheus kept up with them."""

    def missed() -> float:
        text = prometheus.request("/metrics").body.decode()
        return sum(map(float, re.findall(r"(?m)^prometheus_rule_group_iterations_missed_total.* (\S+)$", text)))

    process, missed_before = psutil.Process(prometheus.process.pid), missed()
    return {
        "cores": process.cpu_percent(WATCH_S) / 100,
        "resident_bytes": process.memory_info().rss,
        "missed_evaluations": missed() - missed_before,
        "scrapes_made": sum(values(prometheus, f"avg(sum_over_time(up[{WATCH_S}s]))")) * SCRAPE_S / WATCH_S,
    }


@contextmanager
def fleet(folder: Path, shape: Shape) -> Iterator[ShippedPrometheus]:
    """A Prometheus with the shipped rules and one scaling policy over all nodes, and a past."""
    rules = (ROOT / "deploy/prometheus/rules.yaml").read_text()
    rules = rules.replace(f"interval: {RULES_S}s", f"interval: {shape.rule_interval}s")
    rules += yaml.safe_dump(rule_file(Policy({"memory": 0.2}, 2 * shape.nodes, 0.9, 0.8, window_s=30))["groups"])
    labels = [{"node": f"n{n}", "instance": f"n{n}", "__metrics_path__": f"/{n}"} for n in range(shape.nodes)]
    for n, each in enumerate(labels if shape.clusters else ()):
        each["cluster"] = f"c{n % shape.clusters}"
    job, started = dict.fromkeys(("scrape_interval", "scrape_timeout"), f"{SCRAPE_S}s"), time.time()
    ready = (  # every sum must exist before it is given a past, and a group stores its results one rule at a time
        f"count(node:rigvitals_gpus:count) == {shape.nodes}",
        *(f"count({name})" for name in re.findall(r"record: ((?:fleet|namespace):\S+)", rules)),
        "count(rigvitals:autoscale_desired_replicas)",
    )
    with (
        Daemon(folder / "daemon.log", "--demo", "--interval=1s") as daemon,
        copies(daemon, shape) as port,
        ShippedPrometheus(folder, [(port, each) for each in labels], rules, job) as prometheus,
    ):
        try:
            prometheus.wait_for("/-/ready")
            eventually(lambda: values(prometheus, " and ".join(ready)), 400, 5)
            backfill(prometheus, folder, int(started))
            eventually(lambda: values(prometheus, "fleet:rigvitals_gpus:count offset 23h"), 180, 5)
            time.sleep(max(0, started + FILL_S - WATCH_S - time.time()))
            yield prometheus
        finally:
            prometheus.process.kill()  # it would take long to save what nobody will read


def measure(folder: Path, shape: Shape) -> Result:
    with fleet(folder, shape) as prometheus:
        watched, groups = watch(prometheus), prometheus.api("rules")["groups"]
        scraped = prometheus.api("series", **{"match[]": '{instance="n0", job="rigvitals"}'})
        counted = {
            "of_a_node": Counter(labels["__name__"].partition("_")[0] for labels in scraped),
            "series": prometheus.api("status/tsdb")["headStats"]["numSeries"],
            "gpus": sum(values(prometheus, "max_over_time(fleet:rigvitals_gpus:count[1h])")),
            "alerts": int(sum(values(prometheus, "count(ALERTS)"))),
            "rule_errors": prometheus.rule_errors(),
        }
        timed = Stopwatch(prometheus, folder)
        queries = best(lambda: (query for name in DASHBOARDS for query in time_dashboard(timed, name)))
        return Result(rules=best(lambda: time_rules(timed, groups)), queries=queries, **watched, **counted)


def show(shape: Shape, result: Result, slowest: int) -> None:
    print(f"{shape.nodes:,} nodes, each with 8 GPUs, {shape.cpus} CPUs and {shape.pods} pods")
    print(f"in {shape.clusters} clusters" if shape.clusters else "with no cluster label")
    print(f"scrapes every {SCRAPE_S} s, rules every {shape.rule_interval} s")
    print(f"scraped from a node: {result.of_a_node.total():,} series, {dict(result.of_a_node.most_common(4))}")
    print(f"in Prometheus: {result.series:,} series, {result.alerts:,} alerts pending or firing")
    print(f"Prometheus: {result.cores:.2f} cores, {result.resident_bytes / 2**30:.1f} GiB resident")
    print(f"rules that failed: {result.rule_errors or 'none'}")
    print(f"scrapes made: {result.scrapes_made:.0%}; evaluations missed: {result.missed_evaluations:.0f}")
    if result.missed_evaluations or result.scrapes_made < 0.98:
        print("Prometheus was short of CPU: its cores are understated. Try a longer --rule-interval.")
    print("\n| rule group | its queries, CPU seconds | its last evaluation, seconds by the clock |\n|---|--:|--:|")
    for name in sorted({rule.group for rule in result.rules}):
        rules = [rule for rule in result.rules if rule.group == name]
        print(f"| {name} | {sum(r.seconds for r in rules):.2f} | {sum(r.live_seconds for r in rules):.2f} |")
    print("\n| dashboard | queries | all, CPU ms | slowest | that is |\n|---|--:|--:|--:|---|")
    for name in DASHBOARDS:
        own = [query for query in result.queries if query.dashboard == name]
        worst, total_s = max(own, key=lambda query: query.seconds), sum(query.seconds for query in own)
        print(f"| {name} | {len(own)} | {total_s * 1000:,.0f} | {worst.seconds * 1000:,.0f} | {worst.panel} |")
    print("\nThe slowest rules:")
    for rule in sorted(result.rules, key=lambda rule: -rule.seconds)[:slowest]:
        print(f"{rule.seconds * 1000:8,.0f} ms  {rule.name}")
    print("\nThe slowest queries:")
    for query in sorted(result.queries, key=lambda query: -query.seconds)[:slowest]:
        work = f"{query.samples:,} samples read, {query.series:,} series returned"
        print(f"{query.seconds * 1000:8,.0f} ms  {query.dashboard}, {query.panel}: {work}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in Shape._field_defaults.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=default, help="(default: %(default)s)")
    parser.add_argument("--slowest", type=int, default=10, help="how many rules and queries to list")
    arguments = parser.parse_args()
    shape = Shape(*(getattr(arguments, name) for name in Shape._fields))
    if shape.nodes < len(OPENED) or shape.cpus < 1 or shape.pods < DEMO_PODS:
        parser.error(f"use at least {len(OPENED)} nodes, 1 CPU and {DEMO_PODS} pods")
    if not 0 <= shape.clusters <= shape.nodes:
        parser.error("use no more --clusters than nodes, or 0 for no cluster label")
    if shape.rule_interval not in (30, 60, 120):
        parser.error("use a --rule-interval of 30, 60 or 120 seconds")
    try:
        program("prometheus")
    except (pytest.skip.Exception, pytest.fail.Exception) as absent:
        parser.error(str(absent))
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):  # the servers print their logs when they stop
        result = measure(Path(folder), shape)
    show(shape, result, arguments.slowest)


if __name__ == "__main__":
    main()
