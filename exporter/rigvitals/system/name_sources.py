"""Names for pods, containers and jobs, with no rights on any API."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from rigvitals.system.cgroups import Tree
from rigvitals.system.files import raise_if_ours, read_line

# No Kubernetes name holds an underscore.
_POD_FOLDER = re.compile(r"([^_]+)_([^_]+)_([0-9a-f-]{32,36})")
_CONTAINER_LINK = re.compile(r"([^_]+)_([^_]+)_([^_]+)-([0-9a-f]{64})\.log")
_STEP_TITLE = re.compile(r"slurmstepd: \[(\d+)\.")


class ContainerName(NamedTuple):
    namespace: str
    pod: str
    container: str

    @property
    def of_pod(self) -> tuple[str, str]:
        return self.namespace, self.pod


class PodNames:
    """From the kubelet's log folders, which need only be listed."""

    def __init__(self, pod_logs: Path) -> None:
        self.pods = {found[3]: (found[1], found[2]) for found in _matches(pod_logs, _POD_FOLDER)}
        self.containers = {
            found[4]: ContainerName(found[2], found[1], found[3])
            for found in _matches(pod_logs.parent / "containers", _CONTAINER_LINK)
        }


def _matches(folder: Path, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    try:
        return list(filter(None, map(pattern.fullmatch, os.listdir(folder))))
    except OSError as error:
        raise_if_ours(error)
        return []


def slurm_job_id(tree: Tree, proc: Path, path: str) -> str | None:
    """A SLUID does not encode the job's id, but the title of each step's slurmstepd gives it."""
    for place in tree.below(path):
        for pid in tree.pids(place) if place.endswith("/slurm") else ():
            if title := _STEP_TITLE.match(read_line(f"{proc}/{pid}/cmdline") or ""):
                return title[1]
    return None
