"""The usage of each container of a workload. A pod's sandbox, which only holds its namespaces, is none of them."""

from pathlib import Path

from rigvitals.system.cgroup_paths import SLURM
from rigvitals.system.cgroups import Tree
from rigvitals.system.discovery import Workload
from rigvitals.system.files import read_line
from rigvitals.system.usage import UsageReader
from rigvitals.system.workloads import Usage

_SANDBOX_BYTES = 8 << 20
_SANDBOX_PROGRAMS = ("pause", "pod", "runc:[")  # the last is the runtime, before any container's own program runs


def read_containers(tree: Tree, proc: Path, reader: UsageReader, workload: Workload) -> dict[str, Usage]:
    found: dict[str, Usage] = {}
    has_sandbox = False
    for container_id, path in workload.containers.items():
        if not path:
            continue
        if container_id not in workload.container_names and _is_sandbox(tree, proc, reader, workload, path):
            has_sandbox |= bool(reader.working_set_bytes(path))  # CRI-O leaves it empty
        elif usage := reader.of_cgroup(path):
            found.setdefault(workload.container_name(container_id), usage)
    read = reader.of_job if workload.kind == SLURM else reader.of_cgroup
    if workload.root and not (found or has_sandbox) and (usage := read(workload.root)):
        found[""] = usage
    return found


def _is_sandbox(tree: Tree, proc: Path, reader: UsageReader, pod: Workload, path: str) -> bool:
    is_small = (reader.working_set_bytes(path) or 0) <= _SANDBOX_BYTES
    if is_small and pod.has_log_links:
        return True
    if programs := [name for pid in tree.pids(path)[:3] if (name := read_line(f"{proc}/{pid}/comm"))]:
        return all(name in _SANDBOX_PROGRAMS or name.startswith(_SANDBOX_PROGRAMS[-1]) for name in programs)
    # From another PID namespace all that shows is that the sandbox was made first.
    return is_small and path == min(filter(None, pod.containers.values()), key=lambda path: tree.inode(path) or 0)
