"""What the daemon itself costs, together with its GPU worker."""

import os
import resource
import time
from collections.abc import Callable, Iterable, Iterator

from rigvitals.metrics.model import Counter, Gauge, Sample
from rigvitals.system.pids import read_stat

CPU = Counter("process_cpu_seconds_total", "CPU time of the daemon and all its workers, past ones too.")
MEMORY = Gauge("process_resident_memory_bytes", "Resident memory of the daemon plus that of its worker.")
STARTED = Gauge("process_start_time_seconds", "When the daemon started, as Unix time.")
DESCRIPTORS = Gauge("process_open_fds", "File descriptors that the daemon has open.")

_STARTED = time.time()


class ProcessCollector:
    """Reads the real /proc whatever `procfs` says: these process ids belong to our own namespace."""

    def __init__(self, children: Callable[[], Iterable[int]]) -> None:
        self._children = children
        self._cpu_s = 0.0

    def __call__(self) -> Iterator[Sample]:
        # Ended children first: one that ends in between is missed for a round, but never counted twice.
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_s = time.process_time() + ended.ru_utime + ended.ru_stime
        children = [stat for pid in self._children() if (stat := read_stat("/proc", pid))]
        self._cpu_s = max(self._cpu_s, cpu_s + sum(child.user_s + child.system_s for child in children))
        yield CPU, (), self._cpu_s
        yield STARTED, (), _STARTED
        if own := read_stat("/proc", "self"):
            yield MEMORY, (), sum(stat.resident_bytes for stat in (own, *children))
            yield DESCRIPTORS, (), len(os.listdir("/proc/self/fd")) - 1
