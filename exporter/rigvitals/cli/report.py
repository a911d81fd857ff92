"""`rigvitals report FILE...`"""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from rigvitals import units
from rigvitals.errors import InputError, printable, warn
from rigvitals.recording.merging import merge
from rigvitals.recording.reader import csv_writer, read_rows
from rigvitals.recording.report_page import as_page
from rigvitals.recording.summary import Summary
from rigvitals.recording.wording import as_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="several are merged, as the ranks of one job")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--html", metavar="FILE", help="write a page with plots")
    parser.add_argument("--csv", metavar="FILE", help="export the rows")
    parser.add_argument("--force", action="store_true", help="overwrite those files if they exist")
    parser.add_argument("--columns", metavar="NAMES", help="for a log with no header: what --query-gpu was given")


def run(arguments: argparse.Namespace) -> int:
    columns = arguments.columns.split(",") if arguments.columns else None
    summaries = []
    with ExitStack() as stack:
        page, table = (
            path and stack.enter_context(_output(path, arguments)) for path in (arguments.html, arguments.csv)
        )
        export = csv_writer(table) if table else None
        for path in dict.fromkeys(arguments.files):
            summaries.append(summary := Summary())
            for row in read_rows(path, warn, columns, _progress(path)):
                summary.add(row)
                if export:
                    export(row)
            print("\033[K" if sys.stderr.isatty() else "", end="", file=sys.stderr)
        results = [summary.result() for summary in summaries]
        result = merge(results)
        if page:
            page.write(as_page(result, summaries))
    worst = max(
        zip(results, summaries, strict=True), key=lambda p: (p[0]["killed_for_memory"], p[0]["peak_memory_bytes"] or 0)
    )
    print(json.dumps(result, indent=2) if arguments.json else as_text(result, worst[1]))
    return 0


@contextmanager
def _output(path: str, arguments: argparse.Namespace) -> Iterator[TextIO]:
    """The file appears whole or not at all."""
    if os.path.exists(path):
        if any(os.path.exists(given) and os.path.samefile(path, given) for given in arguments.files):
            raise InputError(f"{path} is an input; choose another name")
        if not arguments.force or not os.path.isfile(path):
            raise InputError(f"{path} exists; choose another name, or overwrite a plain file with --force")
    draft = f"{path}.{os.getpid()}.part"
    try:
        with open(draft, "x", encoding="utf-8", errors="replace", newline="") as file:
            yield file
        os.replace(draft, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; choose a place that can be written") from None
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def _progress(path: str) -> Callable[[int], None]:
    on_terminal = sys.stderr.isatty()
    due = time.monotonic() + (0.5 if on_terminal else 3)

    def show(characters: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + (0.25 if on_terminal else 10)
            size = os.path.getsize(path) if os.path.isfile(path) else 0
            words = f"reading {printable(path)}: {units.percent(characters / size) if size else units.size(characters)}"
            # On a terminal the cursor stays at the start, and whatever comes next writes over the line.
            print(f"\033[K{words}\r" if on_terminal else f"{words}\n", end="", file=sys.stderr, flush=True)

    return show
