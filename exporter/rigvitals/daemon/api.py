"""The live page and its JSON. Nothing here runs unless somebody asks."""

import json
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rigvitals.daemon.registry import Registry
from rigvitals.ui.health import health_lines

_STATIC = Path(__file__).parents[1] / "ui/static"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_ASSETS = ("live.css", "live.js", "vendor/uPlot.iife.min.js", "vendor/uPlot.min.css")
_HEADERS = {
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'self'; img-src data:",
}
_NOT_YET = {"error": "there is no fresh analysis: the first round is not over, or its collector is disabled"}


@cache
def _asset(name: str) -> bytes:
    return (_STATIC / name).read_bytes()


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, _HEADERS, "application/json")


def live_routes(registry: Registry) -> list[Route]:
    async def now(_: Request) -> Response:
        view = registry.view()
        return _json(view) if view else _json(_NOT_YET, 503)

    async def health(_: Request) -> Response:
        return _json(registry.health())

    async def health_text(_: Request) -> Response:
        return Response("".join(f"{line}\n" for line in health_lines(registry.health())), 200, _HEADERS, "text/plain")

    async def history(request: Request) -> Response:
        try:
            since = float(request.query_params.get("since", "-inf"))
        except ValueError:
            return _json({"error": "since must be a Unix time in seconds"}, 400)
        return _json(registry.analysis.history.since(since)) if registry.analysis else _json(_NOT_YET, 503)

    def static(path: str, name: str) -> Route:
        async def serve(_: Request) -> Response:
            return Response(_asset(name), 200, _HEADERS, _TYPES[Path(name).suffix])

        return Route(path, serve)

    assets = [static(f"/static/{name}", name) for name in _ASSETS]
    api = {"now": now, "history": history, "health": health, "health.txt": health_text}
    return [*(Route(f"/api/v1/{name}", endpoint) for name, endpoint in api.items()), static("/", "live.html"), *assets]
