"""Accepting connections, bounds on each, and TLS with whatever certificate is current when it opens."""

import asyncio
import errno
import logging
import resource
import socket
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rigvitals.daemon.scheduler import log
from rigvitals.once import Once

MAX_REQUEST_BYTES = 32 * 1024
MAX_HEADERS = 100
MAX_PIPELINED = 16
REQUEST_WITHIN_S = 10.0  # from the connection, a later request's first byte, or the last time that a reply moved
IDLE_S = 75.0  # so that a scrape every minute keeps its connection
MAX_CONNECTIONS = 512
_TOO_LARGE = b"HTTP/1.1 431 Request Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
_BACKLOG = 2048
_ACCEPT_AGAIN_S = 0.1
_LOG_AGAIN_AFTER_S = 300
_DISTRUSTED = "it does not trust our certificate; give it the issuer of cert_file, and a name that cert_file has"
_TLS_CAUSES = {  # by OpenSSL's reason
    "HTTP_REQUEST": "it speaks plain HTTP; use https://",
    "WRONG_VERSION_NUMBER": "it does not speak TLS; use https://",
    "UNSUPPORTED_PROTOCOL": "its TLS version is not offered; see min_version and max_version",
    "TLSV1_ALERT_UNKNOWN_CA": _DISTRUSTED,
    "SSLV3_ALERT_BAD_CERTIFICATE": _DISTRUSTED,
    "SSLV3_ALERT_CERTIFICATE_UNKNOWN": _DISTRUSTED,
    "SSLV3_ALERT_CERTIFICATE_EXPIRED": "it says that our certificate has expired; renew cert_file",
}
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


def _tls_cause(error: OSError) -> tuple[int, str]:
    """Return a log level and one of a fixed set of sentences, so that no client can fill the log."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return logging.WARNING, f"its certificate is not trusted ({error.verify_message}); see client_ca_file"
    if isinstance(error, ssl.SSLError):
        return logging.WARNING, _TLS_CAUSES.get(error.reason, f"OpenSSL says {error.reason}")
    return logging.DEBUG, "it left without a reason, as a TCP probe does"


def most_connections() -> int:
    """Half of the descriptors are kept for the collectors. The limit may change while the daemon runs."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MAX_CONNECTIONS if files < 0 else max(4, min(MAX_CONNECTIONS, (files - 32) // 2))


class Listener:
    """Accepts a few connections at a time, so that each is read before later ones can push it out.

    asyncio's own server takes the kernel's whole queue at once, past any limit, and when the descriptors run
    out it logs a traceback for each place in that queue.
    """

    def __init__(self, listening: socket.socket, make_protocol: Callable[[], asyncio.Protocol]) -> None:
        self._loop = asyncio.get_running_loop()
        self._socket = listening
        self._make_protocol = make_protocol
        self._opening: set[asyncio.Task[None]] = set()
        self._retry: asyncio.TimerHandle | None = None
        self._once = Once(_LOG_AGAIN_AFTER_S)
        listening.setblocking(False)
        listening.listen(_BACKLOG)
        self._watch()

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._loop.remove_reader(self._socket)
        self._socket.close()

    def _watch(self) -> None:
        self._loop.add_reader(self._socket, self._accept)

    def _accept(self) -> None:
        for _ in range(max(1, most_connections() // 32)):
            try:
                client = self._socket.accept()[0]
            except OSError as error:  # nobody is waiting, or the one who was has gone
                if error.errno in _SHORTAGES:
                    self._pause(error)
                return
            self._opening.add(task := self._loop.create_task(self._open(client)))
            task.add_done_callback(self._opening.discard)

    async def _open(self, client: socket.socket) -> None:
        try:
            # asyncio does this only for a socket that was made with the protocol's number, as ours is not.
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._loop.connect_accepted_socket(self._make_protocol, client)
        except OSError:
            client.close()

    def _pause(self, error: OSError) -> None:
        """Clients wait in the kernel's queue meanwhile."""
        if self._once.is_new(error.errno, self._loop.time()):
            log.warning("cannot accept connections: %s", error.strerror)
        self._loop.remove_reader(self._socket)
        self._retry = self._loop.call_later(_ACCEPT_AGAIN_S, self._watch)


def bounded_protocol(tls: Callable[[], ssl.SSLContext | None]) -> type[asyncio.Protocol]:
    # By the time of their last answer, or of their opening. Those that never finished a request go first.
    fresh: dict[Any, None] = {}
    proven: dict[Any, None] = {}
    once = Once(_LOG_AGAIN_AFTER_S)

    class Bounded(HttpToolsProtocol):
        def connection_made(self, transport: Any) -> None:
            self._raw = cast(asyncio.Transport, transport)
            self._received = 0
            self._unanswered: deque[Any] = deque()
            self._early: bytes | None = None
            self._timer = self.loop.call_later(REQUEST_WITHIN_S, self._drop)
            most = most_connections()
            while len(fresh) + len(proven) >= most:  # a newcomer may be the scrape, so it is never turned away
                next(iter(fresh if len(fresh) > most // 2 else proven))._drop()
            fresh[self] = None
            if context := tls():
                self._early = b""
                # The task begins before the first read. Pausing here would, on Python 3.10, lose the client's hello.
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
            except OSError as error:
                secure = None
                level, cause = _tls_cause(error)
                if once.is_new(cause, self.loop.time()):
                    client = (self._raw.get_extra_info("peername") or "?")[0]
                    log.log(level, "a TLS handshake with %s failed: %s", client, cause)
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
            ours = {"client_certificate": self.transport.get_extra_info("peercert"), "has_gone": self._raw.is_closing}
            cast(dict[str, object], self.scope).update(ours)

        def on_header(self, name: bytes, value: bytes) -> None:
            if len(self.headers) >= MAX_HEADERS:
                raise ValueError("too many headers")  # which the parser turns into a 400
            super().on_header(name, value)

        def on_headers_complete(self) -> None:
            if len(self.pipeline) >= MAX_PIPELINED:  # each costs a hundred times the bytes that asked for it
                self._drop()
                raise ValueError("too many requests")
            super().on_headers_complete()
            self._unanswered.append(self.cycle)

        def resume_writing(self) -> None:
            if not self._raw.is_closing() and self._received:  # a slow reader is no stalled one
                self._expire_in(REQUEST_WITHIN_S)
            super().resume_writing()

        def on_response_complete(self) -> None:
            if self._unanswered:
                self._unanswered.popleft()
            if not self.pipeline and not self._raw.is_closing():
                self._received = 0
                self._expire_in(IDLE_S)
                self._forget()
                proven[self] = None
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            self._forget()
            while self._unanswered:  # uvicorn tells only the last, and the first would write on into the void
                self._unanswered.pop().disconnected = True
            if self._early is None:
                self._unset_keepalive_if_required()  # after a reset, uvicorn's timer would keep all this in memory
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
