"""The part of a page that is on the screen, and the row that is selected in it."""

from collections.abc import Iterable
from typing import NamedTuple

from rigvitals.ui.top.blocks import Block, Place, Spans

_HEADING_LINES = 2  # a blank and a header, which one step may pass on its way to the next row


class _Row(NamedTuple):
    start: int
    end: int
    block: Block


class Viewport:
    """The selection stays on its row, and on the screen, while rounds change the page around it."""

    def __init__(self) -> None:
        self.top = 0
        self._height = 1
        self._lines: list[tuple[Spans, Block]] = []
        self._rows: list[_Row] = []
        self._selected: _Row | None = None
        self._selected_id: object = None  # outlasts a round in which the row is missing
        self._is_rewound = False

    @property
    def length(self) -> int:
        return len(self._lines)

    @property
    def opens(self) -> Place | None:
        return self._selected.block.opens if self._selected else None

    def show(self, blocks: Iterable[Block]) -> None:
        before = self._selected and self._table_start(self._selected.start)
        self._lines, self._rows = [], []
        for block in blocks:
            if block.id is not None:
                self._rows.append(_Row(self.length, self.length + len(block.lines), block))
            self._lines += [(line, block) for line in block.lines]
        self._selected = next((row for row in self._rows if row.block.id == self._selected_id), None)
        if before and self._selected and self.top:
            self.top += self._table_start(self._selected.start) - before

    def resize(self, height: int) -> None:
        self._height = max(1, height)
        first = self._rows[0].start - 1 if self._rows else self.length
        is_hidden = self._is_rewound and self.top + self._height // 2 < first
        self._is_rewound = False
        self._scroll_to(first if is_hidden else self.top)
        if self._selected and not self._is_in_sight(self._selected):
            self._select(self._selected)

    def lines(self) -> list[Spans]:
        shown = self._lines[self.top : self.top + self._height]
        lines = [line for line, _ in shown]
        if (row := self._selected) and 0 <= row.start - self.top < len(lines):
            _, (_, first), *rest = lines[row.start - self.top]
            lines[row.start - self.top] = [("selected", ">"), ("selected", first), *rest]
        if self._covered and shown[0][1].header:
            lines[0] = shown[0][1].header
        return lines

    def below(self) -> tuple[int, list[str]]:
        """Return how many lines follow the screen, and the sections that they are of."""
        rest = self._lines[self.top + self._height :]
        return len(rest), list(dict.fromkeys(block.section for _, block in rest if block.section))

    def step(self, way: int) -> None:
        """Select the next row, or scroll by a line if that is far off, so that no text is passed unseen."""
        if self._selected:
            at = self._rows.index(self._selected) + way
            row = self._rows[at] if 0 <= at < len(self._rows) else None
        elif way > 0:
            row = next((row for row in self._rows if row.start >= self.top + self._covered), None)
        else:
            row = next((row for row in reversed(self._rows) if row.end <= self.top + self._height), None)
        if row and row.start <= self.top + self._height + _HEADING_LINES and row.end >= self.top - _HEADING_LINES:
            self._select(row)
            return
        self._scroll_to(self.top + way)
        if self._selected and not self._is_in_sight(self._selected):
            self._select(None)

    def turn(self, way: int) -> None:
        """Move by a screen."""
        before = self.top
        self._scroll_to(self.top + way * max(1, self._height - 2))
        self.select_in_sight(last=way > 0 and self.top == before)

    def go_to_end(self, way: int) -> None:
        self._scroll_to(way * self.length)
        self.select_in_sight(last=way > 0)

    def go_to_section(self, way: int) -> None:
        """Select the first row of the next table or the previous one, and bring as much of it in sight as fits."""
        tables: list[list[_Row]] = []
        for row in self._rows:
            if not tables or tables[-1][-1].end != row.start:
                tables.append([])
            tables[-1].append(row)
        if not tables:
            return
        here = self._selected.start if self._selected else self.top
        later = [rows for rows in tables if rows[0].start > here]
        earlier = [rows for rows in tables if rows[-1].start < here]
        rows = (later or tables)[0] if way > 0 else (earlier or tables)[-1]
        self._scroll_to(min(rows[0].start - 1, max(self.top, rows[-1].end - self._height)))
        self._select(rows[0])

    def select_in_sight(self, last: bool = False) -> None:
        self._select(next(filter(self._is_in_sight, reversed(self._rows) if last else self._rows), None))

    def rewind(self) -> None:
        """Select nothing, and show the start of a table: the one at the top, or the first if findings hide it."""
        self._select(None)
        self._is_rewound = True
        if self.top < self.length and self._lines[self.top][1].header:
            self._scroll_to(self._table_start(self.top) - 1)

    def _table_start(self, line: int) -> int:
        header = self._lines[line][1].header
        return next(at for at, (_, block) in enumerate(self._lines) if block.header is header)

    @property
    def _covered(self) -> int:
        """Return how many lines a table's header may hide at the top."""
        return int(self.top > 0 and self._height > 1)

    def _is_in_sight(self, row: _Row) -> bool:
        return self.top + self._covered <= row.start and row.end <= self.top + self._height

    def _select(self, row: _Row | None) -> None:
        self._selected, self._selected_id = row, row and row.block.id
        if row:
            self._scroll_to(min(row.start - (self._height > 1), max(self.top, row.end - self._height)))

    def _scroll_to(self, top: int) -> None:
        self.top = max(0, min(top, self.length - self._height))
