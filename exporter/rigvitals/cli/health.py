"""`rigvitals health [URL]`. Other programs drain nodes by its status, so nothing but a verdict gives 1."""

import argparse
import json
import os
import sys
from typing import Any

from rigvitals.errors import InputError, printable

HEALTHY, UNHEALTHY, CANNOT_TELL = 0, 1, 3
_WITHIN_S = 3.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("url", nargs="?", metavar="URL", help="the daemon; by default, the one on this machine")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    status = CANNOT_TELL
    try:
        from rigvitals.ui.health import health_lines

        view = _ask(arguments.url or _own_address())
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


def _own_address() -> str:
    host, _, port = os.environ.get("RIGVITALS_LISTEN", "").rpartition(":")
    return f"{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port or 9484}"


def _ask(address: str) -> dict[str, Any]:
    from rigvitals.ui.fleet import Node, json_route
    from rigvitals.ui.health import health_lines

    base, get = json_route(address, "health")

    def fetch() -> dict[str, Any]:
        if not isinstance((view := get())["healthy"], bool | None):
            raise ValueError
        list(health_lines(view))
        return {"view": view}

    node = Node(base, fetch, interval_s=3600)  # on a thread, since a reply can trickle in for ever
    node.answered.wait(_WITHIN_S)
    entry = node.entry()
    unknown = {"healthy": None, "summary": f"unknown: cannot ask {base}: {entry['error']}"}
    return dict(entry.get("view") or unknown | {"problems": [], "unchecked": [], "waiting_for": ["the daemon"]})
