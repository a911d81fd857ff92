"""Made-up runs, written as the daemon shows them. Each figure is a number, or a function of the run's age."""

from dataclasses import dataclass, field

GIB, HOUR = 2**30, 3600
NODE_BYTES, NODE_CPUS, CARD_BYTES, WATTS = 500 * GIB + 12_288, 64, 80 * GIB, 300
INTERVAL_S, LINGER_S = 30, 120


def at(figure, age_s):
    return figure(age_s) if callable(figure) else figure


@dataclass
class Card:
    index: int = 0
    busy: object = 0.9  # its own share; None where the driver gives none
    memory: object = 20 * GIB  # None for no process
    others: float = 0  # the load of another job that holds it too
    mig: bool = False
    sampled: float | None = None  # what the gauge shows at each scrape, if that is not the truth


@dataclass
class Container:
    name: str = ""
    cores: object = 1.0
    cpu_limit: float = 8
    memory: object = 4 * GIB  # anonymous
    active_cache: float = 0
    kernel_peak: float = 0  # if it is above what any scrape saw
    limit: float = 64 * GIB
    room: float = NODE_BYTES  # on the node
    throttled: float | None = None  # None for no quota
    restarts_s: tuple = ()
    forecast: object = None
    cards: list = field(default_factory=list)


@dataclass
class Scenario:
    """One run on one node. Its first scrape is half an interval after its start."""

    workload: str
    node: str
    start_s: int
    length_s: int
    containers: list
    bound: object = "compute"
    kills_s: tuple = ()
    uid: str = ""
    cluster: str = ""
    down: tuple = ()  # ages between which the daemon did not answer; its counts of energy start again after
    lacks: tuple = ()  # beginnings of names
    scrapers: tuple = ({},)
    until_s: float = float("inf")  # when Prometheus' data ends
    array_id: str = ""

    def series(self):
        found = {}
        for number, scraper in enumerate(self.scrapers):
            target = {"job": "rigvitals", "instance": self.node, "cluster": self.cluster} | scraper
            totals = {}
            for age_s in range(INTERVAL_S // 2 - 2 * INTERVAL_S + 7 * number, self.length_s + 300, INTERVAL_S):
                if self.start_s + age_s > self.until_s:
                    break
                is_down = bool(self.down) and self.down[0] <= age_s < self.down[1]
                samples = [*self._node(), *self._workload(age_s, totals, is_down)]
                for name, labels, value in [("up", {}, 0)] if is_down else samples:
                    if value is not None and not name.startswith(self.lacks):
                        key = (name, tuple((labels | target).items()))
                        found.setdefault(key, []).append((self.start_s + age_s, value))
        return found

    def _card(self, card):
        return {"gpu": str(card.index), "uuid": f"GPU-{self.cluster}{self.node}-{card.index}"}

    def _node(self):
        yield from (("up", {}, 1), ("rigvitals_workloads_dropped_total", {}, 0))
        yield "node_memory_MemTotal_bytes", {}, NODE_BYTES
        for card in [card for container in self.containers for card in container.cards]:
            labels = self._card(card)
            yield "gpu_info", labels | {"name": "NVIDIA H100"}, 1
            yield from (("gpu_up", labels, 1), ("gpu_memory_total_bytes", labels, CARD_BYTES))
            yield "gpu_mig_enabled", labels, int(card.mig)

    def _workload(self, age_s, totals, is_down):
        namespace, _, pod = self.workload.rpartition("/")
        own = {"kind": "pod", "namespace": namespace, "pod": pod} if namespace else {"kind": "slurm"}
        own["workload"] = self.workload
        lives, lived_s = 0 <= age_s < self.length_s, max(0, min(age_s, self.length_s) - max(0, age_s - INTERVAL_S))

        def count(*key, by):
            totals[key] = totals.get(key, 0) + by
            return totals[key]

        if age_s < 300 or 0 <= self.length_s - age_s < 300:  # they are many, and read only here
            yield from (("node_cpu_seconds_total", {"cpu": str(n), "mode": "idle"}, 1) for n in range(NODE_CPUS))
        for container in self.containers:
            for card in container.cards:
                busy = at(card.busy, age_s) if lives else 0
                load = (busy or 0) + card.others
                if not card.mig:
                    yield "gpu_utilization_ratio", self._card(card), load if card.sampled is None else card.sampled
                    busy_s = lived_s * (at(card.busy, age_s) or 0) + INTERVAL_S * card.others
                    yield "gpu_busy_seconds_total", self._card(card), count("busy", card.index, by=busy_s)
                    yield "gpu_graphics_active_ratio", self._card(card), load
                if card.others:
                    other = self._card(card) | {"kind": "slurm", "workload": f"beside-{self.workload}"}
                    yield from (("workload_gpu_allocated", other, 1), ("workload_gpu_memory_bytes", other, GIB))
        if not 0 <= age_s < self.length_s + LINGER_S:
            return
        owner = {} if namespace else {"user": "ada", "account": "physics", "array_id": self.array_id}
        yield "workload_info", own | owner | {"uid": self.uid or self.workload}, 1
        yield "workload_oom_kills_total", own, sum(kill_s <= age_s for kill_s in self.kills_s)
        yield "workload_bottleneck", own | {"bound": at(self.bound, age_s)}, 1 if lives else None
        for container in self.containers:
            part, name = own | {"container": container.name}, container.name
            life_s = age_s - max([0, *(restart_s for restart_s in container.restarts_s if restart_s <= age_s)])
            if life_s < INTERVAL_S:
                totals[name, "cpu"] = 0
            cpu_s = count(name, "cpu", by=min(lived_s, life_s) * at(container.cores, age_s))
            yield "workload_cpu_seconds_total", part | {"mode": "user"}, 0.75 * cpu_s
            yield "workload_cpu_seconds_total", part | {"mode": "system"}, 0.25 * cpu_s
            periods = count(name, "periods", by=10 * lived_s * (container.throttled is not None))
            yield "workload_cpu_periods_total", part, periods
            yield "workload_cpu_throttled_periods_total", part, periods * (container.throttled or 0)
            held = at(container.memory, life_s) if lives else 0
            peak = totals[name] = max(totals.get(name, 0), held + container.active_cache, container.kernel_peak)
            yield from (
                ("workload_memory_peak_bytes", part, peak),
                ("workload_memory_limit_bytes", part, container.limit),
            )
            if lives:
                yield "workload_cpu_limit_cores", part, container.cpu_limit
                yield "workload_memory_bytes", part, held + container.active_cache
                yield "workload_memory_anonymous_bytes", part, held
                yield "workload_memory_headroom_bytes", part, min(container.limit - held, container.room)
                yield "workload_memory_exhaustion_seconds", part, at(container.forecast, age_s)
            for card in container.cards:
                labels = part | self._card(card)
                if card.memory:
                    joules = count(
                        name, card.index, by=-totals.get((name, card.index), 0) if is_down else WATTS * lived_s
                    )
                    yield "workload_gpu_energy_joules_total", labels, joules
                if lives:
                    yield "workload_gpu_allocated", labels, 1
                    yield "workload_gpu_memory_bytes", labels, card.memory
                    yield "workload_gpu_utilization_ratio", labels, at(card.busy, age_s) if card.memory else None


def series_of(scenarios):
    """Where two runs show one series at one time, the later in the list wins."""
    joined = {}
    for scenario in scenarios:
        for key, points in scenario.series().items():
            joined.setdefault(key, {}).update(points)
    return [(name, dict(labels), sorted(points.items())) for (name, labels), points in joined.items()]
