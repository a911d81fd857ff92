"""Programs that only ask for work, which then runs outside their process tree."""

_IN_SLURM = "srun rigvitals run --out '{job}-{host}-{rank}.jsonl' -- PROGRAM"
_IN_SCRIPT = "Start the recorder in the job's script: exec rigvitals run --out run.jsonl -- PROGRAM"
_IN_CONTAINER = "Start the recorder inside the container: rigvitals run -- PROGRAM"

# What to do instead, by the program's name.
CLIENTS = {
    "srun": f"Put the recorder after srun and its options: {_IN_SLURM}",
    "salloc": f"Start the recorder inside the allocation: {_IN_SLURM}",
    "sbatch": f"Start the recorder in the batch script: {_IN_SLURM}",
    "qsub": _IN_SCRIPT,
    "bsub": _IN_SCRIPT,
    "docker": _IN_CONTAINER,
    "kubectl": _IN_CONTAINER,
    "ssh": "Start the recorder on the other machine: ssh HOST rigvitals run -- PROGRAM",
}


def only_the_client(name: str) -> str:
    return f"{name} starts its work elsewhere: only the client is measured, not that work"
