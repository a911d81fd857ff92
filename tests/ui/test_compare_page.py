import json
import re

import pytest

from rigvitals.cli import main
from tests.support.pages import assert_usable_in_every_look
from tests.support.runs import before_and_after, rewritten
from tests.ui.saved_pages import Drawn, missing_from, recording, two_hour_log

TRAP = "</script><img src=x onerror=alert(1)>"
# How many pixels of a canvas have each of the first two lines' colours.
INK = """canvas => [0, 1].map(line => {
    const colour = getComputedStyle(canvas).getPropertyValue(`--line-${line}`).trim();
    const wanted = [1, 3, 5].map(at => parseInt(colour.substr(at, 2), 16));
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((_, at) => at % 4 == 0 && wanted.every((value, i) => Math.abs(data[at + i] - value) < 8)).length;
})"""


@pytest.fixture
def shown(tmp_path, visit):
    def shown(a, b, **options):
        assert main(["compare", str(a), str(b), "--html", str(tmp_path / "page.html")]) == 0
        page = visit((tmp_path / "page.html").as_uri(), **options)
        plots = map(json.loads, page.locator("figure script").all_text_contents())
        return page, {plot["title"]: plot for plot in plots}

    return shown


def values(plot):
    return {line["name"]: set(line["values"]) - {None} for line in plot["lines"]}


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_runs_of_different_rates_are_both_drawn_and_names_stay_text(driver_library, tmp_path, shown, theme):
    before, after = before_and_after(driver_library)
    changes = {"header": {"command": TRAP}, "mark": {"name": TRAP}, "end": {"exit_status": 1}}
    page, plots = shown(before, rewritten(after, tmp_path / "b.jsonl", **changes), color_scheme=theme)
    assert values(plots["GPU power, of all GPUs"]) == {"A": {400}, "B": {600}}
    assert min(page.locator("figure:has-text('GPU power') canvas").evaluate(INK)) > 100
    assert page.locator(".notice").first.inner_text().startswith("B failed with exit status 1")
    assert f"{TRAP} (only in B)" in page.locator("td").all_inner_texts()
    assert (page.locator("img").count(), len(page.asked)) == (0, 1)


def test_a_card_that_ranks_share_is_drawn_once_and_a_late_rank_late(driver_library, tmp_path, shown):
    before, after = before_and_after(driver_library)
    for rank in (0, 1):
        rewritten(after, tmp_path / "b" / f"{rank}.jsonl", 20 * rank, header={"job": "7", "rank": rank})
    page, plots = shown(rewritten(before, tmp_path / "a.jsonl", gpu=None), tmp_path / "b")
    assert values(plots["GPU power, of all GPUs"]) == {"B": {600}}
    assert plots["Memory, of the rank with the most"]["times_s"][-1] > 20
    as_a, as_b = page.locator("figure:has-text('GPU power') canvas").evaluate(INK)
    assert as_a == 0 < as_b


def test_a_comparison_of_logs_has_their_warnings_gaps_and_peaks(tmp_path, shown, capsys):
    a, b = two_hour_log(tmp_path / "a.csv"), two_hour_log(tmp_path / "b.csv", gpus=2, step_s=5)
    page, _ = shown(a, b)
    assert missing_from(page, capsys.readouterr().err, at_least=2) == []
    assert "Each run: GPU 0: pauses of 30 min in all" in page.locator("main").inner_text()
    power = Drawn(page, "GPU power", seconds=7200, top=990)
    when, values = power.point_at(1000, 990)
    assert re.fullmatch(r"0:16:\d\d elapsed", when)
    assert (values["A"], values["B"][:14]) == ("300 W to 690 W, mean 330 W", "600 W to 990 W")
    assert power.point_at(3900, 300)[1] == {"A": "no reading", "B": "no reading"}
    assert_usable_in_every_look(page)


def test_a_ranks_peak_that_no_sample_saw_is_a_level(tmp_path, shown):
    for rank, peak in enumerate((None, 395 * 2**20)):
        recording(tmp_path / "b" / f"{rank}.jsonl", header={"rank": rank}, end={"peak_process_memory_bytes": peak})
    page, _ = shown(recording(tmp_path / "a.jsonl"), tmp_path / "b")
    assert Drawn(page, "Memory").readout()[1] == {"A": "13 MiB", "B": "13 MiB", "B: peak, time unknown": "395 MiB"}
