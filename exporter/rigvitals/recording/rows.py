"""The recording format: JSON Lines of flat rows, only ever appended to. docs/recording.md describes each column."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

from rigvitals.analysis import gpu_rows
from rigvitals.errors import InputError
from rigvitals.inputs.tables import LineError

Row = dict[str, Any]

FORMAT, VERSION = "rigvitals-recording", 2
_READABLE = (1, VERSION)  # 2 may be thinned, and its memory leaves out files on disk
EVENTS = ("cycles", "instructions", "cache_misses")
# Of a GPU's readings since its last row, where rows between were left out.
MEANS = {"utilization_ratio": "mean_utilization_ratio", "power_watts": "mean_power_watts"}
PLOTTED = ("utilization_ratio", "memory_used_bytes", "power_watts", "temperature_celsius")
PEAKS = {name: f"peak_{name}" for name in PLOTTED}
DIPS = {name: f"lowest_{name}" for name in PLOTTED}
LONGEST_PAUSE_S = 55  # between two writes to a thinned file
TEXTS = (
    *("type", "format", "host", "scope", "command", "name", "uuid", "process", "message", "client"),
    *("job", "waits_on", "what", "file", "function", "bottleneck", "evidence", "advice"),
)
NUMBERS = (
    *("elapsed_seconds", "version", "timestamp", "hz"),
    *("cpu_seconds", "cpu_limit_cores", "cpu_periods", "cpu_throttled_periods", "memory_bytes", "memory_limit_bytes"),
    *("read_bytes", "write_bytes", "major_faults", "processes", "running", "blocked", "pid", "process_memory_bytes"),
    "spike_memory_bytes",
    *("gpu", "own_processes", "other_processes", "unmeasured_seconds", *gpu_rows.COLUMNS),
    *("thread", *EVENTS, "signal", "exit_status", "oom_kills", "peak_process_memory_bytes"),
    *("shared_memory_bytes", "library_bytes", "other_memory_bytes", "memory_limit_requested"),
    *("own_memory_bytes", "forks", "copied_memory_bytes", "uncopied_memory_bytes"),
    *("observed_seconds", "cpu_waiting_seconds", "io_waiting_seconds", "waiting_seconds"),
    *("thinned", "rank", "rank_pid", "line", "weight", *MEANS.values()),
    *(*PEAKS.values(), *DIPS.values()),
)
_IS_TEXT = dict.fromkeys(TEXTS, True) | dict.fromkeys(NUMBERS, False)
_encode = json.JSONEncoder(separators=(",", ":")).encode


def header(**facts: object) -> Row:
    """It names every column, so that a reader that guesses the schema from the first rows knows them all."""
    empty = dict.fromkeys(TEXTS) | dict.fromkeys(NUMBERS)
    return empty | {"type": "header", "format": FORMAT, "version": VERSION, "elapsed_seconds": 0.0} | facts


def highest_bytes(sample: Row) -> float | None:
    """Return the most memory that a job had since the sample before."""
    return sample.get("spike_memory_bytes", sample.get("memory_bytes"))


class Writer:
    """Each call reaches the kernel at once, so the rows outlast the recorder. A failure is reported once."""

    def __init__(self, path: str, overwrite: bool, report: Callable[[str], None]) -> None:
        self.failed = False
        self.written_bytes = 0
        self._path = path
        self._report = report
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if overwrite else os.O_EXCL)
            self._descriptor = os.open(path, flags, 0o666)
        except FileExistsError:
            raise InputError(
                f"{path} exists; choose another name, or pass --force (in Python, overwrite=True)"
            ) from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}; choose a place that can be written") from None

    def write(self, rows: list[Row]) -> None:
        data = "".join(_encode(row) + "\n" for row in rows).encode()
        self.written_bytes += len(data)
        try:
            while data and not self.failed:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            self._fail(error)

    def close(self) -> None:
        try:
            os.close(self._descriptor)
        except OSError as error:  # NFS tells of a full disk only now
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        if not self.failed:
            self.failed = True
            self._report(f"{self._path}: {error.strerror}; the recording ends here, and what was written is good")


def parse_rows(lines: Iterator[tuple[int, str]], warn: Callable[[int, str], None]) -> Iterator[Row]:
    """The header first. Columns and types of row that this release does not know are passed over."""
    number, line = next(lines, (1, ""))
    first = _parse(line)
    if first is None or first.get("format") != FORMAT:
        raise LineError(number, "this is not the first line of a rigvitals recording")
    if first.get("version") not in _READABLE:
        raise LineError(number, f"the format's version is {first.get('version')}, not {VERSION}; upgrade rigvitals")
    for number, line in chain([(number, line)], lines):  # noqa: B020
        if (row := _parse(line)) is None:
            if line.endswith("\n") and next(lines, None):
                raise LineError(number, "the line is damaged; delete it to read the rest")
            warn(number, "the last line is cut off, and is left out")
        elif row["type"] == "header" and row != first:
            raise LineError(number, "another recording begins here; keep each in a file of its own")
        else:
            yield row


def _parse(line: str) -> Row | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(row, Mapping):
        return None
    known = {name: value for name, value in row.items() if value is not None and name in _IS_TEXT}
    for name, value in known.items():
        if not (isinstance(value, str) if _IS_TEXT[name] else isinstance(value, int | float) and abs(value) < 1e30):
            return None
        if not _IS_TEXT[name] and 0 < abs(value) < 1e-30:  # or a quotient of two numbers could be infinite
            known[name] = 0.0
    return known if "type" in known and math.isfinite(known.get("elapsed_seconds", math.nan)) else None
