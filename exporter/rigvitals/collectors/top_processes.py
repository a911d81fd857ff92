"""The processes that use the most CPU and memory, summed by name. Command lines are never read."""

import heapq
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rigvitals.metrics.catalog.daemon import TopProcesses as m
from rigvitals.metrics.encoding import as_utf8
from rigvitals.metrics.model import Sample
from rigvitals.system.files import list_folder
from rigvitals.system.pids import read_stat


class TopProcesses:
    def __init__(self, proc: Path, top: int) -> None:
        self._proc = proc
        self._top = top
        self._seen: dict[tuple[str, float], float] = {}
        self._totals: dict[str, float] = {}
        self._recent: dict[str, float] = {}  # a fading sum, so that the choice is steady

    def __call__(self) -> Iterator[Sample]:
        seen: dict[tuple[str, float], float] = {}
        used: dict[str, float] = {}
        memory: Counter[str] = Counter()
        instances: Counter[str] = Counter()
        for pid in filter(str.isdigit, list_folder(self._proc)):
            if stat := read_stat(self._proc, pid):
                name, identity = as_utf8(stat.name), (pid, stat.started_s)
                seen[identity] = cpu_s = stat.user_s + stat.system_s
                used[name] = used.get(name, 0) + max(0, cpu_s - self._seen.get(identity, 0))
                memory[name] += stat.resident_bytes
                instances[name] += 1
        self._totals = {name: self._totals.get(name, 0) + cpu_s for name, cpu_s in used.items()}
        self._recent = {name: 0.9 * self._recent.get(name, 0) + min(cpu_s, 60) for name, cpu_s in used.items()}
        self._seen = seen
        names = {*heapq.nlargest(self._top, used, self._recent.__getitem__), *dict(memory.most_common(self._top))}
        for name in sorted(names):
            yield m.CPU, (name,), round(self._totals[name], 2)
            yield m.MEMORY, (name,), memory[name]
            yield m.INSTANCES, (name,), instances[name]
        yield m.OTHERS, (), len(used) - len(names)
