"""The OOM kills of the workloads, with a last look at each victim before its cgroup goes."""

from collections.abc import Callable, Collection
from pathlib import Path
from threading import Lock

from rigvitals.failures import Cause, Failure
from rigvitals.system.cgroup_paths import CgroupOwner
from rigvitals.system.cgroups import Tree
from rigvitals.system.kill_watcher import KillWatcher, can_watch
from rigvitals.system.oom_kills import Kills
from rigvitals.system.workloads import WorkloadReading

_Key = tuple[str, str]


class WatchedKills:
    """`read` gives a workload's reading at once, from any thread."""

    def __init__(self, cgroups: Path, read: Callable[[Tree, CgroupOwner], WorkloadReading]) -> None:
        self._cgroups = cgroups
        self._read = read
        self._kills = Kills()
        self.count = self._kills.count
        self._lock = Lock()
        self._watcher: KillWatcher | None = None
        self._closed = False
        self._seen: dict[_Key, int] = {}  # the count at the last look
        self._looks: dict[_Key, WorkloadReading] = {}

    def watch(self, tree: Tree) -> Failure | None:
        """Start to watch, if that is possible and has not been done. Return why it falls short."""
        try:
            with self._lock:
                if not (self._watcher or self._closed) and can_watch(tree):
                    self._watcher = KillWatcher(self._cgroups, self.look)
        except OSError as error:
            return Failure(Cause.KILLS_UNWATCHED, str(self._cgroups), str(error.strerror))
        return self._watcher.failure if self._watcher else None

    def look(self, workload: CgroupOwner, at_least: int = 0) -> None:
        """`at_least` has been read already, and stands though the cgroup goes before we have read the rest."""
        tree, key = Tree(self._cgroups), (workload.kind, workload.uid)
        kills = max(at_least, self._kills.count(tree, key, workload.root) or 0)
        if kills > self._seen.get(key, 0):
            reading = self._read(tree, workload)
            with self._lock:
                self._seen[key], self._looks[key] = kills, reading._replace(oom_kills=kills)

    def take_looks(self) -> list[WorkloadReading]:
        with self._lock:
            looks, self._looks = self._looks, {}
        return list(looks.values())

    def keep(self, keys: Collection[_Key]) -> None:
        with self._lock:
            self._kills.keep({*keys, *self._looks})
            self._seen = {key: kills for key, kills in self._seen.items() if key in keys or key in self._looks}

    def close(self) -> None:
        with self._lock:
            self._closed, watcher, self._watcher = True, self._watcher, None
        if watcher:
            watcher.close()
