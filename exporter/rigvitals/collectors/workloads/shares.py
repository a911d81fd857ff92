"""Each workload's share of each GPU. The shares of its energy and the unowned rest add up to the device's."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from rigvitals.gpu.card import View
from rigvitals.gpu.nvidia.protocol import Process, Readings, Report, key
from rigvitals.metrics.catalog import gpu
from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Sample

Part = tuple[str, ...]  # a workload's labels, with its container
Groups = dict[Part | None, list[Process]]  # None holds the processes of unknown owners


class Shares:
    def __init__(self) -> None:
        self._last: dict[str, Report] = {}
        self._joules: dict[str, dict[Part | None, float]] = {}  # by the GPU's UUID

    def samples(
        self, views: Sequence[View], owners: Mapping[int, Part], alive: Iterable[Part], ended: Collection[Part] = ()
    ) -> Iterator[Sample]:
        """`alive` has the labels of every workload there still is. Its parts keep their energy, but for `ended`."""
        workloads, uuids = set(alive), {view.labels[1] for view in views}
        self._joules = {
            uuid: {p: joules for p, joules in shares.items() if p is None or (p[:4] in workloads and p not in ended)}
            for uuid, shares in self._joules.items()
            if uuid in uuids
        }
        for labels, _, report in views:
            if report is None:
                continue
            groups: Groups = {}
            for process in report.processes or ():
                groups.setdefault(owners.get(process[0]), []).append(process)
            busy = _utilizations(groups, report.readings)
            for part, processes in groups.items():
                if part and all(process[1] is not None for process in processes):
                    yield m.GPU_MEMORY, (*part, *labels), sum(process[1] or 0 for process in processes)
                if part and part in busy:
                    yield m.GPU_UTILIZATION, (*part, *labels), busy[part]
            if self._divide(report, _weights(groups, busy, report.readings)):
                for part, joules in self._joules[report.uuid].items():
                    yield (m.GPU_ENERGY, (*part, *labels), joules) if part else (m.UNOWNED_ENERGY, labels, joules)

    def _divide(self, report: Report, weights: dict[Part | None, float]) -> bool:
        """Shares out the energy since the last report. False if the card tells neither energy nor power."""
        counter, watts = report.readings.get(key(gpu.ENERGY)), report.readings.get(key(gpu.POWER))
        last = self._last.get(report.uuid)
        before = last.readings.get(key(gpu.ENERGY)) if last else None
        if counter is None and (watts is None or before is not None):
            return False
        joules = 0.0
        if counter is not None and before is not None:
            joules = counter - before if counter >= before else counter
        elif watts is not None and last:
            joules = watts * (report.started - last.started)
        self._last[report.uuid] = report
        shares = self._joules.setdefault(report.uuid, {None: counter or 0})
        total = sum(weights.values())
        for part, weight in weights.items():
            shares[part] = shares.get(part, 0) + joules * weight / total
        return True


def _instance_readings(readings: Readings, name: str) -> dict[int, float]:
    return {int(found[1]): value for found, value in readings.items() if found[0] == name}


def _utilizations(groups: Groups, readings: Readings) -> dict[Part | None, float]:
    if readings.get(key(gpu.MIG_ENABLED)):
        return _instance_utilizations(groups, readings)
    whole = readings.get(key(gpu.UTILIZATION))
    if whole is not None and (len(groups) == 1 or whole == 0):
        return dict.fromkeys(groups, whole)
    if any(process[3] is None for processes in groups.values() for process in processes):
        return {}
    own = {part: sum(process[3] or 0 for process in processes) for part, processes in groups.items()}
    if not (total := sum(own.values())):
        return {}
    # The driver samples processes and device at different moments. Together they never pass the device.
    return {part: value * min(1, (1 if whole is None else whole) / total) for part, value in own.items()}


def _instance_utilizations(groups: Groups, readings: Readings) -> dict[Part | None, float]:
    """The mean activity of the instances that a workload has to itself."""
    activity = _instance_readings(readings, gpu.MIG_ACTIVITY["graphics_active"].name)
    used = {part: {process[2] for process in processes} for part, processes in groups.items()}
    result = {}
    for part, instances in used.items():
        shared = any(instances & theirs for other, theirs in used.items() if other != part)
        values = [activity[i] for i in instances if i in activity]
        if values and not shared:
            result[part] = sum(values) / len(values)
    return result


def _weights(groups: Groups, busy: dict[Part | None, float], readings: Readings) -> dict[Part | None, float]:
    """By utilisation, else by memory, else alike. Under MIG, by the size of the instance."""
    if sizes := _instance_readings(readings, gpu.MIG_MEMORY["total"].name):
        weights: dict[Part | None, float] = dict.fromkeys([None, *groups], 0)
        for instance, size in sizes.items():
            users = [part for part, processes in groups.items() if any(p[2] == instance for p in processes)]
            for part in users or [None]:
                weights[part] += max(1, size) / max(1, len(users))
        return weights
    memory = {part: float(sum(process[1] or 0 for process in processes)) for part, processes in groups.items()}
    alike: dict[Part | None, float] = dict.fromkeys(groups or [None], 1)
    return next(choice for choice in (busy, memory, alike) if sum(choice.values()))
