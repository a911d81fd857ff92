"""What a page is made of: blocks of lines that already fit the terminal."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from rigvitals.ui.terminal import flow, fold, painted, writable

Span = tuple[str, str | Callable[[], str]]  # a style, and text; a history is drawn only once it is on the screen
Spans = Sequence[Span]

_ROOMY_ROWS = 60


class Place(NamedTuple):
    """The address of a page."""

    kind: Literal["overview", "gpu", "workload", "events", "help"]
    node: int = 0  # its position on the command line
    key: str = ""


class Block(NamedTuple):
    lines: Sequence[Spans]
    id: object = None  # of a row that can be selected: the same from one round to the next
    opens: Place | None = None
    section: str = ""
    header: Spans = ()  # of its table, which stays in sight while the table scrolls


class Display(NamedTuple):
    columns: int
    rows: int | None  # None for text that is printed once
    encoding: str

    @property
    def is_short(self) -> bool:
        return self.rows is not None and self.rows < _ROOMY_ROWS

    def can_show(self, text: str) -> bool:
        return self.clean(text) == text

    def clean(self, text: str) -> str:
        return writable(text, self.encoding)

    def paragraph(self, style: str, text: str, indent: int = 0, hanging: int = 2) -> Block:
        return Block([[(style, line)] for line in fold(self.clean(text), self.columns, indent, indent + hanging)])

    def side_by_side(self, style: str, parts: Sequence[str], indent: int = 0, gap: str = "   ") -> Block:
        return Block([[(style, line)] for line in flow(map(self.clean, parts), self.columns, indent, gap=gap)])


BLANK = Block([[]])


def painted_line(spans: Spans) -> str:
    return "".join(painted((style, text if isinstance(text, str) else text())) for style, text in spans).rstrip(" ")
