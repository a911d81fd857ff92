"""The cgroup tree, v1 or v2: which workloads are in it, and the limits that apply at a place."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from rigvitals.system.cgroup_paths import CONTAINER, POD, CgroupOwner, parse_cgroup_path
from rigvitals.system.files import WHOLE, is_whole, raise_if_ours, read_int, read_line

_DEEPEST = 12
_NO_LIMIT = 2**62  # v1 writes "none" as a number just under 2**63
_PAIR = re.compile(rf"^(\w+) {WHOLE}$", re.MULTILINE)
_CPU_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_V1_FOLDERS = {
    "memory": ("memory",),
    "cpu": ("cpu", "cpu,cpuacct", "cpuacct,cpu"),
    "cpuacct": ("cpuacct", "cpu,cpuacct", "cpuacct,cpu"),
    "cpuset": ("cpuset",),
    "blkio": ("blkio",),
    "perf_event": ("perf_event", "unified"),
    "unified": ("unified",),
}
_KERNEL_MEMORY = ("slab_unreclaimable", "kernel_stack", "pagetables")
_MEMORY_KEYS = ("anon", "rss", "shmem", "swap", "inactive_file", "pgfault", "pgmajfault", *_KERNEL_MEMORY)
_MEMORY_PAIR = re.compile(rf"\n((?:total_)?(?:{'|'.join(_MEMORY_KEYS)})) {WHOLE}$", re.MULTILINE)


def subfolders(folder: str, known: Sequence[str] = ()) -> Sequence[str]:
    """The number of links tells a leaf, or that the `known` ones are all, without listing sixty files."""
    try:
        if (count := os.stat(folder).st_nlink - 2) == 0:
            return ()
        if count == len(known) and all(os.access(f"{folder}/{name}", os.F_OK) for name in known):
            return known
        with os.scandir(folder) as entries:
            return sorted([entry.name for entry in entries if entry.is_dir(follow_symlinks=False)])
    except OSError as error:
        raise_if_ours(error)
        return []


@lru_cache(4)
def _layout(root: str, there: frozenset[str]) -> tuple[bool, dict[str, str]]:
    """From the names in the tree's root, return whether it is v2, and each controller's folder."""
    v2 = "cgroup.controllers" in there or there.isdisjoint(("memory", *_V1_FOLDERS["cpuacct"]))
    return v2, {
        controller: root if v2 else f"{root}/{next(filter(there.__contains__, names), names[0])}"
        for controller, names in _V1_FOLDERS.items()
    }


class Tree:
    """For one round: what it has read, it remembers, since siblings share their ancestors."""

    def __init__(self, root: Path, before: "Tree | None" = None) -> None:
        self._known: dict[str, Sequence[str]] = before._children if before else {}
        try:
            there = frozenset(os.listdir(root))
        except OSError as error:
            raise_if_ours(error)
            there = frozenset()
        self.exists = bool(there) or root.is_dir()
        self.v2, self._folders = _layout(str(root), there)
        self._main = self._folders["memory" if "memory" in there else "cpuacct"]
        self._children: dict[str, Sequence[str]] = {}
        self._stats: dict[str, dict[str, int]] = {}
        self._memory_bounds: dict[str, tuple[float, float]] = {}
        self._quotas: dict[str, float] = {}

    def folder(self, controller: str, path: str) -> str:
        return self._folders[controller] + path

    def line(self, controller: str, path: str, file: str) -> str:
        return read_line(f"{self._folders[controller]}{path}/{file}") or ""

    def number(self, controller: str, path: str, file: str) -> int | None:
        return read_int(f"{self._folders[controller]}{path}/{file}")

    def pairs(self, controller: str, path: str, file: str) -> dict[str, int]:
        return {name: int(value) for name, value in _PAIR.findall(self.line(controller, path, file))}

    def workloads(self, path: str = "", depth: int = 0) -> Iterator[tuple[CgroupOwner, str]]:
        """Each workload and each container of a pod, with its path, from here down."""
        place = parse_cgroup_path(path)
        if place is None or (place.kind == CONTAINER and place.root != path):
            yield from self._workloads_below(path, depth)
        elif place.kind == CONTAINER:  # one that holds a cluster gives way to its pods, or both would count
            yield from list(self._workloads_below(path, depth)) or [(place, path)]
        elif place.root == path or place.container_id:
            yield place, path
            if place.kind == POD and not place.container_id:
                yield from self._workloads_below(path, depth)

    def _workloads_below(self, path: str, depth: int) -> Iterator[tuple[CgroupOwner, str]]:
        for name in self._subfolders(path) if depth < _DEEPEST else ():
            yield from self.workloads(f"{path}/{name}", depth + 1)

    def below(self, path: str, depth: int = 0) -> Iterator[str]:
        """This cgroup and all under it."""
        yield path
        for name in self._subfolders(path) if depth < _DEEPEST else ():
            yield from self.below(f"{path}/{name}", depth + 1)

    def inode(self, path: str) -> int | None:
        """A cgroup that is made again under the same path has another, and a later cgroup has a higher one."""
        try:
            return os.stat(self._main + path).st_ino
        except OSError:
            return None

    def pids(self, path: str) -> list[int]:
        lines = (read_line(f"{self._main}{place}/cgroup.procs") or "" for place in self.below(path))
        return [int(word) for line in lines for word in line.split() if is_whole(word)]

    def is_empty(self, path: str) -> bool:
        return self.v2 and self.pairs("memory", path, "cgroup.events").get("populated") == 0

    def memory_stat(self, path: str) -> dict[str, int]:
        """The few lines of `memory.stat` that are of use here, under their v2 names."""
        if path not in self._stats:
            found = _MEMORY_PAIR.findall("\n" + self.line("memory", path, "memory.stat"))
            stat = {name: int(value) for name, value in found}
            if not self.v2:
                stat |= {name[6:]: value for name, value in stat.items() if name.startswith("total_")}
                stat |= {"anon": stat["rss"]} if "rss" in stat else {}
            self._stats[path] = stat
        return self._stats[path]

    def unreclaimable_bytes(self, path: str) -> int | None:
        stat = self.memory_stat(path)
        return sum(stat.get(name, 0) for name in ("anon", "shmem", *_KERNEL_MEMORY)) if "anon" in stat else None

    def memory_bounds(self, path: str) -> tuple[float, float]:
        """The lowest limit from here up, and the least room left under any of them. Infinite for none."""
        if path not in self._memory_bounds:
            limit, room = self.memory_bounds(path.rpartition("/")[0]) if path else (float("inf"),) * 2
            own = self.number("memory", path, "memory.max" if self.v2 else "memory.limit_in_bytes")
            if own is not None and own < _NO_LIMIT:
                limit, room = min(limit, own), min(room, own - (self.unreclaimable_bytes(path) or 0))
            self._memory_bounds[path] = (limit, room)
        return self._memory_bounds[path]

    def cpu_limit(self, path: str) -> float:
        """In cores: the lowest quota from here up, or the CPU set. Infinite for none."""
        cpus = self.line("cpuset", path, "cpuset.cpus.effective" if self.v2 else "cpuset.effective_cpus")
        ranges = _CPU_RANGE.findall(cpus)
        return min(self._quota(path), sum(max(0, int(b or a) - int(a) + 1) for a, b in ranges) or float("inf"))

    def oom_kills(self, path: str) -> int | None:
        return self.pairs("memory", path, "memory.events" if self.v2 else "memory.oom_control").get("oom_kill")

    def _subfolders(self, path: str) -> Sequence[str]:
        if path not in self._children:
            self._children[path] = subfolders(self._main + path, self._known.get(path, ()))
        return self._children[path]

    def _quota(self, path: str) -> float:
        if path not in self._quotas:
            if self.v2:
                quota, _, period = self.line("cpu", path, "cpu.max").partition(" ")
            else:
                quota, period = (self.line("cpu", path, f"cpu.cfs_{part}_us") for part in ("quota", "period"))
            limited = is_whole(quota) and is_whole(period) and int(period)
            above = self._quota(path.rpartition("/")[0]) if path else float("inf")
            self._quotas[path] = min(above, int(quota) / int(period)) if limited else above
        return self._quotas[path]
