"""The workloads of one round, and which of them a process belongs to."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rigvitals.metrics.catalog.workloads import WorkloadId, WorkloadInfo
from rigvitals.system.cgroup_paths import CONTAINER, POD, PROCESS, CgroupOwner, parse_cgroup_path, parse_membership
from rigvitals.system.cgroups import Tree
from rigvitals.system.files import read_line
from rigvitals.system.held_files import held
from rigvitals.system.pids import Stat, read_stat

_CLOCK_TICKS_S = 0.02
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
    has_log_links: bool = False  # so that a container with no name has no log
    info: WorkloadInfo = field(default_factory=WorkloadInfo)

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.uid

    @property
    def id(self) -> WorkloadId:
        return WorkloadId(self.kind, self.name, self.namespace, self.pod)

    @property
    def own_cgroup(self) -> str | None:
        return None if self.process else self.root

    def container_name(self, container_id: str) -> str:
        return self.container_names.get(container_id, container_id[:12])


Owner = tuple[Workload, str]  # with the container's id


class Discovery:
    def __init__(self, tree: Tree, proc: Path, only: str = "", known: Mapping[int, float] = {}) -> None:
        """`only` is the cgroup of the one workload to find, even if that has ended.

        `known` are the last round's `identities`.
        """
        self._known = dict(known)
        self.identities: dict[int, float] = {}  # when each pid's process started, in seconds after boot
        self._tree = tree
        self._proc = proc
        self.workloads: dict[tuple[str, str], Workload] = {}
        self.started_s: dict[int, float] = {}  # of the processes that were asked about, by the monotonic clock
        self.programs: dict[int, str] = {}  # of the same
        self._by_container: dict[str, Workload] = {}
        finished = set()
        for place, path in tree.workloads(only):
            if place.root in finished or (not only and tree.is_empty(path)):
                finished.add(path)
                continue
            workload = self.enter(place)
            if place.container_id:
                workload.containers[place.container_id] = path
                self._by_container[place.container_id] = workload
            else:
                workload.root = path

    def owner(self, pid: int, listed_s: float) -> Owner | None:
        """Return the owner of a pid that the driver has listed since then, or None where that is not certain."""
        # The cgroup is this process's only if it had the pid both before and after that was read.
        started_s = self._known.get(pid)
        if started_s is None and pid and (earlier := read_stat(self._proc, pid)):
            started_s = earlier.started_s
        path = parse_membership(held.line(f"{self._proc}/{pid}/cgroup") or "") or "/"
        if not (stat := read_stat(self._proc, pid, held.line)) or stat.state == "Z":
            return None
        if stat.started_s != started_s:
            return None if self._known.pop(pid, None) is None else self.owner(pid, listed_s)
        self.identities[pid], self.programs[pid] = stat.started_s, stat.name
        self.started_s[pid] = self._boot_s + stat.started_s
        if not is_the_listed_process(self._proc, pid, self.started_s[pid], listed_s, self._foreign_pids):
            return None
        place = parse_cgroup_path(path)
        if place and place.kind == CONTAINER and place.uid in self._by_container:  # seen from a private namespace
            return self._by_container[place.uid], place.uid
        if place:
            workload = self.enter(place)
            if place.container_id:
                workload.containers.setdefault(place.container_id, None)
            return workload, place.container_id
        if path.startswith("/..") and pid in self._members:
            return self._members[pid]
        alone = Workload(PROCESS, f"{pid}-{stat.started_s:.2f}", None if ".." in path else path.rstrip("/"))
        alone.process, alone.name = (pid, stat), f"{stat.name}/{pid}"
        return self.workloads.setdefault((PROCESS, alone.uid), alone), ""

    def enter(self, place: CgroupOwner) -> Workload:
        name = place.uid[:12] if place.kind == CONTAINER else place.uid
        return self.workloads.setdefault((place.kind, place.uid), Workload(place.kind, place.uid, name=name))

    @cached_property
    def _boot_s(self) -> float:
        return boot_time_s(self._proc)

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


def boot_time_s(proc: Path) -> float:
    """Return when the machine booted, by the monotonic clock, or minus infinity if that is not known."""
    now = time.monotonic()
    with suppress(ValueError):
        return now - float((held.line(f"{proc}/uptime") or "").partition(" ")[0])
    return -math.inf


def is_the_listed_process(proc: Path, pid: int, started_s: float, listed_s: float, foreign_pids: bool) -> bool:
    """A driver may go on listing a pid that has died, so a process younger than its entry must have a GPU open."""
    return (started_s <= listed_s + _CLOCK_TICKS_S and not foreign_pids) or bool(open_gpu_devices(proc, pid))


def has_foreign_pids(proc: Path) -> bool:
    """Whether this /proc is a container's, where the driver's pids may name quite other processes."""
    with suppress(OSError):
        is_inner = os.readlink(f"{proc}/self/ns/pid") != _HOST_PID_NAMESPACE
        return is_inner and read_line(f"{proc}/2/comm") != "kthreadd"
    return False


def open_gpu_devices(proc: Path, pid: int) -> set[str]:
    devices = set()
    with suppress(OSError):
        for descriptor in os.listdir(folder := f"{proc}/{pid}/fd"):
            with suppress(OSError):
                devices.add(os.readlink(f"{folder}/{descriptor}"))
    return {device for device in devices if device.startswith(("/dev/nvidia", "/dev/dxg"))}
