"""Which files `report` adds up as one job."""

import json
import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from rigvitals.cli import main
from tests.support.programs import RIGVITALS, rigvitals
from tests.support.runs import rewritten

VERSION_1 = Path(__file__).with_name("version-1.jsonl")  # 4 s on one GPU
RELEASED = Path(__file__).parents[1] / "promises/6d64ac1"
MERGED, DOUBTED, REFUSED = "merged", "merged with a warning", "refused"
NO_JOB = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "RANK", "TORCHELASTIC"))}


def outcome(capsys, *files):
    status = main(["report", "--json", *map(str, files)])
    out, err = capsys.readouterr()
    if status:
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert "rigvitals compare " in err
        return REFUSED
    report = json.loads(out)
    assert len(report["parts"]) == len(files)
    assert any("rigvitals compare" in words for words in report["warnings"]) == ("rigvitals compare" in err)
    return DOUBTED if err else MERGED


def rank(start_s, seconds=4, **header):
    return start_s, seconds, header


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [
        pytest.param([rank(0), rank(180)], REFUSED, id="three minutes apart"),
        pytest.param([rank(4.1), rank(0)], REFUSED, id="back to back"),
        pytest.param([rank(0), rank(3)], MERGED, id="a late start"),
        pytest.param([rank(0), rank(1, 600), rank(20, 580)], MERGED, id="one dies before the last starts"),
        pytest.param([rank(0), rank(9, host="b")], DOUBTED, id="a clock that is seconds ahead"),
        pytest.param([rank(0), rank(180, host="b")], REFUSED, id="minutes apart on two hosts"),
        pytest.param([rank(0, 600), rank(601, 600, host="b")], REFUSED, id="back to back on two hosts"),
        pytest.param(
            [rank(0, 20), rank(3, 20, host="b"), rank(21, 20)], REFUSED, id="another clock bridges no two runs"
        ),
        pytest.param([rank(0, job="7", rank=0), rank(900, job="7", rank=1)], MERGED, id="one job, whatever the time"),
        pytest.param([rank(0, job="7", rank=0), rank(0, job="8", rank=1)], REFUSED, id="two jobs at once"),
        pytest.param([rank(0, job="7", rank=1), rank(0, job="7", rank=1)], REFUSED, id="one rank twice"),
        pytest.param([rank(0, job="7", rank=0), rank(1, job="7", rank=0)], DOUBTED, id="workers of a batch script"),
        pytest.param([rank(0, job="7", rank=0), rank(5, job="7", rank=0)], REFUSED, id="a batch script's two runs"),
        pytest.param([rank(s, job="7", rank=r) for s in (0, 1) for r in (0, 1)], REFUSED, id="two launches at once"),
        pytest.param([rank(0, job="7"), rank(60, job="7")], REFUSED, id="two steps of a job"),
        pytest.param([rank(0, rank=0), rank(5, rank=1)], DOUBTED, id="ranks of no job, close"),
        pytest.param([rank(0, rank=0), rank(500, rank=1)], REFUSED, id="ranks of no job, apart"),
    ],
)
def test_only_the_ranks_of_one_job_are_added_up(tmp_path, capsys, ranks, expected):
    files = [
        rewritten(VERSION_1, tmp_path / f"{number}.jsonl", start_s, header=header, end={"elapsed_seconds": seconds})
        for number, (start_s, seconds, header) in enumerate(ranks)
    ]
    assert outcome(capsys, *files) == expected


def test_real_runs_are_merged_if_they_ran_together_and_refused_if_one_followed_the_other(tmp_path, capsys):
    def start(name):
        command = [*RIGVITALS, "run", "--out", tmp_path / name, "--", "sh", "-c", "echo; read line"]
        return subprocess.Popen(command, env=NO_JOB, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    together = [start("0.jsonl"), start("1.jsonl")]
    assert [job.stdout.readline() for job in together] == [b"\n"] * 2
    for job in together:
        job.communicate(b"\n")
    start("next run.jsonl").communicate(b"\n")
    assert outcome(capsys, tmp_path / "0.jsonl", tmp_path / "1.jsonl") == MERGED
    refused = rigvitals("report", "next run.jsonl", "0.jsonl", "--csv", "all.csv", cwd=tmp_path)
    assert (refused.returncode, list(tmp_path.glob("all.csv*"))) == (2, [])
    advised = f"{sys.executable} -m {refused.stderr.rpartition('with: ')[2]}"
    assert subprocess.run(advised, shell=True, cwd=tmp_path, capture_output=True).returncode == 0


def test_the_folders_of_two_jobs_are_pointed_to_compare_whole(tmp_path, capsys):
    for job, number in [("7", 0), ("7", 1), ("8", 0), ("8", 1)]:
        rewritten(VERSION_1, tmp_path / job / f"{number}.jsonl", header={"job": job, "rank": number})
    assert main(["report", f"{tmp_path}/7", f"{tmp_path}/8"]) == 2
    assert capsys.readouterr().err.endswith(f"rigvitals compare {tmp_path}/7 {tmp_path}/8\n")


def test_short_ranks_of_a_release_on_gpus_of_their_own_still_merge(capsys):
    assert outcome(capsys, RELEASED / "run.jsonl", RELEASED / "rank1.jsonl") == DOUBTED


def log(path, start):
    rows = [f"{start + timedelta(seconds=second):%Y/%m/%d %H:%M:%S}.000, 0, 250.00 W\n" for second in range(60)]
    path.write_text("".join(["timestamp, index, power.draw [W]\n", *rows]))
    return path


@pytest.mark.parametrize(("later_s", "expected"), [(3, MERGED), (65, REFUSED), (3600, REFUSED)])
def test_logs_are_judged_by_the_times_of_their_rows(tmp_path, capsys, later_s, expected):
    start = datetime(2026, 4, 25, 16)
    files = log(tmp_path / "a.csv", start), log(tmp_path / "b.csv", start + timedelta(seconds=later_s))
    assert outcome(capsys, *files) == expected


@pytest.mark.parametrize(("day", "expected"), [("20260425", MERGED), ("20260426", REFUSED), ("", DOUBTED)])
def test_logs_of_dmon_are_judged_by_their_dates_if_they_have_any(tmp_path, capsys, day, expected):
    for name, date in {"a.log": "20260425", "b.log": day}.items():
        rows = [f" {date}   16:06:{second:02}      0    250\n" for second in range(10)]
        (tmp_path / name).write_text("".join([f"#{'Date' * bool(date)}  Time  gpu  pwr\n", *rows]))
    assert outcome(capsys, tmp_path / "a.log", tmp_path / "b.log") == expected


@pytest.mark.parametrize(("later_hours", "expected"), [(9, DOUBTED), (-8, DOUBTED), (48, REFUSED)])
def test_a_log_beside_a_recording_may_be_in_any_time_zone(tmp_path, capsys, later_hours, expected):
    began_s = json.loads(VERSION_1.read_text().partition("\n")[0])["timestamp"]
    start = datetime(1970, 1, 1) + timedelta(seconds=began_s, hours=later_hours)
    assert outcome(capsys, VERSION_1, log(tmp_path / "a.csv", start)) == expected


@pytest.mark.parametrize("others", [1, 2])
def test_an_empty_rank_is_warned_of_and_the_rest_is_reported(tmp_path, capsys, others):
    (tmp_path / "0.jsonl").touch()
    for number in range(others):
        rewritten(VERSION_1, tmp_path / f"{number + 1}.jsonl")
    assert main(["report", "--json", str(tmp_path), "--html", str(tmp_path / "job.html")]) == 0
    out, err = capsys.readouterr()
    words = f"{tmp_path}/0.jsonl is empty, so the figures lack that rank"
    assert (json.loads(out)["peak_memory_bytes"], json.loads(out)["warnings"]) == (3000, [words])
    assert err == f"rigvitals: warning: {words}\n"
    assert words in (tmp_path / "job.html").read_text()


def test_nothing_but_empty_files_is_an_error(tmp_path, capsys):
    for name in ("0.jsonl", "1.jsonl"):
        (tmp_path / name).touch()
    assert main(["report", str(tmp_path / "*.jsonl")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "0.jsonl: this file and every other one given is empty" in line


def test_a_file_that_is_named_in_two_ways_counts_once(tmp_path, capsys):
    (tmp_path / "link.jsonl").symlink_to(VERSION_1)
    assert main(["report", "--json", str(VERSION_1), str(tmp_path / "link.jsonl")]) == 0
    assert "parts" not in json.loads(capsys.readouterr().out)
