import csv
import json
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest

import rigvitals as package
from rigvitals.recording.summary import Summary
from tests.support.programs import RIGVITALS, rigvitals

VERSION_1 = Path(__file__).with_name("version-1.jsonl")  # as the first release writes it; never to be changed


@pytest.fixture
def recording(tmp_path):
    return Path(shutil.copy(VERSION_1, tmp_path / "run.jsonl"))


def test_a_recording_of_version_1_opens_whole():
    report = json.loads(rigvitals("report", "--json", VERSION_1).stdout)
    assert (report["duration_seconds"], report["peak_memory_bytes"], report["bottleneck"]) == (4, 3000, "compute")
    assert [(gpu["energy_joules"], gpu["utilization_ratio"]) for gpu in report["gpus"]] == [(1200, 0.9)]
    phases = [(phase["name"], phase["duration_seconds"], phase["peak_memory_bytes"]) for phase in report["phases"]]
    assert phases == [("=cmd|' /C calc'!A0", 3, 3000)]
    assert len(list(package.read_recording(VERSION_1))) == len(VERSION_1.read_text().splitlines())


def test_a_cut_off_last_line_loses_only_itself(recording):
    recording.write_text(VERSION_1.read_text()[:-20])
    result = rigvitals("report", "--json", recording)
    assert (result.returncode, json.loads(result.stdout)["gpus"][0]["energy_joules"]) == (0, 1200)
    assert "line 9: the last line is cut off" in result.stderr


def test_zeros_that_a_crash_leaves_at_the_end_lose_nothing(recording):
    recording.write_text(VERSION_1.read_text() + "\0" * 100_000)
    assert json.loads(rigvitals("report", "--json", recording).stdout)["complete"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace('"version":1', '"version":99'), "line 1: the format's version is 99"),
        (lambda text: text.replace('"memory_bytes":3000', '"memory_bytes":"x"'), "line 6: the line is damaged"),
        (lambda text: text + text.replace("node1", "node2"), "line 10: another recording begins"),
        (lambda text: text.partition("\n")[2], "line 1: this is not the first line"),
        (lambda text: "", "neither a rigvitals recording nor"),
        (lambda text: "{" * 10**6, "longer than 65536"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_line_and_leaves_no_output(recording, change, words):
    recording.write_text(change(VERSION_1.read_text()))
    result = rigvitals("report", recording, "--html", recording.with_suffix(".html"))
    assert (result.returncode, result.stderr.count("\n"), list(recording.parent.iterdir())) == (2, 1, [recording])
    assert f"{recording}, " in result.stderr
    assert words in result.stderr


def test_the_export_keeps_names_from_becoming_formulas_and_overwrites_nothing(recording):
    table = recording.with_suffix(".csv")
    assert rigvitals("report", recording, "--csv", table).returncode == 0
    with table.open() as file:
        assert [row["name"] for row in csv.DictReader(file) if row["type"] == "mark"] == ["'=cmd|' /C calc'!A0"]
    assert "--force" in rigvitals("report", recording, "--csv", table).stderr
    assert "is an input" in rigvitals("report", recording, "--csv", recording, "--force").stderr
    assert recording.read_text() == VERSION_1.read_text()


def test_what_is_kept_does_not_grow_with_the_length():
    rows = list(package.read_recording(VERSION_1))[1:3]

    def kept_bytes(seconds):
        summary = Summary()
        for second in range(seconds):
            for row in rows:
                summary.add(row | {"elapsed_seconds": second})
        return len(pickle.dumps(summary))

    assert kept_bytes(8000) < 1.1 * kept_bytes(1000)


def test_output_that_cannot_be_written_gets_one_line():
    with open("/dev/full", "w") as full:
        result = subprocess.run([*RIGVITALS, "report", VERSION_1], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "rigvitals: [Errno 28] No space left on device\n")


@pytest.mark.parametrize(
    ("readings", "words"),
    [
        ({0: 0, 1: 300, 2: 600, 3: 900}, None),
        ({0: 5000, 1: 0, 2: 5600, 3: 5900}, None),
        ({0: 5000, 1: 5300, 2: 100, 3: 400}, "its energy counter began anew"),
        ({0: 0, 1: 300} | dict.fromkeys(range(2, 9)), "its energy lacks the last 7"),
        ({0: None, 1: None, 601: None, 602: None}, "pauses of 10 min in all"),
    ],
)
def test_energy_that_is_missing_in_the_middle_is_warned_of(readings, words):
    summary = Summary()
    for second, joules in readings.items():
        counter = {} if joules is None else {"energy_joules": joules}
        summary.add(
            {"type": "gpu", "gpu": 0, "elapsed_seconds": second, "power_watts": 300, "own_processes": 1} | counter
        )
    assert [words in warning for warning in summary.result()["warnings"]] == [True] * bool(words)
