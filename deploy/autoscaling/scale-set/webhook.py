#!/usr/bin/env python3
"""Sets a scale set's size from Alertmanager's webhook, with your cloud's own command line.

    webhook.py --get 'az vmss show -g GROUP -n SET --query sku.capacity' \\
               --set 'az vmss scale -g GROUP -n SET --no-wait --new-capacity {}'

It has no authentication and listens on loopback only: run it beside Alertmanager.
"""

import argparse
import json
import shlex
import subprocess
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

MAX_BYTES = 1 << 20
# An alert may arrive late or twice, so each moves the count only in its own direction.
DIRECTIONS = {"RigvitalsAutoscaleScaleOut": max, "RigvitalsAutoscaleScaleIn": min}


def run(words: list[str]) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--get", required=True, type=shlex.split, help="a command that prints the size")
    parser.add_argument("--set", required=True, type=shlex.split, help="a command that sets it to {}")
    parser.add_argument("--port", type=int, default=9485)
    options = parser.parse_args()

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_POST(self) -> None:
            self.send_response(self.obey())
            self.end_headers()

        def obey(self) -> HTTPStatus:
            if self.headers.get_content_type() != "application/json":  # which a web page cannot send unasked
                return HTTPStatus.UNSUPPORTED_MEDIA_TYPE
            try:
                body = self.rfile.read(min(abs(int(self.headers["Content-Length"])), MAX_BYTES))
                firing = [alert["labels"] for alert in json.loads(body)["alerts"] if alert["status"] == "firing"]
                orders = [(DIRECTIONS[labels["alertname"]], int(labels["replicas"])) for labels in firing]
            except (KeyError, TypeError, ValueError):
                return HTTPStatus.BAD_REQUEST
            try:
                for direction, replicas in orders:
                    size = int(run(options.get))
                    if direction(size, replicas) != size:
                        run([word.replace("{}", str(replicas)) for word in options.set])
            except (OSError, ValueError, subprocess.SubprocessError) as error:
                self.log_error("%s", error)
                return HTTPStatus.BAD_GATEWAY  # Alertmanager tries again
            return HTTPStatus.OK

    HTTPServer(("127.0.0.1", options.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
