"""What a launcher, such as srun, torchrun or mpirun, tells a process of its job and its rank."""

from collections.abc import Mapping

from rigvitals.metrics.encoding import as_utf8
from rigvitals.system.files import is_whole, read_line

# The innermost launcher's first: under `srun torchrun`, the ranks of a node all have one SLURM_PROCID.
_RANKS = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")


def read_environment(pid: int) -> dict[str, str]:
    """Return the variables that it was started with, or none if they are not ours to see."""
    return dict(pair.split("=", 1) for pair in (read_line(f"/proc/{pid}/environ") or "").split("\0") if "=" in pair)


def rank_of(environment: Mapping[str, str]) -> tuple[str, int] | None:
    """Return the variable that gives the rank, and its value."""
    return next(((name, int(environment[name])) for name in _RANKS if is_whole(environment.get(name, ""))), None)


def header_facts(environment: Mapping[str, str]) -> dict[str, object]:
    run = environment.get("TORCHELASTIC_RUN_ID", "")
    job = environment.get("SLURM_JOB_ID") or ("" if run == "none" else run)  # torchrun's default names no run
    rank = rank_of(environment)
    return {"job": as_utf8(job[:200]) or None, "rank": rank and rank[1]}
