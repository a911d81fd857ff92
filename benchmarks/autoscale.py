"""Compares the autoscaler with its peers on real load, and prints the tables of docs/autoscaling.md.

Run `python -m benchmarks.autoscale`, with `--sweep` for other policies and other traces.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from rigvitals.autoscale.comparison import compare, first_count, tune_hpa
from rigvitals.autoscale.policy import Policy
from rigvitals.autoscale.simulation import Scenario
from rigvitals.autoscale.trace import Trace, build_trace
from rigvitals.autoscale.trace_file import read_trace

DATA = Path(__file__).resolve().parents[2] / "shared/data/traces"
_EC2 = ("24ae8d", "53ea38", "5f5533", "77c1ca", "825cc2", "ac20cd", "c6585a", "fe7f93")
TRACES = (
    "conv_10s",
    "code_10s",
    "elb_request_count_8c0756",
    *(f"ec2_cpu_utilization_{code}" for code in _EC2),
    "rds_cpu_utilization_cc0c53",
    "rds_cpu_utilization_e47b3b",
    "grok_asg_anomaly",
    "cpu_utilization_asg_misconfiguration",
)
# Not load that anyone scales on, but never looked at while the defaults were chosen.
HELD_OUT = (
    "ec2_network_in_257a54",
    "ec2_network_in_5abac7",
    "iio_us-east-1_i-a2eb1cd9_NetworkIn",
    "ec2_disk_write_bytes_1ef3de",
    "ec2_disk_write_bytes_c0d644",
)
LONG_WINDOWS = {"hpa, 65 min": 3900, "hpa, 195 min": 11_700}  # our lookback, and our lookback after a back-off


class Setting(NamedTuple):
    baseline: float = 0.45
    low: float = 0.8
    high: float = 0.9
    most: int = 20
    peak: float = 6
    saturate: bool = False
    traces: tuple[str, ...] = TRACES


OTHER_SETTINGS = {
    "gauges stop at 100 % (`--saturate`)": Setting(saturate=True),
    "no baseline, lines at 0.6 and 0.8": Setting(baseline=0, low=0.6, high=0.8, peak=12),
    "the same, with `--saturate`": Setting(baseline=0, low=0.6, high=0.8, peak=12, saturate=True),
    "1 or 2 replicas, peak 0.9": Setting(most=2, peak=0.9),
    "up to 100 replicas, peak 40": Setting(most=100, peak=40),
    "five network and disk series": Setting(traces=HELD_OUT),
}


class Score(NamedTuple):
    flaps: int
    overloaded_minutes: float
    replica_hours: float
    changes: int


def load(data: Path, name: str, peak: float) -> Trace:
    path = str(next(data.rglob(f"{name}.csv")))
    readings = read_trace(path, lambda _: None, "requests" if name.endswith("_10s") else None)
    return build_trace(path, readings, lambda _: None, peak=peak)


def score(data: Path, name: str, setting: Setting, long_windows: bool = True) -> dict[str, Score]:
    policy = Policy({"memory": setting.baseline}, setting.most, setting.high, setting.low)
    trace = load(data, name, setting.peak)
    count = first_count(policy, setting.baseline, trace)
    scenario = Scenario(policy, setting.baseline, trace, count, setting.saturate)
    outcomes = compare(scenario).outcomes
    for peer, window_s in LONG_WINDOWS.items() if long_windows else ():
        outcomes[peer] = tune_hpa(scenario, outcomes["rigvitals"].replica_hours, window_s).outcome
    return {p: Score(o.flaps, o.overloaded_minutes, o.replica_hours, len(o.changes)) for p, o in outcomes.items()}


def total(scores: Iterable[dict[str, Score]]) -> dict[str, Score]:
    rows = list(scores)
    return {peer: Score(*map(sum, zip(*(row[peer] for row in rows), strict=True))) for peer in rows[0]}


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    print("| " + " | ".join(header) + " |\n|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)
    print()


def _against_hpas(title: str, rows: Iterable[tuple[str, dict[str, Score]]]) -> None:
    """Flaps / overloaded minutes. Bold is better than ours, and a cost is shown where it is not within 5 % of ours."""

    def cell(own: Score, ours: Score) -> str:
        pairs = (own.flaps, ours.flaps), (round(own.overloaded_minutes), round(ours.overloaded_minutes))
        text = " / ".join(f"**{value:,}**" if value < our else f"{value:,}" for value, our in pairs)
        cost = own.replica_hours / ours.replica_hours
        return text if abs(cost - 1) <= 0.05 else f"{text} at {cost:.0%}"

    peers = ["rigvitals", "hpa", *LONG_WINDOWS]
    print_table([title, *peers], ([name, *(cell(row[p], row["rigvitals"]) for p in peers)] for name, row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="a folder with the traces")
    parser.add_argument("--sweep", action="store_true", help="also try other policies and other traces")
    arguments = parser.parse_args()
    if absent := [name for name in TRACES + HELD_OUT if not any(arguments.data.rglob(f"{name}.csv"))]:
        parser.error(f"{absent[0]}.csv is not under {arguments.data}; docs/autoscaling.md names the sources")
    scores = {name: score(arguments.data, name, Setting()) for name in TRACES}
    sums = total(scores.values())
    header = ["autoscaler", "flaps", "overloaded minutes", "replica-hours", "changes"]
    print_table(header, ([peer, *(f"{value:,.0f}" for value in values)] for peer, values in sums.items()))
    _against_hpas("trace", scores.items())
    if arguments.sweep:
        rows = ((words, total(score(arguments.data, n, s) for n in s.traces)) for words, s in OTHER_SETTINGS.items())
        _against_hpas("setting", rows)


if __name__ == "__main__":
    main()
