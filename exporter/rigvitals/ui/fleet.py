"""Several daemons seen together. Each is asked by a thread of its own, so that a dead one delays nothing."""

import base64
import json
import threading
import time
from collections.abc import Callable, Sequence
from http.client import HTTPException
from urllib.parse import unquote, urlsplit, urlunsplit
from urllib.request import ProxyHandler, Request, build_opener

from rigvitals.errors import InputError
from rigvitals.ui.overview import Json

TIMEOUT_S = 2.0
_MAX_REPLY_BYTES = 8 << 20
_DEFAULT_PORT = 9484


class Node:
    def __init__(self, name: str, fetch: Callable[[], Json], interval_s: float) -> None:
        self.name = name
        self.answered = threading.Event()
        self._latest: tuple[float, Json | None, str] = (time.monotonic(), None, "no answer yet")
        self._stale_after_s = interval_s + 2 * TIMEOUT_S
        threading.Thread(target=self._follow, args=(fetch, interval_s), daemon=True).start()

    def entry(self) -> Json:
        when, view, error = self._latest
        if time.monotonic() - when > self._stale_after_s:
            view, error = None, "no answer"
        return {"url": self.name, "reachable": view is not None, "error": error or None} | (view or {})

    def _follow(self, fetch: Callable[[], Json], interval_s: float) -> None:
        while True:
            try:
                view = fetch()
                self._latest = (time.monotonic(), view, "")
            except (OSError, HTTPException) as error:
                cause = getattr(error, "reason", error)
                self._latest = (time.monotonic(), None, str(getattr(cause, "strerror", None) or cause))
            except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
                self._latest = (time.monotonic(), None, "this is not a rigvitals daemon")
            self.answered.set()
            time.sleep(interval_s)


def remote(address: str, interval_s: float, check: Callable[[Json], object]) -> Node:
    """`check` raises for a reply of the wrong shape."""
    base, get = json_route(address, "now")

    def fetch() -> Json:
        view = get()
        check(fleet([{"url": base, "reachable": True} | view]))
        return view

    return Node(base, fetch, interval_s)


def json_route(address: str, route: str) -> tuple[str, Callable[[], Json]]:
    """Return the daemon's URL with no password, and what asks it. `address` is a host, a host and port, or a URL."""
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        place = parts.netloc.rpartition("@")[2] + ("" if parts.port or "://" in address else f":{_DEFAULT_PORT}")
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError
    except ValueError:
        raise InputError(
            f"{address.rpartition('@')[2]!r} is not an address; write node1, node1:9484 or a URL"
        ) from None
    base = urlunsplit((parts.scheme, place, parts.path.removesuffix("/metrics").rstrip("/"), "", ""))
    opener = build_opener(ProxyHandler({} if parts.hostname in ("127.0.0.1", "::1", "localhost") else None))

    def fetch() -> Json:
        request = Request(f"{base}/api/v1/{route}")
        if parts.username:
            secret = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode())
            request.add_unredirected_header("Authorization", f"Basic {secret.decode()}")
        with opener.open(request, timeout=TIMEOUT_S) as response:
            view: Json = json.loads(response.read(_MAX_REPLY_BYTES))
        return view

    return base, fetch


def fleet(nodes: Sequence[Json]) -> Json:
    """The nodes with their totals, in which a GPU that two daemons see counts once."""
    gpus: dict[object, Json] = {}
    for node in nodes:
        for gpu in node.get("gpus", ()):
            identity = gpu["uuid"] or (node["host"], gpu["index"])
            if identity not in gpus or gpu["up"]:
                gpus[identity] = gpu

    def total(name: str) -> float | None:
        values = [gpu[name] for gpu in gpus.values() if gpu[name] is not None]
        return sum(values) if values else None

    busy = [gpu["utilization_ratio"] for gpu in gpus.values() if gpu["utilization_ratio"] is not None]
    totals = {
        "nodes": len(nodes),
        "nodes_reachable": sum(node["reachable"] for node in nodes),
        "gpus": len(gpus),
        "gpus_healthy": sum(bool(gpu["healthy"]) for gpu in gpus.values()),
        "utilization_ratio": sum(busy) / len(busy) if busy else None,
        **{name: total(name) for name in ("memory_used_bytes", "memory_total_bytes", "power_watts")},
    }
    return {"nodes": list(nodes), "totals": totals}
