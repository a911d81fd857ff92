"""The last figures of workloads and containers, which outlast them so that a scrape sees how they ended."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rigvitals.metrics.catalog.workloads import WorkloadId, WorkloadInfo
from rigvitals.system.cgroup_paths import POD
from rigvitals.system.workloads import GpuShare, Usage, WorkloadReading

LINGER_S = 120
_Key = tuple[str, str]
# What it uses now is nothing. Its totals, its peak and its limit are still true.
_ENDED: dict[str, Any] = dict.fromkeys(
    ("memory_bytes", "anonymous_bytes", "shared_bytes", "swap_bytes", "headroom_bytes", "cpu_limit_cores")
)


@dataclass
class _Entry:
    reading: WorkloadReading  # the last
    earlier_kills: float  # under the same name, so that the series does not fall
    containers: dict[str, Usage] = field(default_factory=dict)  # the last of each, those that have ended too


class Recent:
    def __init__(self) -> None:
        self._entries: dict[_Key, _Entry] = {}

    @property
    def known(self) -> Collection[_Key]:
        return self._entries.keys()

    def see(self, reading: WorkloadReading) -> WorkloadReading:
        """Return the reading with what earlier ones add to it."""
        entry = self._entries.get(reading.key) or self._enter(reading)
        containers = dict(reading.containers)
        if reading.id.kind == POD and (containers.keys() | entry.containers.keys()) - {""}:
            for usages in (containers, entry.containers):  # the pod's total would count its containers twice
                usages.pop("", None)
        for name, usage in containers.items():
            before = entry.containers.get(name, usage)
            peaks = [peak for peak in (usage.peak_bytes, usage.memory_bytes, before.peak_bytes) if peak is not None]
            entry.containers[name] = containers[name] = usage._replace(peak_bytes=max(peaks, default=None))
        kills = None if reading.oom_kills is None else reading.oom_kills + entry.earlier_kills
        info = reading.info if reading.info == entry.reading.info else reading.info.completed_by(entry.reading.info)
        entry.reading = reading._replace(containers=containers, oom_kills=kills, info=info)
        return entry.reading

    def see_last_look(self, reading: WorkloadReading) -> None:
        """Take a reading from between two rounds, which knows no GPUs, and fewer names."""
        before = self._entries[reading.key].reading if reading.key in self._entries else reading
        self.see(reading._replace(id=reading.id if reading.id.pod else before.id, gpus=before.gpus))

    def add_owners(self, jobs: Mapping[WorkloadId, WorkloadInfo]) -> None:
        """Slurm may say whose a job was only after it has ended."""
        for entry in self._entries.values() if jobs else ():
            if info := jobs.get(entry.reading.id):
                entry.reading = entry.reading._replace(info=info.completed_by(entry.reading.info))

    def with_ended(
        self, living: Sequence[WorkloadReading], existing: Collection[_Key], now: float, most: int
    ) -> list[WorkloadReading]:
        """Add all that has ended lately. `existing` has the living, and those that are there but are not shown."""
        ids, shown = {reading.id for reading in living}, {reading.key for reading in living}
        ended = {e.reading.id: e for key, e in self._entries.items() if key not in existing}  # of a name, the latest
        kept = [e for id, e in ended.items() if id not in ids and now - e.reading.taken_s < LINGER_S]
        kept = sorted(kept, key=lambda e: (not e.reading.oom_kills, -e.reading.taken_s))[:most]
        lasting = shown | {entry.reading.key for entry in kept}
        self._entries = {key: entry for key, entry in self._entries.items() if key in lasting}
        gone = [e.reading._replace(containers={}, gpus=list(map(_energy_only, e.reading.gpus))) for e in kept]
        return [self._with_ended_containers(reading, now) for reading in (*living, *gone)]

    def _enter(self, reading: WorkloadReading) -> _Entry:
        namesakes = (entry.reading for entry in self._entries.values() if entry.reading.id == reading.id)
        entry = _Entry(reading, max((earlier.oom_kills or 0 for earlier in namesakes), default=0))
        return self._entries.setdefault(reading.key, entry)

    def _with_ended_containers(self, reading: WorkloadReading, now: float) -> WorkloadReading:
        if not (entry := self._entries.get(reading.key)) or entry.containers.keys() == reading.containers.keys():
            return reading
        entry.containers = {name: usage for name, usage in entry.containers.items() if now - usage.taken_s < LINGER_S}
        last = {name: usage._replace(**_ENDED, budgets=()) for name, usage in entry.containers.items()}
        return reading._replace(containers={**last, **reading.containers})


def _energy_only(share: GpuShare) -> GpuShare:
    return GpuShare(share.container, share.gpu, joules=share.joules)
