"""Recordings and nvidia-smi logs, read back."""

import csv
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, TextIO

from rigvitals.errors import InputError
from rigvitals.inputs.tables import inert, open_lines, shown_name
from rigvitals.once import Once
from rigvitals.recording import rows
from rigvitals.recording.display import Display
from rigvitals.recording.rows import Row
from rigvitals.recording.smi_log import parse_log
from rigvitals.recording.summary import Summary


class EmptyFileError(InputError):
    """A file has no line, as when a rank was killed before its recorder began."""


def read_rows(
    path: str,
    warn: Callable[[str], None],
    columns: Sequence[str] | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Iterator[Row]:
    """Each kind of oddity is passed to `warn` once. `progress` is told the characters read, now and then."""
    once = Once()

    def warn_once(line: int, words: str) -> None:
        if once.is_new(words.rpartition("'")[2]):  # without the cell that it quotes
            warn(f"{shown_name(path)}, line {line}: {words}")

    def counted(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        characters = 0
        for number, line in lines:
            characters += len(line)
            if number % 5000 == 0:
                progress(characters)
            yield number, line

    with open_lines(path) as lines:
        if (first := next(lines, None)) is None:
            raise EmptyFileError(
                f"{shown_name(path)}, line 1: the file is empty, so it is neither a rigvitals recording nor a log; "
                "record the run again"
            )
        again = counted(chain([first], lines))
        yield from (
            rows.parse_rows(again, warn_once) if first[1].startswith("{") else parse_log(again, columns, warn_once)
        )


def csv_writer(file: TextIO) -> Callable[[Row], None]:
    """Writes the header, and gives the function that writes a row. No name becomes a formula."""
    writer = csv.DictWriter(file, [*rows.TEXTS, *rows.NUMBERS], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    return lambda row: writer.writerow({k: inert(v) if isinstance(v, str) else v for k, v in row.items()}) and None


class Recording:
    """A file of readings. Iterating gives its rows as dictionaries, without loading it whole."""

    def __init__(self, path: str, columns: Sequence[str] | None = None) -> None:
        self.path = path
        self._columns = columns
        self._display = Display("Recording", path, partial(read_rows, path, columns=columns))

    def __repr__(self) -> str:
        return self._display.line()

    def _repr_html_(self) -> str | None:
        """Return the verdict and the plots, for a notebook's cell."""
        return self._display.html()

    def __iter__(self) -> Iterator[Row]:
        return read_rows(self.path, lambda words: warnings.warn(words, stacklevel=2), self._columns)

    def summary(self) -> Row:
        """What `rigvitals report --json` prints."""
        summary = Summary()
        for row in self:
            summary.add(row)
        return summary.result()

    def to_csv(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        with open(path, "w" if overwrite else "x", encoding="utf-8", newline="") as file:
            write = csv_writer(file)
            for row in self:
                write(row)

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with a row for each sample, its `phase`, and columns such as `gpu0_power_watts`."""
        try:
            import pandas
        except ImportError:
            raise ImportError("to_dataframe() needs pandas; install it, or iterate over the recording") from None
        return pandas.DataFrame(self._wide_rows())

    def _wide_rows(self) -> Iterator[Row]:
        phase, is_log = None, False
        wide: Row = {}
        for row in self:
            kind = row.pop("type")
            if kind == "header":
                is_log = row.get("scope") == "log"
            elif kind == "mark":
                phase = row.get("name")
            elif kind == "gpu":
                prefix, elapsed_s = f"gpu{row.pop('gpu', 0)}_", row.pop("elapsed_seconds")
                if is_log and any(name.startswith(prefix) for name in wide):  # the next turn of the GPUs
                    yield wide
                    wide = {}
                wide = (
                    {"elapsed_seconds": elapsed_s}
                    | wide
                    | {prefix + k: v for k, v in row.items() if k not in rows.TEXTS}
                )
            elif kind == "sample":
                yield (
                    {"elapsed_seconds": None, "phase": phase} | row | wide | {"elapsed_seconds": row["elapsed_seconds"]}
                )
                wide = {}
        if is_log and wide:
            yield wide


def read_recording(path: str | os.PathLike[str], columns: str | Sequence[str] | None = None) -> Recording:
    """Opens a recording, or a log of nvidia-smi; `columns` names those of a log that has no header.

    Raises ValueError, with the place and the fix, if it is neither.
    """
    recording = Recording(os.fspath(path), columns.split(",") if isinstance(columns, str) else columns)
    next(iter(recording))
    return recording
