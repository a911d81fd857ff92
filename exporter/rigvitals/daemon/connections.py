"""Bounds on each connection, and TLS with whatever certificate is current when it opens."""

import asyncio
import resource
import ssl
from collections.abc import Callable
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_REQUEST_BYTES = 32 * 1024
REQUEST_WITHIN_S = 10.0  # from the connection, or from a later request's first byte, until it has been answered
IDLE_S = 75.0  # so that a scrape every minute keeps its connection
MOST_CONNECTIONS = 512
_TOO_LARGE = b"HTTP/1.1 431 Request Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


def bounded_protocol(tls: Callable[[], ssl.SSLContext | None]) -> type[asyncio.Protocol]:
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    most = MOST_CONNECTIONS if files < 0 else max(4, min(MOST_CONNECTIONS, (files - 32) // 2))
    # By the time of their last answer, or of their opening. Those that never finished a request go first.
    fresh: dict[Any, None] = {}
    proven: dict[Any, None] = {}

    class Bounded(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            self._raw = cast(asyncio.Transport, transport)
            self._received = 0
            self._early: bytes | None = None
            self._timer = self.loop.call_later(REQUEST_WITHIN_S, self._drop)
            if len(fresh) + len(proven) >= most:  # a newcomer may be the scrape, so it is never the one turned away
                next(iter(fresh if len(fresh) > most // 2 else proven))._drop()
            fresh[self] = None
            if context := tls():
                self._early = b""
                self._raw.pause_reading()
                self._handshake = self.loop.create_task(self._shake_hands(context))
            else:
                super().connection_made(transport)

        async def _shake_hands(self, context: ssl.SSLContext) -> None:
            try:
                secure = (
                    None
                    if self._raw.is_closing()
                    else await self.loop.start_tls(self._raw, self, context, server_side=True)
                )
            except OSError:
                secure = None
            if secure is None or self._raw.is_closing():
                self._drop()
                return
            super().connection_made(secure)
            early, self._early = self._early, None
            if early:
                super().data_received(early)

        def data_received(self, data: bytes) -> None:
            if not self._received:
                self._expire_in(REQUEST_WITHIN_S)
            self._received += len(data)
            if self._received > MAX_REQUEST_BYTES:
                if self._early is None:
                    self.transport.write(_TOO_LARGE)
                self._drop()
            elif self._early is None:
                super().data_received(data)
            else:
                self._early += data

        def on_message_begin(self) -> None:
            super().on_message_begin()
            cast(dict[str, object], self.scope)["client_certificate"] = self.transport.get_extra_info("peercert")

        def on_response_complete(self) -> None:
            if not self.pipeline and not self._raw.is_closing():
                self._received = 0
                self._expire_in(IDLE_S)
                self._forget()
                proven[self] = None
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            self._forget()
            if self._early is None:
                super().connection_lost(exc)

        def _expire_in(self, seconds: float) -> None:
            self._timer.cancel()
            self._timer = self.loop.call_later(seconds, self._drop)

        def _forget(self) -> None:
            fresh.pop(self, None)
            proven.pop(self, None)

        def _drop(self) -> None:
            self._timer.cancel()
            self._forget()
            self._raw.abort()  # `close` would wait for a client that never reads

    return Bounded
