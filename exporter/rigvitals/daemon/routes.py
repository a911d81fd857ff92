"""The HTTP routes. None of them reads the system or waits for a collector."""

import asyncio

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from rigvitals.daemon.api import live_routes
from rigvitals.daemon.negotiation import choose_format, wants_gzip
from rigvitals.daemon.registry import Registry
from rigvitals.daemon.scheduler import Scheduler
from rigvitals.errors import InputError, suggest

_PIECE_BYTES = 128 * 1024


class _SharedBody(Response):
    """Sent in pieces, or the transport would keep a copy of all the rest for each client that is slow to read."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for end in range(_PIECE_BYTES, len(self.body) + _PIECE_BYTES + 1, _PIECE_BYTES):
            piece, more = self.body[end - _PIECE_BYTES : end], end <= len(self.body)
            await send({"type": "http.response.body", "body": piece, "more_body": more})
            if more:
                await asyncio.sleep(0)  # in which the loop finds out if the client has gone


def make_app(scheduler: Scheduler, registry: Registry) -> Starlette:
    async def metrics(request: Request) -> Response:
        try:
            snapshot = scheduler.snapshot(_selection(request, scheduler))
        except InputError as error:
            return PlainTextResponse(f"{error}\n", 400, {"X-Content-Type-Options": "nosniff"})
        format = choose_format(",".join(request.headers.getlist("accept")))
        gzip = wants_gzip(",".join(request.headers.getlist("accept-encoding")))
        headers = {"Content-Type": format.value, "Vary": "Accept, Accept-Encoding"}
        return _SharedBody(snapshot.body(format, gzip), 200, headers | ({"Content-Encoding": "gzip"} if gzip else {}))

    async def healthz(_: Request) -> Response:
        return _probe(scheduler.alive, "the scheduler has stopped")

    async def readyz(_: Request) -> Response:
        return _probe(scheduler.ready.is_set(), "the first round is not over")

    routes = {"/metrics": metrics, "/healthz": healthz, "/readyz": readyz}
    return Starlette(routes=[Route(path, endpoint) for path, endpoint in routes.items()] + live_routes(registry))


def _probe(good: bool, otherwise: str) -> Response:
    return PlainTextResponse("ok\n" if good else f"{otherwise}\n", 200 if good else 503)


def _selection(request: Request, scheduler: Scheduler) -> frozenset[str] | None:
    if not request.scope["query_string"]:
        return None
    wanted, unwanted = (request.query_params.getlist(name) for name in ("collect[]", "exclude[]"))
    for name in wanted + unwanted:
        if name not in scheduler.names:
            raise InputError(f"no enabled collector is named {name[:60]!r}; {suggest(name, scheduler.names)}")
    return frozenset(wanted or scheduler.names) - frozenset(unwanted) if wanted or unwanted else None
