"""What the daemon itself costs, together with its GPU worker."""

import os
import resource
import time
from collections.abc import Callable, Iterable, Iterator

from rigvitals.metrics.catalog.daemon import Process
from rigvitals.metrics.model import Sample
from rigvitals.system.held_files import held
from rigvitals.system.pids import read_stat

_STARTED = time.time()
_PAGE_BYTES = resource.getpagesize()
_NO_LIMIT = 1 << 64  # Python gives the largest limit as -1


class ProcessCollector:
    """Reads the real /proc whatever `procfs` says: these process ids belong to our own namespace."""

    def __init__(self, children: Callable[[], Iterable[int]]) -> None:
        self._children = children
        self._cpu_s = 0.0

    def __call__(self) -> Iterator[Sample]:
        # Ended children first: one that ends in between is missed for a round, but never counted twice.
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu_s = time.process_time() + ended.ru_utime + ended.ru_stime
        children = [stat for pid in self._children() if (stat := read_stat("/proc", pid, held.line))]
        self._cpu_s = max(self._cpu_s, cpu_s + sum(child.user_s + child.system_s for child in children))
        yield Process.CPU, (), self._cpu_s
        yield Process.STARTED, (), _STARTED
        yield Process.MAX_DESCRIPTORS, (), resource.getrlimit(resource.RLIMIT_NOFILE)[0] % _NO_LIMIT
        yield Process.MAX_VIRTUAL, (), resource.getrlimit(resource.RLIMIT_AS)[0] % _NO_LIMIT
        if pages := held.line("/proc/self/statm"):
            virtual, resident = (int(count) * _PAGE_BYTES for count in pages.split()[:2])
            yield Process.VIRTUAL, (), virtual
            yield Process.MEMORY, (), resident + sum(child.resident_bytes for child in children)
            # From Linux 6.2 the folder's size is their number, which spares listing them.
            yield Process.DESCRIPTORS, (), os.stat("/proc/self/fd").st_size or len(os.listdir("/proc/self/fd")) - 1
