"""A made-up schedule of jobs: the series that daemons would show of it, and what it truly used."""

import math
import random
from bisect import bisect
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

T0 = 1_700_006_400  # a midnight
IDLE_WATTS, LINGER_S = 60, 120


@dataclass(frozen=True)
class Job:
    name: str  # a pod's has a slash
    start: float
    end: float
    cards: tuple[tuple[str, int], ...]  # node and index
    busy: float = 0.5  # its part of each card's utilisation
    watts: float = 200  # on each card, above the idle power
    cores: float = 4  # on each node
    kills: tuple[float, ...] = ()
    user: str = ""
    containers: tuple[str, ...] = ("",)
    allocated: bool = True

    @property
    def namespace(self):
        return self.name.rpartition("/")[0]

    def ran(self, since, until):
        return max(0, min(self.end, until) - max(self.start, since))


@dataclass(frozen=True)
class Target:
    """One daemon, as one Prometheus scrapes it."""

    node: str
    start: float
    end: float
    interval: float = 30
    labels: dict = field(default_factory=dict)  # beside `node` and `instance`, or in their place
    daemon_start: float = -86_400
    gpus: int = 2
    model: str = "NVIDIA H100 80GB HBM3"


def scraped(target, jobs):
    """Yield the series. Times are seconds after T0."""
    times = [target.start + i * target.interval for i in range(int((target.end - target.start) / target.interval) + 1)]
    base = {"job": "rigvitals", "node": target.node, "instance": target.node} | target.labels
    jobs = [job for job in jobs if any(node == target.node for node, _ in job.cards)]

    def series(name, labels, value, start=-math.inf, end=math.inf):
        first = 0 if start <= times[0] else math.ceil((start - times[0]) / target.interval)
        last = len(times) if end > times[-1] else max(0, math.ceil((end - times[0]) / target.interval))
        return name, base | labels, [(T0 + t, round(value(t), 3)) for t in times[first:last]]

    def card(index):
        return {"gpu": str(index), "uuid": f"GPU-{target.labels.get('cluster', '')}{target.node}-{index}"}

    yield series("rigvitals_workloads_dropped_total", {}, lambda t: 0)
    for index in range(target.gpus):
        own = [job for job in jobs if (target.node, index) in job.cards]
        busy, joules = _integral(own, "busy"), _integral(own, "watts")
        before = busy(target.daemon_start)
        yield series("gpu_up", card(index), lambda t: 1)
        yield series("gpu_info", card(index) | {"name": target.model}, lambda t: 1)
        yield series("gpu_busy_seconds_total", card(index), lambda t, f=busy, v=before: f(t) - v)
        yield series("gpu_energy_joules_total", card(index), lambda t, f=joules: 5e7 + IDLE_WATTS * t + f(t))
    for job in (job for job in jobs if job.end > target.daemon_start):
        yield from _of_job(job, target, series, card)


def _of_job(job, target, series, card):
    who = {"kind": "slurm", "workload": job.name}
    if job.namespace:
        who |= {"kind": "pod", "namespace": job.namespace, "pod": job.name.partition("/")[2]}
    running, listed, parts = (job.start, job.end), (job.start, job.end + LINGER_S), len(job.containers)
    owner = {"user": job.user, "account": job.user and f"{job.user}-lab"} if target.node == job.cards[0][0] else {}
    yield series("workload_info", who | owner, lambda t: 1, *listed)
    kills = job.kills if target.node == job.cards[0][0] else ()
    yield series("workload_oom_kills_total", who, lambda t: sum(kill <= t for kill in kills), *listed)
    for container in job.containers:
        part = who | {"container": container}
        for mode, share in {"user": 0.75, "system": 0.25}.items():
            cores = job.cores * share / parts
            yield series(
                "workload_cpu_seconds_total", part | {"mode": mode}, lambda t, c=cores: c * job.ran(-1e9, t), *listed
            )
        for labels in (part | card(index) for node, index in job.cards if node == target.node):
            if job.allocated:
                yield series("workload_gpu_allocated", labels, lambda t: 1, *running)
            yield series("workload_gpu_memory_bytes", labels, lambda t: 2**33, *running)
            joules = lambda t: job.watts / parts * job.ran(target.daemon_start, t)  # noqa: E731
            yield series("workload_gpu_energy_joules_total", labels, joules, *listed)


def _integral(jobs, rate):
    edges = sorted({-1e9, 1e9, *(time for job in jobs for time in (job.start, job.end))})
    values = [sum(getattr(job, rate) * job.ran(-1e9, edge) for job in jobs) for edge in edges]

    def at(time):
        i = bisect(edges, time)
        return values[i - 1] + (values[i] - values[i - 1]) * (time - edges[i - 1]) / (edges[i] - edges[i - 1])

    return at


def truth(jobs, start, end, name_of):
    """Return each row's figures, from the schedule alone."""
    rows, on_card = defaultdict(Counter), defaultdict(list)
    for job in jobs:
        row, ran = rows[name_of(job)], job.ran(start, end)
        row["gpu_energy_joules"] += job.watts * len(job.cards) * ran
        row["cpu_hours"] += job.cores * len({node for node, _ in job.cards}) * ran / 3600
        row["oom_kills"] += sum(start < kill <= end for kill in job.kills)
        for card in job.cards:
            on_card[card].append(job)
    for own in on_card.values():
        edges = sorted({min(end, max(start, time)) for job in own for time in (job.start, job.end)})
        for since, until in pairwise(edges):
            holders = [job for job in own if job.ran(since, until)]
            for job in holders:
                hours = (until - since) / 3600 / len(holders)
                rows[name_of(job)]["gpu_hours"] += hours
                rows[name_of(job)]["gpu_busy_hours"] += hours * sum(holder.busy for holder in holders)
    return dict(rows)


def random_jobs(seed, cards, length, shortest, longest, teams=("red", "green", "blue")):
    """Fill each group of cards with one job after another. Some follow at once, and some are killed as they end."""
    chance, jobs = random.Random(seed), []
    for group in cards:
        time = -chance.uniform(0, longest)
        while time < length:
            end, team = time + chance.uniform(shortest, longest), chance.choice(teams)
            busy = chance.uniform(0, 1) ** (1 + teams.index(team))
            kills = (end,) if chance.random() < 0.1 else ()
            name = f"{team}/job-{seed}-{len(jobs)}"
            jobs.append(Job(name, time, end, tuple(group), busy, 500 * busy, chance.uniform(1, 8), kills))
            time = end + chance.choice((0, chance.uniform(0, longest)))
    return jobs
