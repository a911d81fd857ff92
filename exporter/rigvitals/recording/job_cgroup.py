"""The cgroup that a job runs in: its limits, what else counts against them, and its kills."""

import os
from collections.abc import Collection
from pathlib import Path

from rigvitals.recording.rows import Row
from rigvitals.system.cgroup_paths import parse_cgroup_path, parse_membership
from rigvitals.system.cgroups import Tree
from rigvitals.system.files import read_line
from rigvitals.system.host import read_oom_kills
from rigvitals.system.pids import read_amounts, read_stat
from rigvitals.system.usage import UsageReader

PROC, _SYS, _CGROUPS = Path("/proc"), Path("/sys"), Path("/sys/fs/cgroup")
_MOST_OF_THE_HOST = 0.9  # a limit above this is the node's own, such as the one on all its pods


def read_limits(pid: int) -> tuple[Tree, str, Row]:
    """Return the cgroup tree, a process's path in it, and the limits there, as fields of a `Usage`."""
    tree = Tree(_CGROUPS)
    path = (parse_membership(read_line(f"{PROC}/{pid}/cgroup") or "") or "").rstrip("/")
    if not os.path.isdir(tree.folder("memory", path)):  # a container has only its own cgroup mounted
        path = ""
    return tree, path, UsageReader(tree, PROC, _SYS).limits(path)


class JobCgroup:
    def __init__(self) -> None:
        self.limits: Row = {}  # columns of a sample
        self._path = ""
        self._kills_before: dict[str, int] = {}  # by cgroup
        self._kills: dict[str, int] = {}
        self._host_kills_before = read_oom_kills(PROC)

    def refresh(self, pid: int, memory_bytes: float | None = None) -> None:
        """Look at the cgroup of one of the job's processes. The job as a whole holds `memory_bytes`."""
        try:
            cpus = len(os.sched_getaffinity(pid))
        except OSError:
            return
        tree, path, limits = read_limits(pid)
        self._path = path
        self._note_kills(tree, path)
        stat = tree.pairs("cpu", path, "cpu.stat")
        host = read_amounts(PROC, ".", "meminfo", "MemTotal", "MemAvailable")
        limit, (bound, room) = limits.get("memory_limit_bytes"), tree.memory_bounds(path)
        room = room if bound == limit else host.get("MemAvailable", room)
        # A limit that a login session inherits is the administrator's, and holds for all of the user's programs.
        is_own = not path or parse_cgroup_path(path) or bound < tree.memory_bounds(path.rpartition("/")[0])[0]
        self.limits = {
            "memory_limit_bytes": limit,
            "memory_limit_requested": int(bool(is_own) and bound < _MOST_OF_THE_HOST * host.get("MemTotal", 0)),
            "other_memory_bytes": max(0, limit - room - memory_bytes) if limit and memory_bytes else None,
            "cpu_limit_cores": min(limits.get("cpu_limit_cores") or cpus, cpus),
            "cpu_periods": stat.get("nr_periods"),
            "cpu_throttled_periods": stat.get("nr_throttled"),
        }

    def shared_bytes(self, pids: Collection[int]) -> int | None:
        """Return its shared memory, if its limit is the job's own and it holds only `pids` and what started them."""
        if not self.limits.get("memory_limit_requested"):
            return None
        tree, pid = Tree(_CGROUPS), min(pids)
        strangers = set(tree.pids(self._path)).difference(pids)
        while strangers and (stat := read_stat(PROC, pid)):
            strangers.discard(pid := stat.parent)
        return None if strangers else tree.memory_stat(self._path).get("shmem")

    def oom_kills(self, was_killed: bool) -> int:
        """In its cgroups. One that went with the job took its count along, so after a SIGKILL the host's counts too."""
        for path in self._kills_before:
            self._note_kills(Tree(_CGROUPS), path)
        own = sum(count - self._kills_before[path] for path, count in self._kills.items())
        gone = not self._kills or any(Tree(_CGROUPS).oom_kills(path) is None for path in self._kills)
        return own or (read_oom_kills(PROC) - self._host_kills_before if was_killed and gone else 0)

    def _note_kills(self, tree: Tree, path: str) -> None:
        if (count := tree.oom_kills(path)) is not None:
            self._kills_before.setdefault(path, count)
            self._kills[path] = count
