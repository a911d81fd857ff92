"""The workloads of one round, and which of them a process belongs to."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rigvitals.system.cgroup_paths import CONTAINER, POD, PROCESS, Place, parse_membership, parse_place
from rigvitals.system.cgroups import Tree
from rigvitals.system.files import read_line
from rigvitals.system.pids import Stat, read_stat

_HOST_PID_NAMESPACE = "pid:[4026531836]"  # fixed in the kernel


@dataclass(eq=False)
class Workload:
    kind: str
    uid: str
    root: str | None = None  # its cgroup, if that is in the tree
    containers: dict[str, str | None] = field(default_factory=dict)  # a pod's, with their cgroups, by id
    process: tuple[int, Stat] | None = None
    name: str = ""
    namespace: str = ""
    pod: str = ""
    container_names: dict[str, str] = field(default_factory=dict)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.kind, self.name, self.namespace, self.pod

    def part(self, container_id: str) -> tuple[str, ...]:
        return *self.labels, self.container_names.get(container_id, container_id[:12])


Owner = tuple[Workload, str]  # with the container's id


class Census:
    def __init__(self, tree: Tree, proc: Path) -> None:
        self._tree = tree
        self._proc = proc
        self.workloads: dict[tuple[str, str], Workload] = {}
        self._by_container: dict[str, Workload] = {}
        finished = set()
        for place, path in tree.workloads():
            if place.root in finished or tree.is_empty(path):
                finished.add(path)
                continue
            workload = self._enter(place)
            if place.container_id:
                workload.containers[place.container_id] = path
                self._by_container[place.container_id] = workload
            else:
                workload.root = path

    def owner(self, pid: int, seen_at: float) -> Owner | None:
        """Who had this pid when the driver listed it. None where that is not certain."""
        stat = read_stat(self._proc, pid) if pid else None
        path = parse_membership(read_line(f"{self._proc}/{pid}/cgroup") or "") or "/"
        again = read_stat(self._proc, pid)
        if not stat or not again or again.started_s != stat.started_s or again.state == "Z":
            return None
        if self._uptime_s and stat.started_s > self._uptime_s - (self._uptime_at - seen_at) + 0.02:
            return None  # younger than the driver's list, so the pid has been reused
        if self._foreign_pids and not open_gpu_devices(self._proc, pid):
            return None
        place = parse_place(path)
        if place and place.kind == CONTAINER and place.uid in self._by_container:  # seen from a private namespace
            return self._by_container[place.uid], place.uid
        if place:
            workload = self._enter(place)
            if place.container_id:
                workload.containers.setdefault(place.container_id, None)
            return workload, place.container_id
        if path.startswith("/..") and pid in self._members:
            return self._members[pid]
        alone = Workload(PROCESS, f"{pid}-{stat.started_s:.2f}", None if ".." in path else path.rstrip("/"))
        alone.process, alone.name = (pid, stat), f"{stat.name}/{pid}"
        return self.workloads.setdefault((PROCESS, alone.uid), alone), ""

    def _enter(self, place: Place) -> Workload:
        name = place.uid[:12] if place.kind == CONTAINER else place.uid
        return self.workloads.setdefault(place[:2], Workload(place.kind, place.uid, name=name))

    @cached_property
    def _uptime_s(self) -> float:
        self._uptime_at = time.monotonic()
        with suppress(ValueError):
            return float((read_line(self._proc / "uptime") or "").partition(" ")[0])
        return 0

    @cached_property
    def _foreign_pids(self) -> bool:
        return has_foreign_pids(self._proc)

    @cached_property
    def _members(self) -> dict[int, Owner]:
        """From a private cgroup namespace a path may lack the part that tells the owner."""
        members: dict[int, Owner] = {}
        for workload in self.workloads.values():
            places = workload.containers if workload.kind == POD else {"": workload.root}
            for container_id, path in places.items():
                if path and not workload.process:
                    members |= dict.fromkeys(self._tree.pids(path), (workload, container_id))
        return members


def has_foreign_pids(proc: Path) -> bool:
    """Whether this /proc is a container's, where the driver's pids may name quite other processes."""
    with suppress(OSError):
        return os.readlink(proc / "self/ns/pid") != _HOST_PID_NAMESPACE and read_line(proc / "2/comm") != "kthreadd"
    return False


def open_gpu_devices(proc: Path, pid: int) -> set[str]:
    devices = set()
    with suppress(OSError):
        for descriptor in os.listdir(folder := f"{proc}/{pid}/fd"):
            with suppress(OSError):
                devices.add(os.readlink(f"{folder}/{descriptor}"))
    return {device for device in devices if device.startswith(("/dev/nvidia", "/dev/dxg"))}
