"""The one rule for a GPU's energy: its counter where it has one, and else its power. No I/O."""

import math
from typing import NamedTuple

_MAX_WATTS = 10_000
_USUAL_LIMIT_WATTS = 1500  # where the card's own is not known
_COUNTER_LAG_S = 1.0  # a counter moves in steps, so it may bring more than the time since the last reading


class _Mark(NamedTuple):
    taken_s: float
    value: float

    def leads_to(self, later: "_Mark", watts: float = _MAX_WATTS) -> bool:
        return 0 <= later.value - self.value <= watts * (later.taken_s - self.taken_s + _COUNTER_LAG_S)


class EnergyMeter:
    """A counter that falls or leaps is believed only once a second reading has counted on from there."""

    def __init__(self) -> None:
        self.limit_watts: float | None = None  # the card's; more than twice this is a leap
        self.joules = 0.0
        self.source: str | None = None  # `counter` or `power`, once two readings have given some energy
        self.breaks = 0  # times that the count began anew, so that some energy is unknown
        self.reset_s: float | None = None
        self._counter: _Mark | None = None  # from when it last moved
        self._before_last_step = math.inf  # its value then
        self._doubted: _Mark | None = None
        self._power: _Mark | None = None

    def add(self, taken_s: float, counter: float | None, watts: float | None = None, gap: bool = False) -> bool:
        """Return whether `joules` is now up to date. A counter bridges a `gap`, and power does not."""
        if self._counter is None and watts is not None:
            if self._power and not gap and taken_s > self._power.taken_s:
                self.joules += (self._power.value + watts) / 2 * (taken_s - self._power.taken_s)
                self.source = "power"
            self._power = _Mark(taken_s, watts)
        elif gap:
            self._power = None
        if counter is None:
            return self._counter is None and watts is not None
        return self._count(_Mark(taken_s, counter))

    def _count(self, now: _Mark) -> bool:
        before, doubted = self._counter, self._doubted
        if before is None:
            self._counter = now
            return True
        counts_on = doubted is not None and now.value > doubted.value and doubted.leads_to(now)
        usual_watts = 2 * (self.limit_watts or _USUAL_LIMIT_WATTS)
        if before.leads_to(now, _MAX_WATTS if counts_on else usual_watts):
            self.joules += now.value - before.value
            self._before_last_step = before.value if now.value > before.value else self._before_last_step
        # If it fell only into its last step, that step was too large, and the counter will catch up.
        elif doubted and counts_on and not self._before_last_step <= doubted.value < before.value:
            was_reset = now.value < before.value and before._replace(value=0).leads_to(doubted)
            self._before_last_step = doubted.value
            self.joules += now.value if was_reset else now.value - doubted.value
            self.reset_s = doubted.taken_s if was_reset else self.reset_s
            self.breaks += 1
        else:
            self._doubted = doubted if doubted and doubted.value == now.value else now
            return False
        self._counter = before if now.value == before.value else now
        self._doubted, self.source = None, "counter"
        return True
