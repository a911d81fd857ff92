import gc
import json
import os
import subprocess
import sys
import time

import pytest

import rigvitals
from tests.support.driver import MIB, hopper
from tests.support.needs import ROOT
from tests.support.scrapes import eventually
from tests.training.support import python, run


def recorded_alone(code, path):
    """In a process of its own: pytest's has the children of other tests, whose memory comes and goes."""
    run(python(code, path), cwd=ROOT)
    return rigvitals.read_recording(path)


def test_phases_and_the_own_gpu_reach_the_dataframe(driver):
    driver.install(hopper(0), hopper(1, power_mw=150_000, **{"compute.0": f"{os.getpid()} 1"}))
    with rigvitals.Recorder(hz=20) as recorder:
        recorder.mark("load")
        eventually(lambda: len(so_far := recorder.to_dataframe()) >= 30 and "gpu1_power_watts" in so_far)
    frame = recorder.to_dataframe()
    assert set(frame.phase.dropna()) == {"load"}
    assert set(frame.gpu1_power_watts.dropna()) == {150}
    assert "gpu0_power_watts" not in frame


def test_memory_reaches_the_dataframe_in_its_phase(tmp_path):
    code = """
import sys, rigvitals
from tests.support.scrapes import eventually
def samples():
    return sum(row["type"] == "sample" for row in rigvitals.read_recording(sys.argv[1]))
with rigvitals.Recorder(sys.argv[1], hz=20) as recorder:
    for name, size in {"small": 0, "large": 200 * 2**20}.items():
        recorder.mark(name)
        data, wanted = b"x" * size, samples() + 3
        eventually(lambda: samples() >= wanted)
"""
    recording = recorded_alone(code, tmp_path / "run.jsonl")
    peaks = recording.to_dataframe().groupby("phase").memory_bytes.max()
    assert peaks["large"] - peaks["small"] == pytest.approx(200 * MIB, rel=0.1)
    assert recording.summary()["peak_memory_phase"] == "large"


def test_a_spike_between_samples_goes_to_its_phase(tmp_path):
    code = """
import sys, time, rigvitals
with rigvitals.Recorder(sys.argv[1], hz=0.01) as recorder:
    for name, size in {"calm": 0, "load": 300 * 2**20, "train": 0}.items():
        recorder.mark(name)
        len(b"x" * size)
        time.sleep(0.1)
"""
    phases = recorded_alone(code, tmp_path / "run.jsonl").summary()["phases"]
    peaks = {phase["name"]: phase["peak_memory_bytes"] for phase in phases}
    assert peaks["load"] - peaks["train"] == pytest.approx(300 * MIB, rel=0.1)
    assert peaks["calm"] == pytest.approx(peaks["train"], rel=0.1)


def test_an_error_in_the_block_passes_and_the_recording_is_whole():
    with pytest.raises(KeyError), rigvitals.Recorder() as recorder:
        raise KeyError
    assert recorder.summary()["complete"]
    path = recorder.path
    del recorder
    gc.collect()
    assert not os.path.exists(path)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_that_leaves_the_block_does_not_end_it():
    with rigvitals.Recorder() as recorder:
        if not (child := os.fork()):
            recorder.mark("child")
            recorder.__exit__()
            os._exit(0)
        os.waitpid(child, 0)
        time.sleep(0.2)
        assert not recorder.summary()["complete"]
    assert recorder.summary()["phases"] == []


def test_misuse_is_named(tmp_path):
    (tmp_path / "old").write_text("precious")
    with pytest.raises(ValueError, match=r"old exists.*overwrite=True"), rigvitals.Recorder(tmp_path / "old"):
        pass
    assert (tmp_path / "old").read_text() == "precious"
    with pytest.raises(ValueError, match="hz must be"):
        rigvitals.Recorder(hz=0)
    with pytest.raises(RuntimeError, match="inside the with block"):
        rigvitals.Recorder().mark("early")


def test_a_snapshot_inside_a_recording_and_the_recording_count_neither_worker(driver):
    driver.install(hopper())
    code = """
import json, time, rigvitals
with rigvitals.Recorder(hz=20) as recorder:
    taken = [rigvitals.snapshot().process.processes for _ in range(3)]
    time.sleep(1)
counts = [row["processes"] for row in rigvitals.read_recording(recorder.path) if row["type"] == "sample"]
print(json.dumps([taken, counts[-10:]]))
"""
    taken, recorded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert set(taken) == set(recorded) == {1}
