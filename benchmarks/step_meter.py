"""What the step meter costs, and how near it comes to a known load. Prints the tables of docs/training.md.

Run `python -m benchmarks.step_meter`. The card is the tests' stand-in driver, so a C compiler is needed.
"""

import argparse
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import rigvitals
from tests.support import driver as stand_in

WINDOW_S = 2.0
STEP_WATTS, PAUSE_WATTS = 300, 100


class Load(NamedTuple):
    step_ms: int
    pause_ms: int
    counter_ms: int | None  # None for a card that has no counter
    reports_power: bool = True


LOADS = [
    Load(1, 0, 100),
    Load(7, 0, 20),
    Load(7, 0, 100),
    Load(7, 0, 100, reports_power=False),
    Load(250, 0, 100),
    Load(7, 0, None),
    Load(250, 120, 100),
    Load(30, 13, 100),
    Load(30, 13, None),
    Load(250, 120, 100, reports_power=False),
    Load(30, 13, 100, reports_power=False),
]


def cost_us(action: Callable[[], object], count: int, clock: Callable[[], float]) -> float:
    """The median of nine batches."""

    def batch() -> float:
        began = clock()
        for _ in range(count):
            action()
        return (clock() - began) / count * 1e6

    return statistics.median(batch() for _ in range(9))


def print_costs(folder: Path) -> None:
    def empty_step(meter: rigvitals.StepMeter) -> Callable[[], None]:
        def step() -> None:
            with meter.step():
                pass

        return step

    rows = {
        "an unmeasured step": (empty_step(rigvitals.StepMeter(10**9)), 20_000),
        "an unmeasured step, published": (empty_step(rigvitals.StepMeter(10**9, textfile_dir=folder)), 20_000),
        "a measured step, without CUDA or RAPL": (empty_step(rigvitals.StepMeter(0, 10**9)), 2_000),
        "`snapshot()`, one GPU": (rigvitals.snapshot, 30),
    }
    print("| what | CPU time, µs | elapsed, µs |\n|---|---:|---:|")
    for name, (action, count) in rows.items():
        cpu_us, elapsed_us = (cost_us(action, count, clock) for clock in (time.thread_time, time.perf_counter))
        print(f"| {name} | {cpu_us:,.1f} | {elapsed_us:,.1f} |")


def measure(driver: stand_in.Driver, load: Load) -> tuple[float, float]:
    """The error and the reported uncertainty, as shares of the truth. The steps keep time with the card's bursts."""
    step_s, cycle_s = load.step_ms / 1000, (load.step_ms + load.pause_ms) / 1000
    origin = time.time() + 0.3
    card = {"energy_mj": 5_000_000 if load.counter_ms else None, "energy_step_us": (load.counter_ms or 0) * 1000}
    card |= {"power_mw": 1000 * (PAUSE_WATTS if load.pause_ms else STEP_WATTS), "burst_power_mw": 1000 * STEP_WATTS}
    card |= {"burst_at_us": int(origin * 1e6), "burst_us": int(step_s * 1e6), "burst_every_us": int(cycle_s * 1e6)}
    driver.set({"fault.nvmlDeviceGetPowerUsage": None if load.reports_power else 3}).install(stand_in.hopper(**card))
    steps = round(WINDOW_S / step_s)
    meter = rigvitals.StepMeter(0, steps)
    joules = 0.0

    def in_bursts_s(until: float) -> float:
        cycles, rest = divmod(max(0, until - origin), cycle_s)
        return cycles * step_s + min(rest, step_s)

    for number in range(steps):
        if load.pause_ms or not number:
            time.sleep(max(0, origin + number * cycle_s - time.time()))
        with meter.step():
            began = time.time()
            time.sleep(max(0, origin + number * cycle_s + step_s - began))
            ended = time.time()
        bursting_s = in_bursts_s(ended) - in_bursts_s(began)
        joules += STEP_WATTS * bursting_s + PAUSE_WATTS * (ended - began - bursting_s)
    return abs(meter.total_energy / joules - 1), meter.energy_uncertainty / joules


def in_a_child(action: Callable[[], object]) -> None:
    """The worker remembers what a card does not support, so each card needs a process of its own."""
    if (pid := os.fork()) == 0:
        try:
            action()
        finally:
            os._exit(0)
    os.waitpid(pid, 0)


def print_errors(driver: stand_in.Driver, repeats: int) -> None:
    def row(load: Load) -> None:
        errors, uncertainties = zip(*(measure(driver, load) for _ in range(repeats)), strict=True)
        counter = f"every {load.counter_ms} ms" if load.counter_ms else "none"
        cells = [f"{load.step_ms} ms", f"{load.pause_ms} ms", counter, "yes" if load.reports_power else "no"]
        cells += [f"{100 * max(errors):.2f} %", f"{100 * statistics.median(uncertainties):.0f} %"]
        print(f"| {' | '.join(cells)} |", flush=True)

    print(f"| step | pause | counter | power readings | worst error of {repeats} | reported uncertainty |")
    print("|---:|---:|---|---|---:|---:|", flush=True)
    for load in LOADS:
        in_a_child(lambda load=load: row(load))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="windows for each load; 0 measures only the costs")
    repeats = parser.parse_args().repeats
    warnings.simplefilter("ignore", RuntimeWarning)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        driver = stand_in.Driver(stand_in.build(folder), folder)
        os.environ.update(driver.environment)
        if repeats:
            print_errors(driver, repeats)
            print()
        driver.set({"fault.nvmlDeviceGetPowerUsage": None}).install(stand_in.hopper())
        print_costs(folder)


if __name__ == "__main__":
    main()
