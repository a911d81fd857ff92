import json

import pytest

from rigvitals.cli import main
from rigvitals.recording.curves import aligned, with_gaps
from tests.support.runs import before_and_after, rewritten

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


def test_a_pause_stays_a_gap_and_thinned_readings_do_not():
    paused = with_gaps(dict.fromkeys([0, 1, 2, 60, 61], 5))
    thinned = with_gaps({time_s: time_s for time_s in [0, 0.1, 0.2, 0.3, 0.4, 0.5, 20, 40, 61]})
    times, columns = aligned([paused, thinned])
    assert [time_s for time_s, value in zip(times, columns[0], strict=True) if value is None] == [20, 31, 40]
    assert columns[1] == pytest.approx(times)
