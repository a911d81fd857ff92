"""One HTML file of text, tables and plots. It needs no server and no network, and is light or dark."""

import base64
import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files


@dataclass(frozen=True)
class Text:
    words: str

    def html(self) -> str:
        return f"<p>{escape(self.words)}</p>"


@dataclass(frozen=True)
class Heading:
    words: str

    def html(self) -> str:
        return f"<h2>{escape(self.words)}</h2>"


@dataclass(frozen=True)
class Notice:
    """A sentence that the reader must not miss."""

    words: str

    def html(self) -> str:
        return f'<p class="notice">{escape(self.words)}</p>'


@dataclass(frozen=True)
class Table:
    """The first column names the rows; the others are aligned as numbers, unless they hold sentences."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    sentences: bool = False

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row("td", cells) for cells in self.rows)
        kind = "table sentences" if self.sentences else "table"
        return f'<div class="{kind}"><table><thead>{row("th", self.header)}</thead><tbody>{body}</tbody></table></div>'


@dataclass(frozen=True)
class Line:
    name: str
    values: Sequence[float | None]  # None is a gap
    filled: bool = False
    dashed: bool = False
    colour: int | None = None  # its place among the page's colours, if that is not its place in the plot


@dataclass(frozen=True)
class Plot:
    """The plots of a page share their cursor and their zoom. Those of one unit share their scale."""

    title: str
    times_s: Sequence[float]  # rising
    lines: Sequence[Line]
    unit: str
    stepped: bool = False  # each value holds until the next
    dated: bool = True  # the times count from 1970, and are shown in UTC

    def html(self) -> str:
        lines = [vars(line) | {"values": list(map(_short, line.values))} for line in self.lines]
        content = vars(self) | {"times_s": [round(time_s, 3) for time_s in self.times_s], "lines": lines}
        data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")  # so that no name ends the element
        caption = f"<figcaption>{escape(self.title)}</figcaption>"
        return f'<figure>{caption}<script type="application/json">{data}</script></figure>'


Part = Text | Heading | Notice | Table | Plot


def page(title: str, parts: Iterable[Part]) -> str:
    """Every string is shown as text."""
    style = _static("vendor/uPlot.min.css") + _static("page.css")
    script = _static("vendor/uPlot.iife.min.js") + _static("page.js")
    script = f"/*\n{_static('vendor/uPlot.LICENSE')}*/\n{script}"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    allowed = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    body = "\n".join(part.html() for part in parts)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{allowed}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<style>{style}</style>
<main>
<h1>{escape(title)}</h1>
{body}
</main>
<script>{script}</script>
</html>
"""


def _static(name: str) -> str:
    return files("rigvitals.ui").joinpath(f"static/{name}").read_text("utf-8")


def _short(value: float | None) -> float | None:
    if value is None or not math.isfinite(value):
        return None
    return value if isinstance(value, int) else float(f"{value:.5g}")
