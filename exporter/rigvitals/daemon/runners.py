"""The threads on which collectors run."""

import asyncio
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

Task = Callable[[], Callable[[], None]]  # runs on a thread, and returns what is then to be done on the loop

_PATIENCE_S = 0.05


class Runners:
    """One thread takes the tasks in turn, and another joins in whenever one is slow.

    A thread for each would spend more on passing the interpreter's lock around than on reading. They are daemon
    threads, since an executor would wait at exit for a call that never returns.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._waiting: deque[Task] = deque()
        self._finished: deque[Callable[[], None]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._lock = threading.Lock()  # for the next three
        self._working = 0
        self._has_spare = self._closed = False
        self._bell: queue.SimpleQueue[bool] = queue.SimpleQueue()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def start(self, tasks: list[Task]) -> None:
        self._waiting.extend(tasks)
        if tasks and not self._timer:
            self._call_one()

    def add(self, tasks: list[Task]) -> None:
        """From within a task, whose thread will go on to these."""
        self._waiting.extend(tasks)
        if tasks and not self._timer:
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self._watch)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._bell.put(False)

    def _watch(self) -> None:
        self._timer = self._timer or self._loop.call_later(_PATIENCE_S, self._lose_patience)

    def _call_one(self) -> None:
        self._watch()
        with self._lock:
            had_spare, self._has_spare = self._has_spare, False
        if had_spare:
            self._bell.put(True)
        else:
            with suppress(RuntimeError):  # at the limit of threads; the timer tries again
                threading.Thread(target=self._work, name="collectors", daemon=True).start()

    def _lose_patience(self) -> None:
        self._timer = None
        if self._waiting:
            self._call_one()
        self._deliver()

    def _deliver(self) -> None:
        if self._timer and not self._working and not self._waiting:
            self._timer.cancel()
            self._timer = None
        while self._finished:
            self._finished.popleft()()

    def _work(self) -> None:
        while True:
            with self._lock:
                self._working += 1
            while task := self._next():
                self._finished.append(task())
            with self._lock:
                self._working -= 1
                stays = not self._has_spare and not self._closed
                self._has_spare |= stays
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self._deliver)
            if not (stays and self._bell.get()):
                return

    def _next(self) -> Task | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None
