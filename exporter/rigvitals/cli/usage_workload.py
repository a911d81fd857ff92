"""`rigvitals usage --workload`: the report on one job or pod."""

import argparse


def run(arguments: argparse.Namespace) -> int:
    raise NotImplementedError
