"""The live page and its JSON. Nothing here runs unless somebody asks."""

import json
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rigvitals.daemon.analysis import AnalysisCollector
from rigvitals.daemon.registry import Registry
from rigvitals.ui.health import health_lines

Endpoint = Callable[[Request], Awaitable[Response]]

_STATIC = Path(__file__).parents[1] / "ui/static"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_ASSETS = ("live*.css", "live*.js", "vendor/*.js", "vendor/*.css")
_HEADERS = {
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "default-src 'self'; img-src data:",
}


@cache
def _asset(name: str) -> bytes:
    return (_STATIC / name).read_bytes()


def _json(content: object, status: int = 200) -> Response:
    return Response(json.dumps(content, separators=(",", ":")), status, _HEADERS, "application/json")


def live_routes(registry: Registry) -> list[Route]:
    async def now(_: Request) -> Response:
        view = registry.view()
        return _json(view) if view else _json(registry.why_no_view(), 503)

    async def health(_: Request) -> Response:
        return _json(registry.health())

    async def health_text(_: Request) -> Response:
        return Response("".join(f"{line}\n" for line in health_lines(registry.health())), 200, _HEADERS, "text/plain")

    def past(
        look_up: Callable[[AnalysisCollector, float, Request], object],
    ) -> Endpoint:
        async def answer(request: Request) -> Response:
            try:
                since = float(request.query_params.get("since", "-inf"))
            except ValueError:
                return _json({"error": "since must be a Unix time in seconds"}, 400)
            analysis = registry.analysis
            return _json(look_up(analysis, since, request)) if analysis else _json(registry.why_no_view(), 503)

        return answer

    def static(path: str, name: str) -> Route:
        async def serve(_: Request) -> Response:
            return Response(_asset(name), 200, _HEADERS, _TYPES[Path(name).suffix])

        return Route(path, serve)

    names = [str(path.relative_to(_STATIC)) for pattern in _ASSETS for path in _STATIC.glob(pattern)]
    assets = [static(f"/static/{name}", name) for name in names]
    api: dict[str, Endpoint] = {"now": now, "health": health, "health.txt": health_text}
    api |= {
        "history": past(lambda analysis, since, _: analysis.since(since)),
        "history/workloads": past(
            lambda a, since, request: a.history.of_workloads(since, request.query_params.get("id"))
        ),
    }
    return [*(Route(f"/api/v1/{name}", endpoint) for name, endpoint in api.items()), static("/", "live.html"), *assets]
