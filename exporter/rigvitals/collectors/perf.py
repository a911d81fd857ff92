"""Cycles, instructions, cache misses and stalls, for the host and by workload."""

import os
import resource
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rigvitals.collectors import Result
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog import perf as m
from rigvitals.metrics.model import Sample
from rigvitals.system.cgroups import Tree
from rigvitals.system.files import read_text
from rigvitals.system.host import parse_cpu_ticks
from rigvitals.system.perf_events import HARDWARE, Counters, Events, explain
from rigvitals.system.workloads import PerfReading, WorkloadReading

_MAX_DESCRIPTORS = 32768  # one is needed for each event, CPU and workload


class PerfCollector:
    def __init__(
        self, proc: Path, cgroups: Path, workloads: Callable[[], Sequence[WorkloadReading]], events: Events = HARDWARE
    ) -> None:
        self._proc = proc
        self._cgroups = cgroups
        self._workloads = workloads
        self._events = events
        self._cpus: list[int] = []
        self._budget = 0
        self._host: Counters | None = None
        self._by_cgroup: dict[str, Counters] = {}

    def __call__(self) -> Result:
        cpus = list(map(int, parse_cpu_ticks(read_text(self._proc / "stat"))))
        if self._host is None or cpus != self._cpus:
            self.close()
            self._cpus, self._budget = cpus, _raise_descriptor_limit()
            try:
                self._host = Counters(self._events, cpus)
            except OSError as error:
                return Result(failures=[explain(error)])
        wanted = {w.cgroup: w.id for w in self._workloads() if w.cgroup}  # GPU workloads first
        failures, reading = set(), PerfReading(time.monotonic(), {})
        if len(wanted) > (room := max(0, self._budget // len(self._host) - 1)):
            why = f"each needs {len(self._host)} descriptors"
            failures.add(Failure(Cause.LEFT_OUT, f"perf counters cover {room} workloads", why))
        wanted = dict(list(wanted.items())[:room])
        for path in self._by_cgroup.keys() - wanted.keys():
            self._by_cgroup.pop(path).close()
        for path, id in wanted.items():
            try:
                counters = self._by_cgroup.get(path) or self._by_cgroup.setdefault(path, self._open(path))
            except OSError as error:
                failures.add(Failure(Cause.LEFT_OUT, "no perf counters for some workloads", str(error.strerror)))
            else:
                reading.counts[id] = counters.read()
        samples: list[Sample] = [(m.HOST, (event,), count) for event, count in self._host.read().items()]
        samples += [(m.BY_WORKLOAD, (*id, e), n) for id, counts in reading.counts.items() for e, n in counts.items()]
        return Result(samples, list(failures), reading)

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
    soft = max(soft, min(hard, _MAX_DESCRIPTORS + 512) if hard > 0 else soft)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return min(soft - 512, _MAX_DESCRIPTORS)
