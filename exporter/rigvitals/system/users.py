"""Whose a Slurm job or a process is, with no rights over it."""

import os
import pwd
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from rigvitals.metrics.catalog.workloads import WorkloadInfo
from rigvitals.system.cgroup_paths import SLURM, parse_job_uid, parse_unit
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Workload
from rigvitals.system.files import read_line

_REAL_UID = re.compile(r"^Uid:\s+([0-9]{1,10})\b", re.MULTILINE)


class Users:
    def __init__(self, proc: Path, rootfs: Path) -> None:
        self._proc = proc
        self._rootfs = rootfs
        self._known: dict[tuple[str, str], WorkloadInfo] = {}  # a name may come from a directory server
        self._of_processes: dict[tuple[int, float], str] = {}

    def of_processes(self, started_s: Mapping[int, float]) -> list[str]:
        """Return the user of each pid, whose start tells it from an earlier process with that number."""
        known = self._of_processes
        self._of_processes = {key: known.get(key) or self._name(self._uid(key[0])) for key in started_s.items()}
        return list(self._of_processes.values())

    def describe(self, tree: Tree, workloads: Iterable[Workload]) -> None:
        known, self._known = self._known, {}
        for workload in workloads:
            if workload.process or workload.kind == SLURM:
                workload.info = known.get(workload.key) or self._find(tree, workload)
                self._known |= {workload.key: workload.info} if workload.info.user else {}

    def _find(self, tree: Tree, workload: Workload) -> WorkloadInfo:
        if workload.process:
            pid = workload.process[0]
            return WorkloadInfo(
                self._name(self._uid(pid)), unit=parse_unit(read_line(f"{self._proc}/{pid}/cgroup") or "")
            )
        if not workload.root:
            return WorkloadInfo()
        uid = parse_job_uid(workload.root)
        # Slurm's own processes are root's in every job, so root is no evidence.
        return WorkloadInfo(
            self._name(next(filter(None, self._uids(tree, workload.root)), None) if uid is None else uid)
        )

    def _uids(self, tree: Tree, root: str) -> Iterator[int | None]:
        for path in tree.below(root):  # a task's folder is its user's, and outlasts the task
            with suppress(OSError):
                yield os.stat(tree.folder("memory", path)).st_uid if "/task_" in path else None
        yield from map(self._uid, tree.pids(root))

    def _uid(self, pid: int) -> int | None:
        return int(found[1]) if (found := _REAL_UID.search(read_line(f"{self._proc}/{pid}/status") or "")) else None

    def _name(self, uid: int | None) -> str:
        if uid is None:
            return ""
        if self._rootfs == Path("/"):
            with suppress(KeyError, OverflowError):
                return pwd.getpwuid(uid).pw_name
        elif found := re.search(rf"(?m)^([^:\n]+):[^:\n]*:{uid}:", read_line(self._rootfs / "etc/passwd") or ""):
            return found[1]
        return str(uid)
