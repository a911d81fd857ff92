"""`rigvitals usage`: who used the GPUs, from the series in Prometheus."""

import argparse
import gc
import json
import sys
from pathlib import Path

from rigvitals.cli import prometheus_flags, usage_workload
from rigvitals.cli.report_files import output
from rigvitals.errors import InputError, suggest, warn
from rigvitals.usage import fleet_report
from rigvitals.usage.accounting import account
from rigvitals.usage.ledger import LABELS
from rigvitals.usage.prices import parse_prices

_SPELLINGS = {label: label for label in LABELS} | {f"{label}s": label for label in LABELS}
_SPELLINGS |= dict.fromkeys(("gpu_model", "gpumodel", "gpu_type", "gpu_name", "name", "model_name"), "model")
_SPELLINGS |= {"ns": "namespace", "job": "workload", "pod": "workload", "host": "node", "instance": "node"}
MAX_YEARS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prometheus_flags.add_arguments(parser)
    add = parser.add_argument
    subject = parser.add_mutually_exclusive_group().add_argument
    subject("--by", metavar="LABEL", help=f"what a row is: {', '.join(LABELS)} (default {LABELS[0]})")
    subject("--workload", metavar="NAME", help="report on one job or pod instead")
    add("--cluster", metavar="NAME", help="read only the series with this `cluster` label")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print JSON")
    form("--csv", action="store_true", help="print CSV")
    add("--html", metavar="FILE", type=Path, help="also write a page with plots")
    price = parser.add_argument_group("prices, in any one currency").add_argument
    price(
        "--price-gpu-hour",
        metavar="[MODEL=]PRICE",
        action="append",
        help="of a GPU that is held for an hour; may repeat, as in H100=4",
    )
    price("--price-kwh", metavar="PRICE", help="of the GPUs' energy")
    price("--price-cpu-hour", metavar="PRICE", help="of a core that is used for an hour")


def run(arguments: argparse.Namespace) -> int:
    prices = parse_prices(arguments.price_gpu_hour or (), arguments.price_kwh, arguments.price_cpu_hour)
    if arguments.workload is not None:
        if prices:
            raise InputError("the report of --workload has no cost; for that, use --by workload with the prices")
        return usage_workload.run(arguments)
    label = LABELS[0] if arguments.by is None else arguments.by
    if not (by := _SPELLINGS.get(label.lower().replace("-", "_").replace(" ", "_"))):
        raise InputError(f"--by {label[:60]!r} is not a label of the report; {suggest(label, LABELS)}")
    period, prometheus = prometheus_flags.period(arguments), prometheus_flags.connect(arguments)
    if period.end_s - period.start_s > MAX_YEARS * 366 * 86_400:
        raise InputError(f"the period is longer than {MAX_YEARS} years; give a later --from")
    gc.set_threshold(200_000)  # replies are millions of small objects with no cycles
    with prometheus_flags.progress_bar() as progress:
        accounts = account(prometheus, period, by, cluster=arguments.cluster, progress=progress)
    warnings = [*accounts.warnings, *(prices.warnings(accounts.rows) if prices else ())]
    if arguments.json:
        print(json.dumps(fleet_report.records(accounts, prices, label), indent=2))
    elif arguments.csv:
        fleet_report.write_csv(fleet_report.records(accounts, prices, label), sys.stdout)
    else:
        print(fleet_report.as_text(accounts, prices, sys.stdout.encoding))
    sys.stdout.flush()
    for words in warnings:
        warn(words)
    if arguments.html:  # last, so that a wrong path does not cost the figures
        with output(str(arguments.html), (), force=True) as file:
            file.write(fleet_report.as_page(accounts, prices, warnings))
    return 0
