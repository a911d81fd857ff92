"""`rigvitals top [URL...]`"""

import argparse
import json
import logging
import math
import os
import shutil
import signal
import sys
import time
from contextlib import ExitStack, closing

from rigvitals.inputs import values
from rigvitals.inputs.documents import read_value
from rigvitals.ui.fleet import TIMEOUT_S, fleet
from rigvitals.ui.overview import Json
from rigvitals.ui.top.blocks import Display, painted_line
from rigvitals.ui.top.nodes import NoAnalysis, Node, Source, remote
from rigvitals.ui.top.pages import overview_page
from rigvitals.ui.top.screen import follow
from rigvitals.ui.top.selection import Choice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("urls", nargs="*", metavar="URL", help="daemons to show together; by default, this machine")
    parser.add_argument("--once", action="store_true", help="print once and exit")
    parser.add_argument("--json", action="store_true", help="print once, as JSON")
    parser.add_argument("--interval", default="1s", metavar="DURATION", help="time between updates (default: 1s)")
    parser.add_argument("--demo", action="store_true", help="show simulated GPUs")


def run(arguments: argparse.Namespace) -> int:
    interval_s = read_value("--interval", values.duration, arguments.interval)
    is_live = sys.stdout.isatty() and not (arguments.once or arguments.json)
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that the terminal is put back
    with ExitStack() as stack:
        sources = list(map(remote, dict.fromkeys(arguments.urls))) or [_this_machine(stack, arguments, is_live)]
        nodes = [stack.enter_context(closing(Node(source, interval_s, not arguments.json))) for source in sources]
        if is_live:
            follow(nodes)
            return 0
        deadline = time.monotonic() + TIMEOUT_S + 0.2
        for node in nodes:
            node.answered.wait(max(0, deadline - time.monotonic()))
        snapshots = [node.snapshot() for node in nodes]
    seen = fleet([snapshot.entry() for snapshot in snapshots])
    if arguments.json:
        print(json.dumps(seen, indent=2))
    else:
        display = Display(shutil.get_terminal_size().columns, None, sys.stdout.encoding)
        blocks = overview_page(snapshots, display, Choice())
        print("\n".join(painted_line(line) for block in blocks for line in block.lines))
    return 0 if seen["totals"]["nodes_reachable"] else 1


def _this_machine(stack: ExitStack, arguments: argparse.Namespace, is_live: bool) -> Source:
    from rigvitals.daemon.analysis import AnalysisCollector
    from rigvitals.daemon.background import Background
    from rigvitals.daemon.config import load_config

    logging.getLogger("rigvitals").disabled = True  # what is wrong shows at the top of the screen
    flags = {"interval": arguments.interval if is_live else "500ms"} | ({"demo": "true"} if arguments.demo else {})
    background = stack.enter_context(closing(Background(load_config(None, os.environ, flags))))
    registry = background.registry
    if registry.analysis:
        background.settle(within_s=4, rounds=1 if is_live else 2)

    def now() -> Json:
        if not (view := background.view()):
            raise NoAnalysis(background.call(registry.why_no_view) if background.running else {})
        return view

    def analysis() -> AnalysisCollector:
        assert registry.analysis  # histories are asked for only after a view
        return registry.analysis

    disabled = os.environ.get("RIGVITALS_DISABLE")
    return Source(
        "this machine",
        now,
        lambda since=-math.inf: analysis().since(since),
        lambda since=-math.inf, id=None: analysis().history.of_workloads(since, id),
        f"Here that setting is RIGVITALS_DISABLE={disabled}, in the environment." if disabled else "",
    )
