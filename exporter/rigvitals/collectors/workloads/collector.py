"""The workload collector: a census, names for it, and what each workload uses."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Incomplete
from rigvitals.collectors.workloads.kubelet import holders
from rigvitals.collectors.workloads.shares import Shares
from rigvitals.gpu.card import View
from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Sample
from rigvitals.system.cgroup_paths import POD
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Census, Owner, Workload
from rigvitals.system.naming import Holders, Naming
from rigvitals.system.oom_kills import Kills
from rigvitals.system.podresources import Allocation
from rigvitals.system.usage import Usage, read_host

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
        self, settings: Settings, gpus: Callable[[], Sequence[View]], allocations: Callable[[], Sequence[Allocation]]
    ) -> None:
        self._settings = settings
        self._gpus = gpus
        self._allocations = allocations
        self._naming = Naming(settings.proc, settings.pod_logs)
        self._shares = Shares()
        self._kills = Kills()
        self._dropped = 0
        self._gpu_users: set[tuple[str, ...]] = set()  # one stays a GPU workload between its GPU processes
        self._nameless: set[tuple[str, ...]] = set()
        self.shown: list[Workload] = []

    def __call__(self) -> Iterator[Sample]:
        settings, views = self._settings, self._gpus()
        tree = Tree(settings.cgroups)
        census = Census(tree, settings.proc)
        listed = {p[0]: view.report.started for view in views if view.report for p in view.report.processes or ()}
        owners = {pid: owner for pid, seen_at in listed.items() if (owner := census.owner(pid, seen_at))}
        held = holders(self._allocations(), views)
        self._naming.name(tree, census, held, _users_by_gpu(views, owners))
        held = self._naming.without_finished(held)
        self.shown, dropped = self._choose(census, owners, held)
        self._dropped += dropped
        usage = Usage(tree, read_host(settings.proc), settings.sys)
        for workload in self.shown:
            yield m.INFO, (*workload.labels, workload.uid), 1
            yield from self._usage(usage, workload)
        yield from self._kills.samples(tree, self.shown, time.monotonic())
        alive = {workload.labels for workload in self.shown}
        parts = {pid: w.part(container_id) for pid, (w, container_id) in owners.items() if w.labels in alive}
        yield from self._shares.samples(views, parts, alive, self._ended_parts())
        yield from _allocated(held, alive)
        yield m.DROPPED, (), self._dropped
        troubles = {
            f"there are more than {settings.most} workloads; raise max_workloads to see them all": dropped,
            f"some GPU processes are not in {settings.proc}; is it the host's?": listed.keys() - owners.keys(),
            f"some pods have no name; is {settings.pod_logs} mounted?": any(
                w.kind == POD and not w.pod for w in self.shown
            ),
        }
        notes = [] if settings.cgroups.is_dir() else [f"no cgroups at {settings.cgroups}, so only GPU processes show"]
        raise Incomplete(*(words for words, applies in troubles.items() if applies), notes=notes)

    def _choose(self, census: Census, owners: dict[int, Owner], held: Holders) -> tuple[list[Workload], int]:
        """GPU workloads first, and then those already shown, so that the cap does not make series come and go."""
        using = {workload for workload, _ in owners.values()}
        by_labels = {
            w.labels: w for w in sorted(census.workloads.values(), key=lambda w: (w in using, len(w.containers)))
        }
        self._gpu_users &= by_labels.keys()
        self._gpu_users |= {workload.labels for workload in using}
        self._gpu_users |= {_pod_labels(*name[:2]) for names in held.values() for name in names}
        before = {workload.labels for workload in self.shown}
        wanted = [labels for labels in by_labels if labels in self._gpu_users or not self._settings.only_gpu]
        wanted.sort(key=lambda labels: (labels not in self._gpu_users, labels not in before, labels))
        return [by_labels[labels] for labels in wanted[: self._settings.most]], max(
            0, len(wanted) - self._settings.most
        )

    def _ended_parts(self) -> set[tuple[str, ...]]:
        """Containers that went by their id and no longer do. Unlike a name, an id never comes back."""
        before = self._nameless
        self._nameless = {w.part(id) for w in self.shown for id in w.containers if id not in w.container_names}
        return before - self._nameless

    def _usage(self, usage: Usage, workload: Workload) -> Iterator[Sample]:
        whole = workload.part("")
        if workload.process:
            yield from usage.of_process(self._settings.proc, *workload.process, whole)
            yield from usage.limits(workload.root or "", whole)
            return
        has_parts = False
        for container_id, path in workload.containers.items():
            if not path:
                continue
            # The sandbox, which only holds the pod's namespaces, is the small one that has no log.
            nameless = workload.container_names and container_id not in workload.container_names
            if nameless and (used := usage.working_set_bytes(path) or 0) <= _SANDBOX_BYTES:
                has_parts |= used > 0
            elif samples := usage.of_cgroup(path, workload.part(container_id)):
                has_parts = True
                yield from samples
        if workload.root and not has_parts:
            yield from usage.of_cgroup(workload.root, whole)


def _pod_labels(namespace: str, pod: str) -> tuple[str, ...]:
    return POD, f"{namespace}/{pod}", namespace, pod


def _users_by_gpu(views: Sequence[View], owners: dict[int, Owner]) -> dict[tuple[str, str], set[Owner]]:
    return {v.labels: {owners[p[0]] for p in v.report.processes or () if p[0] in owners} for v in views if v.report}


def _allocated(held: Holders, alive: set[tuple[str, ...]]) -> Iterator[Sample]:
    for gpu_labels, names in held.items():
        for namespace, pod, container in names:
            labels = _pod_labels(namespace, pod)
            yield m.GPU_ALLOCATED, (*labels, container, *gpu_labels), 1
            if labels not in alive:
                yield m.INFO, (*labels, ""), 1
