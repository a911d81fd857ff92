"""Asks a daemon for its verdict on the node."""

import os
from concurrent.futures import Future
from http.client import HTTPException
from threading import Thread
from typing import Any

from rigvitals.ui.fleet import json_route
from rigvitals.ui.health import health_lines

_WITHIN_S = 3.0


def ask_health(address: str | None) -> dict[str, Any]:
    """Return the reply of `/api/v1/health`, or one of that shape that says why there is none."""
    base, get = json_route(address or _own_address(), "health")
    reply: Future[dict[str, Any] | str] = Future()

    def fetch() -> None:
        try:
            view = get()
            list(health_lines(view))
            reply.set_result(view if isinstance(view["healthy"], bool | None) else "it gave no verdict")
        except (OSError, HTTPException) as error:
            reply.set_result(str(getattr(error, "reason", error)))
        except (ValueError, LookupError, TypeError, RecursionError):
            reply.set_result("that is not rigvitals")

    thread = Thread(target=fetch, daemon=True)  # a reply can trickle in for ever
    thread.start()
    thread.join(_WITHIN_S)
    if not isinstance(answer := reply.result() if reply.done() else f"no answer within {_WITHIN_S:g} s", str):
        return answer
    unknown = {"healthy": None, "summary": f"unknown: cannot ask {base}: {answer}"}
    return unknown | {"problems": [], "unchecked": [], "waiting_for": ["the daemon"]}


def _own_address() -> str:
    host, _, port = os.environ.get("RIGVITALS_LISTEN", "").rpartition(":")
    return f"{'127.0.0.1' if host in ('', '0.0.0.0', '[::]') else host}:{port or 9484}"
