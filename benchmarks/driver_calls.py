"""Counts the driver calls of the daemon and of `rigvitals run`. Each takes a lock that the job needs too."""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from tests.support import driver as stand_in
from tests.support.programs import RIGVITALS, Daemon

JOB = {"compute.0": "1 1000", "busy.0": "1 80"}
SHARED = JOB | {"compute.1": "2 1000"}
MIG = {"mig": 1, "utilization": None}
for slot in range(7):
    MIG |= stand_in.mig_device(slot, 7 + slot, "1g.10gb", 9984, 100)
SCENARIOS = {  # the number of GPUs, and what each has besides an H100's readings
    "eight H100s, idle": (8, {"utilization": 0}),
    "eight H100s, each with a job": (8, JOB),
    "eight H100s, each shared by two jobs": (8, SHARED),
    "eight cards with a fan and no GPM, each with a job": (8, JOB | {"gpm": 0, "fan": 40}),
    "one H100, with a job": (1, JOB),
    "two H100s, each in seven MIG instances": (2, MIG),
}


def start(stack, library, count, changes, command):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    driver = stand_in.Driver(library, folder).install(*(stand_in.hopper(n, **changes) for n in range(count)))
    if command == "serve":
        stack.enter_context(Daemon(folder / "log", environment=driver.environment))
    else:
        own = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(count)))}
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        stack.enter_context(
            subprocess.Popen([*RIGVITALS, "run", "cat"], env=os.environ | driver.environment | own, **pipes)
        )
    return driver


def count_calls(library, command, seconds):
    """By scenario, the calls for each GPU and second, and those of them that list processes."""
    with ExitStack() as stack:
        drivers = {name: start(stack, library, *scenario, command) for name, scenario in SCENARIOS.items()}
        time.sleep(12)  # past the first round, which tries everything
        began = time.time()
        for driver in drivers.values():
            driver.start_trace()
        time.sleep(seconds + 1)
        names = {
            n: [f for _, at, _, f in d.calls() if began + 1 <= at < began + 1 + seconds] for n, d in drivers.items()
        }
    return {
        name: [n / SCENARIOS[name][0] / seconds for n in (len(calls), sum("Process" in call for call in calls))]
        for name, calls in names.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="a multiple of 60, to take in every cadence")
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):  # a daemon prints its log as it ends
        library = stand_in.build(Path(folder))
        served, recorded = (count_calls(library, command, seconds) for command in ("serve", "run"))
    print("| calls for each GPU | the daemon, in 5 s | `run`, in 1 s | of which list processes |\n|---|--:|--:|--:|")
    for name in SCENARIOS:
        print(f"| {name} | {5 * served[name][0]:.1f} | {recorded[name][0]:.1f} | {recorded[name][1]:.1f} |")


if __name__ == "__main__":
    main()
