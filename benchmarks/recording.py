"""What `rigvitals run` takes from a CPU-bound job, and what `rigvitals report` needs for a day's recording."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

from benchmarks.cost import rig
from tests.support.programs import RIGVITALS

# Its CPU time is what the work would take alone, so the rest of its wall time was lost to others.
JOB = """
import sys, time
began, used = time.perf_counter(), time.process_time()
while time.process_time() - used < float(sys.argv[1]):
    sum(range(100_000))
print((time.perf_counter() - began) / (time.process_time() - used))
"""


def lost_share(prefix, seconds, environment, cpus):
    command = [*prefix, sys.executable, "-c", JOB, str(seconds)]
    result = subprocess.run(
        command, env=environment, capture_output=True, check=True, preexec_fn=lambda: os.sched_setaffinity(0, cpus)
    )
    return float(result.stdout)


def slowdown(driver, seconds):
    environment = os.environ | driver.environment | {"CUDA_VISIBLE_DEVICES": "0"}
    every_cpu = os.sched_getaffinity(0)
    for words, cpus in {"a core to spare": every_cpu, "no core to spare": {min(every_cpu)}}.items():
        run = [*RIGVITALS, "run", "--out", driver.path.with_name("run.jsonl"), "--force", "--"]
        ratios = [
            lost_share(run, seconds, environment, cpus) / lost_share([], seconds, environment, cpus) for _ in range(5)
        ]
        print(f"slowdown under `run`, one GPU of eight, {words}: {100 * (statistics.median(ratios) - 1):.2f} %")


def report(recording, seconds):
    """Repeats the rows of the last sample at 10 Hz."""
    header, *rows = map(json.loads, recording.read_text().splitlines())
    last = {row["type"]: row for row in rows[:-5] if row["type"] in ("gpu", "sample")}.values()
    longer = recording.with_name("long.jsonl")
    with longer.open("w") as file:
        print(json.dumps(header), file=file)
        for tick in range(10 * seconds):
            file.writelines(json.dumps(row | {"elapsed_seconds": tick / 10}) + "\n" for row in last)
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen([*RIGVITALS, "report", longer], **quiet).pid, 0)
    assert status == 0
    size, took = longer.stat().st_size / 1e6, time.perf_counter() - began
    print(f"report on {seconds} s ({size:.1f} MB): {took:.1f} s, peak RSS {usage.ru_maxrss / 1024:.1f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=6, help="of each job")
    parser.add_argument("--hours", type=float, default=24, help="of the long recording")
    options = parser.parse_args()
    with rig() as driver:
        slowdown(driver, options.seconds)
        for seconds in (60, round(3600 * options.hours)):
            report(driver.path.with_name("run.jsonl"), seconds)


if __name__ == "__main__":
    main()
