"""The logs of `nvidia-smi`, as the rows of a recording. The CSV of `--query-gpu` is read here."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

from rigvitals.inputs.numbers import is_missing
from rigvitals.inputs.tables import DELIMITERS, LineError, Lines, find_header, quote, split
from rigvitals.inputs.timestamps import TimeReader, has_zone
from rigvitals.recording import monitor_log, rows
from rigvitals.recording.log_values import MAX_GPUS, NO_ROWS, UNSAVED, Numbers, TimeOrder, Warn, log_header, read_values

NUMBERS: Numbers = {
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
_LOOK_AHEAD_ROWS = 400
_NOT_A_LOG = "this is neither a rigvitals recording nor a log of nvidia-smi dmon, pmon or --query-gpu with a header"


class _Layout(NamedTuple):
    delimiter: str
    names: list[str]


def parse_log(lines: Lines, columns: Sequence[str] | None, warn: Warn) -> Iterator[rows.Row]:
    """Yield a header and then the GPUs' rows. `columns` names those of a log that has no header."""
    layout, lines = find_header(lines, partial(_recognise, columns), _NOT_A_LOG)
    if isinstance(layout, monitor_log.Layout):
        yield from monitor_log.parse_rows(lines, layout, warn)
    else:
        yield from _query_rows(_records(lines, layout, warn), warn)


def _query_rows(records: Iterator[tuple[int, float, dict[str, str]]], warn: Warn) -> Iterator[rows.Row]:
    ahead = list(islice(records, _LOOK_AHEAD_ROWS))
    if not ahead:
        raise LineError(1, NO_ROWS)
    identity = next((name for name in _IDENTITIES if not is_missing(ahead[0][2].get(name, ""))), None)
    turns = 1 if identity else _gpus_by_rhythm(ahead, warn)
    _, start_s, first = ahead[0]
    yield log_header(start_s, "utc" if has_zone(first["timestamp"]) else "local")
    indices: dict[object, int] = {}
    order = TimeOrder()
    for position, (number, time_s, cells) in enumerate(chain(ahead, records)):
        if identity and cells[identity].startswith("["):  # such as "[GPU is lost]"
            warn(number, f"{quote(cells[identity])} names no GPU; such rows are left out")
            continue
        gpu = cells[identity] if identity else position % turns
        if gpu not in indices:
            if len(indices) >= MAX_GPUS:
                raise LineError(number, f"more than {MAX_GPUS} GPUs by {identity}; is that column right?")
            index = cells.get("index", "")
            indices[gpu] = int(index) if index.isdecimal() and len(index) < 10 else len(indices)
        order.check(number, gpu, time_s)
        about = {"uuid": cells.get("uuid", cells.get("gpu_uuid")), "name": cells.get("name", cells.get("gpu_name"))}
        row = {"type": "gpu", "elapsed_seconds": time_s - start_s, "gpu": indices[gpu]}
        yield (
            row
            | {name: text for name, text in about.items() if text and not is_missing(text)}
            | _values(number, cells, warn)
        )


def _names(cells: Sequence[str]) -> list[str]:
    return [cell.partition("[")[0].strip().lower() for cell in cells]


def _recognise(columns: Sequence[str] | None, number: int, line: str) -> _Layout | monitor_log.Layout | None:
    if layout := monitor_log.recognise(columns, number, line):
        return layout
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
            raise LineError(number, f"{quote(stamp)} is not a full, unambiguous date and time {like}; {UNSAVED}")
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
    flags = [cell == "Active" for name, cell in cells.items() if _THROTTLED.fullmatch(name) and "Active" in cell]
    return read_values(number, cells, NUMBERS, warn) | ({"throttled": int(any(flags))} if flags else {})
