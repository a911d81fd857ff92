"""Lets a request through only with the certificate and the password that the web configuration asks for."""

import asyncio
import base64
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rigvitals.daemon.access import Access, RateLimit, canonical
from rigvitals.daemon.config import PROBE_PATHS

_MAX_FROM_AN_ADDRESS = 8
_MAX_ADDRESSES = 64
_MAX_REMEMBERED = 256
_BCRYPT_BYTES = 72  # it reads no more, and newer releases raise instead of cutting


class Guard:
    def __init__(self, app: ASGIApp, access: Callable[[], Access]) -> None:
        self._app = app
        self._access = access
        self._passwords = _Passwords()
        self._bucket = TokenBucket()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        access = self._access()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = list((dict(message["headers"]) | dict(access.headers)).items())
            await send(message)

        refusal = None if scope["path"] in PROBE_PATHS else await self._refusal(scope, access)
        await (refusal or self._app)(scope, receive, send_with_headers if access.headers else send)

    async def _refusal(self, scope: Scope, access: Access) -> Response | None:
        if lack := _connection_lacks(scope, access):
            # It may date from before the configuration, or the client's certificate, changed. Only a new one can pass.
            return PlainTextResponse(f"{lack}\n", 403, {"Connection": "close"})
        if access.rate_limit and not self._bucket.take(access.rate_limit, time.monotonic()):
            return PlainTextResponse("past the rate_limit of the web configuration\n", 429, {"Retry-After": "1"})
        if not access.users:
            return None
        header, (address, _) = dict(scope["headers"]).get(b"authorization", b""), scope["client"] or ("", 0)
        try:
            good = await self._passwords.accept(header, access.users, address)
        except asyncio.CancelledError:  # uvicorn would answer 500, and log a traceback for each request that waits
            return PlainTextResponse("the daemon is stopping\n", 503)
        if good is None:
            return PlainTextResponse("too many passwords are being checked\n", 429, {"Retry-After": "1"})
        challenge = {"WWW-Authenticate": 'Basic realm="rigvitals", charset="UTF-8"'}
        return None if good else PlainTextResponse("unauthorised\n", 401, challenge)


def _connection_lacks(scope: Scope, access: Access) -> str | None:
    if access.tls and scope["scheme"] != "https":
        return "use https"
    if not (certificate := scope.get("client_certificate")):
        return "a client certificate is required" if access.needs_certificate else None
    names = (canonical(name) for _, name in certificate.get("subjectAltName", ()) if isinstance(name, str))
    if access.allowed_names and access.allowed_names.isdisjoint(names):
        return "this client certificate is not allowed"
    return None


class TokenBucket:
    """One for all clients. It starts full, and again when the limit changes."""

    def __init__(self) -> None:
        self._limit: RateLimit | None = None
        self._tokens = self._counted_s = 0.0

    def take(self, limit: RateLimit, now_s: float) -> bool:
        tokens = self._tokens + (now_s - self._counted_s) / limit.interval_s if limit == self._limit else limit.burst
        tokens = min(tokens, limit.burst)
        self._limit, self._counted_s, self._tokens = limit, now_s, tokens - (tokens >= 1)
        return tokens >= 1


@dataclass
class _Queue:
    """The checks that one address has asked for."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    checks: dict[bytes, asyncio.Task[bool]] = field(default_factory=dict)


class _Passwords:
    """bcrypt is slow by design. It runs off the loop, one at a time, and a good password skips it next time.

    Addresses take turns, so a flood from one holds up another's first request by a single check.
    """

    def __init__(self) -> None:
        self._accepted: set[bytes] = set()
        self._queues: dict[str, _Queue] = {}
        self._hashing = asyncio.Lock()

    async def accept(self, header: bytes, users: tuple[tuple[str, str], ...], address: str) -> bool | None:
        """None if too many are waiting."""
        import hashlib  # which a daemon with no passwords does without

        scheme, _, encoded = header.partition(b" ")
        try:
            name, _, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return False
        if scheme.lower() != b"basic":
            return False
        hashed, password = dict(users).get(name.decode(errors="replace")), password[:_BCRYPT_BYTES]
        key = hashlib.sha256(repr((name, hashed, password)).encode()).digest()
        if key in self._accepted:
            return True
        if address not in self._queues and len(self._queues) >= _MAX_ADDRESSES:
            return None
        checks = self._queues.setdefault(address, _Queue()).checks
        if key not in checks:
            if len(checks) >= _MAX_FROM_AN_ADDRESS:
                return None
            # An unknown name costs the same time as a known one.
            checks[key] = asyncio.create_task(self._check(address, key, password, hashed or users[0][1], bool(hashed)))
        return await asyncio.shield(checks[key])

    async def _check(self, address: str, key: bytes, password: bytes, hashed: str, known: bool) -> bool:
        queue = self._queues[address]
        try:
            async with queue.turn, self._hashing:
                started = time.monotonic()
                if await asyncio.to_thread(_matches, password, hashed) and known:
                    self._accepted = {key} | (self._accepted if len(self._accepted) < _MAX_REMEMBERED else set())
                    return True
                # A flood gets half a core at most. A whole one would reach the pod's CPU limit, and throttle scrapes.
                await asyncio.sleep(time.monotonic() - started)
                return False
        finally:
            del queue.checks[key]
            if not queue.checks:
                del self._queues[address]


def _matches(password: bytes, hashed: str) -> bool:
    import bcrypt

    try:
        return bcrypt.checkpw(password, hashed.encode())
    except ValueError:
        return False
