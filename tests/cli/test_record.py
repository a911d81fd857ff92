import json
import signal
import subprocess

import duckdb
import pandas
import pytest

from tests.support.driver import hopper
from tests.support.programs import RIGVITALS, rigvitals
from tests.support.scrapes import eventually


def test_pandas_and_duckdb_read_a_recording_of_the_machine_directly(tmp_path, driver):
    driver.install(hopper(0), hopper(1, power_mw=100_000))
    out = tmp_path / "machine.jsonl"
    assert rigvitals("record", "--out", out, "--duration", "3s").returncode == 0
    frame = pandas.read_json(out, lines=True)
    assert frame[frame.type == "gpu"].groupby("gpu").power_watts.mean().to_dict() == {0: 300, 1: 100}
    query = f"select gpu, avg(power_watts) from '{out}' where type = 'gpu' group by gpu order by gpu"
    assert duckdb.sql(query).fetchall() == [(0, 300), (1, 100)]
    report = json.loads(rigvitals("report", "--json", out).stdout)
    assert report["duration_seconds"] >= 3
    assert report["gpus"][0]["energy_joules"] == pytest.approx(3 * report["gpus"][1]["energy_joules"], rel=0.1)


def test_a_signal_ends_the_recording_in_order(tmp_path):
    out = tmp_path / "machine.jsonl"
    with subprocess.Popen([*RIGVITALS, "record", "--out", out]) as process:
        eventually(lambda: out.exists() and out.read_text().count("\n") > 2)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert json.loads(out.read_text().splitlines()[-1])["type"] == "end"


def test_a_full_disk_ends_it_with_an_error():
    result = rigvitals("record", "--out", "/dev/full", "--force")
    assert result.returncode == 1
    assert "/dev/full: No space left" in result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--out", "{node}.jsonl"], "use {host}, {job} or {rank}"),
        (["--out", "no/such/folder.jsonl"], "choose a place that can be written"),
        (["--out", "a", "--hz", "0"], "from 0.01 to 100"),
        (["--out", "a", "--duration", "soon"], "--duration"),
    ],
)
def test_wrong_usage_gets_one_line(tmp_path, flags, words):
    result = rigvitals("record", *flags, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert words in result.stderr
