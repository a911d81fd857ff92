"""The numbers and times in a log of `nvidia-smi`, whichever of its commands wrote it."""

import re
from collections.abc import Callable, Mapping
from typing import Literal

from rigvitals.inputs.numbers import is_missing, readings
from rigvitals.inputs.tables import LineError, quote

Warn = Callable[[int, str], None]
# Our column, its unit in the log, and the highest possible value there. Of two for one column, the first stands.
Numbers = Mapping[str, tuple[str, float, float]]

MAX_GPUS = 256
NO_ROWS = "the log has no rows under its header"
UNSAVED = "a spreadsheet does that, so use the log as nvidia-smi wrote it"
_UNIT = re.compile(r"(%|W|Mi?B(/s)?|MHz|°?C)$")
_PLAIN = re.compile(r"\d{1,9}(\.\d{1,2})?", re.ASCII)


def log_header(start_s: float | None, clock: Literal["utc", "local", "time_of_day"]) -> dict[str, object]:
    """Return the first row of a log. Its start is no `timestamp`, since most logs do not give their zone."""
    header: dict[str, object] = {"type": "header", "scope": "log", "elapsed_seconds": 0.0}
    return header if start_s is None else header | {"clock_seconds": start_s, "clock": clock}


class TimeOrder:
    """Refuses the times of a log if they cannot be those of one run of samples."""

    def __init__(self) -> None:
        self._last_s: dict[object, float] = {}
        self._rows = self._repeats = 0

    def check(self, number: int, gpu: object, time_s: float) -> None:
        """Raise LineError if the GPU's time goes back, or if too many rows have shared one."""
        self._repeats += time_s == self._last_s.get(gpu)
        if self._repeats > 10 + self._rows / 5:
            raise LineError(
                number, f"many rows share a time, as when seconds or their fractions are cut off; {UNSAVED}"
            )
        if time_s < self._last_s.get(gpu, time_s) - 0.5:
            fix = "sort the rows by time, or split the log where the clock was changed"
            raise LineError(number, f"time goes back; {fix}")
        self._last_s[gpu] = time_s
        self._rows += 1


def read_values(number: int, cells: Mapping[str, str], numbers: Numbers, warn: Warn) -> dict[str, float]:
    """Return a row's numbers under the names and in the units of a recording, without the missing ones."""
    values: dict[str, float] = {}
    for name, (column, unit, highest) in numbers.items():
        if column in values or name not in cells:
            continue
        cell = _UNIT.sub("", cells[name]).rstrip()
        if is_missing(cell) or cell.startswith("[") or cell == "ERR!":
            continue
        found = {".": cell} if _PLAIN.fullmatch(cell) else readings(cell)
        if not found:
            raise LineError(number, f"{name}: {quote(cells[name])} is not a number; correct it, or the columns' names")
        # nvidia-smi prints at most two decimals, so a mark before three digits groups thousands.
        value = min(map(float, found.values()), key=lambda v: (round(v, 2) != v or v < 1000, abs(v)))
        if column.endswith("_ratio") and value % 1 and value < 1 and "%" not in cells[name]:
            raise LineError(number, f"{name}: {quote(cell)} is a fraction, not a percentage; {UNSAVED}")
        if 0 <= value <= highest:
            values[column] = value * unit
        else:
            warn(number, f"{name}: impossible values are left out")
    return values
