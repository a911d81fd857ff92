"""`rigvitals doctor`"""

import argparse
import json
import os
import shutil
import textwrap

from rigvitals.cli import serve
from rigvitals.daemon.doctor import check_up
from rigvitals.ui.terminal import painted

_STYLES = {"works": "ok", "absent": "dim", "limited": "warning", "broken": "critical"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")
    serve.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    checks = check_up(serve.load_settings(arguments, os.environ))
    if arguments.json:
        print(json.dumps([check._asdict() for check in checks], indent=2))
        return 0
    width = max(40, shutil.get_terminal_size((160, 24)).columns - 26)
    for check in checks:
        first, *rest = textwrap.wrap(check.finding, width) + textwrap.wrap(check.fix and f"fix: {check.fix}", width)
        print(painted((_STYLES[check.state], f"{check.state:<8}")), painted(("", f"{check.subject:<16} {first}")))
        for line in rest:
            print(painted(("", " " * 26 + line)))
    return 0
