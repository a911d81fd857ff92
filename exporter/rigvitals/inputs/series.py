"""Reads one series of times and values from a CSV file, a row at a time and in constant memory."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from rigvitals.inputs.long_format import only_series, pick_series, refuse_several
from rigvitals.inputs.numbers import LARGEST, is_missing
from rigvitals.inputs.quantities import ColumnUnit, parse_quantity
from rigvitals.inputs.series_layout import Layout, Row, find_layout, no_such_column, read_rows
from rigvitals.inputs.tables import LineError, Lines, open_lines, quote, shown_name
from rigvitals.inputs.timestamps import TimeReader
from rigvitals.once import Once

MAX_LOOK_AHEAD_ROWS = 1000
COLUMN_HELP = "the column with the values, or the series, if there are several; repeat it to name both"


class Point(NamedTuple):
    line: int
    timestamp: str  # as written
    time_s: float | None  # None where the spelling is unknown or ambiguous
    value: float | None  # None where the cell is empty or says N/A
    digits: str  # of the value, with a decimal point and no grouping; a plain number keeps its own
    unit: str = ""  # of the value, such as `B` for a cell in GiB


def read_series(
    path: str,
    warn: Callable[[str], None],
    decimal_mark: str | None = None,
    column: str | Sequence[str] | None = None,
    max_rows: int | None = None,
) -> Iterator[Point]:
    """Yield the points of a file, or of standard input for `-`, in file order and up to `max_rows`.

    `column` names the column with the values, the series in a file that has several, or both.
    Raises InputError on reaching bad input. Each kind of odd row is passed to `warn` once.
    """

    def warn_at(line: int, words: str) -> None:
        warn(f"{shown_name(path)}, line {line}: {words}")

    choices = [column] if isinstance(column, str) else column or []
    with open_lines(path) as lines:
        layout, rows = _chosen_rows(lines, choices, max_rows)
        if (titles := layout.label_titles()) and path != "-" and os.path.isfile(path):
            with open_lines(path) as again:  # so that a file of several series is refused before any row is printed
                refuse_several(_chosen_rows(again, choices, max_rows)[1], titles)
        elif titles:
            rows = only_series(rows, titles)
        unit = ColumnUnit()
        yield from _warn_of_odd_rows(_points(rows, layout.delimiter, decimal_mark, unit), warn_at)
        if doubt := unit.doubt():
            warn_at(*doubt)


def _chosen_rows(lines: Lines, choices: Sequence[str], max_rows: int | None) -> tuple[Layout, Iterator[Row]]:
    layout, rest = find_layout((pair for pair in lines if not pair[1].startswith("#")), choices)
    rows, titles = read_rows(rest, layout), layout.label_titles()
    for choice in choices:
        if layout.stacked or choice.casefold() != layout.header[layout.value_column].casefold():
            if not titles:
                raise LineError(next(rest, (1, ""))[0], no_such_column(choice))
            rows = pick_series(rows, titles, choice)
    return layout, islice(rows, max_rows)


def _points(rows: Iterator[Row], delimiter: str, mark: str | None, unit: ColumnUnit) -> Iterator[Point]:
    times = TimeReader()
    ahead: deque[Row] = deque()
    while row := (ahead.popleft() if ahead else next(rows, None)):
        time_s = times.seconds(row.timestamp)
        if is_missing(row.cell) or "∞" in row.cell:  # Grafana writes that for a division by zero
            yield Point(row.line, row.timestamp, time_s, None, "")
            continue
        if (quantity := parse_quantity(row.cell)) is None:
            raise LineError(row.line, f"{quote(row.cell)} is not a number; correct it or leave it empty")
        found = quantity.readings
        if mark is None and found.get(".") != found.get(","):
            mark = _find_mark(row, found, rows, ahead, delimiter)
        digits = found.get(mark or ".")
        if digits is None:
            raise LineError(row.line, f"{quote(row.cell)} does not use {mark!r} as its decimal mark; fix it")
        if (factor := unit.factor(row.line, row.cell, quantity)) != 1:
            digits = f"{float(digits) * factor:.15g}"
        if abs(float(digits)) > LARGEST:
            raise LineError(row.line, f"{quote(row.cell)} is beyond {LARGEST:g}; use a larger unit")
        yield Point(row.line, row.timestamp, time_s, float(digits), digits, unit.name)


def _find_mark(row: Row, found: dict[str, str], rows: Iterator[Row], ahead: deque[Row], delimiter: str) -> str:
    """Return the file's decimal mark. `1,234` alone does not tell, so later rows are read into `ahead`."""
    if delimiter != ";" and "," not in row.cell and "." in found:
        return "."
    while len(found) != 1 and len(ahead) < MAX_LOOK_AHEAD_ROWS and (later := next(rows, None)):
        ahead.append(later)
        found = quantity.readings if (quantity := parse_quantity(later.cell)) else {}
    if len(found) != 1:
        raise LineError(row.line, f"{quote(row.cell)} can be read in two ways; pass --decimal point or --decimal comma")
    return next(iter(found))


def _warn_of_odd_rows(points: Iterator[Point], warn: Callable[[int, str], None]) -> Iterator[Point]:
    last_s: float | None = None
    once = Once()
    for point in points:
        trouble = None
        if point.time_s is None:
            trouble = "is an unknown or ambiguous date; such rows are taken in file order, unchecked"
        elif last_s is not None and point.time_s <= last_s:
            trouble = "repeats the time before it" if point.time_s == last_s else "goes back in time"
            trouble += "; all rows are taken in file order"
        elif point.value is None:
            trouble = "has no value; such rows count for nothing"
        if trouble and once.is_new(trouble):
            warn(point.line, f"{quote(point.timestamp)} {trouble}")
        last_s = point.time_s
        yield point
