"""Gives each workload its name, and remembers what it has learnt while the workload lives."""

from collections.abc import Mapping
from pathlib import Path

from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.system.cgroup_paths import POD, SLURM
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Discovery, Owner, Workload
from rigvitals.system.name_sources import ContainerName, PodNames, slurm_job_id

Holders = dict[GpuId, list[ContainerName]]


class Naming:
    def __init__(self, proc: Path, pod_logs: Path) -> None:
        self._proc = proc
        self._pod_logs = pod_logs
        self._pods: dict[str, tuple[str, str]] = {}
        self._containers: dict[str, ContainerName] = {}
        self._jobs: dict[str, str] = {}
        self._finished: set[tuple[str, str]] = set()
        self._sees_pods = False

    def name(self, tree: Tree, discovery: Discovery, held: Holders, users: Mapping[GpuId, set[Owner]]) -> None:
        pods = [workload for workload in discovery.workloads.values() if workload.kind == POD]
        if pods or held:
            logs = PodNames(self._pod_logs)
            containers = self._containers | (logs.containers if logs.pods or logs.containers else _deduced(held, users))
            self._containers = {id: containers[id] for pod in pods for id in pod.containers if id in containers}
            known = self._pods | logs.pods
            self._pods = {pod.uid: name for pod in pods if (name := known.get(pod.uid) or self._by_container(pod))}
            for pod in pods:
                pod.namespace, pod.pod = self._pods.get(pod.uid, ("", ""))
                pod.name = f"{pod.namespace}/{pod.pod}" if pod.pod else pod.uid
                pod.has_log_links = bool(logs.containers)
                pod.container_names = {
                    id: self._containers[id].container for id in pod.containers if id in self._containers
                }
            self._sees_pods |= any(pod.root for pod in pods)
            self._finished = {*self._finished, *known.values()} - set(self._pods.values()) if self._sees_pods else set()
            self._finished &= {name.of_pod for names in held.values() for name in names}
        jobs = [w for w in discovery.workloads.values() if w.kind == SLURM and not w.uid.isdigit() and w.root]
        ids = {job.uid: self._jobs.get(job.uid) or slurm_job_id(tree, self._proc, job.root or "") for job in jobs}
        self._jobs = {uid: id for uid, id in ids.items() if id}
        for job in jobs:
            job.name = self._jobs.get(job.uid, job.uid)

    def without_finished(self, held: Holders) -> Holders:
        """Older kubelets go on listing a pod that has finished. It has a log folder still, but no cgroup."""
        return {gpu: [name for name in names if name.of_pod not in self._finished] for gpu, names in held.items()}

    def _by_container(self, pod: Workload) -> tuple[str, str] | None:
        return next((self._containers[id].of_pod for id in pod.containers if id in self._containers), None)


def _deduced(held: Holders, users: Mapping[GpuId, set[Owner]]) -> dict[str, ContainerName]:
    """With no log folders: a container that alone runs on a GPU given to one container alone is that one."""
    found: dict[str, set[ContainerName]] = {}
    for gpu, names in held.items():
        if len(names) == 1 and len(users.get(gpu, ())) == 1:
            ((_, container_id),) = users[gpu]
            found.setdefault(container_id, set()).add(names[0])
    return {id: names.pop() for id, names in found.items() if id and len(names) == 1}
