"""Whose the joules are: which phase's, and whether the job's at all."""

import os
import time

import pytest

import rigvitals as package
from tests.support.driver import MIB, hopper, now_us
from tests.support.programs import rigvitals

NOT_SUPPORTED = 3
LISTS = [f"{kind}RunningProcesses_v{n}" for kind in ("Compute", "Graphics", "MPSCompute") for n in (2, 3)]
UNLISTED = {f"fault.nvmlDeviceGet{name}": NOT_SUPPORTED for name in LISTS}


def test_each_phase_has_its_own_energy_and_its_own_verdict_on_the_gpu(driver):
    driver.install(hopper(0, power_mw=100_000, utilization=0, **{"compute.0": f"{os.getpid()} 1"}))
    with package.Recorder() as recorder:
        time.sleep(1)
        recorder.mark("load")
        time.sleep(2)
        burst = {"burst_at_us": now_us(), "burst_us": 10**9, "burst_power_mw": 400_000, "burst_utilization": 98}
        driver.set(burst, gpu=0)
        recorder.mark("train")
        time.sleep(3)
    found = recorder.summary()
    load, train = found["phases"]
    assert (load["bottleneck"] == "compute", train["bottleneck"]) == (False, "compute")
    assert load["energy_joules"] / load["duration_seconds"] == pytest.approx(100, rel=0.3)
    assert train["energy_joules"] / train["duration_seconds"] == pytest.approx(400, rel=0.15)
    assert load["energy_joules"] + train["energy_joules"] < found["energy_joules"]


@pytest.mark.parametrize(
    ("listing", "seconds", "used", "words"),
    [
        ({}, 3, False, "the job never used it"),
        ({"compute.0": f"1 {MIB}"}, 3, False, "the job never used it"),
        (UNLISTED, 3, None, "cannot tell if the job used it"),
        ({}, 0.5, None, "cannot tell if the job used it"),
    ],
    ids=["free", "another's", "no list of processes", "too short"],
)
def test_a_named_card_is_reported_but_not_billed_to_a_job_that_never_used_it(
    driver, tmp_path, listing, seconds, used, words
):
    driver.install(hopper(0, **listing))
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    said = rigvitals("run", "--out", tmp_path / "run.jsonl", "--", "sleep", seconds, env=environment).stderr
    found = package.read_recording(tmp_path / "run.jsonl").summary()
    (gpu,) = found["gpus"]
    assert (gpu["used_by_job"], words in said, gpu["energy_joules"] > 0) == (used, True, True)
    assert used is None or found["bottleneck"] == "idle"  # though the card is busy
    assert found["energy_joules"] == (None if used is False else gpu["energy_joules"])
