"""Short runs that the real recorder records on the stand-in driver, and copies of them with other headers."""

import functools
import json
import os
import subprocess
import sys

from tests.support.driver import Driver, hopper
from tests.support.needs import ROOT

# The job tells the stand-in driver that it is on every GPU, and stays in each phase until the GPUs were read in it.
_JOB = """
import json, os, sys, time, rigvitals
from tests.support.scrapes import eventually
path, phases, gpus = sys.argv[1], json.loads(sys.argv[2]), int(sys.argv[3])
with open(os.environ["RIGVITALS_SCENARIO"], "a") as scenario:
    scenario.writelines(f"{gpu}.compute.0={os.getpid()} 1\\n" for gpu in range(gpus))
def readings():
    return sum(row["type"] == "gpu" for row in rigvitals.read_recording(path))
with rigvitals.Recorder(path, hz=float(sys.argv[4])) as recorder:
    for name, (seconds, mebibytes) in phases.items():
        recorder.mark(name)
        data, wanted = b"x" * (mebibytes << 20), readings() + 2 * gpus
        time.sleep(seconds)
        eventually(lambda: readings() >= wanted)
"""


def start_recording(path, library, gpus, phases, hz=10):
    """Start a job with a driver of its own. `phases` gives each one's seconds and MiB."""
    (folder := path.with_suffix(".driver")).mkdir()
    driver = Driver(library, folder).install(*gpus)
    environment = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    command = [sys.executable, "-c", _JOB, path, json.dumps(phases), len(gpus), hz]
    return subprocess.Popen(list(map(str, command)), cwd=ROOT, env=environment | driver.environment)


@functools.cache
def before_and_after(library):
    """Record two runs once: one on two GPUs of 200 W, and a lighter one on two of 300 W, sampled less often."""
    paths = library / "before.jsonl", library / "after.jsonl"
    slow = [hopper(index, power_mw=200_000, utilization=30) for index in range(2)]
    jobs = [
        start_recording(paths[0], library, slow, {"load": [0.3, 100], "train": [2.5, 1], "save": [0.2, 1]}),
        start_recording(paths[1], library, [hopper(0), hopper(1)], {"load": [0, 1], "jit": [0, 1], "train": [1, 1]}, 3),
    ]
    assert [job.wait(100) for job in jobs] == [0, 0]
    # On a busy machine the driver can start late, which is not what these runs are to show.
    return [rewritten(path, path, gpu={"unmeasured_seconds": None}) for path in paths]


def rewritten(source, path, later_s=0, **changes):
    """Copy a recording, `later_s` later, with these changes to the rows of each type. None leaves a type out."""
    rows = [json.loads(line) for line in source.read_text().splitlines()]
    rows[0]["timestamp"] += later_s
    kept = [row | changes.get(row["type"], {}) for row in rows if changes.get(row["type"], {}) is not None]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in kept))
    return path
