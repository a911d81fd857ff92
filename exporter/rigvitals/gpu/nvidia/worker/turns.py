"""Lets one thread at a time into the driver.

The driver has one lock for all GPUs. If threads queued for it in there, nobody could tell which call holds it.
"""

import signal
import threading
import time

from rigvitals.gpu.nvidia.protocol import SYSTEM, Status

_PATIENCE_S = 0.05  # a call that takes longer is overtaken, as it may hold no lock at all
_LONG_WAIT_S, _CROWDED_FOR_S = 0.4, 30.0


class Turns:
    """A slot keeps its turn from its first call until it gives it up, so that a reading is of one moment."""

    def __init__(self) -> None:
        self.call_limit_s = 0.0
        self.hurried = False
        self._crowded_until_s = 0.0
        self._line = threading.Lock()  # held by the thread that is next
        self._given_up = threading.Condition(threading.Lock())
        self._holder: int | None = None
        self._calls: dict[int, float] = {}
        self._answered_s = 0.0

    @property
    def crowded(self) -> bool:
        """Whether a thread has lately waited long for its turn."""
        return time.monotonic() < self._crowded_until_s

    def status(self) -> Status:
        return Status(dict(self._calls), self._answered_s)

    def begin_call(self, slot: int, sleeps: bool = False) -> None:
        """In a hurry, a call that `sleeps` by design takes no turn."""
        if sleeps and self.hurried:
            self.give_up(slot)
        elif self._holder != slot:
            asked_s = time.monotonic()
            with self._line, self._given_up:
                while self._holder is not None:
                    now = time.monotonic()
                    if (left_s := self._calls.get(self._holder, now) + _PATIENCE_S - now) <= 0:
                        break
                    self._given_up.wait(left_s)
                self._holder = slot
            if time.monotonic() - asked_s > _LONG_WAIT_S:
                self._crowded_until_s = time.monotonic() + _CROWDED_FOR_S
        self._calls[slot] = time.monotonic()
        if self.call_limit_s and slot != SYSTEM:
            signal.setitimer(signal.ITIMER_REAL, self.call_limit_s)

    def end_call(self, slot: int) -> float:
        """Return how long it took."""
        now = time.monotonic()
        if slot != SYSTEM:
            self._answered_s = now
            if self.call_limit_s:
                signal.setitimer(signal.ITIMER_REAL, 0)
        return now - self._calls.pop(slot)

    def give_up(self, slot: int) -> None:
        with self._given_up:
            if self._holder == slot:
                self._holder = None
                self._given_up.notify()


turns = Turns()
