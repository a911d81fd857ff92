"""OOM kills by workload, remembered after the cgroups that counted them have gone."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable

from rigvitals.system.cgroups import Tree

_Key = tuple[str, str]  # a workload's kind and uid


class _Tally:
    """The sum of some cgroups' counts, those that are gone included."""

    def __init__(self) -> None:
        self._past = 0
        self._living: dict[str, tuple[int | None, int]] = {}  # the inode and the count, of those with any kills
        self.was_read = False

    @property
    def total(self) -> int:
        return self._past + sum(count for _, count in self._living.values())

    def read(self, tree: Tree, paths: Iterable[str]) -> None:
        for path in {*paths, *self._living}:
            count = tree.oom_kills(path)
            self.was_read |= count is not None
            inode = tree.inode(path) if count or path in self._living else None
            known, before = self._living.get(path, (inode, 0))
            if inode is None and count and (count >= before):  # it went between the two reads
                self._living[path] = (known, count)
                continue
            if inode != known or (count is not None and count < before):
                self._past += self._living.pop(path)[1]
                count = tree.oom_kills(path)  # the first read may have been of the old one
            if count:
                self._living[path] = (inode, count)


class Kills:
    """For any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tallies: dict[_Key, tuple[_Tally, _Tally]] = defaultdict(lambda: (_Tally(), _Tally()))

    def count(self, tree: Tree, key: _Key, root: str) -> int | None:
        """Return all the kills in a workload so far, or None if its cgroups have never given a count."""
        with self._lock:
            own, below = self._tallies[key]
            # On v2 a cgroup counts its descendants' kills too, unless the tree is mounted with `memory_localevents`.
            if not (tree.v2 and own.total):
                below.read(tree, (path for path in tree.below(root) if path != root))
            own.read(tree, [root])
            if not (own.was_read or below.was_read):
                return None
            return (own.total or below.total) if tree.v2 else own.total + below.total

    def keep(self, keys: Collection[_Key]) -> None:
        with self._lock:
            for key in self._tallies.keys() - keys:
                del self._tallies[key]
