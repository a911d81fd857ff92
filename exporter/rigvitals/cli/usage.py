"""`rigvitals usage`: who used the GPUs, from the series in Prometheus."""

import argparse
from pathlib import Path

from rigvitals.cli import prometheus_flags, usage_workload


def add_arguments(parser: argparse.ArgumentParser) -> None:
    prometheus_flags.add_arguments(parser)
    add = parser.add_argument
    subject = parser.add_mutually_exclusive_group().add_argument
    subject("--by", metavar="LABEL", help="what a row is")
    subject("--workload", metavar="NAME", help="report on one job or pod instead")
    add("--cluster", metavar="NAME", help="read only the series with this `cluster` label")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print JSON")
    form("--csv", action="store_true", help="print CSV")
    add("--html", metavar="FILE", type=Path, help="also write a page with plots")


def run(arguments: argparse.Namespace) -> int:
    if arguments.workload is not None:
        return usage_workload.run(arguments)
    raise NotImplementedError
