"""The daemon's collectors on a thread of their own, for a program that is not the daemon."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from rigvitals.daemon.config import Config
from rigvitals.daemon.registry import Registry
from rigvitals.daemon.scheduler import Scheduler
from rigvitals.ui.overview import Json

_ROUNDS_WITHIN_S = 4
_T = TypeVar("_T")


class Background:
    """Returns from its constructor once the first round is over."""

    def __init__(self, config: Config, reads_state_only: bool = False) -> None:
        self.registry = Registry(reads_state_only)

        async def start() -> Scheduler:
            scheduler = self.registry.apply(config)
            await scheduler.ready.wait()
            return scheduler

        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="rigvitals", daemon=True)
        self._thread.start()
        self.scheduler = asyncio.run_coroutine_threadsafe(start(), self._loop).result()

    @property
    def running(self) -> bool:
        """False after `close()`, and in a forked child, which has none of the threads."""
        return self._thread.is_alive()

    def call(self, function: Callable[[], _T]) -> _T:
        """On the event loop, to which the scheduler's state belongs."""

        async def run() -> _T:
            return function()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(timeout=10)

    def settle(self, within_s: float, rounds: int = 2) -> None:
        """Waits for the driver to start, and then for more rounds. Rates need one, and verdicts two."""
        deadline = time.monotonic() + within_s
        while self.registry.gpu and self.registry.gpu.is_starting and time.monotonic() < deadline:
            time.sleep(0.05)
        seen: set[float] = set()
        deadline = time.monotonic() + _ROUNDS_WITHIN_S
        while len(seen) <= rounds and time.monotonic() < deadline:
            seen |= {view["time"]} if (view := self.view()) else set()
            time.sleep(0.05)

    def view(self) -> Json | None:
        return self.call(self.registry.view) if self.running else None

    def close(self) -> None:
        if self.running:
            asyncio.run_coroutine_threadsafe(self.scheduler.close(within_s=2), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
