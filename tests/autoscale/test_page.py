import json
import re
import shutil
import subprocess

import pytest

from rigvitals.ui.page import Line, Plot, Table, Text, page

NAME = "</script><!--<img src=x onerror=alert(1)>"
PAGE = page(NAME, [Text(NAME), Table([NAME], [[NAME]]), Plot(NAME, [0, 1], [Line(NAME, [1.5, float("nan")])], NAME)])


def test_names_stay_text_and_nothing_is_fetched():
    assert "<img" not in PAGE
    assert not re.search(r"<(script|link)[^>]*(src|href)=", PAGE)
    plot = json.loads(re.search('application/json">(.*?)</script>', PAGE)[1])
    assert (plot["lines"][0]["name"], plot["lines"][0]["values"]) == (NAME, [1.5, None])


@pytest.mark.slow
def test_a_browser_draws_the_plot(tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs chromium")
    (tmp_path / "page.html").write_text(PAGE)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = [browser, *flags, f"--user-data-dir={tmp_path}/profile", "--dump-dom", (tmp_path / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<canvas" in dom
    assert '<div class="u-label">&lt;/script&gt;&lt;!--&lt;img' in dom
