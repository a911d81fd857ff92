"""Text files a line and a cell at a time, in constant memory."""

import codecs
import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager

from rigvitals.errors import InputError, printable
from rigvitals.inputs.numbers import readings

MAX_LINE_CHARACTERS = 65_536
MAX_TITLE_LINES = 100
DELIMITERS = ",;\t|"


class LineError(Exception):
    """A line number and what is wrong there."""


def shown_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def open_lines(path: str) -> Iterator[Iterator[tuple[int, str]]]:
    """Numbered lines, without blank ones and comments. A LineError from within becomes an InputError."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            with io.TextIOWrapper(file, "utf-16" if utf16 else "utf-8-sig", errors="replace") as text:
                yield _lines(text)
    except LineError as error:
        raise InputError(f"{shown_name(path)}, line {error.args[0]}: {error.args[1]}") from None
    except OSError as error:
        raise InputError(f"{shown_name(path)}: {error.strerror}; name a file, or - for standard input") from None


def _lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
        if "\0" in line:
            line = line.rstrip("\0")  # a machine that crashed may leave zeros where the last writes were to go
            if number == 1 or "\0" in line or any(rest.strip("\0") for rest in iter(lambda: text.read(1 << 20), "")):
                raise LineError(number, "this is a binary file or an unknown encoding; save it as CSV in UTF-8")
        if len(line.rstrip("\n")) > MAX_LINE_CHARACTERS:
            raise LineError(number, f"longer than {MAX_LINE_CHARACTERS} characters; put each row on a line")
        if line.strip() and not line.startswith("#"):
            yield number, line


def split(line: str, delimiter: str) -> list[str]:
    # A line at a time, so that a stray quote cannot swallow the rows after it.
    cells = next(csv.reader([line.lstrip("\ufeff")], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def quote(cell: str) -> str:
    return repr(cell.strip()[:40])


def inert(cell: str) -> str:
    """`cell` with nothing that a terminal or a spreadsheet would act on."""
    text = printable(" ".join(cell.split()))
    # A spreadsheet may split at semicolons, so each part must be safe as a cell of its own.
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) and not readings(part) else part
        for part in text.split(";")
    )
