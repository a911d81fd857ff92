"""What a cgroup's path says of its owner."""

import re
from functools import lru_cache
from typing import NamedTuple

POD, CONTAINER, SLURM, PROCESS = "pod", "container", "slurm", "process"

# Not anchored at the root: nested clusters and private cgroup namespaces put other things in front.
_UID = r"[0-9a-f]{8}[-_][0-9a-f]{4}[-_][0-9a-f]{4}[-_][0-9a-f]{4}[-_][0-9a-f]{12}|[0-9a-f]{32}"
_POD = re.compile(rf"[/-]pod({_UID})(?:\.slice)?(?=$|[/:])")
_IN_POD = re.compile(r"(?:/(?:cri-containerd-|crio-|docker-)?|:[\w-]+:)([0-9a-f]{64})(?:\.scope)?(?=$|/)")
# Podman names it `libpod-payload-` under a systemd service. runc takes systemd's `slice:runtime:id` for a folder's name
# where its own driver is cgroupfs.
_RUNTIMES = "cri-containerd|crio|docker|libpod|libpod-payload|nerdctl"
_CONTAINER = re.compile(rf"(?:/(?:(?:{_RUNTIMES})-)?|:(?:{_RUNTIMES}):)([0-9a-f]{{64}})(?:\.scope)?(?=$|/)")
_JOB = re.compile(
    r"/(?:slurm(?:_[^/]+)?/uid_\d+|(?:[^/]+_)?slurmstepd\.scope)/(?:job_(\d+)|(s[0-9A-HJKMNP-TV-Z]{13}))(?=$|/)"
)
_JOB_USER = re.compile(r"/uid_(\d{1,10})/job_\d+$")
_UNIT = re.compile(r"^\d+:(?:name=systemd)?:.*/([^/]+\.(?:service|scope))(?:/.*)?$", re.MULTILINE)


class CgroupOwner(NamedTuple):
    kind: str
    uid: str  # a pod's UID, a container's id, a job's id or SLUID
    root: str  # the workload's own cgroup
    container_id: str = ""  # within a pod


@lru_cache(1024)
def parse_cgroup_path(path: str) -> CgroupOwner | None:
    """A pod or a job owns all below it. Otherwise the innermost container does."""
    pod, job = _POD.search(path), _JOB.search(path)
    if job and not (pod and pod.start() < job.start()):
        return CgroupOwner(SLURM, job[1] or job[2], path[: job.end()])
    if pod:
        container = _IN_POD.match(path, pod.end())
        return CgroupOwner(POD, pod[1].replace("_", "-"), path[: pod.end()], container[1] if container else "")
    containers = list(_CONTAINER.finditer(path))
    return CgroupOwner(CONTAINER, containers[-1][1], path[: containers[-1].end()]) if containers else None


@lru_cache(128)
def parse_membership(text: str) -> str | None:
    """The path in `/proc/<pid>/cgroup`: of the memory controller where that is on v1, else the v2 one."""
    paths: dict[str, str] = {}
    for line in text.split("\n"):
        if len(fields := line.split(":", 2)) == 3:
            paths |= dict.fromkeys(fields[1].split(","), fields[2].removesuffix(" (deleted)"))
    return paths.get("memory", paths.get(""))


def parse_unit(text: str) -> str:
    """Return the innermost systemd service or scope in `/proc/<pid>/cgroup`, if any."""
    return found[1] if (found := _UNIT.search(text)) else ""


def parse_job_uid(root: str) -> int | None:
    """Only on v1 does a job's path have its user."""
    return int(found[1]) if (found := _JOB_USER.search(root)) else None
