import json
import re

import pytest

from rigvitals.ui.page import Table, Text, page
from rigvitals.ui.plots import Line, Plot
from tests.support.pages import PHONE
from tests.ui.saved_pages import Drawn

NAME = "</script><!--<img src=x onerror=alert(1)>"
PAGE = page(NAME, [Text(NAME), Table([NAME], [[NAME]]), Plot(NAME, [0, 1], [Line(NAME, [1.5, float("nan")])], NAME)])


def test_names_stay_text_and_nothing_is_fetched():
    assert "<img" not in PAGE
    assert not re.search(r"<(script|link)[^>]*(src|href)=", PAGE)
    plot = json.loads(re.search('application/json">(.*?)</script>', PAGE)[1])
    assert (plot["lines"][0]["name"], plot["lines"][0]["values"]) == (NAME, [1.5, None])


def test_a_browser_draws_the_plot(tmp_path, visit):
    (tmp_path / "page.html").write_text(PAGE)
    shown = visit((tmp_path / "page.html").as_uri())
    assert shown.locator("canvas").count() == 1
    assert NAME in shown.locator(".u-label").all_text_contents()


@pytest.fixture
def two_plots(tmp_path, visit):
    """Opens plots of 1000 s: one that rises by a watt a second, and one that has a reading only every 100 s."""

    def two_plots(**options):
        rising = Plot("Rising", range(1001), [Line("a", range(1001))], "W")
        seldom = Plot("Seldom", [0, 1000], [Line("b", range(11), times_s=range(0, 1001, 100))], "GiB")
        wide = Table(["name", "value"], [["wide " * 100, "1"]], name="Wide")
        (tmp_path / "page.html").write_text(page("Two", [wide, rising, seldom]))
        shown = visit((tmp_path / "page.html").as_uri(), **options)
        return shown, Drawn(shown, "Rising", 1000, 1000), Drawn(shown, "Seldom", 1000, 10)

    return two_plots


def test_a_drag_zooms_every_plot_and_one_button_undoes_it(two_plots):
    shown, rising, seldom = two_plots()
    assert seldom.point_at(390, 4) == ("0:06:40 elapsed", {"b": "4 GiB"})
    assert rising.readout() == ("0:06:40 elapsed", {"a": "400 W"})
    shown.mouse.move(*rising.place(500, 500))
    shown.mouse.down()
    shown.mouse.move(*rising.place(700, 500))
    shown.mouse.up()
    assert seldom.ink(0, 1000) == pytest.approx([5, 7], abs=0.2)
    assert rising.ink(0, 1000) == pytest.approx([500, 700], abs=20)
    shown.get_by_role("button", name="Reset zoom").click()
    assert seldom.ink(0, 1000) == pytest.approx([0, 10], abs=0.2)


@pytest.mark.parametrize("undo", ["0", "Escape"])
def test_the_keyboard_scrolls_tables_moves_the_cursor_zooms_and_hides_a_line(two_plots, undo):
    shown, rising, seldom = two_plots()

    def press(*keys):
        for key in keys:
            shown.keyboard.press(key)

    press("Tab", "ArrowRight")
    shown.wait_for_function("() => document.querySelector('.table').scrollLeft > 0")
    press(*["Tab"] * 4, "ArrowRight", *["Shift+ArrowRight"] * 5, "ArrowRight", "ArrowRight", "ArrowLeft")
    assert shown.get_by_role("status").text_content() == "0:08:21 elapsed; a: 501 W"
    assert seldom.readout() == ("0:08:21 elapsed", {"b": "5 GiB"})
    press("+", "+", "-")
    assert seldom.ink(0, 1000) == pytest.approx([2.5, 7.5], abs=0.2)
    press("End")
    assert seldom.ink(0, 1000) == pytest.approx([5, 10], abs=0.2)
    press(undo)
    assert shown.locator("#shown").inner_text() == "0:00:00 to 0:16:40"
    press("Tab", "Enter")
    assert (rising.ink(0, 1000), bool(seldom.ink(0, 1000))) == (None, True)


def test_a_touch_reads_the_values_and_the_buttons_zoom_there(two_plots):
    shown, rising, seldom = two_plots(viewport=PHONE, has_touch=True)
    shown.touchscreen.tap(*seldom.place(700, 7))
    assert rising.readout() == ("0:11:40 elapsed", {"a": "700 W"})
    shown.get_by_role("button", name="Zoom in").tap()
    assert shown.locator("#shown").inner_text() == "0:07:30.0 to 0:15:50.0"
