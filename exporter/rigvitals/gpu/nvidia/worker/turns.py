"""Lets one thread at a time into the driver, and raises SIGALRM when a call is slow.

The driver has one lock for all GPUs. If threads queued for it in there, nobody could tell which call holds it.
"""

import signal
import threading
import time

from rigvitals.gpu.nvidia.protocol import SYSTEM, Status

_PATIENCE_S = 0.05  # a call that takes longer is overtaken, as it may hold no lock at all
_ALARM_LASTS_S = 0.02  # it is set anew at most this often, and so much later


class Turns:
    """A slot keeps its turn from its first call until it gives it up, so that a reading is of one moment."""

    def __init__(self) -> None:
        self.call_limit_s = 0.0  # if set, the alarm is a probe's, and ends the process
        self.hurried = False
        self._line = threading.Lock()  # held by the thread that is next
        self._lock = threading.Lock()
        self._given_up = threading.Condition(self._lock)
        self._holder: int | None = None
        self._calls: dict[int, float] = {}
        self._answered_s = self._alarm_kept_until_s = 0.0

    def status(self) -> Status:
        return Status(dict(self._calls), self._answered_s)

    def begin_call(self, slot: int, sleeps: bool = False) -> None:
        """In a hurry, a call that `sleeps` by design takes no turn, and is overtaken at once."""
        is_overtaken = sleeps and self.hurried
        if is_overtaken:
            self.give_up(slot)
        elif self._holder != slot:
            self._wait_for_turn(slot)
        now = self._calls[slot] = time.monotonic()
        if self.call_limit_s:
            signal.setitimer(signal.ITIMER_REAL, 0 if slot == SYSTEM else self.call_limit_s)
        elif is_overtaken:
            self.set_alarm(1e-6)
        elif now > self._alarm_kept_until_s:
            self.keep_alarm(now)

    def end_call(self, slot: int) -> float:
        """Return how long it took."""
        now = time.monotonic()
        if slot != SYSTEM:
            self._answered_s = now
            if self.call_limit_s:
                signal.setitimer(signal.ITIMER_REAL, 0)
        return now - self._calls.pop(slot)

    def give_up(self, slot: int) -> None:
        with self._lock:
            if self._holder == slot:
                self._holder = None
                if self._line.locked():
                    self._given_up.notify()

    def keep_alarm(self, now: float) -> None:
        if now > self._alarm_kept_until_s:
            self.set_alarm()
            self._alarm_kept_until_s = now + _ALARM_LASTS_S

    def set_alarm(self, after_s: float = _PATIENCE_S + _ALARM_LASTS_S) -> None:
        if not self.call_limit_s:
            self._alarm_kept_until_s = 0
            signal.setitimer(signal.ITIMER_REAL, after_s)

    def clear_alarm(self) -> None:
        self.set_alarm(0)

    def _wait_for_turn(self, slot: int) -> None:
        with self._line, self._lock:
            while self._holder is not None:
                now = time.monotonic()
                if (left_s := self._calls.get(self._holder, now) + _PATIENCE_S - now) <= 0:
                    break
                self._given_up.wait(left_s)
            self._holder = slot


turns = Turns()
