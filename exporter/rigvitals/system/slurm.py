"""What Slurm says of its jobs: in the records that our Prolog writes, and through squeue."""

import subprocess
from collections.abc import Collection
from typing import NamedTuple

from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.system.files import is_whole

_MAX_NAME_CHARS = 128
_SQUEUE_FORMAT = "%A\t%u\t%a\t%P\t%F\t%K"


class SlurmJob(NamedTuple):
    user: str = ""
    account: str = ""
    partition: str = ""
    array_id: str = ""  # as squeue shows a task of an array: `4_7`
    gpus: tuple[GpuId, ...] = ()
    mig_uuids: tuple[str, ...] = ()


class Record(NamedTuple):
    """What the Prolog knew of one job."""

    job: SlurmJob
    node: str
    gpu_indexes: tuple[int, ...]  # positions in Slurm's own list of the node's GPUs
    gpu_uuids: tuple[str, ...]  # of those that Slurm knows by one
    gres_conf: str


def parse_record(text: str) -> Record | None:
    """Return None for a record that lacks its last line, as on a full disk. Keys of later releases are passed over."""
    *lines, last = text.removesuffix("\n").split("\n")
    if last != "end":
        return None
    pairs = [line.partition("=")[::2] for line in lines]
    values = dict(pairs)
    user, account, partition = (_name(values.get(key, "")) for key in ("user", "account", "partition"))
    return Record(
        job=SlurmJob(user, account, partition),
        node=values.get("node", ""),
        gpu_indexes=tuple(int(word) for word in values.get("gpus", "").split(",") if is_whole(word)),
        gpu_uuids=tuple(word for word in values.get("devices", "").split(",") if word.startswith(("GPU-", "MIG-"))),
        gres_conf="\n".join(value for key, value in pairs if key == "gres"),
    )


def call_squeue(job_ids: Collection[str], timeout_s: float) -> str:
    """Raise OSError, with squeue's own words, if it gives no answer."""
    command = ["squeue", "--noheader", "--all", "--states=all", f"--format={_SQUEUE_FORMAT}"]
    command.append("--jobs=" + ",".join(sorted(job_ids)))
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s, check=False)
    except subprocess.TimeoutExpired:
        raise OSError(f"no answer within {timeout_s:g} s") from None
    complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if done.returncode and "Invalid job id" not in complaint:  # its answer for a single job that it does not show us
        raise OSError(complaint or f"exit status {done.returncode}")
    return done.stdout.decode(errors="replace")


def parse_squeue(text: str) -> dict[str, SlurmJob]:
    jobs = {}
    for fields in (line.split("\t") for line in text.split("\n")):
        if len(fields) == 6:
            id, user, account, partition, array, task = fields
            array_id = f"{array}_{task}" if is_whole(array) and is_whole(task) else ""
            jobs[id] = SlurmJob(_name(user), _name(account), _name(partition), array_id)
    return jobs


def _name(text: str) -> str:
    return "" if text == "(null)" else "".join(c if c.isprintable() else "\ufffd" for c in text[:_MAX_NAME_CHARS])
