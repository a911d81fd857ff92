"""`rigvitals top [URL...]`"""

import argparse
import json
import logging
import os
import signal
import sys
import time
from contextlib import ExitStack, closing

from rigvitals.inputs import values
from rigvitals.inputs.documents import read_value
from rigvitals.ui import terminal
from rigvitals.ui.fleet import TIMEOUT_S, Node, fleet, remote
from rigvitals.ui.overview import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("urls", nargs="*", metavar="URL", help="daemons to show together; by default, this machine")
    parser.add_argument("--once", action="store_true", help="print once and exit")
    parser.add_argument("--json", action="store_true", help="print once, as JSON")
    parser.add_argument("--interval", default="1s", metavar="DURATION", help="time between updates (default: 1s)")
    parser.add_argument("--demo", action="store_true", help="show simulated GPUs")


def run(arguments: argparse.Namespace) -> int:
    interval_s = read_value("--interval", values.duration, arguments.interval)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the terminal is put back
    with ExitStack() as stack:
        nodes = [remote(url, interval_s, terminal.fleet_lines) for url in dict.fromkeys(arguments.urls)]
        nodes = nodes or [_this_machine(stack, arguments, interval_s)]

        def look() -> Json:
            return fleet([node.entry() for node in nodes])

        if sys.stdout.isatty() and not (arguments.once or arguments.json):
            terminal.follow(lambda: terminal.fleet_lines(look()))
            return 0
        deadline = time.monotonic() + TIMEOUT_S + 0.2
        for node in nodes:
            node.answered.wait(max(0, deadline - time.monotonic()))
        seen = look()
    print(
        json.dumps(seen, indent=2) if arguments.json else "\n".join(map(terminal.painted, terminal.fleet_lines(seen)))
    )
    return 0 if seen["totals"]["nodes_reachable"] else 1


def _this_machine(stack: ExitStack, arguments: argparse.Namespace, interval_s: float) -> Node:
    from rigvitals.daemon.background import Background
    from rigvitals.daemon.config import load_config

    logging.getLogger("rigvitals").disabled = True  # what is wrong shows at the top of the screen
    once = arguments.once or arguments.json or not sys.stdout.isatty()
    flags = {"interval": "500ms" if once else arguments.interval} | ({"demo": "true"} if arguments.demo else {})
    background = stack.enter_context(closing(Background(load_config(None, os.environ, flags))))
    background.settle(within_s=4)

    def fetch() -> Json:
        if not (view := background.view()):
            raise OSError("the analysis collector is disabled or stuck")
        return view

    return Node("this machine", fetch, interval_s)
