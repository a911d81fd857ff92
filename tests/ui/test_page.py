import json
import re

from rigvitals.ui.page import Line, Plot, Table, Text, page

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
