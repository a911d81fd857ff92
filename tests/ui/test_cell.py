"""A recorder and a recording in a notebook's cell."""

import base64
import os
import re
from xml.etree import ElementTree

import pytest

import rigvitals
from rigvitals.recording import recorder as recorder_module
from tests.support.runs import before_and_after, rewritten
from tests.support.scrapes import eventually
from tests.ui.saved_pages import recording, two_hour_log

TRAP = "</td></svg><img src=x onerror=alert(1)>"
# JupyterLab keeps these in a notebook that is not trusted, and takes out script, style and svg.
KEPT = {"DIV", "P", "B", "TABLE", "TBODY", "TR", "TH", "TD", "IMG"}


@pytest.fixture
def before(driver_library):
    return before_and_after(driver_library)[0]


def images(html):
    found = re.findall(r'<img alt="([^",]*)[^>]*base64,([^"]*)', html)
    return {name: ElementTree.fromstring(base64.b64decode(data)) for name, data in found}


def test_cells_show_verdicts_and_plots_without_scripts_and_keep_names_as_text(before, tmp_path, visit):
    named = rewritten(before, tmp_path / "run.jsonl", header={"command": TRAP}, mark={"name": TRAP})
    cells = "".join(rigvitals.read_recording(path)._repr_html_() for path in (before, named))
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8"><main>{cells}</main>')
    page = visit((tmp_path / "notebook.html").as_uri())
    assert set(page.locator("main *").evaluate_all("all => all.map(element => element.tagName)")) <= KEPT
    assert page.locator("img").evaluate_all("all => all.map(image => image.naturalWidth > 0)") == [True] * 12
    assert page.locator("tr:has(th:text-is('bottleneck'))").count() == 2
    assert TRAP in page.locator("b").last.inner_text()
    assert f"{TRAP}: " in page.locator("table").last.inner_text()
    assert [address for address in page.asked if not address.startswith("data:")] == [page.url]


def test_a_line_is_drawn_at_the_height_of_its_value(before):
    plot = images(rigvitals.read_recording(before)._repr_html_())["GPU power"]
    labels = {text.text: float(text.get("y")) for text in plot.findall("{*}text")}
    lines = [path.get("d") for path in plot.findall("{*}path") if path.get("fill") == "none"]
    heights = [{float(y) for y in re.findall(r" ([\d.]+)", line)} for line in lines]
    assert [list(height) for height in heights] == [[pytest.approx(labels["200 W"], abs=5)]] * 2
    assert labels["0"] > labels["100"] > labels["200 W"]
    assert "— GPU 1" in labels


def test_a_cell_of_a_log_has_its_peak_its_gap_its_clock_and_its_warnings(tmp_path):
    html = rigvitals.read_recording(two_hour_log(tmp_path / "gpu.csv", step_s=5, lone_s=3900))._repr_html_()
    plot = images(html)["GPU power"]
    texts = {text.text: (float(text.get("x")), float(text.get("y"))) for text in plot.findall("{*}text")}
    top = min(
        float(corner.split(",")[1]) for shape in plot.findall("{*}polygon") for corner in shape.get("points").split()
    )
    assert texts["800 W"][1] < top < texts["600"][1] - 4  # a label stands a little below its line
    (line,) = [path.get("d") for path in plot.findall("{*}path") if path.get("fill") == "none"]
    (lone,) = plot.findall("{*}circle")
    assert line.count("M") == 3
    assert texts["17:00"][0] < float(lone.get("cx")) < texts["17:30"][0]
    assert "from 2026-03-02 16:06:06 as in the log" in texts
    assert all(words in html for words in ("is not a row", "pauses of 30 min", ">GPU 0</th>"))


def test_a_peak_that_no_sample_saw_is_a_dashed_level_with_a_name(tmp_path):
    path = recording(tmp_path / "run.jsonl", end={"peak_process_memory_bytes": 400 * 2**20})
    plot = images(rigvitals.read_recording(path)._repr_html_())["Memory"]
    labels = {text.text: float(text.get("y")) for text in plot.findall("{*}text")}
    heights = {
        "stroke-dasharray" in line.attrib: [*{float(y) for y in re.findall(r" ([\d.]+)", line.get("d"))}]
        for line in plot.findall("{*}path[@fill='none']")
    }
    assert heights == {True: [pytest.approx(labels["400 MiB"], abs=5)], False: [pytest.approx(labels["0"], abs=10)]}
    assert "- - peak, time unknown" in labels


def test_a_recorder_shows_itself_before_while_and_after_it_records():
    recorder = rigvitals.Recorder()
    assert "nothing is recorded yet" in repr(recorder)
    assert "nothing is recorded yet" in recorder._repr_html_()
    with recorder:
        assert "still running" in repr(recorder)
        recorder.mark("first steps")
        html = eventually(lambda: "CPU" in images(so_far := recorder._repr_html_()) and so_far)
        assert ("still running" in html, "first steps" in html, "breaks off" in html) == (True, True, False)
    assert re.fullmatch(r"<Recorder '.*': .* s, peak [\d.]+ [MG]iB.*, bottleneck \w+>", repr(recorder))
    assert not re.search("still running|breaks off", repr(recorder) + recorder._repr_html_())


def test_showing_a_file_that_is_cut_damaged_or_gone_says_so_and_raises_nothing(before, tmp_path):
    recording = rigvitals.read_recording(path := rewritten(before, tmp_path / "run.jsonl"))
    path.write_text(path.read_text()[:-5])
    assert "the last line is cut off" in recording._repr_html_()
    assert "breaks off" in repr(recording)
    path.write_text(path.read_text() + "\n{}\n")
    assert ("the line is damaged" in repr(recording), recording._repr_html_()) == (True, None)
    path.unlink()
    assert ("No such file" in repr(recording), recording._repr_html_()) == (True, None)
    os.mkfifo(path)  # to open it would block
    assert (repr(recording), recording._repr_html_()) == (f"<Recording '{path}'>", None)


@pytest.mark.parametrize(("options", "thin"), [({}, True), ({"thin": False}, False)])
def test_a_recorder_thins_unless_it_is_told_not_to(monkeypatch, options, thin):
    asked, real = [], recorder_module.Session
    monkeypatch.setattr(recorder_module, "Session", lambda *a, **k: asked.append(k["thin"]) or real(*a, **k))
    with rigvitals.Recorder(**options):
        assert asked == [thin]
