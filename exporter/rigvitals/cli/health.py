"""`rigvitals health [URL]`. Other programs drain nodes by its status, so nothing but a verdict gives 1."""

import argparse
import json
import os
import sys

from rigvitals.errors import InputError, printable

HEALTHY, UNHEALTHY, CANNOT_TELL = 0, 1, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", nargs="?", metavar="URL", help="the daemon; by default, the one on this machine")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    status = CANNOT_TELL
    try:
        from rigvitals.ui.health import health_lines
        from rigvitals.ui.health_client import ask_health

        view = ask_health(arguments.url)
        text = json.dumps(view, indent=2) if arguments.json else "\n".join(health_lines(view))
        status = {True: HEALTHY, False: UNHEALTHY, None: CANNOT_TELL}[view["healthy"]]
        print(text, flush=True)
    except InputError:
        raise
    except OSError:  # the verdict stands, though it cannot be printed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        print(f"unknown: a bug in rigvitals: {printable(repr(error))}")
    return status
