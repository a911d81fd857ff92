"""Lets a request through only with the certificate and the password that the web configuration asks for."""

import asyncio
import base64
import hashlib
from collections.abc import Callable

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rigvitals.daemon.access import Access

_OPEN_PATHS = ("/healthz", "/readyz")
_MOST_WAITING = 16
_MOST_REMEMBERED = 256


class Guard:
    def __init__(self, app: ASGIApp, access: Callable[[], Access]) -> None:
        self._app = app
        self._access = access
        self._accepted: set[bytes] = set()
        self._checks: dict[bytes, asyncio.Task[bool]] = {}
        self._hashing = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        access = self._access()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *access.headers]
            await send(message)

        refusal = None if scope["path"] in _OPEN_PATHS else await self._refusal(scope, access)
        await (refusal or self._app)(scope, receive, send_with_headers if access.headers else send)

    async def _refusal(self, scope: Scope, access: Access) -> Response | None:
        if access.tls and scope["scheme"] != "https":  # a connection from before TLS was switched on
            return PlainTextResponse("use https\n", 403, {"Connection": "close"})
        certificate = scope.get("client_certificate")
        if access.needs_certificate and not certificate:
            return PlainTextResponse("a client certificate is required\n", 403)
        if certificate and access.allowed_names:
            names = {name for _, name in certificate.get("subjectAltName", ())}
            if not names & access.allowed_names:
                return PlainTextResponse("this client certificate is not allowed\n", 403)
        if not access.users:
            return None
        good = await self._has_password(dict(scope["headers"]).get(b"authorization", b""), access)
        if good is None:
            return PlainTextResponse("too many passwords are being checked\n", 429, {"Retry-After": "1"})
        return (
            None if good else PlainTextResponse("unauthorised\n", 401, {"WWW-Authenticate": 'Basic realm="rigvitals"'})
        )

    async def _has_password(self, header: bytes, access: Access) -> bool | None:
        """bcrypt is slow by design. It runs off the loop, one at a time, and a good password skips it next time."""
        scheme, _, encoded = header.partition(b" ")
        try:
            name, _, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return False
        if scheme.lower() != b"basic":
            return False
        hashed = dict(access.users).get(name.decode(errors="replace"))
        key = hashlib.sha256(repr((name, hashed, password)).encode()).digest()
        if key not in self._accepted:
            if key not in self._checks:
                if len(self._checks) >= _MOST_WAITING:
                    return None
                # An unknown name costs the same time as a known one.
                self._checks[key] = asyncio.create_task(self._check(password, hashed or access.users[0][1]))
                self._checks[key].add_done_callback(lambda _: self._checks.pop(key))
            if not (await asyncio.shield(self._checks[key]) and hashed):
                return False
            self._accepted = {key} | (self._accepted if len(self._accepted) < _MOST_REMEMBERED else set())
        return True

    async def _check(self, password: bytes, hashed: str) -> bool:
        import bcrypt

        async with self._hashing:
            try:
                return await asyncio.to_thread(bcrypt.checkpw, password[:72], hashed.encode())
            except ValueError:
                return False
