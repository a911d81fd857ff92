"""`rigvitals report FILE...`"""

import argparse
import json
from contextlib import ExitStack

from rigvitals.cli.report_files import files_of, output, read_run
from rigvitals.recording.merging import by_memory
from rigvitals.recording.reader import csv_writer
from rigvitals.recording.wording import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="several, or a folder, are the ranks of one job")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--html", metavar="FILE", help="write a page with plots")
    parser.add_argument("--csv", metavar="FILE", help="export the rows")
    parser.add_argument("--force", action="store_true", help="overwrite those files if they exist")
    parser.add_argument("--columns", metavar="NAMES", help="for a log with no header: the names of its columns")


def run(arguments: argparse.Namespace) -> int:
    paths = files_of(arguments.files)
    with ExitStack() as stack:
        page, table = (
            path and stack.enter_context(output(path, paths, arguments.force))
            for path in (arguments.html, arguments.csv)
        )
        job = read_run(arguments.files, paths, arguments.columns, csv_writer(table) if table else None)
        if page:
            from rigvitals.recording.report_page import as_page

            page.write(as_page(job))
    _, worst = max(zip(job.parts, job.summaries, strict=True), key=lambda pair: by_memory(pair[0]))
    print(json.dumps(job.result, indent=2) if arguments.json else as_text(job.result, worst))
    return 0
