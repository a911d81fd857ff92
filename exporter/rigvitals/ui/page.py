"""One HTML file of text, tables and plots. It needs no server and no network, and is light or dark."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from itertools import groupby

from rigvitals.errors import printable
from rigvitals.ui.plots import Plot

_SCRIPTS = ("page-words.js", "page-lines.js", "page-plot.js", "page.js")
_HOW_TO = (
    "Point at a plot or touch it to read its values, and drag across it with the mouse to zoom. With the keyboard, Tab "
    "to a plot: ← and → move the cursor (further with Shift), + and - zoom, and 0 or Escape shows all. A name under "
    "a plot hides its line."
)
_BUTTONS = {"zoom-in": "Zoom in", "zoom-out": "Zoom out", "zoom-reset": "Reset zoom"}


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


def warning(words: str) -> Notice:
    """Return a warning in the words that the terminal has for it."""
    return Notice(f"Warning: {printable(words)}")


@dataclass(frozen=True)
class Table:
    """The first column names the rows; the others are aligned as numbers, unless they hold sentences."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    sentences: bool = False
    name: str = "Table"  # for a screen reader

    def html(self) -> str:
        head = "".join(f"<th>{escape(cell)}</th>" if cell else "<td></td>" for cell in self.header)
        body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells) + "</tr>" for cells in self.rows)
        kind = "table sentences" if self.sentences else "table"
        # It may scroll sideways, and the keyboard can scroll only what takes the focus.
        frame = f'<div class="{kind}" tabindex="0" role="group" aria-label="{escape(self.name)}">'
        return f"{frame}<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>"


Part = Text | Heading | Notice | Table | Plot


def page(title: str, parts: Iterable[Part], plot_notes: Sequence[str] = ()) -> str:
    """Return the page, on which every string is shown as text. `plot_notes` say how to read the plots."""
    style = _static("vendor/uPlot.min.css") + _static("page.css")
    script = _static("vendor/uPlot.iife.min.js") + "".join(map(_static, _SCRIPTS))
    script = f"/*\n{_static('vendor/uPlot.LICENSE')}*/\n{script}"
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    allowed = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    body = "\n".join(_elements(parts, plot_notes))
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


def _elements(parts: Iterable[Part], plot_notes: Sequence[str]) -> Iterator[str]:
    """Yield the parts. The plots, which follow one another, stand under the controls that they share."""
    for are_plots, group in groupby(parts, key=lambda part: isinstance(part, Plot)):
        elements = [part.html() for part in group]
        if are_plots:
            buttons = "".join(f'<button type="button" id="{name}">{words}</button>' for name, words in _BUTTONS.items())
            controls = f'<div class="controls">{buttons}<span id="shown"></span></div><p id="spoken" role="status"></p>'
            notes = [Text(words).html() for words in (*plot_notes, _HOW_TO)]
            elements = ["<section>", Heading("Plots").html(), *notes, controls, *elements, "</section>"]
        yield from elements


def _static(name: str) -> str:
    return files("rigvitals.ui").joinpath(f"static/{name}").read_text("utf-8")
