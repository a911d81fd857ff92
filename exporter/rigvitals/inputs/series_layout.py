"""Finds the columns of a table that hold a series: its times, its values, and any that may name several series."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from rigvitals.inputs.numbers import is_missing, readings
from rigvitals.inputs.quantities import parse_quantity
from rigvitals.inputs.tables import DELIMITERS, MAX_TITLE_LINES, LineError, Lines, listed, quote, split
from rigvitals.inputs.timestamps import TimeReader

HEADING = "series"  # the title of the label that a header gives to the rows under it
_TIME_NAMES = ("timestamp", "time", "datetime", "date")
_TIME_WORD = re.compile(r"time|date|epoch|unix|\bts\b")
_VALUE_NAMES = ("value", "_value")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_EARLIEST_S = 1e8  # a smaller number is no Unix time
_NO_HEADER = "found no timestamp and value columns; start the file with 'timestamp,value'"


class Layout(NamedTuple):
    delimiter: str
    header: list[str]  # empty if the file has none
    width: int
    time_column: int
    value_column: int
    date_column: int | None = None  # where the time column has only the time of day
    other_columns: Sequence[int] = ()
    unchosen_columns: Sequence[int] = ()  # empty in the first row, and so passed over until they hold a number
    stacked: bool = False  # Grafana writes several series one under another, each with a header of its own

    def label_titles(self) -> list[str]:
        """Return the titles of a row's labels."""
        return [HEADING] if self.stacked else [self.header[column] for column in self.other_columns]


class Row(NamedTuple):
    line: int
    timestamp: str
    cell: str
    labels: list[str]


def find_layout(lines: Lines, choices: Sequence[str]) -> tuple[Layout, Lines]:
    """Skip title rows. Return the layout, and the lines from the first row of values on."""
    number, above = 1, ""
    for number, line in islice(lines, MAX_TITLE_LINES):
        for delimiter in reversed(DELIMITERS):
            cells = split(line, delimiter)
            if _is_header(cells, choices) and not _is_first_row(cells, _as_header(above, delimiter, cells)):
                return _from_header(number, delimiter, cells, lines, choices)
        for delimiter in reversed(DELIMITERS):
            cells = split(line, delimiter)
            header = _as_header(above, delimiter, cells)
            if _is_first_row(cells, header) or (not choices and _starts_with_a_time(cells)):
                return _layout(number, delimiter, header, cells, choices), chain([(number, line)], lines)
        above = line if line.strip(f'{DELIMITERS}" \n') else above
    raise LineError(number, no_such_column(choices[0]) if choices else _NO_HEADER)


def no_such_column(choice: str) -> str:
    """Return the message for a name that the header lacks."""
    return f"found no column of values named {quote(choice)}; spell it as the header does"


def _is_header(cells: list[str], choices: Sequence[str]) -> bool:
    names = [cell.casefold() for cell in cells]
    if any(choice.casefold() in names[1:] for choice in choices):
        return True
    named = {choice.casefold() for choice in choices}.union(_VALUE_NAMES).intersection(names)
    return bool(named) and any(_TIME_WORD.search(name) for name in names if name not in named)


def _as_header(line: str, delimiter: str, row: list[str]) -> list[str]:
    """Return the cells of the line above `row` if they can be its header, and else none."""
    cells = split(line, delimiter)
    filled = _filled(row)
    fits = len(_filled(cells)) > 1 and bool(filled) and filled[-1] <= _filled(cells)[-1]
    is_row = _starts_with_a_time(cells) or any(_is_date(a) and _is_date(b) for a, b in zip(cells, row, strict=False))
    return cells if fits and not is_row else []


def _is_date(cell: str) -> bool:
    return TimeReader(day_first=True).seconds(cell) is not None and not readings(cell)


def _is_first_row(cells: list[str], header: list[str]) -> bool:
    if not header or _starts_with_a_time(cells):
        return bool(header)
    if (time_column := _time_column(header, cells, None)) is None:
        return False
    # Two rows of titles, of which the second has a date, are no header and row.
    others = [cell for c, (name, cell) in enumerate(zip(header, cells, strict=False)) if name and c != time_column]
    is_named = bool(_TIME_WORD.search(header[time_column].casefold()))
    return is_named or any(is_missing(cell) or parse_quantity(cell) for cell in others)


def _starts_with_a_time(cells: list[str]) -> bool:
    cells = cells[_filled(cells)[0] :] if any(cells) else []
    if len(cells) < 2:
        return False
    is_value = parse_quantity if ":" in cells[0] else readings  # `2024 review,5 servers` is a title
    return TimeReader().seconds(cells[0]) is not None or (cells[0][0].isdigit() and bool(is_value(cells[1])))


def _filled(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if cell]


def _from_header(
    number: int, delimiter: str, header: list[str], lines: Lines, choices: Sequence[str]
) -> tuple[Layout, Lines]:
    first = next((pair for pair in lines if any(split(pair[1], delimiter))), None)
    layout = _layout(number, delimiter, header, split(first[1], delimiter) if first else [], choices)
    return layout, chain([first] if first else [], lines)


def _layout(number: int, delimiter: str, header: list[str], first: list[str], choices: Sequence[str]) -> Layout:
    if not header:
        start, *others = _filled(first)
        if others and others[-1] > start + 1:
            raise LineError(number, "more than two columns; add a header, and name two 'timestamp' and 'value'")
        return Layout(delimiter, [], start + 2, start, start + 1)
    first = first + [""] * (len(header) - len(first))
    names = [cell.casefold() for cell in header]
    value_column = _named_column(number, header, choices)
    time_column = _time_column(header, first, value_column)
    if time_column is None:
        time_column = next((c for c in range(len(header)) if c != value_column and (header[c] or first[c])), 0)
    date_column = None
    if "date" in names and names.index("date") != time_column and _TIME_OF_DAY.match(first[time_column]):
        date_column = names.index("date")
    rest = [column for column in _filled(header) if column not in (time_column, date_column)]
    unchosen: list[int] = []
    if value_column is None:
        value_column, *unchosen = _value_columns(number, header, first, rest)
    others = [column for column in rest if column != value_column]
    stacked = not others and names[value_column] not in _VALUE_NAMES
    return Layout(delimiter, header, len(header), time_column, value_column, date_column, others, unchosen, stacked)


def _named_column(number: int, header: list[str], choices: Sequence[str]) -> int | None:
    names = [cell.casefold() for cell in header]
    chosen = list(dict.fromkeys(choice.casefold() for choice in choices if choice.casefold() in names))
    if len(chosen) > 1:
        raise LineError(number, f"--column names the columns {listed(chosen)}; pass one of them")
    if (name := next((name for name in (*chosen, *_VALUE_NAMES) if name in names), None)) is None:
        return None
    if names.count(name) > 1:
        raise LineError(number, f"two columns are named {quote(name)}; rename one")
    return names.index(name)


def _time_column(header: list[str], first: list[str], value_column: int | None) -> int | None:
    """Return the column that its name or its first cell shows to have the times, if there is one."""
    names = {c: name.casefold() for c, name in enumerate(header[: len(first)]) if c != value_column}
    named = [c for wanted in _TIME_NAMES for c, name in names.items() if name == wanted]
    if named and value_column is not None:
        return named[0]
    seconds = {c: time_s for c in names if (time_s := TimeReader(day_first=True).seconds(first[c])) is not None}
    if len(named) > 1 and names[named[-1]] == "date" and named[-1] in seconds and _TIME_OF_DAY.match(first[named[0]]):
        return named[0]
    hinted = [c for c in (*named, *names) if c in seconds and _TIME_WORD.search(names[c])]
    dates = [c for c in seconds if _is_date(first[c])]
    # A small number under `time` may be a duration, unless the row begins with no other time.
    offsets = [] if _starts_with_a_time(first) else hinted
    return next(iter([c for c in hinted if seconds[c] >= _EARLIEST_S] + dates + offsets), None)


def _value_columns(number: int, header: list[str], first: list[str], columns: list[int]) -> list[int]:
    """Return the one column that has a number in the first row, and then those that have nothing there."""
    if not columns:
        raise LineError(number, _NO_HEADER)
    numbers = [column for column in columns if parse_quantity(first[column])]
    empty = [column for column in columns if is_missing(first[column])]
    if len(columns) == 1:
        return columns
    if len(numbers or empty) != 1:
        raise LineError(number, _which_column(header, sorted(numbers + empty) or columns))
    return numbers + empty


def _which_column(header: list[str], columns: Iterable[int]) -> str:
    return f"several columns have values: {listed([header[column] for column in columns])}; pick one with --column NAME"


def read_rows(lines: Lines, layout: Layout) -> Iterator[Row]:
    """Yield the rows that hold a time, and raise LineError at one that does not fit the layout."""
    header, time_column, value_column = layout.header, layout.time_column, layout.value_column
    heading = [header[value_column]] if layout.stacked else []
    for number, line in lines:
        cells = split(line, layout.delimiter)
        if not any(cells):
            continue
        if any(cells[layout.width :]):
            fix = "quote a value that has a comma in it" if layout.delimiter == "," else "remove the rest"
            raise LineError(number, f"{len(cells)} cells where {layout.width} are expected; {fix}")
        if len(cells) <= max(time_column, value_column):
            fix = f"separate them by {layout.delimiter!r} or delete the row"
            raise LineError(number, f"{quote(line)} has too few cells; {fix}")
        timestamp = cells[time_column]
        if cells == header or (layout.stacked and timestamp and timestamp == header[time_column]):
            heading = [cells[value_column]] if layout.stacked else []  # files joined with `cat` repeat the header
            continue
        if not any(character.isdigit() for character in timestamp):
            raise LineError(number, f"{quote(timestamp)} is not a timestamp; correct it or delete the row")
        cells += [""] * (layout.width - len(cells))
        if any(cells[column] and parse_quantity(cells[column]) for column in layout.unchosen_columns):
            raise LineError(number, _which_column(header, sorted((value_column, *layout.unchosen_columns))))
        if layout.date_column is not None:
            timestamp = f"{cells[layout.date_column]} {timestamp}"
        yield Row(number, timestamp, cells[value_column], heading or [cells[c] for c in layout.other_columns])
