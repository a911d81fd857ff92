"""Files that a release wrote open whole. They were written by that commit's own code, on the stand-in driver."""

import json
import shutil
from pathlib import Path

import pytest

import rigvitals as package
from tests.support.driver import hopper
from tests.support.programs import rigvitals
from tests.support.scrapes import write_tree

HERE = Path(__file__).parent
RECORDINGS = sorted(HERE.glob("*/*.jsonl"))
each_recording = pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")


def holds(now, then):
    """Whether `now` has all of `then`. A later release may add keys."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then) if isinstance(then, float) else then)


@each_recording
def test_a_recording_gives_every_row_that_was_written(path):
    written = [json.loads(line) for line in path.read_text().splitlines()]
    assert list(package.read_recording(path)) == [{k: v for k, v in row.items() if v is not None} for row in written]


@each_recording
def test_a_recording_gives_the_report_that_its_release_gave(path):
    result = rigvitals("report", "--json", path)
    then = json.loads(path.with_suffix(".report.json").read_text())
    del then["advice"], then["evidence"]  # sentences, which may be put better
    assert (result.returncode, result.stderr) == (0, "")
    assert holds(json.loads(result.stdout), then), result.stdout


@pytest.mark.parametrize("path", sorted(HERE.glob("*/gpu-health.json")), ids=lambda path: path.parent.name)
def test_a_state_file_gives_every_gpu_its_faults(path, serve, driver, tmp_path):
    write_tree(tmp_path, {"proc/sys/kernel/random/boot_id": json.loads(path.read_text())["boot_id"], "state/.keep": ""})
    shutil.copy(path, tmp_path / "state")
    driver.install(*(hopper(index, energy_mj=6_000_000_000) for index in range(3)))
    daemon = serve("--interval", "200ms", "--state-dir", tmp_path / "state", "--procfs", tmp_path / "proc")
    scrape = daemon.until(lambda s: len(s.select("gpu_power_watts")) == 3)
    problems = {(s.labels["gpu"], s.labels["reason"], s.labels["action"]) for s in scrape.select("gpu_problem")}
    assert problems == {("0", "xid_79", "reboot"), ("1", "xid_48", "reset"), ("1", "xid_119", "reset")}
    assert "gpu-health.json" not in daemon.log
