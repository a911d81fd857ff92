"""Histories drawn with characters. A value of zero has the lowest mark, so that a blank is always a gap."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, cast

from rigvitals.analysis.history import ROUNDS_OF_ALL
from rigvitals.ui.top.blocks import Display
from rigvitals.ui.top.histories import Series

_BARS, _ASCII_BARS = "▁▂▃▄▅▆▇█", "_.:-=+#@"


class Curve(NamedTuple):
    values: Series
    top: float | None  # the value that fills the height; by default, the greatest
    merge: Callable[[list[float]], float] = fmean  # makes one column of several rounds; `max` keeps a peak

    @property
    def scale(self) -> float:
        return self.top or greatest(self.values)

    def columns(self, rounds_each: int) -> list[float | None]:
        """Return a value for each column, the last of which ends now.

        A column with a gap in it is blank. Its values go to its neighbours, as a gap often follows a peak.
        """
        values = self.values
        known = [at for at, value in enumerate(values) if value is not None]
        first, stop = (known[0], known[-1] + 1) if known else (0, 0)
        ends = reversed(range(len(values), 0, -rounds_each))
        parts = [list(values[max(first, end - rounds_each) : min(stop, end)]) for end in ends]
        for before, after in pairwise(parts):
            if None in after and None not in before:
                before += after[: after.index(None)]
            elif None in before and None not in after:
                after += before[len(before) - before[::-1].index(None) :]
        return [self.merge(cast(list[float], part)) if part and None not in part else None for part in parts]


def greatest(values: Iterable[float | None]) -> float:
    return max((value for value in values if value is not None), default=0)


def sparkline(curve: Curve, width: int, display: Display) -> str:
    """Draw the last `ROUNDS_OF_ALL` rounds, of which `width` must be a divisor."""
    recent = curve._replace(values=curve.values[-ROUNDS_OF_ALL:])
    return bars(recent.columns(ROUNDS_OF_ALL // width), recent.scale, 1, display)[0].rjust(width)


def bars(columns: Series, scale: float, height: int, display: Display) -> list[str]:
    """Return the rows of a chart, the top one first."""
    marks = " " + (_BARS if display.can_show(_BARS) else _ASCII_BARS)
    steps = len(marks) - (1 if height > 1 else 2)  # full blocks in a table's rows would run together
    shares = [None if value is None else min(1.0, max(0.0, value / scale)) if scale else 0.0 for value in columns]
    levels = [0 if share is None else 1 + round(share * (steps * height - 1)) for share in shares]
    return [
        "".join(marks[min(steps, max(0, level - steps * row))] for level in levels) for row in reversed(range(height))
    ]


def dots(columns: Iterable[float], scale: float, height: int) -> list[str]:
    """Return the rows of a dotted line, for values that are foreseen and not measured."""
    rows = [min(height - 1, int(max(0.0, min(1.0, value / scale)) * height)) for value in columns]
    return ["".join("." if at == row else " " for at in rows) for row in reversed(range(height))]
