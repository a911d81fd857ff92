"""Reads past load from a CSV file, or from the reply to a Prometheus range query."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rigvitals.autoscale.trace import Reading
from rigvitals.errors import InputError
from rigvitals.inputs.series import Point, read_series
from rigvitals.inputs.tables import listed
from rigvitals.inputs.text import encoding_of
from rigvitals.inputs.timestamps import TimeReader, has_zone
from rigvitals.inputs.values import shown

MAX_ROWS = 200_000
MAX_BYTES = 32 << 20
_LATEST_S = 1e11  # in the year 5138; as milliseconds, in 1973
_SPREADSHEET_EPOCH_DAYS = 25_569  # 1970, as spreadsheets count
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[T ]?(\d\d)(\d\d)(\d\d)?Z?)?")
_COARSER = "export it with a longer step, or in parts"


def read_trace(
    path: str,
    warn: Callable[[str], None],
    column: str | Sequence[str] | None = None,
    decimal_mark: str | None = None,
    day_first: bool | None = None,
) -> list[Reading]:
    if os.path.isfile(path) and os.path.getsize(path) > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MiB; {_COARSER}")
    if _is_json(path):
        readings = _read_range_query(path, [column] if isinstance(column, str) else column or [])
    else:
        # The reader's warnings are about rows in file order. A trace is sorted, and has its own.
        points = list(read_series(path, lambda _: None, decimal_mark, column, MAX_ROWS + 1))
        readings = _with_times(path, points, day_first)
    if len(readings) > MAX_ROWS:
        raise InputError(f"{path}: more than {MAX_ROWS:,} rows; {_COARSER}")
    return _in_seconds(path, readings, warn)


def _is_json(path: str) -> bool:
    if path.lower().endswith(".json"):
        return True
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # a pipe can be read only once
        return False
    with open(path, "rb") as file:
        start = file.read(128)
    return start.decode(encoding_of(start), "ignore").lstrip(" \t\r\n[").startswith("{")


def _with_times(path: str, points: list[Point], day_first: bool | None) -> list[Reading]:
    times = TimeReader(day_first)
    if all(_COMPACT_DATE.fullmatch(point.timestamp) for point in points):  # 20240131235900 is no count of seconds
        points = [point._replace(timestamp=_spelt_out(point.timestamp), time_s=None) for point in points]
    if any(point.time_s is None for point in points):
        for point in points:  # a later date, such as 13/02, may tell how to read 01/02
            times.seconds(point.timestamp)
    readings = []
    for point in points:
        time_s = times.seconds(point.timestamp) if point.time_s is None else point.time_s
        if time_s is None:
            ambiguous = TimeReader(day_first=True).seconds(point.timestamp) is not None
            words = "is not a known spelling of a time; write it as in 2024-01-31 23:59:00"
            words = "can be read in two ways; pass --dates day-first or --dates month-first" if ambiguous else words
            raise InputError(f"{path}, line {point.line}: {shown(point.timestamp)} {words}")
        readings.append(Reading(f"line {point.line}", time_s, point.value, point.unit, has_zone(point.timestamp)))
    return readings


def _spelt_out(compact: str) -> str:
    return _COMPACT_DATE.sub(lambda date: "{}-{}-{} {}:{}:{}".format(*date.groups("00")), compact)


def _in_seconds(path: str, readings: list[Reading], warn: Callable[[str], None]) -> list[Reading]:
    """A bare number counts seconds, unless only another unit makes sense of the whole trace."""
    times = [reading.time_s for reading in readings]
    if len(set(times)) < 2:
        return readings
    first, last = min(times), max(times)
    if first >= _LATEST_S:
        per_second = 1000 ** math.ceil(math.log(first / _LATEST_S, 1000) or 1)
        return [reading._replace(time_s=reading.time_s / per_second) for reading in readings]
    if last >= _LATEST_S:
        raise InputError(
            f"{path}, {readings[times.index(last)].place}: this time is not in seconds like the rest; fix it"
        )
    if _SPREADSHEET_EPOCH_DAYS < first < 3 * _SPREADSHEET_EPOCH_DAYS and last - first < len(set(times)) / 2:
        warn(f"{path}: the times look like a spreadsheet's day numbers, and are read as such")
        return [r._replace(time_s=round((r.time_s - _SPREADSHEET_EPOCH_DAYS) * 86_400), zoned=False) for r in readings]
    return readings


def _read_range_query(path: str, choices: Sequence[str]) -> list[Reading]:
    try:
        with Path(path).open("rb") as file:
            reply = json.loads(file.read(MAX_BYTES))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}); save the reply again") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: not valid JSON; save the reply again") from None
    pairs = _only_series(path, reply, choices)
    return [_sample(path, f"sample {number}", pair) for number, pair in enumerate(pairs[: MAX_ROWS + 1], 1)]


def _only_series(path: str, reply: Any, choices: Sequence[str]) -> list[Any]:
    match reply:
        case {"status": "error"}:
            raise InputError(f"{path}: Prometheus answered {shown(reply.get('error'))}; correct the query")
        case {"data": {"result": []}}:
            raise InputError(f"{path}: the query found nothing; check its names and its time range")
        case {"data": {"result": [{"values": list(pairs)}]}} | [{"values": list(pairs)}]:  # the second is promtool's
            return pairs
        case {"data": {"result": [{"values": _}, _, *_] as result}} | ([{"values": _}, _, *_] as result):
            return _only_series(path, [_chosen_series(path, result, choices)], choices)
    raise InputError(f"{path}: not the result of a range query; save the reply of /api/v1/query_range")


def _chosen_series(path: str, result: list[Any], choices: Sequence[str]) -> Any:
    """Return the one series that has every choice among its labels, as `VALUE` or `LABEL=VALUE`."""
    for choice in choices:
        chosen = [one for one in result if any(choice in (pair, pair.partition("=")[2]) for pair in _labels(one))]
        if not chosen:
            raise InputError(f"{path}: no series has the label {shown(choice)}; choose from {_told_apart(result)}")
        result = chosen
    if len(result) > 1:
        fix = f"make them one, as with sum(...), or pick one with --column: {_told_apart(result)}"
        raise InputError(f"{path}: holds {len(result)} series; {fix}")
    return result[0]


def _labels(series: Any) -> list[str]:
    match series:
        case {"metric": dict(labels)}:
            return [f"{name}={value}" for name, value in labels.items() if isinstance(value, str)]
    return []


def _told_apart(result: list[Any]) -> str:
    counts = Counter(pair for series in result for pair in _labels(series))
    return listed([pair for pair, count in counts.items() if count < len(result)] or list(counts)) or "(no labels)"


def _sample(path: str, place: str, pair: Any) -> Reading:
    try:
        time_s, value = map(float, pair if isinstance(pair, list) else ())
    except (TypeError, ValueError, OverflowError):
        time_s = value = math.nan
    if not 0 <= time_s < 1e20:
        raise InputError(f'{path}, {place}: {shown(pair)} is not [time, "value"]; save the reply again')
    return Reading(place, time_s, value if math.isfinite(value) else None)
