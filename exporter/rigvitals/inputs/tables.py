"""Text files a line and a cell at a time, in constant memory."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

from rigvitals.errors import InputError, printable
from rigvitals.inputs.monitor_header import is_monitor_header
from rigvitals.inputs.numbers import readings
from rigvitals.inputs.text import encoding_of

MAX_LINE_CHARACTERS = 65_536
MAX_TITLE_LINES = 100
MAX_LISTED = 20
DELIMITERS = ",;\t|"

Lines = Iterator[tuple[int, str]]  # each with its number
_Layout = TypeVar("_Layout")


class LineError(Exception):
    """A line number and what is wrong there."""


def shown_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def open_lines(path: str) -> Iterator[Lines]:
    """Yield the numbered lines, without blank ones and comments that are no header.

    A LineError from within becomes an InputError.
    """
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            yield _lines(io.TextIOWrapper(file, encoding_of(file.peek(4)), errors="replace"))
    except LineError as error:
        raise InputError(f"{shown_name(path)}, line {error.args[0]}: {error.args[1]}") from None
    except OSError as error:
        raise InputError(f"{shown_name(path)}: {error.strerror}; name a file, or - for standard input") from None


def _lines(text: io.TextIOWrapper) -> Lines:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if "\0" in line:
            line = line.rstrip("\0")  # a machine that crashed may leave zeros where the last writes were to go
            if number == 1 or "\0" in line or any(rest.strip("\0") for rest in iter(lambda: text.read(1 << 20), "")):
                raise LineError(number, "this is a binary file or an unknown encoding; save it as CSV in UTF-8")
        if len(line.rstrip("\n")) > MAX_LINE_CHARACTERS:
            raise LineError(number, f"longer than {MAX_LINE_CHARACTERS} characters; put each row on a line")
        if line.strip() and (not line.startswith("#") or is_monitor_header(line)):
            yield number, line


def find_header(lines: Lines, recognise: Callable[[int, str], _Layout | None], otherwise: str) -> tuple[_Layout, Lines]:
    """Skip title rows until `recognise` makes a layout of a line. Return that, and the lines from that one on."""
    number = 1
    for number, line in islice(lines, MAX_TITLE_LINES):
        if layout := recognise(number, line):
            return layout, chain([(number, line)], lines)
    raise LineError(number, otherwise)


def split(line: str, delimiter: str) -> list[str]:
    # A line at a time, so that a stray quote cannot swallow the rows after it.
    cells = next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def quote(cell: str) -> str:
    return repr(cell.strip()[:40])


def listed(names: Sequence[str]) -> str:
    """Return the first of `names` in quotes, for a message that offers a choice."""
    return ", ".join(repr(name[:200]) for name in names[:MAX_LISTED]) + (" and more" if names[MAX_LISTED:] else "")


def inert(cell: str) -> str:
    """`cell` with nothing that a terminal or a spreadsheet would act on."""
    text = printable(" ".join(cell.split()))
    # A spreadsheet may split at semicolons, so each part must be safe as a cell of its own.
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) and not readings(part) else part
        for part in text.split(";")
    )
