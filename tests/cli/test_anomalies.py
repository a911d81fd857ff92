import csv
import subprocess
import sys

import pytest

from rigvitals.cli import main

COMMAND = [sys.executable, "-m", "rigvitals", "anomalies", "-"]


@pytest.fixture
def run(tmp_path, capsys):
    def run(text, *flags):
        path = tmp_path / "load.csv"
        path.write_text(text, encoding="utf-8")
        status = main(["anomalies", str(path), *flags])
        out, err = capsys.readouterr()
        return status, list(csv.reader(out.splitlines())), err

    return run


def series(values):
    return "timestamp,value\n" + "".join(f"{row},{value}\n" for row, value in enumerate(values))


def test_it_prints_a_row_for_a_row_and_marks_where_an_anomaly_begins(run):
    status, (header, *rows), err = run(series([48, 52] * 100 + [90] * 100))
    assert (status, header, err) == (0, ["timestamp", "value", "zscore", "anomaly"], "")
    assert [row[0] for row in rows] == [str(row) for row in range(300)]
    assert [row for row in rows if row[3] != "0"] == [["200", "90", "20.000", "1"]]


def test_a_much_larger_burst_soon_after_a_first_is_marked_too(run):
    rows = run(series([48, 52] * 100 + [90] * 4 + [48, 52] * 3 + [500] * 4 + [48, 52] * 10))[1][1:]
    assert [row[0] for row in rows if row[3] == "1"] == ["200", "210"]


def test_an_unknown_zscore_is_an_empty_cell(run):
    rows = run(series([5] * 40 + ["N/A", 5]))[1]
    assert rows[1] == ["0", "5", "", "0"]
    assert rows[-2:] == [["40", "", "", "0"], ["41", "5", "0.000", "0"]]


def test_a_header_alone_gives_a_header_alone(run):
    assert run("timestamp,value\n") == (0, [["timestamp", "value", "zscore", "anomaly"]], "")


def test_backward_timestamps_only_warn(run):
    status, rows, err = run("timestamp,value\n2,1\n1,1\n")
    assert (status, len(rows)) == (0, 3)
    assert "warning" in err
    assert "load.csv, line 3" in err


def test_the_decimal_mark_can_be_given(run):
    assert run("1;1,234\n")[0] == 2
    assert run("1;1,234\n", "--decimal", "comma")[1][1][1] == "1.234"
    assert run("1;1,234\n", "--decimal", "point")[1][1][1] == "1234"


@pytest.mark.parametrize(
    ("cell", "printed"),
    [
        ("=1+1", "'=1+1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("-1+A1", "'-1+A1"),
        ("1;=A1", "1;'=A1"),
        ("-5", "-5"),
        ("1\x1b[2J", "1\\x1b[2J"),
    ],
)
def test_a_timestamp_never_becomes_a_formula_or_a_control_code(run, cell, printed):
    _, rows, err = run(f"timestamp,value\n{cell},1\n")
    assert rows[1][0] == printed
    assert "\x1b" not in err


def test_bad_input_is_one_line_and_status_2(run):
    status, rows, err = run(series(["high"]))
    assert (status, rows, err.count("\n")) == (2, [], 1)
    assert "load.csv, line 2: 'high' is not a number" in err


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "No such file"), ("", "Is a directory")])
def test_a_path_that_cannot_be_read_is_named(tmp_path, capsys, name, cause):
    assert main(["anomalies", str(tmp_path / name)]) == 2
    assert f"{tmp_path / name}: {cause}" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["timestamp,value\n0,1.5\n", "time,pod,load\n0,web,1.5 W\n"])
def test_standard_input_is_answered_a_row_at_a_time(text):
    with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        process.stdin.write(text)
        process.stdin.flush()
        lines = [process.stdout.readline(), process.stdout.readline()]
    assert (lines, process.returncode) == (["timestamp,value,zscore,anomaly\n", "0,1.5,,0\n"], 0)


def test_column_picks_one_of_several_columns_and_one_of_several_series(run):
    text = "timestamp,pod,a,b\n0,web,1,1.5 KiB\n0,db,2,2 KiB\n"
    for flags, words in [((), "'a', 'b'; pick one with --column"), (("--column", "b"), "'web', 'db'; pick one")]:
        status, rows, err = run(text, *flags)
        assert (status, rows, err.count("\n"), words in err) == (2, [], 1, True)
    assert run(text, "--column", "b", "--column", "web")[1][1:] == [["0", "1536", "", "0"]]


def test_the_names_of_series_never_reach_the_terminal_as_control_codes(run):
    assert r"'\x1b[2J', 'b'" in run("timestamp,pod,value\n0,\x1b[2J,1\n0,b,1\n")[2]
