"""The flags that say which Prometheus to ask, and about which time."""

import argparse

from rigvitals.usage.period import Period
from rigvitals.usage.prometheus import Prometheus


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prometheus", metavar="URL", required=True, help="the Prometheus that scrapes the daemons")
    add("--from", metavar="TIME", dest="start", help="Unix, ISO, or back from now, as in 7d")
    add("--to", metavar="TIME", dest="end", help="the same; by default now")


def connect(arguments: argparse.Namespace) -> Prometheus:
    return Prometheus(arguments.prometheus)


def period(arguments: argparse.Namespace) -> Period:
    return Period(float(arguments.start), float(arguments.end))
