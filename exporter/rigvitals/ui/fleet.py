"""How to ask a daemon for its JSON, and the totals of several daemons."""

import base64
import json
from collections.abc import Callable, Sequence
from urllib.parse import unquote, urlencode, urlsplit, urlunsplit
from urllib.request import ProxyHandler, Request, build_opener

from rigvitals.errors import InputError
from rigvitals.ui.overview import Json

TIMEOUT_S = 2.0
_MAX_REPLY_BYTES = 8 << 20
_DEFAULT_PORT = 9484


def json_route(address: str, route: str) -> tuple[str, Callable[..., Json]]:
    """Return the daemon's URL with no password, and what asks it, with keywords for a query.

    `address` is a host, a host and port, or a URL.
    """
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

    def fetch(**query: object) -> Json:
        request = Request(f"{base}/api/v1/{route}" + (f"?{urlencode(query)}" if query else ""))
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
