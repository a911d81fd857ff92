"""Scores the anomaly detector on labelled server metrics, by the standard profile of NAB.

Run `python -m benchmarks.anomalies`. `--against` and `--sweep` judge changes by leaving each series out in turn, and
`--held-out` scores the series of a NAB checkout that played no part in the tuning.
"""

import argparse
import csv
import json
import math
import runpy
import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from rigvitals.analysis import anomalies

DATA = Path(__file__).resolve().parents[2] / "shared/data/traces/nab"
DEVELOPMENT = ("realAWSCloudwatch/", "realKnownCause/cpu_utilization_asg_misconfiguration.csv")
NAB_LABELS = "labels/combined_windows.json"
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
    "LARGER": (2.0, 4.0),
    "UNREST": (6.0, 24.0),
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


def _read(folder: Path, name: str, windows: Iterable[Sequence[str]]) -> Series:
    with (folder / name).open(newline="") as file:
        rows = list(csv.DictReader(file))
    times, values = [row["timestamp"] for row in rows], [float(row["value"]) for row in rows]
    return Series(name, values, [(times.index(start[:19]), times.index(end[:19])) for start, end in windows])


def load(folder: Path) -> Iterator[Series]:
    for name, windows in json.loads((folder / "windows.json").read_text()).items():
        yield _read(folder, name, windows)


def load_held_out(checkout: Path) -> Iterator[Series]:
    """Reads the series of a checkout of numenta/NAB that the detector was not developed on."""
    for name, windows in json.loads((checkout / NAB_LABELS).read_text()).items():
        if not name.startswith(DEVELOPMENT):
            yield _read(checkout / "data", name, windows)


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
    scored = sum(last >= probation for _, last in windows)
    missed = scored - len(catches)
    return Tally(sum(catches.values()) + sum(costs) - missed, scored, len(catches), len(costs))


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


def evaluate(rule: Rule, data: Iterable[Series]) -> list[Tally]:
    return [
        tally((row for row, alarm in enumerate(rule(values)) if alarm), len(values), windows)
        for _, values, windows in data
    ]


def leave_one_out(runs: Mapping[str, Sequence[Tally]]) -> list[tuple[str, Tally]]:
    """For each series, the run that does best on all the others and its tally on this one. The first wins a tie."""

    def choose(left_out: int) -> tuple[str, Tally]:
        name = max(runs, key=lambda name: math.fsum(one.raw for i, one in enumerate(runs[name]) if i != left_out))
        return name, runs[name][left_out]

    return [choose(left_out) for left_out in range(len(next(iter(runs.values()))))]


def _rule_of(make_detector: Callable[[], anomalies.Detector]) -> Rule:
    return lambda values: (verdict.anomaly for verdict in map(make_detector().update, values))


rigvitals = _rule_of(anomalies.Detector)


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


def _print_choices(runs: Mapping[str, Sequence[Tally]]) -> None:
    chosen = leave_one_out(runs)
    _print_row("each series left out in turn", total(result for _, result in chosen))
    for name, count in Counter(name for name, _ in chosen).most_common():
        print(f"  chosen for {count} of {len(chosen)}: {name}")


def _sweep(data: Sequence[Series], shipped: list[Tally]) -> None:
    runs = {"no change": shipped}
    for name, choices in SWEEP.items():
        for choice in choices:
            with mock.patch.object(anomalies, name, choice):
                runs[f"{name} = {choice}"] = run = evaluate(rigvitals, data)
            _print_row(f"{name} = {choice}", total(run))
    _print_choices(runs)


def _compare(data: Sequence[Series], changed: list[Tally], earlier: Path) -> None:
    unchanged = evaluate(_rule_of(runpy.run_path(str(earlier))["Detector"]), data)
    _print_row("no change", total(unchanged))
    _print_row("the change", total(changed))
    _print_choices({"no change": unchanged, "the change": changed})
    gains = [after.raw - before.raw for before, after in zip(unchanged, changed, strict=True)]
    print(f"  the change is better on {sum(g > 0 for g in gains)} series and worse on {sum(g < 0 for g in gains)}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with windows.json and its series")
    # One at a time, so that nothing is ever chosen on the held-out series.
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--sweep", action="store_true", help="change one setting at a time")
    task.add_argument("--against", type=Path, metavar="FILE", help="a copy of analysis/anomalies.py before a change")
    task.add_argument("--held-out", type=Path, metavar="NAB", help="score the other series of this NAB checkout")
    arguments = parser.parse_args(argv)
    try:
        data = list(load_held_out(arguments.held_out) if arguments.held_out else load(arguments.data))
    except OSError as error:
        sys.exit(f"{error.filename}: {error.strerror}; docs/anomalies.md says where the data comes from")
    if not any(series.windows for series in data):
        sys.exit("no series has a labelled anomaly, so there is nothing to score")
    if arguments.against and not arguments.against.is_file():
        parser.error(f"{arguments.against} is not a file")
    started_s = time.process_time()
    shipped = evaluate(rigvitals, data)
    update_s = (time.process_time() - started_s) / sum(len(series.values) for series in data)
    kind = "held-out" if arguments.held_out else "development"
    print(f"{len(data)} {kind} series; an update takes {update_s * 1e6:.0f} microseconds of CPU\n")
    print(f"{'':38}{'score':>7}{'caught':>11}{'false alarms':>14}")
    if arguments.against:
        _compare(data, shipped, arguments.against)
        return
    for name, rule in RULES.items():
        _print_row(name, total(shipped if rule is rigvitals else evaluate(rule, data)))
    if arguments.sweep:
        print()
        _sweep(data, shipped)


if __name__ == "__main__":
    main()
