"""The workload collector: it finds the workloads, names them, and reads what each uses."""

import os
import re
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.workloads.containers import read_containers
from rigvitals.collectors.workloads.kills import WatchedKills
from rigvitals.collectors.workloads.kubelet import holders
from rigvitals.collectors.workloads.listed import Listed
from rigvitals.collectors.workloads.mig import add_instances
from rigvitals.collectors.workloads.recent import Recent
from rigvitals.collectors.workloads.samples import as_samples
from rigvitals.collectors.workloads.shares import Part, Shares
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.metrics.catalog.workloads import WorkloadId, WorkloadInfo
from rigvitals.system.cgroup_paths import POD, SLURM, CgroupOwner
from rigvitals.system.cgroups import Tree
from rigvitals.system.descendants import Descendants
from rigvitals.system.discovery import Discovery, Owner, Workload
from rigvitals.system.host import HostReading
from rigvitals.system.naming import Naming
from rigvitals.system.podresources import Allocation
from rigvitals.system.slurm import SlurmJob
from rigvitals.system.usage import UsageReader
from rigvitals.system.users import Users
from rigvitals.system.workloads import GpuShare, ProcessInfo, WorkloadReading, WorkloadsReading

_SAME_MOMENT_S = 1.0  # the host's figures of this round serve the workloads too


class Settings(NamedTuple):
    proc: Path
    sys: Path
    cgroups: Path
    pod_logs: Path
    only_gpu: bool
    most: int
    rootfs: Path = Path("/")
    own_pod: str = ""  # as `namespace/pod`
    monitoring_pods: re.Pattern[str] | None = None
    watches_kills: bool = False  # which takes a thread, until `close`
    host: Callable[[], HostReading] = HostReading


class WorkloadCollector:
    def __init__(
        self,
        settings: Settings,
        gpus: Callable[[], Sequence[GpuReading]],
        allocations: Callable[[], Sequence[Allocation]],
        jobs: Callable[[], Mapping[str, SlurmJob]] = dict,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._gpus = gpus
        self._allocations = allocations
        self._jobs = jobs
        self._clock = clock
        self._naming = Naming(settings.proc, settings.pod_logs)
        self._users = Users(settings.proc, settings.rootfs)
        self._descendants = Descendants(settings.proc)
        self._shares = Shares()
        self._listed = Listed()
        self._kills = WatchedKills(settings.cgroups, self._read_one)
        self._recent = Recent()
        self._dropped = 0
        self._tree: Tree | None = None
        self._identities: dict[int, float] = {}
        self._gpu_users: set[WorkloadId] = set()  # one stays a GPU workload between its GPU processes
        self._nameless: set[Part] = set()
        self._shown: dict[WorkloadId, Workload] = {}
        self._is_ours: dict[str, bool] = {}  # by the UID of a pod that holds a GPU

    def __call__(self) -> Result:
        settings, gpus, jobs = self._settings, [gpu for gpu in self._gpus() if gpu.uuid], self._jobs()
        tree = self._tree = Tree(settings.cgroups, self._tree)
        unwatched = self._kills.watch(tree) if settings.watches_kills else None
        discovery = Discovery(tree, settings.proc, known=self._identities)
        self._identities = discovery.identities
        self._see_kills(discovery)
        listed_now, listed_before = self._listed.update(gpus)
        listed = listed_before | listed_now
        owners = {pid: owner for pid, listed_s in listed.items() if (owner := discovery.owner(pid, listed_s))}
        allocated = self._name_and_allocate(tree, discovery, gpus, owners, jobs)
        holding = {part.workload for part, _ in allocated}
        dropped = self._choose(discovery, {workload for workload, _ in owners.values()}, holding)
        parts = {pid: Part(w.id, w.container_name(id)) for pid, (w, id) in owners.items() if w.id in self._shown}
        self._shares.keep(self._shown, self._ended_parts())
        shares, unowned = self._shares.divide(gpus, parts, allocated, discovery.started_s)
        if split := [gpu for gpu in gpus if gpu.instances]:
            add_instances(shares, split, parts, self._allocations(), jobs)
        owner_of = {WorkloadId(SLURM, id): _info(job) for id, job in jobs.items()}
        readings, now = self._read_shown(tree, listed, shares, owner_of), self._clock()
        readings += [WorkloadReading(id, "", now, gpus=shares[id]) for id in sorted(holding - self._shown.keys())]
        if listed_before:
            readings = _with_silent_gpus(readings, parts, self._listed.on_silent_gpus(owners))
        self._recent.add_owners(owner_of)
        with_ended = self._recent.with_ended(readings, discovery.workloads, now, settings.most)
        self._kills.keep(self._recent.known)
        has_nameless = any(w.kind == POD and not w.pod for w in self._shown)
        shortfalls = (
            (dropped, Cause.TOO_MANY_WORKLOADS, settings.most),
            (len(listed_now.keys() - owners.keys()), Cause.FOREIGN_PIDS, settings.proc),
            (has_nameless, Cause.NAMELESS_PODS, settings.pod_logs),
            (not tree.exists, Cause.NO_CGROUPS, settings.cgroups),
        )
        failures = [unwatched, *(Failure(cause, str(subject)) for applies, cause, subject in shortfalls if applies)]
        shows_all = len(self._shown) == len(discovery.workloads)
        left_out = () if shows_all else {w.id for w in discovery.workloads.values()} - self._shown.keys()
        reading = WorkloadsReading(
            readings, with_ended[len(readings) :], left_out, self._identify(discovery, owners, parts)
        )
        return Result(as_samples(with_ended, unowned, self._dropped), list(filter(None, failures)), reading)

    def close(self) -> None:
        self._kills.close()

    def _identify(
        self, discovery: Discovery, pids: Collection[int], parts: Mapping[int, Part]
    ) -> dict[int, ProcessInfo]:
        users = self._users.of_processes({pid: discovery.identities[pid] for pid in pids})
        return {
            pid: ProcessInfo(discovery.programs[pid], user, parts[pid].workload if pid in parts else None)
            for pid, user in zip(pids, users, strict=True)
        }

    def _see_kills(self, discovery: Discovery) -> None:
        for workload in self._shown.values():  # even where nothing watches, an emptied cgroup still has its count
            if workload.own_cgroup and workload.key not in discovery.workloads:
                self._kills.look(CgroupOwner(workload.kind, workload.uid, workload.own_cgroup))
        for reading in self._kills.take_looks():
            if reading.key in self._recent.known or reading.key in discovery.workloads or not self._settings.only_gpu:
                self._recent.see_last_look(reading)

    def _name_and_allocate(
        self,
        tree: Tree,
        discovery: Discovery,
        gpus: Sequence[GpuReading],
        owners: Mapping[int, Owner],
        jobs: Mapping[str, SlurmJob],
    ) -> list[tuple[Part, GpuId]]:
        """Name the workloads, and return which GPUs the kubelet or Slurm has given to which of them."""
        claims = [claim for claim in self._allocations() if not self._only_monitors(claim)]
        held, answering = (holders(claims, gpus), [gpu for gpu in gpus if gpu.up]) if claims else ({}, [])
        users = {gpu.id: {owners[p.pid] for p in gpu.processes or () if p.pid in owners} for gpu in answering}
        self._naming.name(tree, discovery, held, users)
        claimants = {name.of_pod for names in held.values() for name in names}
        pods = [w for w in discovery.workloads.values() if w.root and (w.namespace, w.pod) in claimants]
        known = self._is_ours
        self._is_ours = {
            p.uid: known[p.uid] if p.uid in known else os.getpid() in tree.pids(p.root or "") for p in pods
        }
        ours = {(pod.namespace, pod.pod) for pod in pods if self._is_ours[pod.uid]}
        allocated = [
            (Part(WorkloadId(POD, f"{name.namespace}/{name.pod}", name.namespace, name.pod), name.container), gpu)
            for gpu, names in self._naming.without_finished(held).items()
            for name in names
            if name.of_pod not in ours
        ]
        running = [w.id for w in discovery.workloads.values() if w.kind == SLURM and w.name in jobs]
        return allocated + [(Part(id, ""), gpu) for id in running for gpu in jobs[id.workload].gpus]

    def _only_monitors(self, claim: Allocation) -> bool:
        """The kubelet's reply does not mark a DRA claim with `adminAccess`, which names every GPU."""
        name, pattern = f"{claim.namespace}/{claim.pod}", self._settings.monitoring_pods
        return name == self._settings.own_pod or bool(pattern and pattern.fullmatch(name))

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

    def _read_shown(
        self,
        tree: Tree,
        gpu_pids: Collection[int],
        shares: Mapping[WorkloadId, Sequence[GpuShare]],
        owner_of: Mapping[WorkloadId, WorkloadInfo],
    ) -> list[WorkloadReading]:
        settings, shown, now = self._settings, self._shown.values(), self._clock()
        if not shown:
            return []
        host = settings.host().since(time.monotonic() - _SAME_MOMENT_S)
        reader = UsageReader(tree, settings.proc, settings.sys, self._clock, host)
        heads = dict(w.process for w in shown if w.process)
        families = self._descendants.read(heads, gpu_pids, now, host.cpu.forks if host.cpu else None)
        self._users.describe(tree, shown)
        readings = []
        for id, w in self._shown.items():
            if w.process:
                containers = {"": reader.within(families[w.process[0]], w.root or "", w.uid)}
            else:
                containers = read_containers(tree, settings.proc, reader, w)
            kills = self._kills.count(tree, w.key, w.own_cgroup) if w.own_cgroup else None
            info = owner_of[id].completed_by(w.info) if id in owner_of else w.info
            readings.append(WorkloadReading(id, w.uid, now, containers, shares.get(id, ()), kills, w.own_cgroup, info))
        return list(map(self._recent.see, readings))

    def _read_one(self, tree: Tree, place: CgroupOwner) -> WorkloadReading:
        """Read a workload by itself, between two rounds. This shares no state with them."""
        settings = self._settings
        discovery = Discovery(tree, settings.proc, only=place.root)
        workload = discovery.enter(place)
        Naming(settings.proc, settings.pod_logs).name(tree, discovery, {}, {})
        reader = UsageReader(tree, settings.proc, settings.sys, self._clock)
        containers = read_containers(tree, settings.proc, reader, workload)
        Users(settings.proc, settings.rootfs).describe(tree, [workload])
        return WorkloadReading(workload.id, workload.uid, self._clock(), containers, info=workload.info)


def _with_silent_gpus(
    readings: Sequence[WorkloadReading], parts: Mapping[int, Part], last_seen: Iterable[tuple[int, GpuId]]
) -> list[WorkloadReading]:
    gpus: dict[WorkloadId, list[GpuId]] = {}
    for pid, gpu in last_seen:
        if pid in parts:
            gpus.setdefault(parts[pid].workload, []).append(gpu)
    return [reading._replace(silent_gpus=gpus.get(reading.id, ())) for reading in readings]


def _info(job: SlurmJob) -> WorkloadInfo:
    return WorkloadInfo(job.user, job.account, job.partition, job.array_id)
