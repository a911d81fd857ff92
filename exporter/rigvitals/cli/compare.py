"""`rigvitals compare A B`"""

import argparse
import json
from contextlib import nullcontext

from rigvitals.cli.report_files import files_of, output, read_run
from rigvitals.recording.comparison import compare
from rigvitals.recording.comparison_wording import as_text

SURPLUS_ADVICE = "compare takes two runs: give the ranks of each as a folder, or as a pattern in quotes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the run before: a file, or a folder or quoted pattern of its ranks")
    parser.add_argument("b", metavar="B", help="the run after")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--html", metavar="FILE", help="write a page with overlaid plots")
    parser.add_argument("--force", action="store_true", help="overwrite that file if it exists")
    parser.add_argument("--columns", metavar="NAMES", help="for logs with no header: the names of their columns")


def run(arguments: argparse.Namespace) -> int:
    of_a, of_b = files_of([arguments.a]), files_of([arguments.b])
    with output(arguments.html, [*of_a, *of_b], arguments.force) if arguments.html else nullcontext() as page:
        a, b = read_run([arguments.a], of_a, arguments.columns), read_run([arguments.b], of_b, arguments.columns)
        comparison = compare(a, b)
        if page:
            from rigvitals.recording.comparison_page import as_page

            page.write(as_page(comparison, a, b))
    print(json.dumps(comparison, indent=2) if arguments.json else as_text(comparison, a, b))
    return 0
