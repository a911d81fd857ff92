"""The rules on drawn curves, which reach lengths and numbers that tests/jobs cannot wait for."""

import math
import random
from collections import Counter

import pytest

from rigvitals.recording.memory import MemorySummary
from rigvitals.recording.memory_advice import memory_advice
from rigvitals.recording.summary import Summary

MIB = 2**20


def tooth(t, period):
    return t / period % 1


# MiB above the base at a share `t` of the run, by pattern. `r` is a number from 0 to 1 that is drawn for each run.
CURVES = {
    "leak": {
        "straight": lambda t, r: (20 + 500 * r) * t,
        "after a warm-up": lambda t, r: 400 * min(1, t / (0.1 + 0.3 * r)) + 60 * t,
        "that begins late": lambda t, r: 200 * max(0, t - 0.5 * r),
        "that speeds up": lambda t, r: (100 + 100 * r) * t * t,
        "in stairs": lambda t, r: 30 * math.floor(t * (6 + 10 * r)),
        "under a sawtooth": lambda t, r: 80 * t + 150 * tooth(t, 0.05 + 0.15 * r),
        "beside a temporary": lambda t, r: 30 * t + 300 * (tooth(t, 0.017 + 0.02 * r) < 0.3),
        "beside batches of any size": lambda t, r: 150 * t + random.Random(f"{r} {int(t * 70)}").uniform(0, 40),
        "beside a temporary that is seldom gone": lambda t, r: 30 * t + 300 * min(1, 8 * random.Random(t + r).random()),
        "with checkpoints": lambda t, r: 100 * t + 200 * (tooth(t, 0.15 + 0.2 * r) > 0.9),
        "with a checkpoint": lambda t, r: 100 * t + 400 * (0 < t - 0.2 - 0.77 * r < 0.02),
        "after loading and freeing": lambda t, r: 900 * t / 0.15 * (t < 0.15) + (50 + 100 * r) * t,
        "until just before the end": lambda t, r: 200 * min(t, 0.92 + 0.08 * r),
    },
    "steady": {
        "flat": lambda t, r: 0,
        "warm-up": lambda t, r: 400 * min(1, t / (0.1 + 0.55 * r)),
        "cache": lambda t, r: 300 * (1 - math.exp(-t / (0.05 + 0.2 * r))),
        "a second stage": lambda t, r: 200 * (t > 0.3 + 0.4 * r),
        "three stages": lambda t, r: 100 * (t > 0.1 * r) + 80 * (t > 0.3) + 90 * (t > 0.5 + 0.2 * r),
        "small ripples": lambda t, r: 10 * tooth(t, 0.1 + 0.2 * r),
    },
    "sawtooth": {
        "ramps": lambda t, r: 200 * tooth(t, 0.05 + 0.4 * r),
        "after a warm-up": lambda t, r: 300 * min(1, t / 0.2) + 200 * tooth(max(0, t - 0.2), 0.1 + 0.2 * r),
        "batches of any size": lambda t, r: random.Random(f"{r} {int(t * (15 + 60 * r))}").uniform(0, 200),
        "seldom off": lambda t, r: 300 * min(1, 8 * random.Random(t + r).random()),
        "on and off": lambda t, r: 200 * (tooth(t, 0.1 + 0.15 * r) > 0.5),
    },
    "spike": {
        "one": lambda t, r: 600 * (0 < t - 0.1 - 0.87 * r < 0.03),
        "while loading": lambda t, r: 900 * t / 0.1 * (t < 0.1 + 0.05 * r),
        "two": lambda t, r: 600 * (0 < t - 0.3 < 0.02 or 0 < t - 0.5 - 0.4 * r < 0.02),
    },
}

# Chance can give these another shape in a run so short.
RANDOM = {"batches of any size", "seldom off", "beside a temporary that is seldom gone"}


def recorded(curve, seconds, samples, seed, limit_mib=100_000):
    """Yield the summary after each sample."""
    summary, noise = MemorySummary(), random.Random(seed)
    r = noise.random()
    for number in range(1, samples):
        used = (200 + curve(number / samples, r) + noise.random()) * MIB
        row = {"elapsed_seconds": seconds * number / samples, "memory_limit_bytes": limit_mib * MIB}
        summary.see_sample(row, used)
        yield summary


@pytest.mark.parametrize(("seconds", "samples", "runs"), [(15, 150, 25), (86400, 2000, 3)], ids=["15 s", "a day"])
@pytest.mark.parametrize(("pattern", "name"), [(pattern, name) for pattern in CURVES for name in CURVES[pattern]])
def test_the_pattern_is_named(pattern, name, seconds, samples, runs):
    found = Counter()
    for seed in range(runs):
        *_, summary = recorded(CURVES[pattern][name], seconds, samples, seed)
        found[summary.diagnose(False, False, None).pattern] += 1
    allowed = round(runs / 12) if name in RANDOM else 0
    assert found[pattern] >= runs - allowed, found


@pytest.mark.parametrize("seconds", [10, 3600, 86400])
def test_a_living_leak_is_warned_of_with_a_third_of_its_time_left_and_with_that_time(seconds):
    threats = [summary.threat() for summary in recorded(lambda t, _: 800 * t, seconds, 1000, 0, limit_mib=1000)]
    number, first = next((number, threat) for number, threat in enumerate(threats) if threat)
    assert number < 660
    assert first.left_s == pytest.approx(seconds * (1 - number / 1000), rel=0.1)


@pytest.mark.parametrize(
    "curve",
    [
        lambda t, r: 300 * min(1, t / 0.5),
        lambda t, r: 500 + 100 * tooth(t, 0.2),
        lambda t, r: 700 * (t > 0.5),
        lambda t, r: random.Random(int(t * 60)).uniform(300, 700),
    ],
    ids=["a cache of a third of the room", "a sawtooth near the limit", "a second stage", "batches of any size"],
)
def test_a_living_job_that_will_fit_is_not_warned(curve):
    assert not any(summary.threat() for summary in recorded(curve, 600, 1000, 0, limit_mib=1000))


@pytest.mark.parametrize(("libraries_mib_per_s", "pattern"), [(50, None), (0, "leak")])
def test_imports_are_no_leak(libraries_mib_per_s, pattern):
    summary, warned = MemorySummary(), False
    for tenth in range(100):
        row = {"elapsed_seconds": tenth / 10, "library_bytes": tenth // 20 * libraries_mib_per_s * MIB}
        summary.see_sample(row | {"memory_limit_bytes": 420 * MIB}, 4 * tenth * MIB)
        warned |= bool(summary.threat())
    assert (summary.diagnose(False, False, None).pattern, warned) == (pattern, bool(pattern))


@pytest.mark.parametrize(
    ("curve", "pattern"),
    [
        (lambda t, r: 800 * max(0, t - 0.99) / 0.01, "leak"),
        (lambda t, r: 20 * t + 780 * (t > 0.9995), "spike"),
        (lambda t, r: 700 * (math.floor(t / 0.45) * 0.25 + min(0.25, t % 0.45)), "leak"),
        (lambda t, r: 200 * math.floor(t / 0.333), "leak"),
    ],
    ids=["in its last minutes", "a slow leak, but killed by a jump", "with pauses for validation", "in a few stairs"],
)
def test_what_killed_a_long_job_is_judged_by_its_end(curve, pattern):
    *_, summary = recorded(curve, 36000, 4000, 0, limit_mib=1000)
    assert summary.diagnose(True, False, None).pattern == pattern


def test_growth_that_stops_shortly_before_the_end_is_given_both_its_causes():
    *_, summary = recorded(lambda t, r: 780 * min(1, t / 0.79), 20, 200, 0, limit_mib=1000)
    found = summary.diagnose(False, False, None)
    advice = memory_advice(found, 980 * MIB, 1000 * MIB, killed=False)
    assert (found.pattern, "a cache that filled, or a leak" in advice, "ask" in advice) == (None, True, False)


def test_a_negative_amount_in_a_damaged_file_is_passed_over():
    summary = Summary()
    for second in range(20):
        summary.add({"type": "sample", "elapsed_seconds": second, "memory_bytes": -5})
    assert summary.result()["memory_pattern"] is None


@pytest.mark.parametrize(("stops_s", "mib_per_s"), [(99, 10), (6, None)], ids=["a leak", "a warm-up"])
def test_the_time_for_which_tracing_holds_a_job_still_is_left_out(stops_s, mib_per_s):
    summary = Summary()
    for tenth in range(160):
        now = tenth / 10
        if now in (5, 13):
            summary.add({"type": "tracing", "elapsed_seconds": now, "processes": int(now == 5)})
        worked_s, tables_mib = now - min(8, max(0, now - 5)), 20 * (5 < now < 13)
        used = (100 + 10 * min(worked_s, stops_s) + tables_mib) * MIB
        summary.add({"type": "sample", "elapsed_seconds": now, "memory_bytes": used})
    rate = summary.result()["memory_growth_bytes_per_second"]
    assert rate == (mib_per_s and pytest.approx(mib_per_s * MIB, rel=0.03))


def test_a_tooth_that_falls_while_it_is_traced_is_no_leak():
    summary = Summary()
    for tenth in range(150):
        if tenth in (55, 95):
            summary.add({"type": "tracing", "elapsed_seconds": tenth / 10, "processes": int(tenth == 55)})
        summary.add({"type": "sample", "elapsed_seconds": tenth / 10, "memory_bytes": (20 + tenth % 70) * MIB})
    assert summary.result()["memory_pattern"] == "sawtooth"


@pytest.mark.parametrize(("mib", "pattern"), [(30, "spike"), (120, "steady")])
def test_a_job_that_is_killed_far_below_its_limit_had_a_spike_that_nothing_saw(mib, pattern):
    summary, limit = Summary(), {"memory_limit_bytes": 128 * MIB, "memory_limit_requested": 1}
    for second in range(10):
        summary.add({"type": "sample", "elapsed_seconds": second, "memory_bytes": mib * MIB} | limit)
    summary.add({"type": "end", "elapsed_seconds": 9.5, "exit_status": 137, "oom_kills": 1})
    assert summary.result()["memory_pattern"] == pattern
