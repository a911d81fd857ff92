"""The CSV logs of `nvidia-smi --query-gpu`, as the rows of a recording."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

from rigvitals.inputs.numbers import is_missing, readings
from rigvitals.inputs.tables import DELIMITERS, LineError, Lines, find_header, quote, split
from rigvitals.inputs.timestamps import TimeReader
from rigvitals.recording import rows

Warn = Callable[[int, str], None]

# Our column, its unit in the log, and the highest possible value there. Of two for one column, the first stands.
NUMBERS = {
    "power.draw": ("power_watts", 1, 1e4),
    "power.draw.average": ("power_watts", 1, 1e4),
    "power.draw.instant": ("power_watts", 1, 1e4),
    "power.limit": ("power_limit_watts", 1, 1e4),
    "utilization.gpu": ("utilization_ratio", 0.01, 100),
    "utilization.memory": ("memory_bandwidth_ratio", 0.01, 100),
    "memory.used": ("memory_used_bytes", 2**20, 2**26),
    "memory.total": ("memory_total_bytes", 2**20, 2**26),
    "temperature.gpu": ("temperature_celsius", 1, 200),
}
_IDENTITIES = ("uuid", "gpu_uuid", "index", "pci.bus_id", "gpu_bus_id", "serial")
_HEADER_NAMES = frozenset(("timestamp", *NUMBERS))
_THROTTLED = re.compile(r"clocks_(event|throttle)_reasons\.(hw_\w*slowdown|sw_thermal_slowdown)")
_UNIT = re.compile(r"(%|W|MiB|°?C)$")
_PLAIN = re.compile(r"\d{1,9}(\.\d{1,2})?", re.ASCII)
_LOOK_AHEAD_ROWS = 400
_NOT_A_LOG = "this is neither a rigvitals recording nor a CSV log of nvidia-smi --query-gpu with a header"
_UNSAVED = "a spreadsheet does that, so use the log as nvidia-smi wrote it"


class _Layout(NamedTuple):
    delimiter: str
    names: list[str]


def parse_log(lines: Lines, columns: Sequence[str] | None, warn: Warn) -> Iterator[rows.Row]:
    layout, lines = find_header(lines, partial(_recognise, columns), _NOT_A_LOG)
    records = _records(lines, layout, warn)
    ahead = list(islice(records, _LOOK_AHEAD_ROWS))
    if not ahead:
        raise LineError(1, "the log has no rows under its header")
    identity = next((name for name in _IDENTITIES if not is_missing(ahead[0][2].get(name, ""))), None)
    turns = 1 if identity else _gpus_by_rhythm(ahead, warn)
    yield {"type": "header", "scope": "log", "elapsed_seconds": 0.0}
    indices: dict[object, int] = {}
    last: dict[object, float] = {}
    repeats = 0
    for position, (number, time_s, cells) in enumerate(chain(ahead, records)):
        if identity and cells[identity].startswith("["):  # such as "[GPU is lost]"
            warn(number, f"{quote(cells[identity])} names no GPU; such rows are left out")
            continue
        gpu = cells[identity] if identity else position % turns
        if gpu not in indices:
            if len(indices) >= 256:
                raise LineError(number, f"more than 256 GPUs by {identity}; is that column right?")
            index = cells.get("index", "")
            indices[gpu] = int(index) if index.isdecimal() and len(index) < 10 else len(indices)
        repeats += time_s == last.get(gpu)
        if repeats > 10 + position / 5:
            raise LineError(
                number, f"many rows share a time, as when seconds or their fractions are cut off; {_UNSAVED}"
            )
        if time_s < last.get(gpu, time_s) - 0.5:
            raise LineError(
                number, "time goes back; sort the rows by time, or split the log where the clock was changed"
            )
        last[gpu] = time_s
        about = {"uuid": cells.get("uuid", cells.get("gpu_uuid")), "name": cells.get("name", cells.get("gpu_name"))}
        row = {"type": "gpu", "elapsed_seconds": time_s - ahead[0][1], "gpu": indices[gpu]}
        yield (
            row
            | {name: text for name, text in about.items() if text and not is_missing(text)}
            | _values(number, cells, warn)
        )


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.partition("[")[0].strip().lower() for cell in cells]


def _recognise(columns: Sequence[str] | None, number: int, line: str) -> _Layout | None:
    delimiter = max(reversed(DELIMITERS), key=lambda d: (d != "," and d in line, len(split(line, d))))
    cells = split(line, delimiter)
    if len(cells) == 1 and "," in cells[0]:  # a spreadsheet took each line for one cell
        delimiter, cells = ",", split(cells[0], ",")
    is_header = not NUMBERS.keys().isdisjoint(_names(cells))
    is_row = len(cells) > 1 and any(":" in cell and TimeReader(True).seconds(cell) is not None for cell in cells)
    if is_header or (is_row and columns):
        names = _names(columns or cells)
        if "timestamp" not in names:
            raise LineError(number, "there is no timestamp column; add timestamp to --query-gpu")
        if NUMBERS.keys().isdisjoint(names):
            raise LineError(number, f"none of the columns is one of {', '.join(NUMBERS)}")
        return _Layout(delimiter, names)
    if is_row and len(cells) > 2:
        example = "--columns timestamp,utilization.gpu,power.draw"
        raise LineError(number, f"the log has no header; name its {len(cells)} columns, as in {example}")
    return None


def _records(lines: Lines, layout: _Layout, warn: Warn) -> Iterator[tuple[int, float, dict[str, str]]]:
    times, width, above = TimeReader(), len(layout.names), ""
    for number, line in lines:
        cells = split(line, layout.delimiter)
        cells = split(cells[0], ",") if len(cells) == 1 else cells
        if not any(cells) or not _HEADER_NAMES.isdisjoint(_names(cells)):
            continue
        if not line.endswith("\n") and (len(cells) < width or (", " in line and _is_cut(cells[-1], above))):
            warn(number, "the last line is cut off, and is left out")
            continue
        if len(cells) == 1:  # such as "Unable to determine the device handle"
            warn(number, f"{quote(line)} is not a row; such lines are left out")
            continue
        if len(cells) < width or any(cells[width:]):
            raise LineError(number, f"{len(cells)} cells under {width} columns; correct the row or the columns' names")
        record = dict(zip(layout.names, cells, strict=False))
        stamp = record["timestamp"]
        if (time_s := times.seconds(stamp)) is None or (":" not in stamp and not 1e8 < time_s < 1e10):
            like = "like 2026/04/25 16:06:06.780"
            raise LineError(number, f"{quote(stamp)} is not a full, unambiguous date and time {like}; {_UNSAVED}")
        above = cells[-1]
        yield number, time_s, record


def _is_cut(cell: str, above: str) -> bool:
    """nvidia-smi gives every number of a column the same decimals and unit."""
    return (not cell or cell[0].isdigit()) and above[:1].isdigit() and _ending(cell) != _ending(above)


def _ending(number: str) -> str:
    return re.sub(r"\d", "0", number.lstrip("0123456789"))


def _gpus_by_rhythm(records: Sequence[tuple[int, float, dict[str, str]]], warn: Warn) -> int:
    """With no column that tells them apart, several GPUs show as bursts of rows, or as models that take turns."""
    gaps = [b[1] - a[1] for a, b in pairwise(records)]
    models = [tuple(map(cells.get, ("name", "gpu_name", "memory.total"))) for _, _, cells in records]
    timed = any(record[1] % 1 for record in records)
    for count in range(2, 17):
        pauses, within = gaps[count - 1 :: count], [gap for i, gap in enumerate(gaps) if i % count != count - 1]
        in_bursts = timed and len(pauses) >= 2 and min(pauses) > 3 * max(within)
        if in_bursts or (len(set(models)) > 1 and len(models) > count and models[count:] == models[:-count]):
            warn(records[0][0], f"the rows repeat, and are taken as {count} GPUs in turn; add index to --query-gpu")
            return count
    return 1


def _values(number: int, cells: dict[str, str], warn: Warn) -> dict[str, float]:
    values: dict[str, float] = {}
    for name, (column, unit, highest) in NUMBERS.items():
        cell = _UNIT.sub("", cells.get(name, "")).rstrip()
        if column in values or is_missing(cell) or cell.startswith("[") or cell == "ERR!":
            continue
        found = {".": cell} if _PLAIN.fullmatch(cell) else readings(cell)
        if not found:
            raise LineError(number, f"{name}: {quote(cells[name])} is not a number; correct it, or the columns' names")
        # nvidia-smi prints at most two decimals, so a mark before three digits groups thousands.
        value = (
            min(map(float, found.values()), key=lambda v: (round(v, 2) != v or v < 1000, abs(v)))
            if len(found) > 1
            else float(*found.values())
        )
        if name.startswith("utilization") and value % 1 and value < 1 and "%" not in cells[name]:
            raise LineError(number, f"{name}: {quote(cell)} is a fraction, not a percentage; {_UNSAVED}")
        if 0 <= value <= highest:
            values[column] = value * unit
        else:
            warn(number, f"{name}: impossible values are left out")
    flags = [cell == "Active" for name, cell in cells.items() if _THROTTLED.fullmatch(name) and "Active" in cell]
    return values | ({"throttled": int(any(flags))} if flags else {})
