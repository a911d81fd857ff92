"""Tables that fit any width and lose nothing: a column with no room moves under its row, with a label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from rigvitals.ui.terminal import fold, width_of
from rigvitals.ui.top.blocks import Display, Span, Spans
from rigvitals.ui.top.charts import Curve, sparkline

Row = TypeVar("Row")

MARGIN = 1  # for the mark on the selected row
_UNDER_NAME, _UNDER_NUMBER = 3, 6  # the indent of a row's further lines, by what its first column holds
_GAP = 2
_NARROW = 60  # columns
_HISTORY_WIDTHS = (30, 15, 10, 6)
_USUAL_NAME = 48  # a longer name takes a line of its own sooner than it pushes a column out


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    text: Callable[[Row], str]  # empty where it does not apply; a column that applies to no row is left out
    label: str = ""  # in place of the title, under a row
    is_words: bool = False  # set to the left
    is_name: bool = False  # takes the width that is left, and a line of its own if that is too little
    gives_way: int = 0  # the columns with the greatest number move first, together
    is_extra: bool = False  # on the live screen it is left to the row's own page, and not moved
    least_width: int = 0  # so that the table stands still while its figures change
    style: Callable[[Row], str] | None = None
    history: Callable[[Row], Curve] | None = None
    sorted_by: str = ""


class _Plan(NamedTuple):
    """Columns go by their position."""

    beside: list[int]
    under: list[list[int]]  # by line
    widths: list[int]  # of each column's text
    history_width: int
    gap: int


class Table(Generic[Row]):
    def __init__(self, columns: Sequence[Column[Row]], rows: Sequence[Row], display: Display) -> None:
        texts = [[display.clean(column.text(row)) for row in rows] for column in columns]
        self._columns = [column for column, cells in zip(columns, texts, strict=True) if any(cells)]
        self._texts, self._rows, self._display = list(filter(any, texts)), rows, display
        self._lengths = [set(map(width_of, cells)) for cells in self._texts]
        self._name = next((at for at, column in enumerate(self._columns) if column.is_name), None)
        self._indent = _UNDER_NAME if self._name == 0 or display.columns < _NARROW else _UNDER_NUMBER
        plans = map(self._planned, _HISTORY_WIDTHS)
        self._plan = min(plans, key=self._cost)

    def header(self, sorted_by: str) -> Spans:
        spans: list[Span] = []
        for at in self._plan.beside:
            column = self._columns[at]
            title = column.title[: self._display.columns - MARGIN]
            pad = " " * (self._width(at, self._plan) - len(title))
            cell = [("sorted" if column.sorted_by and column.sorted_by == sorted_by else "dim", title), ("", pad)]
            spans.append(("", " " * (self._plan.gap if spans else MARGIN)))
            spans += cell if column.is_words or column.history else reversed(cell)
        return spans

    def lines(self, number: int) -> list[Spans]:
        """Return the lines of one row. The first begins with the margin, and then the row's first cell."""
        plan, name = self._plan, self._name
        is_apart = name is not None and width_of(self._texts[name][number]) > plan.widths[name]
        first: list[Span] = []
        for at in plan.beside:
            first.append(("", " " * (plan.gap if first else MARGIN)))
            first += [("", " " * plan.widths[at])] if is_apart and at == name else self._cell(at, number)
        lines: list[Spans] = [first]
        if name is not None and is_apart:
            margin, width = (
                MARGIN if name == 0 else min(self._indent, self._display.columns // 3),
                self._display.columns,
            )
            apart: list[Spans] = [
                [("", " " * margin), ("", line)] for line in fold(self._texts[name][number], width - margin)
            ]
            lines = apart + lines * (len(plan.beside) > 1) if name == 0 else lines + apart
        for positions in plan.under:
            lines += self._lines_under(positions, number)
        return lines

    def _lines_under(self, positions: list[int], number: int) -> Iterator[Spans]:
        if not any(self._texts[at][number] for at in positions):
            return
        if self._is_too_wide(first := positions[0], self._plan):
            words = f"{self._label(first)} {self._texts[first][number]}"
            yield from ([("", line)] for line in fold(words, self._display.columns, self._indent))
            return
        spans: list[Span] = []
        for at in positions:
            label = self._label(at) if self._texts[at][number] else " " * len(self._label(at))
            spans += [("", " " * (_GAP if spans else self._indent)), ("dim", f"{label} "), *self._cell(at, number)]
        yield spans

    def _cell(self, at: int, number: int) -> list[Span]:
        column, text, row = self._columns[at], self._texts[at][number], self._rows[number]
        pad = " " * (self._plan.widths[at] - width_of(text))
        figure = (column.style(row) if column.style else "", text + pad if column.is_words else pad + text)
        if not column.history:
            return [figure]
        return [("history", partial(self._sparkline, column.history, row)), ("", " "), figure]

    def _sparkline(self, history: Callable[[Row], Curve], row: Row) -> str:
        return sparkline(history(row), self._plan.history_width, self._display)

    def _label(self, at: int) -> str:
        return self._columns[at].label or self._columns[at].title

    def _width(self, at: int, plan: _Plan) -> int:
        return plan.widths[at] + (plan.history_width + 1 if self._columns[at].history else 0)

    def _labelled_width(self, at: int, plan: _Plan) -> int:
        return len(self._label(at)) + 1 + self._width(at, plan)

    def _spare(self, plan: _Plan) -> int:
        return self._display.columns - MARGIN + plan.gap - sum(self._width(at, plan) + plan.gap for at in plan.beside)

    def _cost(self, plan: _Plan) -> tuple[int, ...]:
        too_wide = sum(self._is_too_wide(line[0], plan) for line in plan.under)
        return too_wide, len(plan.under), -len(plan.beside), -plan.gap

    def _is_too_wide(self, at: int, plan: _Plan) -> bool:
        """Tell whether a column overfills even a line of its own, and so must be folded and lose its history."""
        return self._indent + self._labelled_width(at, plan) > self._display.columns

    def _planned(self, history_width: int) -> _Plan:
        columns, name = self._columns, self._name
        widths = [
            max(*lengths, column.least_width, 0 if column.history else len(column.title))
            for column, lengths in zip(columns, self._lengths, strict=True)
        ]
        plan = _Plan(list(range(len(columns))), [], widths, history_width, _GAP)
        if name is not None:
            widths[name] = min(widths[name], _USUAL_NAME)
        for rank in sorted({column.gives_way for column in columns} - {0}, reverse=True):
            if self._spare(plan) < 0:
                plan.beside[:] = [at for at in plan.beside if columns[at].gives_way != rank]
        if self._spare(plan) < 0 <= self._spare(plan._replace(gap=1)):
            plan = plan._replace(gap=1)
        if name is not None:
            widths[name] = min(len(columns[name].title), self._display.columns - MARGIN)
        while self._spare(plan) < 0 and (movable := [at for at in plan.beside[1:] if at != name] or plan.beside[1:]):
            plan.beside.remove(max(movable, key=lambda at: (self._width(at, plan), at)))
        if name is not None:
            room = widths[name] + self._spare(plan) if name in plan.beside else 0
            widths[name] = max([widths[name], *(length for length in self._lengths[name] if length <= room)])
            widths[name] *= name in plan.beside
        return plan._replace(under=self._flowed(plan))

    def _flowed(self, plan: _Plan) -> list[list[int]]:
        lines: list[list[int]] = []
        used = 0
        for at, column in enumerate(self._columns):
            if at in plan.beside or column.is_name or (column.is_extra and self._display.rows):
                continue
            width = self._labelled_width(at, plan)
            if not lines or used + _GAP + width > self._display.columns:
                lines.append([])
                used = self._indent - _GAP
            lines[-1].append(at)
            used += _GAP + width
        return lines
