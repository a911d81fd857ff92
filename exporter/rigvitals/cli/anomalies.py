"""`rigvitals anomalies`: the daemon's detector on a series in a file."""

import argparse
import csv
import sys
from itertools import chain, islice

from rigvitals.analysis.anomalies import Detector, Verdict
from rigvitals.errors import warn
from rigvitals.inputs.numbers import MARKS
from rigvitals.inputs.series import COLUMN_HELP, read_series
from rigvitals.inputs.tables import inert


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE.csv", help="rows of timestamp,value; - reads standard input")
    parser.add_argument("--column", metavar="NAME", action="append", help=COLUMN_HELP)
    parser.add_argument("--decimal", choices=MARKS, help="the decimal mark, if the values leave it open")


def run(arguments: argparse.Namespace) -> int:
    points = read_series(arguments.file, warn, MARKS.get(arguments.decimal), arguments.column)
    first = list(islice(points, 1))  # a file that cannot be read at all prints no header
    detector = Detector()
    output = csv.writer(sys.stdout, lineterminator="\n")
    output.writerow(["timestamp", "value", "zscore", "anomaly"])
    for point in chain(first, points):
        zscore, anomaly = Verdict(None, False) if point.value is None else detector.update(point.value)
        zscore_cell = "" if zscore is None else f"{round(zscore, 3) + 0.0:.3f}"  # adding 0.0 clears -0.0
        output.writerow([inert(point.timestamp), point.digits, zscore_cell, int(anomaly)])
        if arguments.file == "-":
            sys.stdout.flush()
    return 0
