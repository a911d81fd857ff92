"""What `rigvitals run --where` takes from a job, beside `rigvitals run` alone, and what a window of tracing takes."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from importlib.util import find_spec

from tests.support.programs import RIGVITALS

# A CPU's speed varies by more than is measured here, so steps are not counted. The job's thread loses the time in which
# it does not run, and in a window it loses what its steps take longer than those just before.
JOB = """
import json, statistics, sys, time, tracemalloc
case, seconds = sys.argv[1], float(sys.argv[2])
kept = []

def allocate():
    return [{"id": number, "name": str(number)} for number in range(2000)]

if case == "torch":
    import torch
    torch.set_num_threads(1)
    model, batch = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(4))), torch.ones(64, 256)
    def allocate():
        model(batch).sum().backward()
elif case == "busy":
    def allocate():
        sum(range(100_000))

# The MiB that the job holds at each second.
held = {
    "warm-up": lambda s: 20 * min(s, 3), "sawtooth": lambda s: 20 * (s % 3), "long warm-up": lambda s: 5 * min(s, 8),
    "leak": lambda s: 5 * s, "torch": lambda s: 5 * s,
}.get(case, lambda s: 0)
plain, traced, windows, was_traced = [], [], 0, False
began, used, all_used = time.perf_counter(), time.thread_time(), time.process_time()
while (age := time.perf_counter() - began) < seconds:
    del kept[int(held(age)):]
    kept.extend(b"x" * 2**20 for _ in range(int(held(age)) - len(kept)))
    before = time.thread_time()
    allocate()
    is_traced = tracemalloc.get_traced_memory()[1] > 0
    (traced if is_traced else plain).append(time.thread_time() - before)
    windows, was_traced = windows + (is_traced and not was_traced), is_traced
lost = sum(traced) - len(traced) * statistics.mean(plain)
print(json.dumps({
    "stretch": (time.perf_counter() - began) / (time.thread_time() - used - lost), "windows": windows, "lost_s": lost,
    "agent": (time.process_time() - all_used - time.thread_time() + used) / seconds,
    "slowdown": statistics.mean(traced) / statistics.mean(plain) if traced else None,
}))
"""
HEALTHY = {
    "busy": "a busy loop",
    "warm-up": "allocating Python, with a warm-up of 3 s",
    "sawtooth": "allocating Python, with a sawtooth of 3 s",
}
GROWING = {
    "long warm-up": "allocating Python, with a warm-up of 8 s",
    "leak": "allocating Python, leaking",
    "torch": "small PyTorch steps, leaking",
}


def measure(case, seconds, flags, cpus):
    command = [*RIGVITALS, "run", *flags, "--", sys.executable, "-c", JOB, case, str(seconds)]
    result = subprocess.run(command, capture_output=True, check=True, preexec_fn=lambda: os.sched_setaffinity(0, cpus))
    return json.loads(result.stdout)


def healthy_jobs(seconds, pairs):
    every_cpu = os.sched_getaffinity(0)
    print(
        "| time lost to `--where` | a core to spare | no core to spare | agent's CPU | windows |\n|---|--:|--:|--:|--:|"
    )
    for case, words in HEALTHY.items():
        cells, windows = [], 0
        for cpus in (every_cpu, {min(every_cpu)}):
            runs = [[measure(case, seconds, flags, cpus) for flags in (["--where"], [])] for _ in range(pairs)]
            ratio = statistics.median(located["stretch"] / plain["stretch"] for located, plain in runs)
            cells.append(f"{100 * (ratio - 1):.2f} %")
            windows += sum(located["windows"] for located, _ in runs)
        cells.append(f"{100 * statistics.median(located['agent'] for located, _ in runs):.2f} %")
        print(f"| {words} | {' | '.join(cells)} | {windows} |", flush=True)


def growing_jobs(seconds):
    print(f"\n| in {seconds:g} s | windows | a traced step takes | time lost |\n|---|--:|--:|--:|")
    for case, words in GROWING.items():
        if case != "torch" or find_spec("torch"):
            found = measure(case, seconds, ["--where"], os.sched_getaffinity(0))
            slowdown = f"{found['slowdown']:.1f} times as long" if found["slowdown"] else "-"
            print(f"| {words} | {found['windows']} | {slowdown} | {found['lost_s']:.1f} s |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="of each healthy job; the others get 1.5 times that")
    parser.add_argument("--pairs", type=int, default=1, help="of runs with and without --where, for each figure")
    options = parser.parse_args()
    healthy_jobs(options.seconds, options.pairs)
    growing_jobs(1.5 * options.seconds)


if __name__ == "__main__":
    main()
