import json
import re
import unicodedata

import pytest

from rigvitals import Recorder
from rigvitals.cli import main
from tests.support.driver import MIB
from tests.support.needs import ROOT
from tests.support.programs import rigvitals
from tests.support.runs import before_and_after, rewritten

EVERYTHING = {"duration_seconds", "cpu_seconds", "peak_memory_bytes", "energy_joules"}
EVERYTHING |= {"gpu_busy_ratio", "gpu_peak_memory_bytes"}
OF_GPUS = {name for name in EVERYTHING if name.startswith(("gpu", "energy"))}


@pytest.fixture(scope="module")
def runs(driver_library):
    return before_and_after(driver_library)


@pytest.fixture
def compare(capsys):
    """Gives the JSON and the text of a comparison."""

    def compare(*words):
        printed = []
        for flags in (["--json"], []):
            assert main(["compare", *map(str, words), *flags]) == 0
            printed.append(capsys.readouterr().out)
        widths = [sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in printed[1].split("\n")]
        assert max(widths) <= 80
        return json.loads(printed[0]), printed[1]

    return compare


def last_row(path):
    return json.loads(path.read_text().splitlines()[-1])


def starred(found):
    return {name for name, one in found["changes"].items() if one["change"] is not None and not one["comparable"]}


def test_two_real_runs_give_each_figure_and_its_change(runs, compare):
    found, text = compare(*runs)
    changes = found["changes"]
    before_s, after_s = (last_row(path)["elapsed_seconds"] for path in runs)
    assert changes["duration_seconds"] == {
        "a": before_s,
        "b": after_s,
        "change": pytest.approx(after_s - before_s),
        "change_ratio": pytest.approx(after_s / before_s - 1),
        "comparable": True,
    }
    assert changes["peak_memory_bytes"]["change"] == pytest.approx(-100 * MIB, rel=0.15)
    for side, path in zip("ab", runs, strict=True):
        rows = [row for row in map(json.loads, path.read_text().splitlines()) if row["type"] == "gpu"]
        counters = [[row["energy_joules"] for row in rows if row["gpu"] == gpu] for gpu in (0, 1)]
        assert changes["energy_joules"][side] == pytest.approx(sum(joules[-1] - joules[0] for joules in counters))
    assert re.search(r"^GPU busy +30 % +80 % +\+50 points$", text, re.MULTILINE)
    assert re.search(r"^peak memory .* -\d+(\.\d)? MiB \(-\d\d %\)$", text, re.MULTILINE)
    assert re.search(r"^bottleneck +\w+ +\w+ ", text, re.MULTILINE)
    (noise,) = found["warnings"]
    assert "noise" in noise
    assert "nothing of noise" in text
    assert "*" not in text


def test_phases_are_paired_by_name_and_those_of_one_run_keep_their_place(runs, compare):
    found, text = compare(*runs)
    assert [(phase["name"], bool(phase["a"]), bool(phase["b"])) for phase in found["phases"]] == [
        ("load", True, True),
        ("jit", False, True),
        ("train", True, True),
        ("save", True, False),
    ]
    load, jit, train, _ = (phase["changes"] for phase in found["phases"])
    assert load["peak_memory_bytes"]["change"] == pytest.approx(-100 * MIB, rel=0.15)
    assert (jit["duration_seconds"]["a"], jit["duration_seconds"]["change"]) == (None, None)
    watts = [train["energy_joules"][side] / train["duration_seconds"][side] for side in "ab"]
    assert watts == pytest.approx([400, 600], rel=0.4)
    assert re.findall("^phase (.*)", text, re.MULTILINE) == ["load", "jit (only in B)", "train", "save (only in A)"]


@pytest.mark.parametrize(
    ("changes", "words", "spoilt"),
    [
        ({"end": {"exit_status": 137, "oom_kills": 1}}, "B was killed for memory", EVERYTHING),
        ({"end": {"exit_status": 137}}, "B was killed by signal 9", EVERYTHING),
        ({"end": None}, "B breaks off", EVERYTHING),
        ({"mark": {"type": "signal", "signal": 15}}, "B was told to end", EVERYTHING),
        ({"header": {"scope": "command"}}, "A is a process, B is a command", EVERYTHING),
        ({"header": {"version": 1}}, "one is a recording of version 1", {"peak_memory_bytes"}),
        ({"header": {"host": "node9"}}, "B on node9", set()),
        ({"sample": {"cpu_limit_cores": 999}}, "B had 999", set()),
        ({"gpu": {"name": "T4"}}, "the GPUs differ: A had 2 x NVIDIA H100 80GB HBM3, B had 2 x T4", set()),
        ({"gpu": {"other_processes": 1}}, "B shared 2 GPUs with others", OF_GPUS),
        ({"gpu": {"unmeasured_seconds": 2}}, "B: GPU 0 gave no readings in the first 2.0 s", OF_GPUS),
        ({"gpu": {"energy_joules": None}}, "the other's from power samples", set()),
        ({"gpu": {"energy_joules": None, "power_watts": None}}, "B lacks a figure for energy", set()),
        ({"gpu": {"own_processes": None}}, "B may never have used 2 GPUs", OF_GPUS),
        ({"gpu": None}, "B lacks a figure for energy: it was seen on no GPU", set()),
    ],
)
def test_what_could_mislead_is_said_above_the_figures(runs, compare, tmp_path, changes, words, spoilt):
    found, text = compare(runs[0], rewritten(runs[1], tmp_path / "b.jsonl", **changes))
    assert words in " ".join(found["warnings"])
    assert words in " ".join(text.partition("   change\n")[0].split())
    assert starred(found) == spoilt
    assert bool(re.search(r"^time .* \*$", text, re.MULTILINE)) == ("duration_seconds" in spoilt)
    assert (found["changes"]["energy_joules"]["change"] is None) == ("lacks a figure" in words)


def test_a_card_that_gave_no_energy_is_not_taken_for_a_saving(runs, compare, tmp_path):
    rows = list(map(json.loads, runs[1].read_text().splitlines()))
    blind = [row | {"energy_joules": None, "power_watts": None} if row.get("gpu") == 1 else row for row in rows]
    (tmp_path / "b.jsonl").write_text("".join(json.dumps(row) + "\n" for row in blind))
    found, _ = compare(runs[0], tmp_path / "b.jsonl")
    assert not found["changes"]["energy_joules"]["comparable"]
    assert re.search("B.* lacks .*(energy|GPU 1)", " ".join(found["warnings"]))


def test_a_card_that_the_job_never_used_is_not_its_energy(runs, compare, tmp_path):
    found, _ = compare(rewritten(runs[0], tmp_path / "a.jsonl", gpu={"own_processes": 0}), runs[1])
    assert [found["changes"][name]["a"] for name in OF_GPUS] == [None] * 3
    assert "A lacks a figure for energy: it was seen on no GPU" in found["warnings"]


def test_a_command_that_really_failed_is_no_speed_up(tmp_path, compare):
    for name, script in {"a": "sleep 0.3", "b": "exit 3"}.items():
        rigvitals("run", "--out", tmp_path / name, "--", "sh", "-c", script)
    found, text = compare(tmp_path / "a", tmp_path / "b")
    assert found["warnings"][0].startswith("B failed with exit status 3")
    assert not found["changes"]["duration_seconds"]["comparable"]
    assert "GPU energy" not in text


@pytest.mark.parametrize(("error", "failed"), [(KeyboardInterrupt("secret"), True), (SystemExit(0), False)])
def test_a_with_block_that_an_exception_ended_is_no_speed_up(runs, compare, tmp_path, error, failed):
    with pytest.raises(type(error)), Recorder(tmp_path / "b.jsonl"):
        raise error
    found, text = compare(runs[0], tmp_path / "b.jsonl")
    assert ("B: the with block was cut short by KeyboardInterrupt" in text) == failed
    assert ("duration_seconds" in starred(found)) == failed
    assert "secret" not in (tmp_path / "b.jsonl").read_text()


def test_a_side_is_a_folder_or_a_pattern_of_ranks(runs, compare, tmp_path):
    for job, (path, count) in enumerate(zip(runs, (2, 3), strict=True)):
        for rank in range(count):
            rewritten(path, tmp_path / f"job[{job}]" / f"{rank}.jsonl", header={"job": str(job), "rank": rank})
    (tmp_path / "job[0]" / "export.csv").write_text("type,host\n")
    found, _ = compare(tmp_path / "job[0]", tmp_path / "job?1?" / "*.jsonl")
    alone = compare(*runs)[0]["changes"]
    assert [len(found[side]["files"]) for side in "ab"] == [2, 3]
    assert found["changes"]["cpu_seconds"]["b"] == pytest.approx(3 * alone["cpu_seconds"]["b"])
    assert found["changes"]["energy_joules"] == alone["energy_joules"]  # every rank saw the same two cards
    assert starred(found) == {"peak_memory_bytes"}
    found, _ = compare(*sorted((tmp_path / "job[0]").glob("*.jsonl")))
    assert "ranks of one job, not two runs" in found["warnings"][0]


@pytest.mark.parametrize(("later_s", "noted"), [(0.5, True), (-0.5, True), (600, False)])
def test_two_ranks_of_a_job_with_no_name_are_noted_if_they_ran_together(runs, compare, tmp_path, later_s, noted):
    ranks = [rewritten(runs[0], tmp_path / f"{n}.jsonl", n * later_s, header={"job": None, "rank": n}) for n in (0, 1)]
    assert any("ranks of one job" in words for words in compare(*ranks)[0]["warnings"]) == noted


def test_logs_compare_by_their_gpus_and_have_no_figures_of_the_host(runs, compare, tmp_path):
    for watts in (200, 150):
        rows = (f"2026/04/25 16:06:{second:02}.000, 90 %, {watts}.00 W\n" for second in range(11))
        (tmp_path / f"{watts}.csv").write_text("".join(rows))
    columns = "--columns=timestamp,utilization.gpu,power.draw"
    found, text = compare(tmp_path / "200.csv", tmp_path / "150.csv", columns)
    assert re.search(r"^GPU energy +2000 J +1500 J +-500 J \(-25 %\)$", text, re.MULTILINE)
    assert (found["changes"]["peak_memory_bytes"]["a"], "peak memory" in text) == (None, False)
    assert "each run is a log" in text
    assert starred(compare(runs[0], tmp_path / "150.csv", columns)[0]) >= {"duration_seconds", "energy_joules"}


def test_long_names_and_many_phases_fit_the_terminal_and_cannot_act_on_it(runs, compare, tmp_path):
    path = rewritten(runs[1], tmp_path / ("x" * 200), header={"command": "\033[2J" + "訓練" * 60})
    marks = [{"type": "mark", "name": f"\033[31m{'段' * 90}{n}", "elapsed_seconds": 99 + n} for n in range(20)]
    path.write_text(path.read_text() + "".join(json.dumps(mark) + "\n" for mark in marks))
    found, text = compare(runs[0], path)
    assert "\033" not in text
    assert (len(found["phases"]), text.count("\nphase")) == (24, 12)
    assert "12 shorter phases" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["a.jsonl", "none.jsonl"], "none.jsonl: No such file"),
        (["a.jsonl", "none-*.jsonl"], "none-*.jsonl: no file matches"),
        (["a.jsonl", "folder"], "folder: the folder has no file like *.jsonl"),
        (["a.jsonl", "kept.html"], "kept.html, line 1: this is neither"),
        (["a.jsonl", "*.jsonl"], "a.jsonl and b.jsonl are not ranks of one job"),
        (["a.jsonl", "b.jsonl", "c.jsonl"], "c.jsonl; compare takes two runs"),
        (["a.jsonl", "b.jsonl", "--html", "kept.html"], "kept.html exists"),
        (["a.jsonl", "b*", "--html", "b.jsonl", "--force"], "b.jsonl is an input"),
        (["a.jsonl", "none.jsonl", "--html", "kept.html", "--force"], "none.jsonl: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(runs, tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    rewritten(runs[0], tmp_path / "a.jsonl")
    rewritten(runs[1], tmp_path / "b.jsonl", later_s=500)
    (tmp_path / "folder").mkdir()
    (tmp_path / "kept.html").write_text("mine\n")
    before = {path: path.read_text() for path in tmp_path.glob("*.*")}
    assert main(["compare", *words]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), message in err) == ("", 1, True), err
    assert {path: path.read_text() for path in tmp_path.glob("*.*")} == before


def test_every_key_is_described(runs, compare):
    found, _ = compare(*runs)
    keys = {*found, *found["changes"], *found["changes"]["cpu_seconds"], *found["phases"][0]}
    assert [key for key in keys if f"`{key}`" not in (ROOT / "docs/comparing.md").read_text()] == []
