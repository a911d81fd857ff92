"""Wakes when a workload has had an OOM kill: the victim's cgroup, and its count, can be gone within milliseconds.

New cgroups are found by inotify. On v2 that also tells when `memory.events` changes. On v1 the kernel signals an
eventfd, which has to be registered by writing to the cgroup.
"""

import os
import select
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from inotify_simple import Event, INotify, flags

from rigvitals.failures import Cause, Failure, failure_of
from rigvitals.system.cgroup_paths import CgroupOwner, parse_cgroup_path
from rigvitals.system.cgroups import Tree, subfolders

_EVENTS_FILE = "memory.events"
# On v1 the signal comes before the kill.
_V1_POLL_EVERY_MS, _V1_POLL_FOR_S = 5, 0.5
# On v2 a job whose page cache fills its limit would wake us 100 times a second, so that one is polled instead.
_V2_POLL_EVERY_MS, _V2_POLL_FOR_S, _MAX_WAKES = 50, 30.0, 100
_MAX_CGROUPS, _MAX_DEPTH, _MAX_EVENTFDS = 20_000, 24, 500


@dataclass
class _Cgroup:
    workload: CgroupOwner | None
    folder_watch: int | None = None
    events_watch: int | None = None
    kills: int = 0
    wakes: int = 0
    is_read: bool = False  # since the last change that we were told of
    left_behind: int | None = None  # the kills of its children that have gone, when last worked out


def can_watch(tree: Tree) -> bool:
    top = tree.folder("memory", "")
    return os.path.exists(f"{top}/cgroup.controllers") or os.access(f"{top}/cgroup.event_control", os.W_OK)


class KillWatcher:
    """It calls `on_kill` with the count that it has read in one of the workload's cgroups.

    The calls come from another thread than the one that watches, so that a slow one hides no other workload's kill.
    Raises OSError if the user has no inotify instance to spare.
    """

    def __init__(self, root: Path, on_kill: Callable[[CgroupOwner, int], None]) -> None:
        self._tree = Tree(root)  # only for what it does not remember
        self._top = self._tree.folder("memory", "")
        self._on_kill = on_kill
        self._callers: ThreadPoolExecutor | None = None
        self._cgroups: dict[str, _Cgroup] = {}
        self._paths: dict[int, str] = {}  # by watch
        self._eventfds: dict[CgroupOwner, int] = {}
        self._polled: dict[str, float] = {}  # until when
        self._removed: dict[str, list[_Cgroup]] = {}  # by parent, until its count has been looked at
        self._failures: dict[str | None, Failure] = {}  # by cgroup
        self._inotify = INotify()
        self._stop = os.eventfd(0)
        self._poll = select.poll()
        self._poll.register(self._inotify, select.POLLIN)
        self._poll.register(self._stop, select.POLLIN)
        self._add("")
        self._callers = ThreadPoolExecutor(1, "rigvitals-killed")  # only now: what has been counted already is old
        self._callers.submit(lambda: None)  # its thread starts now, and not amid the first kills
        self._thread = threading.Thread(target=self._run, name="rigvitals-kills", daemon=True)
        self._thread.start()

    @property
    def failure(self) -> Failure | None:
        """Why some cgroup is not watched."""
        return next(iter(self._failures.copy().values()), None)

    def close(self) -> None:
        os.eventfd_write(self._stop, 1)
        self._thread.join()
        if self._callers:
            self._callers.shutdown(cancel_futures=True)
        for descriptor in (self._stop, *self._eventfds.values()):
            os.close(descriptor)
        self._inotify.close()

    def _run(self) -> None:
        every_ms = _V2_POLL_EVERY_MS if self._tree.v2 else _V1_POLL_EVERY_MS
        while self._stop not in (ready := dict(self._poll.poll(every_ms if self._polled or self._removed else None))):
            try:
                if self._failures.pop(None, None):
                    self._start_anew()
                self._take_signals(ready)
                for event in self._inotify.read(0):
                    self._take_event(event)
                self._check_polled()
                self._check_removed()
            except Exception as error:
                self._failures[None] = failure_of(error)
                time.sleep(1)

    def _take_signals(self, ready: dict[int, int]) -> None:
        for workload in [workload for workload, descriptor in self._eventfds.items() if descriptor in ready]:
            os.eventfd_read(self._eventfds[workload])
            paths = (path for path, cgroup in self._cgroups.items() if cgroup.workload == workload)
            self._polled |= dict.fromkeys(paths, time.monotonic() + _V1_POLL_FOR_S)

    def _take_event(self, event: Event) -> None:
        if event.mask & flags.Q_OVERFLOW:
            self._start_anew()
        elif (path := self._paths.get(event.wd)) is None:
            return
        elif event.mask & flags.MODIFY:
            self._check(path)
            cgroup = self._cgroups[path]
            cgroup.wakes += 1
            if cgroup.wakes > _MAX_WAKES:
                self._unwatch(cgroup.events_watch)
                cgroup.wakes, self._polled[path] = 0, time.monotonic() + _V2_POLL_FOR_S
                with suppress(OSError):  # which wakes us when its last process ends
                    self._watch_file(path, "cgroup.events")
        elif event.mask & flags.ISDIR and event.mask & flags.CREATE:
            self._add(f"{path}/{event.name}")
        elif event.mask & flags.ISDIR:
            if len(self._cgroups) >= _MAX_CGROUPS or self._failures.get(path):  # we may not know all its children
                self._cgroups[path].left_behind = None
                self._removed.pop(path, None)
            elif self._cgroups[path].left_behind is not None:
                self._removed.setdefault(path, []).append(self._cgroups.get(f"{path}/{event.name}") or _Cgroup(None))
            self._remove(f"{path}/{event.name}")
        elif event.name == _EVENTS_FILE:
            self._watch(path)

    def _check_polled(self) -> None:
        for path, until_s in list(self._polled.items()):
            self._check(path)
            if time.monotonic() > until_s:
                del self._polled[path]
                if self._tree.v2:
                    self._watch(path)

    def _check(self, path: str) -> None:
        cgroup = self._cgroups[path]
        kills = self._tree.oom_kills(path) if cgroup.workload else None
        cgroup.is_read = kills is not None and path not in self._polled
        if cgroup.workload and kills and kills > cgroup.kills:
            cgroup.kills = kills
            self._report(cgroup.workload, kills)

    def _report(self, workload: CgroupOwner, kills: int) -> None:
        def call() -> None:
            try:
                self._on_kill(workload, kills)
            except Exception as error:
                self._failures[None] = failure_of(error)

        if self._callers:
            self._callers.submit(call)

    def _check_removed(self) -> None:
        """A parent's count keeps the kills of a child that went before we could read it, which names a lone suspect."""
        for path, removed in list(self._removed.items()):
            if (left_behind := self._left_behind(path)) is None or self._poll.poll(0):
                continue
            parent = self._cgroups[path]
            unread = left_behind - (parent.left_behind or 0) - sum(cgroup.kills for cgroup in removed)
            suspects = [cgroup for cgroup in removed if not cgroup.is_read] or removed
            if unread > 0 and len(suspects) == 1 and (workload := suspects[0].workload):
                self._report(workload, suspects[0].kills + unread)
            parent.left_behind = left_behind
            del self._removed[path]

    def _left_behind(self, path: str) -> int | None:
        """Return None if it changes while we count."""
        if not (total := self._tree.oom_kills(path)):
            return 0
        own = self._tree.pairs("memory", path, f"{_EVENTS_FILE}.local").get("oom_kill", 0)
        children = [child for child in self._cgroups if child.rpartition("/")[0] == path]
        living = sum(self._tree.oom_kills(child) or 0 for child in children)
        is_steady = {f"{path}/{name}" for name in subfolders(self._top + path)} == set(children)
        return total - own - living if is_steady and self._tree.oom_kills(path) == total else None

    def _start_anew(self) -> None:
        self._remove("")
        self._add("")

    def _add(self, path: str) -> None:
        if len(self._cgroups) >= _MAX_CGROUPS:
            self._failures[path.rpartition("/")[0]] = self._unwatched(f"there are over {_MAX_CGROUPS:,} cgroups")
        elif path not in self._cgroups and path.count("/") <= _MAX_DEPTH:
            owner = parse_cgroup_path(path)
            self._cgroups[path] = _Cgroup(owner and owner._replace(container_id=""))
            self._watch(path)
            for name in subfolders(self._top + path):
                self._add(f"{path}/{name}")
            if self._tree.v2 and path and not owner:
                self._cgroups[path].left_behind = self._left_behind(path)

    def _watch(self, path: str) -> None:
        cgroup, folder = self._cgroups[path], self._top + path
        try:
            cgroup.folder_watch = self._inotify.add_watch(folder, flags.CREATE | flags.DELETE | flags.ONLYDIR)
            self._paths[cgroup.folder_watch] = path
            if cgroup.workload and self._tree.v2:
                self._watch_file(path, _EVENTS_FILE)
            elif cgroup.workload:
                self._register(path, cgroup.workload)
        except OSError as error:
            if os.path.exists(f"{folder}/memory.stat"):  # else it has gone, or has no memory controller
                self._failures[path] = self._unwatched(str(error.strerror))
        self._check(path)

    def _watch_file(self, path: str, name: str) -> None:
        """In place of the one before."""
        cgroup, watch = self._cgroups[path], self._inotify.add_watch(f"{self._top}{path}/{name}", flags.MODIFY)
        if watch != cgroup.events_watch:
            self._unwatch(cgroup.events_watch)
        cgroup.events_watch, self._paths[watch] = watch, path

    def _register(self, path: str, workload: CgroupOwner) -> None:
        if workload not in self._eventfds:
            if len(self._eventfds) >= _MAX_EVENTFDS:
                raise OSError(0, f"there are over {_MAX_EVENTFDS} workloads")
            self._eventfds[workload] = os.eventfd(0)
            self._poll.register(self._eventfds[workload], select.POLLIN)
        with open(f"{self._top}{path}/memory.oom_control") as control:
            Path(f"{self._top}{path}/cgroup.event_control").write_text(f"{self._eventfds[workload]} {control.fileno()}")

    def _remove(self, top: str) -> None:
        """The kernel would keep the watches of a cgroup that has gone."""
        for path in [path for path in self._cgroups if path == top or path.startswith(f"{top}/")]:
            cgroup = self._cgroups.pop(path)
            self._failures.pop(path, None)
            self._polled.pop(path, None)
            self._removed.pop(path, None)
            self._unwatch(cgroup.folder_watch)
            self._unwatch(cgroup.events_watch)
            if cgroup.workload and cgroup.workload.root == path and cgroup.workload in self._eventfds:
                self._poll.unregister(self._eventfds[cgroup.workload])
                os.close(self._eventfds.pop(cgroup.workload))

    def _unwatch(self, watch: int | None) -> None:
        if watch is not None and self._paths.pop(watch, None) is not None:
            with suppress(OSError):
                self._inotify.rm_watch(watch)

    def _unwatched(self, why: str) -> Failure:
        return Failure(Cause.KILLS_UNWATCHED, self._top, why)
