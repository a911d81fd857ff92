"""Steady growth in a stream of samples, at any time scale from a dozen samples to a million."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

BLOCK = 4  # each scale holds the means of this many points of the scale below
SCALES = 9
LONGEST_WINDOW = 24
# Points in a window, and the share of their variance that a line must explain. A step reaches 0.76.
STRAIGHTNESS = {6: 0.97, 12: 0.85, LONGEST_WINDOW: 0.9}


@dataclass(frozen=True, slots=True)
class Line:
    """A straight line through a window of points from `start_s` to `end_s`."""

    start_s: float
    end_s: float
    end_value: float
    slope: float
    slope_error: float  # standard error, as a share of the slope
    slack: float  # how far from the line noise can put a sample

    @property
    def span_s(self) -> float:
        return self.end_s - self.start_s

    def at(self, time_s: float) -> float:
        return self.end_value + self.slope * (time_s - self.end_s)

    def doubt(self, time_s: float, value: float) -> float:
        """How badly the line fits its own window and this sample, as a share of its rise."""
        return self.slope_error + abs(value - self.at(time_s)) / (self.slope * self.span_s) / 4


def fit_growth(times_s: Sequence[float], values: Sequence[float], noise: float) -> Line | None:
    """The least-squares line, if the points follow it and rise in every part of the window."""
    count = len(values)
    mean_s, mean = sum(times_s) / count, sum(values) / count
    xs = [time_s - mean_s for time_s in times_s]
    ys = [value - mean for value in values]
    xx, yy = sum(x * x for x in xs), sum(y * y for y in ys)
    xy = sum(x * y for x, y in zip(xs, ys, strict=True))
    if xy <= 0 or xy * xy < STRAIGHTNESS[count] * xx * yy:
        return None
    slope, size = xy / xx, count // 4
    parts = [(sum(xs[i : i + size]), sum(ys[i : i + size])) for i in range(0, count, size)]
    if any(y1 - y0 < slope * (x1 - x0) / 4 for (x0, y0), (x1, y1) in pairwise(parts)):
        return None
    span_s = xs[-1] - xs[0]
    # Bends measure the stairs of an allocator that grows in chunks, and hardly see a change of slope.
    residuals = [y - slope * x for x, y in zip(xs, ys, strict=True)]
    stairs = sum(abs(residuals[i - 1] - 2 * residuals[i] + residuals[i + 1]) for i in range(1, count - 1))
    return Line(
        start_s=times_s[0],
        end_s=times_s[-1],
        end_value=mean + slope * xs[-1],
        slope=slope,
        slope_error=math.sqrt(max(0.0, xx * yy / (xy * xy) - 1) / (count - 2)),
        slack=4 * max(noise, stairs / count / 2) + 0.02 * slope * span_s,
    )


class _Scale:
    __slots__ = ("count", "times_s", "values")

    def __init__(self) -> None:
        self.count = 0
        self.times_s = array("d")
        self.values = array("d")


class Trend:
    """Fits windows of the samples and of their block means, and keeps each line while samples follow it.

    A line is much harder to lose than to win, which keeps the answer from flickering.
    """

    __slots__ = ("_lines", "_scales", "_windows")

    def __init__(self, shortest_window: int) -> None:
        self._windows = [count for count in STRAIGHTNESS if count >= shortest_window]
        self._scales: list[_Scale] = []
        self._lines: dict[tuple[int, int], Line] = {}

    def update(self, time_s: float, value: float, *, noise: float, min_rise: float, min_slope: float) -> Line | None:
        """The best line so far, of those that rise by `min_rise` in their window and by `min_slope`."""
        if self._lines:
            min_rise, min_slope = min_rise / 2, min_slope / 2
        for level in range(self._record(time_s, value)):
            times_s, values = self._scales[level].times_s, self._scales[level].values
            for count in self._windows:
                if len(values) < count:
                    break
                rise = values[-1] - values[-count]
                if rise <= min_rise or rise < min_slope * (times_s[-1] - times_s[-count]):
                    continue  # the usual case, and the reason why flat memory costs so little
                line = fit_growth(times_s[-count:], values[-count:], noise)
                if line and value >= line.at(time_s) - line.slack / 2:
                    self._lines[level, count] = line
        if not self._lines:
            return None
        self._lines = {
            key: line
            for key, line in self._lines.items()
            if value >= line.at(time_s) - 1.5 * line.slack and time_s - line.end_s <= 2 * line.span_s
        }
        return min(self._lines.values(), key=lambda line: line.doubt(time_s, value), default=None)

    def history(self) -> list[tuple[float, float]]:
        """Times and values, newest first and coarser with age."""
        points: list[tuple[float, float]] = []
        for scale in self._scales:
            oldest_s = points[-1][0] if points else math.inf
            pairs = zip(reversed(scale.times_s), reversed(scale.values), strict=True)
            points += [pair for pair in pairs if pair[0] < oldest_s]
        return points

    def _record(self, time_s: float, value: float) -> int:
        """Stores the sample, and returns how many scales gained a point."""
        for level in range(SCALES):
            if level == len(self._scales):
                self._scales.append(_Scale())
            scale = self._scales[level]
            scale.times_s.append(time_s)
            scale.values.append(value)
            scale.count += 1
            if scale.count > LONGEST_WINDOW:
                del scale.times_s[0], scale.values[0]
            if scale.count % BLOCK:
                return level + 1
            time_s, value = sum(scale.times_s[-BLOCK:]) / BLOCK, sum(scale.values[-BLOCK:]) / BLOCK
        return SCALES
