"""Cycles, instructions, cache misses and stalls, for the host and by workload."""

import os
import resource
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rigvitals.collectors import Incomplete, Unavailable
from rigvitals.collectors.host.cpu import parse_cpu_ticks
from rigvitals.metrics.catalog.workloads import WORKLOAD
from rigvitals.metrics.model import Counter, Sample
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Workload
from rigvitals.system.files import read_text
from rigvitals.system.perf_events import HARDWARE, Counters, Events, explain

_EVENTS = f"By `event`: {', '.join(HARDWARE)}. The cache is the last-level one."
HOST = Counter("perf_events_total", f"The processors' counters. {_EVENTS}", ("event",))
BY_WORKLOAD = Counter("workload_perf_events_total", "The same while the workload ran.", (*WORKLOAD, "event"))

_MOST_DESCRIPTORS = 32768  # one is needed for each event, CPU and workload


class PerfCollector:
    def __init__(
        self, proc: Path, cgroups: Path, workloads: Callable[[], Sequence[Workload]], events: Events = HARDWARE
    ) -> None:
        self._proc = proc
        self._cgroups = cgroups
        self._workloads = workloads
        self._events = events
        self._cpus: list[int] = []
        self._budget = 0
        self._host: Counters | None = None
        self._by_cgroup: dict[str, Counters] = {}

    def __call__(self) -> Iterator[Sample]:
        cpus = list(map(int, parse_cpu_ticks(read_text(self._proc / "stat"))))
        if self._host is None or cpus != self._cpus:
            self.close()
            self._cpus, self._budget = cpus, _raise_descriptor_limit()
            try:
                self._host = Counters(self._events, cpus)
            except OSError as error:
                raise Unavailable(explain(error)) from None
        yield from ((HOST, (event,), count) for event, count in self._host.read().items())
        wanted = {w.root: w.labels for w in self._workloads() if w.root and not w.process}  # GPU workloads first
        room = max(0, self._budget // len(self._host) - 1)
        troubles = (
            {f"perf counters cover {room} workloads: each needs {len(self._host)} descriptors"}
            if len(wanted) > room
            else set()
        )
        wanted = dict(list(wanted.items())[:room])
        for path in self._by_cgroup.keys() - wanted.keys():
            self._by_cgroup.pop(path).close()
        for path, labels in wanted.items():
            try:
                counters = self._by_cgroup.get(path) or self._by_cgroup.setdefault(path, self._open(path))
            except OSError as error:
                troubles.add(f"no perf counters for some workloads: {error.strerror}")
            else:
                yield from ((BY_WORKLOAD, (*labels, event), count) for event, count in counters.read().items())
        raise Incomplete(*troubles)

    def close(self) -> None:
        for counters in filter(None, (self._host, *self._by_cgroup.values())):
            counters.close()
        self._host, self._by_cgroup = None, {}

    def _open(self, path: str) -> Counters:
        folder = os.open(Tree(self._cgroups).folder("perf_event", path), os.O_RDONLY)
        try:
            return Counters(self._events, self._cpus, cgroup=folder)
        finally:
            os.close(folder)


def _raise_descriptor_limit() -> int:
    """Returns how many descriptors the counters may take. The daemon keeps 512 for everything else."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft = max(soft, min(hard, _MOST_DESCRIPTORS + 512) if hard > 0 else soft)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return min(soft - 512, _MOST_DESCRIPTORS)
