"""The logs of `nvidia-smi dmon` and `nvidia-smi pmon`, as the rows of a recording."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from rigvitals.inputs.monitor_header import is_monitor_header
from rigvitals.inputs.tables import DELIMITERS, LineError, Lines, quote, split
from rigvitals.inputs.timestamps import TimeReader
from rigvitals.recording.log_values import MAX_GPUS, NO_ROWS, UNSAVED, Numbers, TimeOrder, Warn, log_header, read_values
from rigvitals.recording.process_samples import Sample, summed_by_gpu
from rigvitals.recording.rows import Row

NUMBERS: Numbers = {
    "pwr": ("power_watts", 1, 1e4),
    "gtemp": ("temperature_celsius", 1, 200),
    "temp": ("temperature_celsius", 1, 200),  # before drivers had `mtemp`
    "sm": ("utilization_ratio", 0.01, 100),
    "dram": ("memory_bandwidth_ratio", 0.01, 100),
    "mem": ("memory_bandwidth_ratio", 0.01, 100),
    "fb": ("memory_used_bytes", 2**20, 2**26),  # headed MB, but in MiB
    "pclk": ("sm_clock_hertz", 1e6, 1e5),
    "tviol": ("throttled", 1, 1),  # not `pviol`: reaching the power cap is what a busy GPU does
    "smutil": ("sm_active_ratio", 0.01, 100),
    **{
        name: (f"pcie_{way}_bytes_per_second", 2**20, 1e7)
        for way in ("tx", "rx")
        for name in (f"pci{way}", f"{way}pci")
    },
    **{f"nvl{way}": (f"nvlink_{way}_bytes_per_second", 2**20, 1e7) for way in ("tx", "rx")},
    **{name: (f"{name}_ratio", 0.01, 100) for name in ("mmaact", "fp16", "fp32", "fp64")},
}
_MATH = [f"{name}_ratio" for name in ("mmaact", "fp16", "fp32", "fp64")]
_UNTIMED = (
    "the log has no times, so its samples are taken to be 1 s apart; if it was made with -d N, the duration and the "
    "energy are N times these; log with -o DT"
)
_BARE_ROW = re.compile(r"(\d{8} )?(\d\d:\d\d:\d\d )?\d{1,3}(( (\d+|-)){2,}| (\d+|-) (C|G|C\+G|M|M\+C|-) .*)", re.ASCII)
_COMPACT_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)$", re.ASCII)
_WITH_SECONDS = re.compile(r"\d:\d\d:\d\d")
_DAY_S = 86_400


class Layout(NamedTuple):
    delimiter: str | None  # None for aligned columns
    names: list[str]

    def kind(self) -> set[str]:
        """Return the columns that must stay the same throughout a log."""
        return {"date", "time", "pid"}.intersection(self.names)


def recognise(columns: Sequence[str] | None, number: int, line: str) -> Layout | None:
    """Return the layout if the line is the header of a monitor's log, or the first row of one that has none."""
    if is_monitor_header(line):
        delimiter = _delimiter(line)
        return _layout(number, delimiter, _cells(line, delimiter))
    delimiter = _delimiter(line[:24])  # a command's name may hold one
    cells = _cells(line, delimiter)
    if not _BARE_ROW.fullmatch(" ".join(cells).strip()):
        return None
    if not columns:
        example = "--columns time,gpu,pwr,gtemp,mtemp for dmon -s p -o T"
        raise LineError(number, f"the log has no header; name its {len(cells)} columns, as in {example}")
    names = [column.strip().lower() for column in columns]
    return _layout(number, delimiter, names) if "gpu" in names and "timestamp" not in names else None


def _delimiter(line: str) -> str | None:
    return next((delimiter for delimiter in reversed(DELIMITERS) if delimiter in line.strip()), None)


def _cells(line: str, delimiter: str | None) -> list[str]:
    if delimiter is None:
        return line.strip().strip('"\ufeff').split()
    cells = split(line, delimiter)
    return split(cells[0], delimiter) if len(cells) == 1 else cells  # a spreadsheet took each line for one cell


def _layout(number: int, delimiter: str | None, cells: Sequence[str]) -> Layout:
    names = [cell.strip("#\ufeff ").lower() for cell in cells if cell != "#"]
    while not names[-1]:
        names.pop()
    if NUMBERS.keys().isdisjoint(names):
        raise LineError(number, "the log has no power, utilisation or memory; log with dmon -s pum or pmon -s um")
    if "gpu" not in names or len(set(filter(None, names))) < len(list(filter(None, names))):
        raise LineError(number, "the header is damaged; it needs the column gpu, and each name once")
    return Layout(delimiter, names)


def parse_rows(lines: Lines, layout: Layout, warn: Warn) -> Iterator[Row]:
    """Yield a header, and then a row for each sample of each GPU."""
    samples = _samples(lines, layout, warn)
    samples = summed_by_gpu(samples, warn) if "pid" in layout.names else samples
    if (first := next(samples, None)) is None:
        raise LineError(1, NO_ROWS)
    yield log_header(first.time_s, "local" if "date" in layout.names else "time_of_day")
    if first.time_s is None:
        warn(first.line, _UNTIMED)
        yield {"type": "warning", "elapsed_seconds": 0.0, "message": _UNTIMED}
    order, rounds = TimeOrder(), 0
    in_round: set[int] = set()
    for sample in chain([first], samples):
        if sample.gpu in in_round:
            rounds, in_round = rounds + 1, set()
        in_round.add(sample.gpu)
        elapsed_s = float(rounds) if sample.time_s is None or first.time_s is None else sample.time_s - first.time_s
        order.check(sample.line, sample.gpu, elapsed_s)
        yield {"type": "gpu", "elapsed_seconds": elapsed_s, "gpu": sample.gpu} | sample.values


def _samples(lines: Lines, layout: Layout, warn: Warn) -> Iterator[Sample]:
    clock = _Clock()
    for number, cells in _records(lines, layout, warn):
        if len(cells["gpu"]) > 9 or int(cells["gpu"]) >= MAX_GPUS:
            raise LineError(number, f"gpu: {quote(cells['gpu'])} is not below {MAX_GPUS}; is that column right?")
        values = read_values(number, cells, NUMBERS, warn)
        if math := [values.pop(column) for column in _MATH if column in values]:
            values["math_active_ratio"] = max(math)
        columns = frozenset(NUMBERS[name][0] for name in ("sm", "mem", "fb") if name in cells)
        pid = cells["pid"] if cells.get("pid", "").isdecimal() else None
        yield Sample(number, clock.seconds(number, cells), int(cells["gpu"]), values, pid, columns)


def _records(lines: Lines, layout: Layout, warn: Warn) -> Iterator[tuple[int, dict[str, str]]]:
    above = ""
    for number, line in lines:
        if is_monitor_header(line) and line.endswith("\n"):  # it repeats, and a run that was appended has its own
            before, layout = layout, _layout(number, _delimiter(line), _cells(line, _delimiter(line)))
            if layout.kind() != before.kind():
                raise LineError(number, "a log of another command or another -o begins here; give each its own file")
            continue
        cells = _cells(line, layout.delimiter)
        record = dict(zip(layout.names, cells, strict=False))
        if not any(cells) or line.startswith("#") or record.get("gpu", "").lower() == "idx":  # the units
            continue
        # A process's name may be empty or have spaces in it.
        named = layout.names[-1] == "command"
        width = len(layout.names) - named
        if not line.endswith("\n") and (len(cells) < len(layout.names) or (not named and _is_cut(line, above, layout))):
            warn(number, "the last line is cut off, and is left out")
        elif not record.get("gpu", "").isdecimal() and not _WITH_SECONDS.search(record.get("time", "")):
            warn(number, f"{quote(line)} is not a row; such lines are left out")
        elif len(cells) < width or (any(cells[width:]) and not named) or not record.get("gpu", "").isdecimal():
            fix = "correct the row or the columns' names"
            raise LineError(number, f"{quote(line)} does not fit the {len(layout.names)} columns; {fix}")
        else:
            above = line
            yield number, record


def _is_cut(line: str, above: str, layout: Layout) -> bool:
    """Return whether a line with all its cells, but no line end, may have lost digits of the last."""
    if not above or (layout.delimiter is None and len(line.rstrip()) >= len(above.rstrip())):
        return False
    return len(_cells(line, layout.delimiter)[-1]) < len(_cells(above, layout.delimiter)[-1])


class _Clock:
    """Reads the `Date` and `Time` of a log's rows, and counts the midnights where there is no date."""

    def __init__(self) -> None:
        self._times = TimeReader()
        self._last_s = self._days_s = 0.0

    def seconds(self, number: int, cells: dict[str, str]) -> float | None:
        """Return the row's time, or None if the log has none."""
        if "time" not in cells:
            return None
        date = _COMPACT_DATE.sub(r"\1-\2-\3", cells.get("date", "1970-01-01"))
        time_s = self._times.seconds(f"{date} {cells['time']}")
        if time_s is None or not _WITH_SECONDS.search(cells["time"]):
            stamp = quote(f"{cells.get('date', '')} {cells['time']}")
            raise LineError(number, f"{stamp} is not a full, unambiguous time like 20260425 16:06:06; {UNSAVED}")
        if "date" not in cells and time_s < self._last_s - _DAY_S / 2:
            self._days_s += _DAY_S
        self._last_s = time_s
        return time_s + self._days_s
