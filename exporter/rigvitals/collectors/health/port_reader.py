"""Checks the ports on a thread of its own: a card whose firmware has failed answers only after a minute."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from rigvitals.failures import Failure, failure_of
from rigvitals.system.problems import Problem

_ANSWERS_WITHIN_S = 1.0
_Check = Callable[[], list[Problem]]


class PortReader:
    def __init__(self) -> None:
        self.problems: list[Problem] | None = None  # the latest
        self.failure: Failure | None = None
        self._checks: SimpleQueue[_Check | None] = SimpleQueue()
        self._busy = threading.Lock()
        self._thread: threading.Thread | None = None

    @property
    def is_busy(self) -> bool:
        return self._busy.locked()

    def run(self, check: _Check) -> None:
        """Wait a little for the answer. Do nothing while the one before is still to come."""
        if not self._thread:
            thread = threading.Thread(target=self._serve, name="rigvitals-ports", daemon=True)
            thread.start()
            self._thread = thread
        if self._busy.acquire(blocking=False):
            self._checks.put(check)
            if self._busy.acquire(timeout=_ANSWERS_WITHIN_S):
                self._busy.release()

    def close(self) -> None:
        self._checks.put(None)

    def _serve(self) -> None:
        while check := self._checks.get():
            try:
                self.problems, self.failure = check(), None
            except Exception as error:
                self.failure = failure_of(error)
            self._busy.release()
