"""The HTTP routes. None of them reads the system or waits for a collector."""

import asyncio
import time
from functools import partial

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from rigvitals.daemon.api import Endpoint, live_routes
from rigvitals.daemon.negotiation import choose_format, wants_gzip
from rigvitals.daemon.registry import Registry
from rigvitals.daemon.scheduler import Scheduler
from rigvitals.daemon.selection import select
from rigvitals.errors import InputError
from rigvitals.failures import Cause
from rigvitals.ui.failures import describe, fix_for

MAX_WAITING = 1024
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


class Turns:
    """For replies that are worked out on request: one at a time, and for at most half of the time.

    The other half is for plain scrapes, and for the collectors, which need the interpreter's lock after each read.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def take(self, endpoint: Endpoint, request: Request) -> Response:
        if self._waiting >= MAX_WAITING:
            return PlainTextResponse("too many requests are waiting\n", 429, {"Retry-After": "1"})
        self._waiting += 1
        try:
            await self._turn.acquire()
        except asyncio.CancelledError:  # uvicorn would answer 500, and log a traceback for each
            return PlainTextResponse("the daemon is stopping\n", 503)
        finally:
            self._waiting -= 1
        began_s = time.thread_time()
        try:
            return Response(status_code=408) if request.scope.get("has_gone", bool)() else await endpoint(request)
        finally:
            asyncio.get_running_loop().call_later(time.thread_time() - began_s, self._turn.release)


def make_app(scheduler: Scheduler, registry: Registry, metrics_path: str = "/metrics") -> Router:
    turns = Turns()

    async def metrics(request: Request) -> Response:
        return await (turns.take(scrape, request) if request.scope["query_string"] else scrape(request))

    async def scrape(request: Request) -> Response:
        try:
            names = _selection(request, scheduler)
        except InputError as error:
            return PlainTextResponse(f"{error}\n", 400, {"X-Content-Type-Options": "nosniff"})
        format = choose_format(",".join(request.headers.getlist("accept")))
        gzip = wants_gzip(",".join(request.headers.getlist("accept-encoding")))
        headers = {"Content-Type": format.value, "Vary": "Accept, Accept-Encoding"}
        headers |= {"Content-Encoding": "gzip"} if gzip else {}
        return _SharedBody(scheduler.scrape(format, gzip, names), 200, headers)

    async def healthz(_: Request) -> Response:
        return _probe(scheduler.alive, "the scheduler has stopped")

    async def readyz(_: Request) -> Response:
        if failure := registry.not_ready():
            fix = f"; {fix_for(failure)}" if failure.cause is Cause.NO_DRIVER else ""
            return _probe(False, describe(failure) + fix)
        return _probe(scheduler.ready.is_set(), "the first round is not over")

    routes: dict[str, Endpoint] = {"/healthz": healthz, "/health": healthz, "/readyz": readyz}
    for route in live_routes(registry):
        routes[route.path] = partial(turns.take, route.endpoint) if route.path.startswith("/api/") else route.endpoint
    return Router(routes=[Route(path, endpoint) for path, endpoint in ((metrics_path, metrics), *routes.items())])


def _probe(good: bool, otherwise: str) -> Response:
    return PlainTextResponse("ok\n" if good else f"{otherwise}\n", 200 if good else 503)


def _selection(request: Request, scheduler: Scheduler) -> frozenset[str] | None:
    if not request.scope["query_string"]:
        return None
    wanted, unwanted = (request.query_params.getlist(name) for name in ("collect[]", "exclude[]"))
    return select(wanted, unwanted, scheduler.names)
