"""What a plot holds, for whatever draws it: a page's script or a notebook's cell."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from html import escape

UTC = "UTC"
_YEAR_9000_S = 221_845_392_000

Values = Sequence[float | None]  # None is a gap


def is_on_the_calendar(start_s: float, duration_s: float) -> bool:
    return 0 <= start_s <= start_s + duration_s < _YEAR_9000_S


@dataclass(frozen=True)
class Clock:
    """How a plot's times are read as times of day. They are never moved to the reader's zone."""

    zone: str  # UTC, or words such as "as in the log"
    origin_s: float = 0  # the plot's time 0, in seconds since 1970
    dated: bool = True  # false where the input gives no day

    def moment(self, time_s: float) -> datetime:
        return datetime(1970, 1, 1) + timedelta(seconds=self.origin_s + time_s)

    def spell(self, time_s: float) -> str:
        return f"{self.moment(time_s):{'%Y-%m-%d ' * self.dated}%H:%M:%S} {self.zone}"


@dataclass(frozen=True)
class Line:
    name: str
    values: Values
    filled: bool = False
    dashed: bool = False
    colour: int | None = None  # its place among the page's colours, if that is not its place in the plot
    times_s: Sequence[float] | None = None  # if they are not the plot's
    ranges: tuple[Values, Values] | None = None  # the lowest and the highest reading behind each value

    @property
    def lows(self) -> Values:
        return self.ranges[0] if self.ranges else self.values

    @property
    def highs(self) -> Values:
        return self.ranges[1] if self.ranges else self.values


@dataclass(frozen=True)
class Plot:
    """The plots of a page share their cursor, their zoom and the first one's clock."""

    title: str
    times_s: Sequence[float]  # rising; where every line has its own, the start and the end are enough
    lines: Sequence[Line]
    unit: str
    stepped: bool = False  # each value holds until the next
    clock: Clock | None = None  # without one, the times are shown as elapsed
    scale: str | None = None  # plots that name the same one share their vertical scale

    def html(self) -> str:
        lines = [
            vars(line)
            | {"values": _short(line.values), "times_s": line.times_s and _rounded(line.times_s)}
            | {"ranges": line.ranges and list(map(_short, line.ranges))}
            for line in self.lines
        ]
        clock = self.clock and vars(self.clock)
        content = vars(self) | {"times_s": _rounded(self.times_s), "lines": lines, "clock": clock}
        data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")  # so that no name ends the element
        caption = f"<figcaption>{escape(self.title)}</figcaption>"
        return f'<figure>{caption}<script type="application/json">{data}</script></figure>'


def _rounded(times_s: Sequence[float]) -> list[float]:
    return [round(time_s, 3) for time_s in times_s]


def _short(values: Values) -> list[float | None]:
    return [
        None if v is None or not math.isfinite(v) else v if isinstance(v, int) else float(f"{v:.5g}") for v in values
    ]
