"""The workload collector: it finds the workloads, names them, and reads what each uses."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.workloads.kubelet import holders
from rigvitals.collectors.workloads.samples import as_samples
from rigvitals.collectors.workloads.shares import Part, Shares
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.cgroup_paths import POD
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Discovery, Workload
from rigvitals.system.naming import Naming
from rigvitals.system.oom_kills import Kills
from rigvitals.system.podresources import Allocation
from rigvitals.system.usage import UsageReader
from rigvitals.system.workloads import Usage, WorkloadReading

_SANDBOX_BYTES = 8 << 20


class Settings(NamedTuple):
    proc: Path
    sys: Path
    cgroups: Path
    pod_logs: Path
    only_gpu: bool
    most: int


class WorkloadCollector:
    def __init__(
        self,
        settings: Settings,
        gpus: Callable[[], Sequence[GpuReading]],
        allocations: Callable[[], Sequence[Allocation]],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._gpus = gpus
        self._allocations = allocations
        self._clock = clock
        self._naming = Naming(settings.proc, settings.pod_logs)
        self._shares = Shares()
        self._kills = Kills()
        self._dropped = 0
        self._gpu_users: set[WorkloadId] = set()  # one stays a GPU workload between its GPU processes
        self._nameless: set[Part] = set()
        self._shown: dict[WorkloadId, Workload] = {}

    def __call__(self) -> Result:
        settings, gpus = self._settings, [gpu for gpu in self._gpus() if gpu.uuid]
        tree = Tree(settings.cgroups)
        discovery = Discovery(tree, settings.proc)
        listed: dict[int, float] = {}
        for process in (process for gpu in gpus for process in gpu.processes or ()):
            listed[process.pid] = min(process.listed_s, listed.get(process.pid, process.listed_s))
        owners = {pid: owner for pid, listed_s in listed.items() if (owner := discovery.owner(pid, listed_s))}
        held = holders(self._allocations(), gpus)
        users = {gpu.id: {owners[p.pid] for p in gpu.processes or () if p.pid in owners} for gpu in gpus if gpu.up}
        self._naming.name(tree, discovery, held, users)
        allocated = [
            (Part(WorkloadId(POD, f"{name.namespace}/{name.pod}", name.namespace, name.pod), name.container), gpu)
            for gpu, names in self._naming.without_finished(held).items()
            for name in names
        ]
        holding = {part.workload for part, _ in allocated}
        dropped = self._choose(discovery, {workload for workload, _ in owners.values()}, holding)
        parts = {pid: Part(w.id, w.container_name(id)) for pid, (w, id) in owners.items() if w.id in self._shown}
        self._shares.keep(self._shown, self._ended_parts())
        shares, unowned = self._shares.divide(gpus, parts, allocated, discovery.started_s)
        reader, now = UsageReader(tree, settings.proc, settings.sys, self._clock), self._clock()
        kills = self._kills.update(tree, list(self._shown.values()), now)
        readings = [
            WorkloadReading(id, w.uid, now, _containers(reader, w), shares.get(id, ()), kills.get(id), w.own_cgroup)
            for id, w in self._shown.items()
        ]
        readings += [WorkloadReading(id, "", now, gpus=shares[id]) for id in sorted(holding - self._shown.keys())]
        failures = {
            Failure(Cause.TOO_MANY_WORKLOADS, str(settings.most)): dropped,
            Failure(Cause.FOREIGN_PIDS, str(settings.proc)): listed.keys() - owners.keys(),
            Failure(Cause.NAMELESS_PODS, str(settings.pod_logs)): any(w.kind == POD and not w.pod for w in self._shown),
            Failure(Cause.NO_CGROUPS, str(settings.cgroups)): not settings.cgroups.is_dir(),
        }
        samples = as_samples(readings, kills, unowned, self._dropped)
        return Result(samples, [failure for failure, applies in failures.items() if applies], readings)

    def _choose(self, discovery: Discovery, using: set[Workload], holding: set[WorkloadId]) -> int:
        """Take GPU workloads first, and then those already shown, so that the cap does not make series come and go.

        Return how many were left out.
        """
        by_id = {w.id: w for w in sorted(discovery.workloads.values(), key=lambda w: (w in using, len(w.containers)))}
        self._gpu_users = (self._gpu_users & by_id.keys()) | {workload.id for workload in using} | holding
        wanted = [id for id in by_id if id in self._gpu_users or not self._settings.only_gpu]
        wanted.sort(key=lambda id: (id not in self._gpu_users, id not in self._shown, id))
        self._shown = {id: by_id[id] for id in wanted[: self._settings.most]}
        self._dropped += len(wanted) - len(self._shown)
        return len(wanted) - len(self._shown)

    def _ended_parts(self) -> set[Part]:
        """Return the containers that went by their id and no longer do. Unlike a name, an id never comes back."""
        before, shown = self._nameless, self._shown.values()
        self._nameless = {
            Part(w.id, w.container_name(id)) for w in shown for id in w.containers.keys() - w.container_names
        }
        return before - self._nameless


def _containers(reader: UsageReader, workload: Workload) -> dict[str, Usage]:
    if workload.process:
        return {"": reader.of_process(*workload.process, workload.root or "")}
    found: dict[str, Usage] = {}
    has_sandbox = False
    for container_id, path in workload.containers.items():
        if not path:
            continue
        # The sandbox, which only holds the pod's namespaces, is the small one that has no log.
        nameless = workload.container_names and container_id not in workload.container_names
        if nameless and (used := reader.working_set_bytes(path) or 0) <= _SANDBOX_BYTES:
            has_sandbox |= used > 0
        elif usage := reader.of_cgroup(path):
            found.setdefault(workload.container_name(container_id), usage)
    if workload.root and not (found or has_sandbox) and (usage := reader.of_cgroup(workload.root)):
        found[""] = usage
    return found
