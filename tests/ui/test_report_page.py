import json
import re
import sys

import pytest

from rigvitals.cli import main
from tests.recording.test_monitor_log import CARDS, log
from tests.support.pages import assert_usable_in_every_look
from tests.support.programs import rigvitals
from tests.ui.saved_pages import Drawn, missing_from, recording, spy_on_labels, two_hour_log

TRAP = "</script><img src=x onerror=alert(1)>"


def test_the_page_of_a_report_stands_alone_and_keeps_names_as_text(tmp_path, visit):
    rows = [{"type": "header", "format": "rigvitals-recording", "version": 1, "elapsed_seconds": 0, "command": TRAP}]
    for second in range(20):
        sample = {"cpu_seconds": second, "memory_bytes": 2**30 + second, "pid": 1, "process": TRAP}
        rows.append({"type": "gpu", "elapsed_seconds": second, "gpu": 0, "name": TRAP, "power_watts": 250})
        rows.append({"type": "sample", "elapsed_seconds": second} | sample)
    (tmp_path / "run.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert rigvitals("report", "run.jsonl", "--html", "run.html", cwd=tmp_path).returncode == 0
    page = visit((tmp_path / "run.html").as_uri())
    assert page.locator("h1").inner_text() == TRAP
    assert "4750 J at 250 W" in page.locator("main").inner_text()
    assert page.locator("figure:has(canvas) figcaption").all_inner_texts() == ["Memory", "CPU", "GPU power"]
    assert (page.locator("img").count(), len(page.asked)) == (0, 1)


@pytest.fixture
def shown(tmp_path, visit):
    def shown(*files, **options):
        assert main(["report", *map(str, files), "--html", str(tmp_path / "page.html")]) == 0
        return visit((tmp_path / "page.html").as_uri(), locale="de-DE", timezone_id="Asia/Kolkata", **options)

    return shown


def test_a_log_with_a_pause_has_its_warnings_its_gap_its_peak_and_its_clock(tmp_path, shown, capsys):
    page = shown(two_hour_log(tmp_path / "gpu.csv", lone_s=3900))
    output, errors = capsys.readouterr()
    text = page.locator("main").inner_text()
    assert missing_from(page, errors, at_least=1) == []
    assert [line for line in output.splitlines()[1:] if line[13:] not in text] == []
    assert "pauses of 30 min in all" in page.locator(".notice").last.inner_text()
    assert "\nGPU 0: 97 % busy" in text

    power = Drawn(page, "GPU power", seconds=7200, top=690)
    assert power.ink(950, 1050) == pytest.approx([300, 690], abs=15)
    assert Drawn(page, "GPU utilisation", seconds=7200, top=97).ink(5950, 6050) == pytest.approx([0, 97], abs=3)
    assert (power.ink(3050, 3850), power.ink(3950, 4750)) == (None, None)
    assert power.ink(3850, 3950) == pytest.approx([300, 300], abs=20)
    when = "2026-03-02 16:22:46 as in the log (0:16:40 elapsed)"
    assert power.point_at(1020, 680) == (when, {"GPU 0": "300 W to 690 W, mean 330 W"})
    assert Drawn(page, "GPU memory").readout() == (when, {"GPU 0": "19.53 GiB"})
    assert power.point_at(3500, 300)[1] == {"GPU 0": "no reading"}
    assert power.point_at(3910, 300)[1] == {"GPU 0": "300 W"}
    assert {"17:00", "2026-03-02", "time, as in the log", "600 W", "10 GiB", "80 %"} <= spy_on_labels(page)
    assert_usable_in_every_look(page)


def test_the_plot_reaches_what_a_real_job_takes_just_before_it_exits(tmp_path, shown, capsys):
    job = [sys.executable, "-c", "import time; time.sleep(1.1); data = b'x' * 400_000_000"]
    assert rigvitals("run", "--hz", 1, "--out", tmp_path / "job.jsonl", "--", *job).returncode == 0
    page = shown(tmp_path / "job.jsonl")
    stated = int(re.search(r"peak (\d+) MiB", capsys.readouterr().out)[1])
    assert stated > 380
    highest = max(float(words.split()[-2]) for words in Drawn(page, "Memory").readout()[1].values())
    assert highest == pytest.approx(stated, abs=1)
    assert "\nCPU: " in page.locator("main").inner_text()


@pytest.mark.parametrize(("peak", "said"), [(395, "between two samples"), (15, "at 0.0 s")])
def test_ranks_are_drawn_on_one_clock_and_each_reaches_its_peak(tmp_path, shown, peak, said):
    recording(tmp_path / "job" / "a.jsonl", header={"rank": 1}, end={"peak_process_memory_bytes": peak * 2**20})
    recording(tmp_path / "job" / "b.jsonl", header={"rank": 0, "timestamp": 1_772_496_000})
    page = shown(tmp_path / "job")
    assert said in page.locator("main").inner_text()
    memory = Drawn(page, "Memory", seconds=15, top=peak)
    assert memory.ink(0, 15)[1] == pytest.approx(peak, rel=0.03)
    level = {"rank 1 on node1: peak, time unknown": "no reading"} if peak == 395 else {}
    assert ("A dashed level is a peak" in page.locator("main").inner_text()) == bool(level)
    assert memory.ink(2, 4)[1] == pytest.approx(395 if level else 13, rel=0.03)
    assert memory.point_at(13, 13) == (
        "2026-03-03 00:00:08.0 UTC (0:00:13.0 elapsed)",
        {"rank 1 on node1": "no reading", "rank 0 on node1": "13 MiB"} | level,
    )


@pytest.mark.parametrize(
    ("options", "start", "warnings"),
    [
        ("DT", "2026-02-10 23:59:55.0 as in the log (0:00:00.0 elapsed)", 0),
        ("T", "23:59:55.0 as in the log (0:00:00.0 elapsed)", 0),
        ("", "0:00:00.0 elapsed", 1),
    ],
)
def test_a_dmon_log_has_as_much_of_a_clock_as_it_gives(tmp_path, shown, capsys, options, start, warnings):
    (tmp_path / "dmon.log").write_text(log([CARDS] * 12, options=options))
    page = shown(tmp_path / "dmon.log")
    power = Drawn(page, "GPU power")
    power.figure.locator(".plot").press("Home")
    assert power.readout() == (start, {"GPU 0": "300 W", "GPU 1": "100 W"})
    assert missing_from(page, capsys.readouterr().err, at_least=warnings) == []
    assert page.locator(".notice").count() == warnings


@pytest.mark.parametrize("timestamp", [1e29, -1e20])
def test_a_start_that_no_calendar_has_leaves_the_elapsed_time(tmp_path, shown, timestamp):
    page = shown(recording(tmp_path / "run.jsonl", header={"timestamp": timestamp}))
    assert page.locator("#shown").inner_text() == "0:00:00.0 to 0:00:10.0"
