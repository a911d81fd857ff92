"""Each workload's share of each GPU. The shares of its energy and the unowned rest add up to what it has used."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from rigvitals.gpu.reading import GpuProcess, GpuReading, key
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.metrics.model import Metric
from rigvitals.system.workloads import GpuShare


class Part(NamedTuple):
    workload: WorkloadId
    container: str


_Groups = dict[Part | None, list[GpuProcess]]  # None holds the processes of unknown owners
_Amounts = dict[Part | None, float]


class Shares:
    def __init__(self) -> None:
        self._last: dict[str, GpuReading] = {}  # by the GPU's UUID
        self._joules: dict[str, _Amounts] = {}

    def keep(self, alive: Collection[WorkloadId], ended: Collection[Part] = ()) -> None:
        """The parts of every workload there still is keep their energy, but for `ended`."""
        self._joules = {
            uuid: {p: joules for p, joules in shares.items() if p is None or (p.workload in alive and p not in ended)}
            for uuid, shares in self._joules.items()
        }

    def divide(
        self,
        gpus: Sequence[GpuReading],
        owners: Mapping[int, Part],
        allocated: Collection[tuple[Part, m.GpuId]],
        started_s: Mapping[int, float],
    ) -> tuple[dict[WorkloadId, list[GpuShare]], dict[m.GpuId, float]]:
        """Return the shares, and each GPU's unowned energy. `owners` and `started_s` are by pid."""
        shares = {(part, id): GpuShare(part.container, id, allocated=True) for part, id in allocated}
        unowned: dict[m.GpuId, float] = {}
        for gpu in [gpu for gpu in gpus if gpu.up]:
            groups: _Groups = {}
            for process in gpu.processes or ():
                groups.setdefault(owners.get(process.pid), []).append(process)
            busy = _instance_utilizations(groups, gpu) if gpu.get(m.MIG_ENABLED) else _utilizations(groups, gpu)
            joules = self._bill(gpu, _weights(groups, busy, gpu), groups, started_s)
            id = gpu.id
            for part in filter(None, {*groups, *joules}):
                sizes = [process.memory_bytes for process in groups.get(part, ())]
                memory = sum(filter(None, sizes)) if sizes and None not in sizes else None
                was_given = (part, id) in shares
                shares[part, id] = GpuShare(part.container, id, was_given, memory, busy.get(part), joules.get(part))
            if joules:
                unowned[id] = joules[None]
        by_workload: dict[WorkloadId, list[GpuShare]] = {}
        for (part, _), share in sorted(shares.items(), key=lambda item: item[0]):
            by_workload.setdefault(part.workload, []).append(share)
        return by_workload, unowned

    def _bill(self, gpu: GpuReading, weights: _Amounts, groups: _Groups, started_s: Mapping[int, float]) -> _Amounts:
        """Share out the energy since the last reading. Nobody pays for a gap, or for the time before they began."""
        if gpu.totals.joules is None:
            return {}
        before, self._last[gpu.uuid] = self._last.get(gpu.uuid, gpu), gpu
        bills = self._joules.setdefault(gpu.uuid, {None: 0})
        joules, elapsed_s = gpu.totals.joules - (before.totals.joules or 0), gpu.taken_s - before.taken_s
        known = elapsed_s > 0 and before.totals.gaps == gpu.totals.gaps
        for part, weight in weights.items():
            began_s = min((started_s.get(p.pid, -math.inf) for p in groups.get(part, ())), default=-math.inf)
            present = min(1, max(0, gpu.taken_s - began_s) / elapsed_s) if known else 0
            due = joules * weight / sum(weights.values())
            bills[part] = bills.get(part, 0) + due * present
            bills[None] += due * (1 - present)
        return bills


def _utilizations(groups: _Groups, gpu: GpuReading) -> _Amounts:
    whole = gpu.get(m.UTILIZATION)
    if whole is not None and (len(groups) == 1 or whole == 0):
        return dict.fromkeys(groups, whole)
    if any(process.utilization is None for processes in groups.values() for process in processes):
        return {}
    own = {part: sum(process.utilization or 0 for process in processes) for part, processes in groups.items()}
    if not (total := sum(own.values())):
        return {}
    # The driver samples processes and device at different moments. Together they never pass the device.
    return {part: value * min(1, (1 if whole is None else whole) / total) for part, value in own.items()}


def _by_instance(gpu: GpuReading, metric: Metric) -> dict[int | None, float]:
    return {instance.id: instance.values[key(metric)] for instance in gpu.instances if key(metric) in instance.values}


def _instance_utilizations(groups: _Groups, gpu: GpuReading) -> _Amounts:
    """Return the mean activity of the instances that a workload has to itself."""
    activity = _by_instance(gpu, m.MIG_ACTIVITY["graphics_active"])
    used = {part: {process.instance for process in processes} for part, processes in groups.items()}
    result = {}
    for part, instances in used.items():
        shared = any(instances & theirs for other, theirs in used.items() if other != part)
        values = [activity[i] for i in instances if i in activity]
        if values and not shared:
            result[part] = sum(values) / len(values)
    return result


def _weights(groups: _Groups, busy: _Amounts, gpu: GpuReading) -> _Amounts:
    """Go by utilisation, else by memory, else alike. Under MIG, go by the size of the instance."""
    if gpu.instances and (sizes := _by_instance(gpu, m.MIG_MEMORY["total"])):
        weights: _Amounts = dict.fromkeys([None, *groups], 0)
        for instance, size in sizes.items():
            users = [part for part, processes in groups.items() if any(p.instance == instance for p in processes)]
            for part in users or [None]:
                weights[part] += max(1, size) / max(1, len(users))
        return weights
    if any(busy.values()):
        return busy
    memory = {part: float(sum(p.memory_bytes or 0 for p in processes)) for part, processes in groups.items()}
    return memory if any(memory.values()) else dict.fromkeys(groups or [None], 1)
