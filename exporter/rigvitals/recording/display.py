"""What a recorder or a recording shows of itself at a prompt and in a notebook."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rigvitals import units
from rigvitals.errors import InputError, printable
from rigvitals.recording.rows import Row
from rigvitals.recording.summary import Summary
from rigvitals.recording.wording import title, topic_name, verdict

_MAX_REPR_BYTES = 16 * 2**20  # debuggers and loggers call repr, and must not wait for a long file


class _Read(NamedTuple):
    version: tuple[int, int]  # the file's size and time
    summary: Summary
    result: Row
    oddities: list[str]


class Display:
    """A notebook asks for text and for HTML, so the file is read again only once it has changed.

    Showing a thing never raises: a file that cannot be read is shown as the reason why.
    """

    def __init__(self, kind: str, path: str, rows: Callable[[Callable[[str], None]], Iterator[Row]]) -> None:
        self._kind, self._path, self._rows = kind, path, rows
        self._latest: _Read | None = None

    def line(self, running: bool = False) -> str:
        """Return the run's main figures on one line."""
        try:
            read = self._read(_MAX_REPR_BYTES)
        except InputError as error:
            return printable(f"<{self._kind}: {error}>")
        if read is None:
            return f"<{self._kind} {self._path!r}{', still running' * running}>"
        result = read.result
        words = [title(result), dict(verdict(result, None, running))["time"]]
        words += ["killed for memory"] * result["killed_for_memory"]
        words += [f"peak {units.size(peak)}"] if (peak := result["peak_memory_bytes"]) is not None else []
        words += ["leaking"] * (result["memory_pattern"] == "leak")
        words += [units.energy(joules)] if (joules := result["energy_joules"]) is not None else []
        return printable(f"<{self._kind} {self._path!r}: {', '.join(words)}, bottleneck {result['bottleneck']}>")

    def html(self, running: bool = False) -> str | None:
        """Return the verdict and the plots, or None where the notebook should show `line` instead."""
        from rigvitals.recording.report_plots import plots
        from rigvitals.ui.cell import cell

        try:
            read = self._read()
        except InputError:
            return None
        if read is None:
            return None
        # While the recorder runs, its last line may be half written.
        notes = [] if running else [("note", words) for words in read.oddities]
        lines = [(topic_name(topic), words) for topic, words in verdict(read.result, None, running)] + notes
        return cell(f"rigvitals: {title(read.result)}", lines, plots(read.result, [read.summary]))

    def _read(self, max_bytes: float = float("inf")) -> _Read | None:
        try:
            status = os.stat(self._path) if self._path != "-" else None
        except OSError as error:
            raise InputError(f"{self._path}: {error.strerror}") from None
        if status is None or not os.path.isfile(self._path):  # a look at a pipe would use it up
            return None
        version = (status.st_size, status.st_mtime_ns)
        if self._latest is None or self._latest.version != version:
            if status.st_size > max_bytes:
                return None
            summary, oddities = Summary(), list[str]()
            for row in self._rows(oddities.append):
                summary.add(row)
            self._latest = _Read(version, summary, summary.result(), oddities)
        return self._latest
