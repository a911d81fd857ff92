"""`rigvitals usage --workload`: the report on one job or pod."""

import argparse
import json
import shutil
import sys
from dataclasses import asdict

from rigvitals.cli import prometheus_flags
from rigvitals.cli.report_files import output
from rigvitals.errors import InputError
from rigvitals.ui.terminal import painted, writable
from rigvitals.usage.workload.build import build_report
from rigvitals.usage.workload.formatting import text
from rigvitals.usage.workload.page import workload_page
from rigvitals.usage.workload.search import find_run

_WIDEST = 120


def run(arguments: argparse.Namespace) -> int:
    if arguments.csv:
        raise InputError("the report of --workload is not one table; use --json, or --by workload --csv for the totals")
    period, prometheus = prometheus_flags.period(arguments), prometheus_flags.connect(arguments)
    with prometheus_flags.progress_bar() as progress:
        last_run = find_run(prometheus, period, arguments.workload, arguments.cluster)
        found = build_report(prometheus, last_run, period, progress)
    if arguments.json:
        print(json.dumps(asdict(found.report), indent=2))
    else:
        for style, words in text(found.report, min(_WIDEST, shutil.get_terminal_size((_WIDEST, 0)).columns)):
            print(painted((style, writable(words, sys.stdout.encoding))))
    sys.stdout.flush()
    if arguments.html:  # last, so that a wrong path does not cost the figures
        with output(str(arguments.html), (), force=True) as file:
            file.write(workload_page(found))
    return 0
