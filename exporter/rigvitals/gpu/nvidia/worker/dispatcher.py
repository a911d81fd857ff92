"""Serves all GPUs from one thread, and starts another only when a call into the driver is slow.

Waking costs more than reading, so a thread for each GPU would spend most of its CPU on taking turns.
"""

import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from rigvitals.gpu.nvidia.worker.gate import stopping
from rigvitals.gpu.nvidia.worker.turns import turns

_EARLY = 0.1  # of its pause: a GPU that is due so soon is sampled now, with the others
_BUFFER_PAUSE_S = 1.0  # a pause this long is that of a buffer, which may wrap, so its sample goes ahead of a round


class Served(Protocol):
    def serve(self, asked: bool) -> None:
        """Read a round if `asked`, and else sample between two."""

    def pause_s(self) -> float | None:
        """Return how soon to sample, if at all."""


class Dispatcher:
    """At any time, either a thread is waiting for work, or the alarm of `turns` is set and will start one."""

    def __init__(self, start_thread: Callable[[Callable[[], None]], object], flush: Callable[[], None]) -> None:
        self._start_thread = start_thread
        self._flush = flush
        self._changed = threading.Condition(threading.Lock())
        self._slots: dict[int, Served] = {}
        self._asked: dict[int, None] = {}  # in the order of asking
        self._busy: set[int] = set()
        self._pauses: dict[int, tuple[float, float]] = {}  # when each idle slot's pause ends, and its length
        self._to_sample: deque[int] = deque()
        self._has_read = self._has_waiter = False

    def add(self, index: int, slot: Served) -> None:
        self._slots[index] = slot

    def ask(self, *indices: int) -> None:
        with self._changed:
            self._asked |= dict.fromkeys(indices)
            self._changed.notify()

    def work(self) -> None:
        """Return when the worker stops, or when another thread is waiting for work already."""
        while job := self._take():
            index, asked = job
            slot = self._slots[index]
            try:
                slot.serve(asked)
            finally:
                turns.give_up(index)
            with self._changed:
                self._busy.remove(index)
                if pause_s := slot.pause_s():
                    self._pauses[index] = (time.monotonic() + pause_s, pause_s)
                self._changed.notify()
                is_last = self._asked.keys() <= self._busy
            if asked and is_last:
                self._flush()

    def watch(self) -> None:
        """Run on a thread of its own, which sleeps until a call is slow. Every thread must block SIGALRM."""
        while signal.sigwait([signal.SIGALRM]) and not stopping.is_set():
            self._flush()
            if not self._has_waiter:
                turns.set_alarm()  # to try again, if the limit of threads has been reached
                with suppress(RuntimeError):
                    self._start_thread(self.work)

    def _take(self) -> tuple[int, bool] | None:
        with self._changed:
            while not stopping.is_set():
                if job := self._next(now := time.monotonic()):
                    self._busy.add(job[0])
                    self._pauses.pop(job[0], None)
                    turns.keep_alarm(now)
                    return job
                if self._has_waiter:
                    break
                turns.clear_alarm()
                due_s = min(self._pauses.values(), default=(math.inf,))[0]
                self._has_waiter = True
                self._changed.wait(None if due_s == math.inf else due_s - now)
                self._has_waiter = False
        return None

    def _next(self, now: float) -> tuple[int, bool] | None:
        """Each buffer is drained at most once between two readings, so that neither starves the other."""
        asked = next((index for index in self._asked if index not in self._busy), None)
        if not self._to_sample and (asked is None or self._has_read):
            self._has_read = False
            if min(self._pauses.values(), default=(math.inf,))[0] <= now:
                self._to_sample += (
                    index
                    for index, (due_s, pause_s) in self._pauses.items()
                    if index != asked and due_s <= now + _EARLY * pause_s
                    if asked is None or pause_s >= _BUFFER_PAUSE_S
                )
        if self._to_sample:
            return self._to_sample.popleft(), False
        if asked is None:
            return None
        del self._asked[asked]
        self._has_read = True
        return asked, True
