"""What `rigvitals run` takes from a CPU-bound job, and what `rigvitals report` needs for a day's recording."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

from benchmarks.cost import rig
from rigvitals.recording.rows import Writer
from rigvitals.recording.thinning import Thinner
from rigvitals.system.pids import read_amounts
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
    run = [*RIGVITALS, "run", "--out", driver.path.with_name("run.jsonl"), "--force", "--"]
    every_cpu = os.sched_getaffinity(0)

    def percent(environment, cpus):
        pairs = [
            [lost_share(prefix, seconds, os.environ | environment, cpus) for prefix in (run, [])] for _ in range(5)
        ]
        return f"{100 * (statistics.median(recorded / alone for recorded, alone in pairs) - 1):.2f} %"

    print("| slowdown under `run` | a core to spare | no core to spare |\n|---|--:|--:|")
    for words, environment in {
        "no driver": {},
        "all eight GPUs": driver.environment | {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"},
        "one GPU of eight": driver.environment | {"CUDA_VISIBLE_DEVICES": "0"},
    }.items():
        print(f"| {words} | {percent(environment, every_cpu)} | {percent(environment, {min(every_cpu)})} |", flush=True)


def report(recording, seconds):
    """Repeats the rows of the last sample at 10 Hz, for eight GPUs, and thins them as the recorder does."""
    header, *rows = map(json.loads, recording.read_text().splitlines())
    last = {row["type"]: row for row in rows[:-5]}
    each = [
        *(last["gpu"] | {"gpu": index, "uuid": f"{last['gpu']['uuid']}{index}"} for index in range(8)),
        last["sample"],
    ]
    longer = recording.with_name("long.jsonl")
    writer, thinner = Writer(str(longer), True, sys.exit), Thinner()
    writer.write([header])
    for tick in range(10 * seconds):
        writer.write(thinner.take([row | {"elapsed_seconds": tick / 10} for row in each], writer.written_bytes))
    writer.close()
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process, peak_bytes = subprocess.Popen([*RIGVITALS, "report", longer], **quiet), 0
    while process.poll() is None:  # not ru_maxrss, which starts from this program's size
        time.sleep(0.005)
        peak_bytes = read_amounts("/proc", process.pid, "status", "VmHWM").get("VmHWM", peak_bytes)
    assert process.returncode == 0
    size, took = longer.stat().st_size / 1e6, time.perf_counter() - began
    print(f"report on {seconds} s ({size:.1f} MB): {took:.1f} s, peak RSS {peak_bytes / 2**20:.1f} MiB")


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
