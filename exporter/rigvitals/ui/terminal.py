"""Text for a terminal: its colours, its width, and its folding into lines."""

import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from rigvitals.errors import printable

Line = tuple[str, str]  # a style, and text
_STYLES = {"bold": "1", "dim": "2", "sorted": "1;4", "selected": "7"}
_STYLES |= {"ok": "32", "warning": "33", "critical": "31", "history": "36"}


def painted(line: Line) -> str:
    """Return the text in its style. It passes through `printable`, so that no name can act on the terminal."""
    style, text = _STYLES.get(line[0]), line[1] if line[1].isprintable() else printable(line[1])
    return f"\033[{style}m{text}\033[0m" if style and sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text


def writable(text: str, encoding: str) -> str:
    """Return the text as it will be written, with escapes for controls and for what the encoding lacks."""
    if text.isascii() and text.isprintable():
        return text
    text = text.replace("\ufe0f", "")  # it widens the character before it on some terminals only
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def width_of(text: str) -> int:
    """Return how many columns printable text takes."""
    return len(text) if text.isascii() else sum(map(_width_of_character, text))


def _width_of_character(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return a table's lines, with the first column to the left and the others to the right."""
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    lines = []
    for name, *cells in rows:
        right = (" " * (width - width_of(cell)) + cell for cell, width in zip(cells, widths[1:], strict=True))
        lines.append("  ".join([name + " " * (widths[0] - width_of(name)), *right]))
    return lines


def fold(text: str, width: int, indent: int = 0, hanging: int | None = None) -> list[str]:
    """Break text at its spaces into lines of that width. `hanging` indents the lines after the first."""
    return flow(text.split(" "), width, indent, hanging, " ")


def flow(parts: Iterable[str], width: int, indent: int = 0, hanging: int | None = None, gap: str = "   ") -> list[str]:
    """Set the parts side by side, on as many lines as they need. Only a part that fits on no line is broken."""
    indent, hanging = min(indent, width // 3), min(indent if hanging is None else hanging, width // 3)
    lines: list[str] = []
    for part in parts:
        for number, piece in enumerate(_pieces(part, width - max(indent, hanging))):
            if lines and not number and width_of(lines[-1]) + len(gap) + width_of(piece) <= width:
                lines[-1] += gap + piece
            else:
                lines.append(" " * (hanging if lines else indent) + piece)
    return lines


def _pieces(text: str, width: int) -> Iterator[str]:
    """Break at a space if there is one, or else after a slash, so that a namespace and a pod each stay whole."""
    start, used, at = 0, 0, 0 if width_of(text) > width else len(text)
    while at < len(text):
        used += _width_of_character(text[at])
        if used > width and at > start:
            end = text.rfind(" ", start + 1, at + 1) + 1 or text.rfind("/", start, at) + 1 or at
            yield text[start:end].rstrip(" ")
            start, used, at = end, 0, end
        else:
            at += 1
    if start < len(text) or not text:
        yield text[start:]
