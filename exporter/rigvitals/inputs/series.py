"""Reads a `timestamp,value` file a row at a time, in constant memory."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from rigvitals.inputs.numbers import LARGEST, is_missing, readings
from rigvitals.inputs.tables import DELIMITERS, LineError, Lines, find_header, open_lines, quote, shown_name, split
from rigvitals.inputs.timestamps import TimeReader
from rigvitals.once import Once

MAX_LOOK_AHEAD_ROWS = 1000
_TIME_NAMES = ("timestamp", "time", "datetime", "date")
_NO_HEADER = "found no timestamp and value columns; start the file with 'timestamp,value'"
_NO_COLUMN = "found no column of values named {}; spell it as the header does"


class Point(NamedTuple):
    line: int
    timestamp: str  # as written
    time_s: float | None  # None where the spelling is unknown or ambiguous
    value: float | None  # None where the cell is empty or says N/A
    digits: str  # the value's own digits, with a decimal point and no grouping


class _Layout(NamedTuple):
    delimiter: str
    width: int
    time_column: int
    value_column: int
    header: list[str] | None


class _Row(NamedTuple):
    line: int
    timestamp: str
    cell: str


def read_series(
    path: str, warn: Callable[[str], None], decimal_mark: str | None = None, column: str | None = None
) -> Iterator[Point]:
    """The points of a file, or of standard input for `-`, in file order. `column` names the one with the values.

    Raises InputError on reaching bad input. Each kind of odd row is passed to `warn` once.
    """
    with open_lines(path) as lines:
        absent = _NO_HEADER if column is None else _NO_COLUMN.format(quote(column))
        layout, rest = find_header(lines, partial(_recognise, column), absent)
        points = _points(_rows(rest, layout), layout.delimiter, decimal_mark)
        yield from _warn_of_odd_rows(points, lambda line, text: warn(f"{shown_name(path)}, line {line}: {text}"))


def _recognise(column: str | None, number: int, line: str) -> _Layout | None:
    """Recognise the header or, where the columns have other names or none, the first point."""
    splits = {delimiter: split(line, delimiter) for delimiter in reversed(DELIMITERS)}
    wanted = "value" if column is None else column.casefold()
    for delimiter, cells in splits.items():
        names = [cell.casefold() for cell in cells]
        # Beside a column that the user has named, the first one has the times, unless another is named so.
        time_column = next((names.index(name) for name in _TIME_NAMES if name in names), None if column is None else 0)
        if wanted in names and time_column is not None and time_column != names.index(wanted):
            if names.count(wanted) > 1:
                raise LineError(number, f"two columns are named {quote(column or wanted)}; rename one")
            return _Layout(delimiter, len(cells), time_column, names.index(wanted), cells)
    for delimiter, cells in splits.items() if column is None else ():
        filled = [place for place, cell in enumerate(cells) if cell]
        if len(cells) > 1 and filled and _starts_a_point(cells[filled[0] :]):
            if filled[-1] > filled[0] + 1:
                raise LineError(number, "more than two columns; name two 'timestamp' and 'value'")
            return _Layout(delimiter, filled[0] + 2, filled[0], filled[0] + 1, None)
    return None


def _starts_a_point(cells: list[str]) -> bool:
    if TimeReader().seconds(cells[0]) is not None:
        return len(cells) > 1
    return cells[0][0].isdigit() and len(cells) > 1 and bool(readings(cells[1]))


def _rows(lines: Lines, layout: _Layout) -> Iterator[_Row]:
    for number, line in lines:
        cells = split(line, layout.delimiter)
        if not any(cells) or cells == layout.header:  # files joined with `cat` repeat the header
            continue
        if any(cells[layout.width :]):
            fix = "quote a value that has a comma in it" if layout.delimiter == "," else "remove the rest"
            raise LineError(number, f"{len(cells)} cells where {layout.width} are expected; {fix}")
        if len(cells) <= max(layout.time_column, layout.value_column):
            raise LineError(
                number,
                f"{quote(line)} has too few cells; separate them by {layout.delimiter!r} or delete the row",
            )
        timestamp = cells[layout.time_column]
        if not any(character.isdigit() for character in timestamp):
            raise LineError(number, f"{quote(timestamp)} is not a timestamp; correct it or delete the row")
        yield _Row(number, timestamp, cells[layout.value_column])


def _points(rows: Iterator[_Row], delimiter: str, mark: str | None) -> Iterator[Point]:
    times = TimeReader()
    ahead: deque[_Row] = deque()
    while row := (ahead.popleft() if ahead else next(rows, None)):
        time_s = times.seconds(row.timestamp)
        if is_missing(row.cell):
            yield Point(row.line, row.timestamp, time_s, None, "")
            continue
        found = readings(row.cell)
        if not found:
            raise LineError(row.line, f"{quote(row.cell)} is not a number; correct it or leave it empty")
        if mark is None and found.get(".") != found.get(","):
            mark = _find_mark(row, rows, ahead, delimiter)
        digits = found.get(mark or ".")
        if digits is None:
            raise LineError(row.line, f"{quote(row.cell)} does not use {mark!r} as its decimal mark; fix it")
        if abs(float(digits)) > LARGEST:
            raise LineError(row.line, f"{quote(row.cell)} is beyond {LARGEST:g}; use a larger unit")
        yield Point(row.line, row.timestamp, time_s, float(digits), digits)


def _find_mark(row: _Row, rows: Iterator[_Row], ahead: deque[_Row], delimiter: str) -> str:
    """The file's decimal mark. `1,234` alone does not tell, so later rows are read into `ahead`."""
    found = readings(row.cell)
    if delimiter != ";" and "," not in row.cell and "." in found:
        return "."
    while len(found) != 1 and len(ahead) < MAX_LOOK_AHEAD_ROWS and (later := next(rows, None)):
        ahead.append(later)
        found = readings(later.cell)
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
