"""The daemon's life: its socket, its signals, reloads and the exit."""

import asyncio
import errno
import gc
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import uvicorn

from rigvitals import __version__
from rigvitals.daemon.access import AccessFile
from rigvitals.daemon.config import Config
from rigvitals.daemon.connections import IDLE_S, Listener, bounded_protocol
from rigvitals.daemon.guard import Guard
from rigvitals.daemon.logs import configure_logs
from rigvitals.daemon.registry import Registry
from rigvitals.daemon.routes import make_app
from rigvitals.daemon.scheduler import log
from rigvitals.errors import InputError
from rigvitals.inputs.values import Address
from rigvitals.system.held_files import held

_CLOSE_WITHIN_S = 1.75
_OBJECTS_BETWEEN_COLLECTIONS = 10_000  # a round makes thousands of samples, which need no collector to be freed


class _QuietServer(uvicorn.Server):
    """uvicorn's own loop wakes ten times a second, which costs more CPU than all the host collectors."""

    async def main_loop(self) -> None:
        make: Callable[..., asyncio.Protocol] = self.config.http_protocol_class
        protocol = partial(make, config=self.config, server_state=self.server_state, app_state={})
        with ExitStack() as listeners:
            for listening in self.listening:
                listeners.enter_context(closing(Listener(listening, protocol)))
            await self.stopped.wait()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the daemon has handlers of its own

    def __init__(self, config: uvicorn.Config, listening: list[socket.socket], stopped: asyncio.Event) -> None:
        super().__init__(config)
        self.listening = listening
        self.stopped = stopped


def open_socket(address: Address) -> socket.socket:
    try:
        if not address.host:
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            return socket.create_server(address, family=family, dualstack_ipv6=both)
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        family, _, _, _, place = min(found, key=lambda candidate: candidate[0])  # IPv4 first
        return socket.create_server(place, family=family)
    except (OSError, UnicodeError) as error:
        taken = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "the port is already in use" if taken else str(getattr(error, "strerror", error)).split(" (")[0]
        raise InputError(f"cannot listen on {address}: {cause}; choose another with --listen") from None


def _open_sockets(config: Config) -> list[socket.socket]:
    if config.systemd_socket:
        from rigvitals.daemon.activation import inherited_sockets

        return inherited_sockets()
    return [open_socket(address) for address in (config.listen, *(config.also_listen or ()))]


class Daemon:
    def __init__(self, load: Callable[[], Config]) -> None:
        """`load` reads the settings afresh. Raises InputError if they are wrong or the port is taken."""
        self._load = load
        self._config = load()
        self._access = AccessFile(self._config.web_config_file)
        self._sockets = _open_sockets(self._config)
        self._registry = Registry()

    async def serve(self) -> None:
        config = self._config
        configure_logs(config.log_format, config.log_level)
        scheme = "https" if self._access.current.tls else "http"
        for listening in self._sockets:
            address = Address(*listening.getsockname()[:2])
            log.info("rigvitals %s is listening on %s://%s%s", __version__, scheme, address, config.metrics_path)
        if config.demo:
            log.info("demo mode: the GPUs are simulated")
        if config.disable:
            log.info("disabled: %s", ", ".join(sorted(config.disable)))
        held.begin()
        scheduler = self._registry.apply(config)
        stopped = asyncio.Event()
        self._handle_signals(stopped)
        settings = uvicorn.Config(
            Guard(make_app(scheduler, self._registry, config.metrics_path), lambda: self._access.current),
            http=bounded_protocol(lambda: self._access.current.tls),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=int(IDLE_S),
            timeout_graceful_shutdown=1,
        )
        serving = asyncio.create_task(_QuietServer(settings, self._sockets, stopped).serve(sockets=[]))
        serving.add_done_callback(lambda _: stopped.set())
        sys.setswitchinterval(0.0003)  # a scrape during a round waits this long for the interpreter, several times
        tune_garbage_collection()
        await stopped.wait()
        log.info("stopping")
        await asyncio.gather(serving, scheduler.close(_CLOSE_WITHIN_S))

    def _handle_signals(self, stopped: asyncio.Event) -> None:
        handlers: dict[int, Callable[[], None]] = {
            signal.SIGTERM: stopped.set,
            signal.SIGINT: stopped.set,
            signal.SIGHUP: lambda: None if stopped.is_set() else self._reload(),
            signal.SIGUSR1: lambda: self._release(True),
            signal.SIGUSR2: lambda: self._release(False),
        }
        for number, handler in handlers.items():
            asyncio.get_running_loop().add_signal_handler(number, handler)

    def _reload(self) -> None:
        try:
            config = self._load()
            access = AccessFile(config.web_config_file)
            self._registry.apply(config)
        except (InputError, OSError) as error:  # making a collector may need a descriptor
            log.error("reload failed, keeping the old configuration: %s", error)
            return
        self._access = access
        configure_logs(config.log_format, config.log_level)
        if config.listen != self._config.listen:
            log.warning("listen: %s takes effect only at a restart", config.listen)
        for name in ("also_listen", "systemd_socket", "metrics_path"):
            if getattr(config, name) != getattr(self._config, name):
                log.warning("%s: the change takes effect only at a restart", name)
        log.info("configuration reloaded")

    def _release(self, released: bool) -> None:
        if self._registry.gpu:
            log.info("letting go of the driver" if released else "taking the driver again")
            self._registry.gpu.release(released)


def tune_garbage_collection() -> None:
    gc.freeze()  # the modules stay for ever, so no collection need walk them
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
