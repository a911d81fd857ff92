"""What the daemon itself costs, together with its GPU worker."""

import os
import resource
import time
from collections.abc import Callable, Iterable, Iterator

from rigvitals.collectors.files import read_line
from rigvitals.metrics.model import Counter, Gauge, Sample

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
        children = [_read_usage(pid) for pid in self._children()]
        self._cpu_s = max(self._cpu_s, cpu_s + sum(child[0] for child in children if child))
        yield CPU, (), self._cpu_s
        yield STARTED, (), _STARTED
        if own := _read_usage("self"):
            yield MEMORY, (), own[1] + sum(child[1] for child in children if child)
            yield DESCRIPTORS, (), len(os.listdir("/proc/self/fd")) - 1


def _read_usage(pid: int | str) -> tuple[float, int] | None:
    """CPU seconds and resident bytes."""
    if not (line := read_line(f"/proc/{pid}/stat")):
        return None
    fields = line.rpartition(")")[2].split()
    ticks = int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK"), int(fields[21]) * resource.getpagesize()
