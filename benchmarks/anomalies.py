"""Scores the anomaly detector on labelled server metrics, by the standard profile of NAB.

Run `python -m benchmarks.anomalies`, with `--sweep` to see how much the score owes to each setting.
"""

import argparse
import json
import math
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from rigvitals.analysis import anomalies
from rigvitals.inputs.series import read_series

DATA = Path(__file__).resolve().parents[2] / "shared/data/traces/nab"
FALSE_ALARM_COST = 0.11
SWEEP = {
    "ALARM_DISTANCE": (0.14, 0.15, 0.18, 0.2),
    "SAME_DISTANCE": (0.06, 0.1),
    "SMOOTHING": (8, 32),
    "LEARNING_DELAY": (8, 24),
    "MEMORY": (4096, 16384),
    "BLOCK": (256, 1024),
    "MAX_STATES": (128, 512),
    "CALM": (16, 64),
    "NOISE_SPREADS": ((0, 0, 0), (16, 4, 2)),
}

Rule = Callable[[Sequence[float]], Iterable[bool]]


class Series(NamedTuple):
    name: str
    values: list[float]
    windows: list[tuple[int, int]]  # first and last row


class Tally(NamedTuple):
    raw: float
    windows: int
    caught: int
    false_alarms: int

    @property
    def score(self) -> float:
        return 100 * (self.raw + self.windows) / (2 * self.windows)


def load(folder: Path) -> Iterator[Series]:
    for name, windows in json.loads((folder / "windows.json").read_text()).items():
        points = list(read_series(str(folder / name), warn=lambda message: None))
        row = [point.timestamp for point in points].index
        values = [math.nan if point.value is None else point.value for point in points]
        yield Series(name, values, [(row(start[:19]), row(end[:19])) for start, end in windows])


def _curve(position: float) -> float:
    return -1.0 if position > 3 else 2 / (1 + math.exp(5 * position)) - 1


def tally(alarms: Iterable[int], rows: int, windows: Sequence[tuple[int, int]]) -> Tally:
    """Scores the alarmed rows of one series, which come in order."""
    probation = min(math.floor(0.15 * rows), 750)
    catches: dict[int, float] = {}
    costs = []
    for row in (row for row in alarms if row >= probation):
        first, last = max((window for window in windows if window[0] <= row), default=(None, -1))
        if first is None:
            costs.append(-FALSE_ALARM_COST)
        elif row <= last:
            catches.setdefault(first, _curve(-(last - row + 1) / (last - first + 1)) / _curve(-1))
        else:
            costs.append(FALSE_ALARM_COST * _curve((row - last) / (last - first)))
    missed = len(windows) - len(catches)
    return Tally(sum(catches.values()) + sum(costs) - missed, len(windows), len(catches), len(costs))


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


def evaluate(rule: Rule, data: Iterable[Series]) -> list[Tally]:
    return [
        tally((row for row, alarm in enumerate(rule(values)) if alarm), len(values), windows)
        for _, values, windows in data
    ]


def rigvitals(values: Sequence[float]) -> Iterator[bool]:
    detector = anomalies.Detector()
    return (detector.update(value).anomaly for value in values)


def _onsets(flags: Iterable[bool], calm: int) -> Iterator[bool]:
    last = -math.inf
    for row, flag in enumerate(flags):
        yield flag and row - last > calm
        if flag:
            last = row


def _beyond_three_sigma(values: Sequence[float], span: int = 288) -> Iterator[bool]:
    window: deque[float] = deque(maxlen=span)
    for value in values:
        count = max(1, len(window))
        mean = sum(window) / count
        sigma = math.dist(window, [mean] * len(window)) / math.sqrt(count)
        yield count > 1 and abs(value - mean) > 3 * sigma
        window.append(value)


def _beyond_range(values: Sequence[float], span: int, margin: float) -> Iterator[bool]:
    window: deque[float] = deque(maxlen=span)
    low = high = values[0]
    for value in values:
        window.append(value)
        mean = sum(window) / len(window)
        yield max(low - mean, mean - high) > margin * (high - low)
        low, high = min(low, mean), max(high, mean)


def _range_rule(margin: float) -> Rule:
    return lambda values: _onsets(
        map(any, zip(*(_beyond_range(values, span, margin) for span in (1, 8, 48)), strict=True)),
        anomalies.CALM,
    )


RULES: dict[str, Rule] = {
    "rigvitals": rigvitals,
    "mean of 1, 8 or 48 leaves its range": _range_rule(0.0),
    "the same, by 3 % of the range": _range_rule(0.03),
    "3 sigma of the last 288, every row": _beyond_three_sigma,
    "3 sigma of the last 288, onsets": lambda values: _onsets(_beyond_three_sigma(values), anomalies.CALM),
}


def _print_row(name: str, result: Tally) -> None:
    print(f"{name:38}{result.score:7.1f}{result.caught:5} of {result.windows}{result.false_alarms:14}")


def _sweep(data: Sequence[Series], shipped: list[Tally]) -> None:
    runs = [shipped]
    for name, choices in SWEEP.items():
        for choice in choices:
            with mock.patch.object(anomalies, name, choice):
                runs.append(evaluate(rigvitals, data))
            _print_row(f"{name} = {choice}", total(runs[-1]))
    # Each series is scored with the setting that does best on all the others.
    left_out = [max(runs, key=lambda run: total(run).raw - run[i].raw)[i] for i in range(len(data))]
    _print_row("leave one series out", total(left_out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with windows.json and its series")
    parser.add_argument("--sweep", action="store_true", help="change one setting at a time")
    arguments = parser.parse_args()
    if not (arguments.data / "windows.json").exists():
        sys.exit(f"{arguments.data} has no windows.json; docs/anomalies.md says where the data comes from")
    data = list(load(arguments.data))
    started_s = time.process_time()
    shipped = evaluate(rigvitals, data)
    update_s = (time.process_time() - started_s) / sum(len(series.values) for series in data)
    print(f"{len(data)} series; an update takes {update_s * 1e6:.0f} microseconds of CPU\n")
    print(f"{'':38}{'score':>7}{'caught':>11}{'false alarms':>14}")
    for name, rule in RULES.items():
        _print_row(name, total(shipped if rule is rigvitals else evaluate(rule, data)))
    if arguments.sweep:
        print()
        _sweep(data, shipped)


if __name__ == "__main__":
    main()
