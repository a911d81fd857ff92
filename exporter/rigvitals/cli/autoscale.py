"""`rigvitals autoscale`: rules from a policy, and a policy tried on past load."""

import argparse
import json
import math
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from rigvitals.autoscale import manifests, report
from rigvitals.autoscale.comparison import compare, first_count
from rigvitals.autoscale.page import Sources, as_page
from rigvitals.autoscale.policy import SERVERS, SIGNALS, Policy, may_be_backlog
from rigvitals.autoscale.policy_file import read_policy
from rigvitals.autoscale.simulation import MAX_EVALUATIONS, Scenario
from rigvitals.autoscale.trace import MAX_DEMAND, Reading, Trace, build_trace
from rigvitals.autoscale.trace_file import read_trace
from rigvitals.errors import InputError, printable
from rigvitals.inputs import values
from rigvitals.inputs.numbers import MARKS
from rigvitals.inputs.quantities import Quantity, parse_quantity
from rigvitals.inputs.series import COLUMN_HELP
from rigvitals.inputs.tables import quote

_DATE_ORDERS = {"day-first": True, "month-first": False}
_SERVICE_S = 5


class _Signals(tuple[str, ...]):
    """Lists the built-in signals, and lets any name pass: only the policy knows those of its queries."""

    def __contains__(self, name: object) -> bool:
        return True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for name, action, add, summary in (
        ("render", _render, _render_arguments, "write Prometheus rules, an HPA or a KEDA ScaledObject"),
        ("simulate", _simulate, _simulate_arguments, "compare the policy with other autoscalers on past load"),
    ):
        command = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument("policy", metavar="POLICY", type=Path, help="the policy's YAML file")
        command.set_defaults(action=action)
        add(command)


def _render_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=manifests.FORMATS, help="what to write; by default `rules`, or with --out all that apply")
    add("--out", metavar="DIR", type=Path, help="write FORMAT.yaml files into this folder, not to standard output")
    add("--prometheus-url", metavar="URL", type=_url, default=manifests.PROMETHEUS_URL, help="for KEDA (%(default)s)")


def _simulate_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--trace", metavar="FILE", required=True, help="timestamp,value rows, or a Prometheus range query's JSON")
    add("--json", action="store_true", help="print JSON, with every change")
    add("--html", metavar="FILE", type=Path, help="also write a page of plots")
    units = parser.add_mutually_exclusive_group().add_argument
    units("--scale", metavar="FACTOR", type=_positive, help="multiply the values to get replicas' worth")
    units("--peak", metavar="REPLICAS", type=_positive, help="scale the values so that the highest is this")
    units("--capacity", metavar="AMOUNT", type=_amount, help="the value that fills one replica, such as 16GiB or 100%%")
    add("--signal", choices=_Signals(SIGNALS), help="which of the policy's signals or queries the trace is")
    add("--baseline", metavar="SHARE", type=float, help="what the baseline was, where the policy's is measured")
    add("--initial-replicas", metavar="COUNT", type=int, help="by default, as many as the first values need")
    add("--saturate", action="store_true", help="let no autoscaler see more than 100%% load, as with real gauges")
    add("--service-time", metavar="TIME", type=_time, help=f"how long a model server's request runs ({_SERVICE_S}s)")
    add("--column", metavar="NAME", action="append", help=COLUMN_HELP)
    add("--decimal", choices=MARKS, help="the decimal mark, if the values leave it open")
    add("--dates", choices=_DATE_ORDERS, help="how to read 01/02/2024, if no other date tells")


def run(arguments: argparse.Namespace) -> int:
    warnings: list[str] = []  # held back, so that a refusal stays one line
    output = arguments.action(arguments, read_policy(arguments.policy, warnings.append), warnings)
    for warning in warnings:
        print(f"rigvitals: warning: {printable(warning)}", file=sys.stderr)
    sys.stdout.write(output)
    return 0


def _render(arguments: argparse.Namespace, policy: Policy, _: list[str]) -> str:
    possible = [name for name, form in manifests.FORMATS.items() if not form.obstacle(policy)]
    if arguments.format not in (None, *possible):
        raise InputError(f"{arguments.policy}: {manifests.FORMATS[arguments.format].obstacle(policy)}")
    if arguments.out is None:
        return manifests.render(policy, arguments.format or "rules", arguments.prometheus_url)
    files = {form: arguments.out / f"{form}.yaml" for form in possible if arguments.format in (None, form)}
    for form, path in files.items():
        _write(path, manifests.render(policy, form, arguments.prometheus_url), keep=[arguments.policy])
    return "".join(f"{printable(str(path))}\n" for path in files.values())


def _simulate(arguments: argparse.Namespace, policy: Policy, warnings: list[str]) -> str:
    signal, baseline = _baseline(arguments, policy)
    path, decimal_mark, day_first = arguments.trace, MARKS.get(arguments.decimal), _DATE_ORDERS.get(arguments.dates)
    readings = read_trace(path, warnings.append, arguments.column, decimal_mark, day_first)
    trace = _trace(arguments, policy, readings, warnings.append)
    if statistics.median(span.demand for span in trace.spans) > policy.max_replicas * (1 - baseline):
        words = (
            "most values are more than max_replicas can take; if they are not replicas' worth, pass --scale or --peak"
        )
        warnings.append(f"{arguments.trace}: {words}")
    service_s = _service_time(arguments, signal, warnings.append)
    if (count := arguments.initial_replicas) is None:
        count = first_count(policy, baseline, trace, has_queue=bool(service_s))
    if count != policy.clamp(count):
        raise InputError(f"--initial-replicas: use from {policy.fewest_awake} to {policy.max_replicas}, as the policy")
    comparison = compare(Scenario(policy, baseline, trace, count, arguments.saturate, signal, service_s))
    if arguments.html:  # last, so that it has every warning
        sources = Sources(arguments.policy.name, Path(path).name, arguments.column or (), readings, warnings)
        _write(arguments.html, as_page(comparison, sources), keep=[arguments.policy, Path(path)])
    return (json.dumps(report.as_json(comparison)) if arguments.json else report.as_text(comparison)) + "\n"


def _baseline(arguments: argparse.Namespace, policy: Policy) -> tuple[str, float]:
    """Return the signal that the trace is, and its baseline."""
    signals = list(policy.baselines)
    signal = arguments.signal or (signals[0] if len(signals) == 1 else None)
    if signal not in signals:
        raise InputError(f"{arguments.policy}: a trace is one signal; pass --signal with one of {', '.join(signals)}")
    baseline: float | None = policy.baselines[signal] if arguments.baseline is None else arguments.baseline
    if baseline is None:
        raise InputError(f"{arguments.policy}: the baseline is measured; say what it was, as in --baseline 0.45")
    if not 0 <= baseline < policy.scale_in_below:
        raise InputError(f"--baseline: use from 0 to below scale_in_below, {policy.scale_in_below:g}")
    return str(signal), baseline


def _service_time(arguments: argparse.Namespace, signal: str, warn: Callable[[str], None]) -> float | None:
    """Return None where requests do not queue. A user's query is taken to count requests if it is given a time."""
    if arguments.service_time and not may_be_backlog(signal):
        raise InputError(f"--service-time: {signal} does not count requests, so there is no queue; leave the flag out")
    service_s: float | None = arguments.service_time or (_SERVICE_S if signal in SERVERS else None)
    if service_s and arguments.saturate:
        warn("--saturate has no effect, as the requests that wait are counted too")
    return service_s


def _trace(
    arguments: argparse.Namespace, policy: Policy, readings: list[Reading], warn: Callable[[str], None]
) -> Trace:
    path = arguments.trace
    trace = build_trace(path, readings, warn, _scale(arguments, readings, warn), arguments.peak)
    covered_s = sum(end_s - start_s for start_s, end_s in trace.covered())
    if covered_s > MAX_EVALUATIONS * policy.interval_s:
        days = MAX_EVALUATIONS * policy.interval_s / 86_400
        raise InputError(f"{path}: longer than {days:.0f} days; shorten it, or raise the policy's 'interval'")
    if covered_s < policy.interval_s:
        raise InputError(f"{path}: covers only {covered_s:g} seconds; export a longer trace, with times in seconds")
    return trace


def _scale(arguments: argparse.Namespace, readings: list[Reading], warn: Callable[[str], None]) -> float:
    """Return the replicas' worth of 1 in the trace's unit."""
    unit = next((reading.unit for reading in readings if reading.unit), "")
    if capacity := arguments.capacity:
        # A trace without a unit is taken to be in the base unit, as Prometheus' series are.
        # The plain number goes first, so that `500m` is half a core.
        fallback = None if unit else next(iter(capacity.factors.values()))
        factor = capacity.factors.get(unit, capacity.factors.get("", fallback))
        if factor is None:
            raise InputError(f"{arguments.trace}: the values are in {quote(unit)}; give --capacity in that unit")
        return float(1 / float(capacity.readings["."]) / factor)
    if unit and arguments.scale is None and arguments.peak is None:
        if unit != "%":
            fix = "pass --capacity with the amount that fills one replica, or --peak"
            raise InputError(f"{arguments.trace}: the values are in {quote(unit)}, not in replicas' worth; {fix}")
        warn(f"{arguments.trace}: 50% is taken as 50 replicas' worth; if 100% is one replica, pass --capacity 100%")
    return float(arguments.scale or 1)


def _write(path: Path, text: str, keep: list[Path]) -> None:
    try:
        if path.exists() and any(given.exists() and path.samefile(given) for given in keep):
            raise InputError(f"{path}: this is an input, and would be overwritten; choose another place")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose a place that can be written") from None


def _positive(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number <= MAX_DEMAND:
        raise argparse.ArgumentTypeError(f"use a number above 0 and up to {MAX_DEMAND:.0f}")
    return number


def _amount(text: str) -> Quantity:
    amount = parse_quantity(text)
    if amount is None or not 1e-30 < float(amount.readings.get(".", 0)) < 1e30:
        raise argparse.ArgumentTypeError("use an amount above 0, such as 16GiB, '40 req/s' or 100%")
    return amount


def _time(text: str) -> float:
    try:
        return values.duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _url(text: str) -> str:
    if (parts := urlsplit(text)).scheme not in ("http", "https") or not parts.netloc:
        raise argparse.ArgumentTypeError("write it as in http://prometheus.monitoring.svc:9090")
    return text
