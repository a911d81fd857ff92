"""A thinned recording against the report on all its rows. The rows are a real recording's, with drawn values."""

import json
import math
import os
import random
import time

import pytest

import rigvitals as package
from rigvitals.recording import thinning
from rigvitals.recording.report_plots import plots
from rigvitals.recording.summary import Summary
from rigvitals.recording.thinning import Thinner
from tests.support.driver import MIB, hopper
from tests.support.programs import rigvitals
from tests.support.scrapes import eventually


@pytest.fixture
def real_rows(driver, tmp_path):
    driver.install(hopper())
    rigvitals(
        "run", "--out", tmp_path / "real.jsonl", "--", "sleep", "2", env=os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    )
    rows = list(package.read_recording(tmp_path / "real.jsonl"))
    return rows[0], *([row for row in rows if row["type"] == kind][-3] for kind in ("gpu", "sample"))


def long_run(real_rows, seconds, gpus, step_s, counter=True):
    """Yield each sample's rows."""
    header, gpu, sample = real_rows
    drawn, joules = random.Random(0), [1e6] * gpus
    yield [header]
    for tick in range(round(seconds / step_s)):
        now, rows = round(tick * step_s, 3), []
        if tick % round(seconds / step_s / 20) == 0:
            yield [{"type": "mark", "name": drawn.choice(["train", "train", "save"]), "elapsed_seconds": now}]
        for index in range(gpus):
            watts = 690 if drawn.random() < 2e-4 else round(drawn.uniform(100, 500), 3)
            joules[index] = 0 if tick == 5000 else round(joules[index] + watts * step_s, 3)  # a reset
            values = {"power_watts": watts, "utilization_ratio": drawn.randint(76, 100) / 100, "own_processes": 1}
            values |= {"memory_used_bytes": drawn.randrange(2**36), "temperature_celsius": int(drawn.gauss(60, 5))}
            rows.append(gpu | values | {"gpu": index, "uuid": f"{gpu['uuid']}{index}", "elapsed_seconds": now})
            rows[-1]["energy_joules"] = joules[index]
            if not counter or tick == 7000:
                del rows[-1]["energy_joules"]
        used = int((1000 + now / seconds * 2000 + drawn.expovariate(0.02)) * MIB)
        totals = {"cpu_seconds": round(now / 2, 2), "read_bytes": tick * 4096, "observed_seconds": now}
        yield [*rows, sample | totals | {"memory_bytes": used, "elapsed_seconds": now}]
    yield [{"type": "end", "elapsed_seconds": seconds, "exit_status": 0}]


def thinned(batches):
    thinner, size, kept = Thinner(), 0, []
    for rows in batches:
        kept += (written := thinner.take(rows, size))
        size += sum(len(json.dumps(row, separators=(",", ":"))) + 1 for row in written)
    return kept, size


def report(rows):
    summary = Summary()
    for row in rows:
        summary.add(row)
    return summary.result()


@pytest.mark.parametrize("counter", [True, False], ids=["energy counter", "power alone"])
def test_peaks_and_totals_are_exact(real_rows, monkeypatch, counter):
    monkeypatch.setattr(thinning, "budget_bytes", lambda elapsed_s: 50_000 + 200 * elapsed_s)
    batches = list(long_run(real_rows, 1200, 2, 0.1, counter))
    every_row = [row for rows in batches for row in rows]
    kept, _ = thinned(batches)
    whole, thin = report(every_row), report(kept)
    assert len(kept) < len(every_row) / 30
    assert (whole["memory_pattern"], whole["gpus"][0]["peak_power_watts"]) == ("leak", 690)
    inexact = {"memory_growth_bytes_per_second", "seconds_to_memory_limit", "memory_advice", "advice", "evidence"}
    for key in whole.keys() - inexact - {"gpus", "phases"}:
        assert thin[key] == (pytest.approx(whole[key]) if isinstance(whole[key], float) else whole[key]), key
    assert thin["memory_growth_bytes_per_second"] == pytest.approx(whole["memory_growth_bytes_per_second"], rel=0.02)
    assert thin["gpus"] == [pytest.approx(gpu) for gpu in whole["gpus"]]
    for ours, theirs in zip(thin["phases"], whole["phases"], strict=True):
        assert (ours["peak_memory_bytes"], ours["bottleneck"]) == (theirs["peak_memory_bytes"], theirs["bottleneck"])
        for key in ("duration_seconds", "cpu_seconds"):
            assert ours[key] == pytest.approx(theirs[key], rel=1e-4)
        # At each of the 20 marks, the two GPUs' 0.1 s between two readings may go to either side.
        assert ours["energy_joules"] == pytest.approx(theirs["energy_joules"], abs=20 * 2 * 0.1 * 200)


def test_the_plots_of_a_thinned_file_have_the_peaks_the_dips_and_only_the_real_gaps(monkeypatch):
    monkeypatch.setattr(thinning, "budget_bytes", lambda elapsed_s: math.inf if elapsed_s < 30 else 0)
    batches = [[{"type": "header", "hz": 1, "elapsed_seconds": 0}]]
    for now in (*range(1000), *range(1100, 2000)):
        gpu = {"type": "gpu", "gpu": 0, "power_watts": {500: 690, 700: 60}.get(now, 300)}
        sample = {"type": "sample", "cpu_seconds": now, "memory_bytes": MIB}
        batches.append([row | {"elapsed_seconds": now} for row in (gpu, sample)])
    summary = Summary()
    for row in (kept := thinned(batches)[0]):
        summary.add(row)
    assert len(kept) < 200
    lines = {plot.title: plot.lines[0] for plot in plots(summary.result(), [summary])}
    for line in lines.values():
        (gap_s,) = [time_s for time_s, value in zip(line.times_s, line.values, strict=True) if value is None]
        assert 1000 < gap_s < 1100
    power = lines["GPU power"]
    assert (len(lines), min(filter(None, power.lows)), max(filter(None, power.highs))) == (3, 60, 690)


@pytest.mark.parametrize("step_s", [8, pytest.param(0.1, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_a_day_with_eight_gpus_stays_under_50_mb(real_rows, step_s):
    _, size = thinned(long_run(real_rows, 86400, 8, step_s))
    assert 30e6 < size < 45e6  # which leaves room for `--where`


@pytest.mark.parametrize("ends", [True, False], ids=["ended", "broken off"])
def test_the_verdict_is_that_on_all_rows_though_the_means_of_long_steps_would_give_another(monkeypatch, ends):
    monkeypatch.setattr(thinning, "budget_bytes", lambda _: 0)
    live, kept = Summary(), []
    thinner = Thinner(live.verdict_rows)
    batches = [[{"type": "mark", "name": "train", "elapsed_seconds": 0}]]
    for now in range(1300):  # 18 s on the GPU, and then 8 s on the CPU
        gpu = {"type": "gpu", "gpu": 0, "own_processes": 1, "utilization_ratio": float(now % 26 < 18)}
        batches.append([row | {"elapsed_seconds": now} for row in (gpu, {"type": "sample", "cpu_seconds": now})])
    for rows in batches + [[{"type": "end", "elapsed_seconds": 1300}]] * ends:
        for row in rows:
            live.add(row)
        kept += thinner.take(rows, 0)
    assert report(row for row in kept if row["type"] != "verdict")["bottleneck"] == "cpu"
    found = report(kept)
    assert (found["bottleneck"], found["phases"][0]["bottleneck"]) == ("compute", "compute")
    assert found["bottleneck_shares"] == pytest.approx(live.result()["bottleneck_shares"], abs=0.02)
    assert (kept[-1]["type"] == "end") == ends


def test_a_new_peak_is_written_at_once_and_other_samples_within_a_minute():
    thinner = Thinner()

    def written(now, mib):
        rows = thinner.take([{"type": "sample", "elapsed_seconds": now, "memory_bytes": mib * MIB}], math.inf)
        return [row["elapsed_seconds"] for row in rows]

    assert [written(*sample) for sample in [(1, 100), (2, 90), (3, 95), (4, 101), (5, 110), (6, 99), (61, 100)]] == [
        *([1], [], [], [], [2, 5], [], [6, 61])
    ]


@pytest.mark.parametrize("thin", [True, False])
def test_a_recorder_thins_unless_told_not_to_and_its_summary_is_up_to_date(monkeypatch, thin):
    monkeypatch.setattr(thinning, "budget_bytes", lambda _: 0)
    with package.Recorder(hz=100, thin=thin) as recorder:
        time.sleep(1.5)
        samples = sum(row["type"] == "sample" for row in package.read_recording(recorder.path))
        assert (samples < 10) == thin
        eventually(lambda: recorder.summary()["duration_seconds"] > 1.4, timeout_s=10)
