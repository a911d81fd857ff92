"""`rigvitals mark-node`, which the chart runs as a sidecar."""

import argparse
import os
import signal
import sys
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

from rigvitals.errors import InputError, printable
from rigvitals.inputs import values
from rigvitals.kubernetes.api import Api
from rigvitals.kubernetes.node import NodeMarker
from rigvitals.kubernetes.slots import LABEL, Slots
from rigvitals.ui.health_client import ask_health

_CREDENTIALS = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("url", nargs="?", metavar="URL", help="the daemon; by default, the one on this machine")
    add("--node", metavar="NAME", help="the node; by default, the variable NODE_NAME")
    add("--taint-slots", metavar="GROUP", help=f"taint the node too, if it gets a Lease with this `{LABEL}` label")
    add("--dry-run", action="store_true", help="say what it would do, and change nothing")
    add("--interval", type=values.duration, default="15s", metavar="TIME", help="between two looks; 15s by default")
    add("--credentials", type=Path, default=_CREDENTIALS, metavar="DIR", help="has `token`, `ca.crt` and `namespace`")


def run(arguments: argparse.Namespace) -> int:
    host, port, node = (os.environ.get(n) for n in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "NODE_NAME"))
    if not (host and port and (node := arguments.node or node)):
        raise InputError("it needs NODE_NAME, KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT; run it in a pod")
    try:
        api = Api(f"https://{f'[{host}]' if ':' in host else host}:{port}", arguments.credentials, arguments.dry_run)
    except OSError as error:
        raise InputError(f"{arguments.credentials}: {error.strerror}; mount the service account's token") from None
    marker = NodeMarker(api, node, Slots(api, arguments.taint_slots, node) if arguments.taint_slots else None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    said = None
    while True:
        try:
            news = "dry run: " * arguments.dry_run + marker.update(ask_health(arguments.url))
        except HTTPError as error:
            news = f"the API server refuses: {error.code} {error.read(1000).decode(errors='replace')}"
        except (OSError, HTTPException, ValueError) as error:
            news = f"no answer from the API server: {error}"
        if news != said:
            print(printable(said := news), file=sys.stderr, flush=True)
        time.sleep(max(0.1, arguments.interval))
