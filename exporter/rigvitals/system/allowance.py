"""A share of the time for a reading that is slow on a large job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_MAX_CREDIT_S = 0.5


class Allowance:
    """Credit accrues with the clock, and is spent in CPU time. The first credit lets a short job be read freely."""

    def __init__(self, share: float, first_credit_s: float) -> None:
        self._share = share
        self._credit_s = first_credit_s
        self._spent_at = time.monotonic()
        self.took_s = 0.0  # the last time

    def credit_s(self) -> float:
        earned_s = (time.monotonic() - self._spent_at) * self._share
        return min(self._credit_s + earned_s, max(_MAX_CREDIT_S, self.took_s))

    @contextmanager
    def spending(self) -> Iterator[None]:
        credit_s, began_s = self.credit_s(), time.thread_time()
        try:
            yield
        finally:
            self._spent_at, self.took_s = time.monotonic(), time.thread_time() - began_s
            self._credit_s = credit_s - self.took_s
