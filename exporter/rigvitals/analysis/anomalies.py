"""Z-scores, and alarms when a signal does something that it has not done lately.

Each sample is a state: its value, the recent level and the recent roughness. The detector remembers the
states that it has passed through, and a state far from all of them is an anomaly. A daily cycle or a
regular spike revisits old states, so no period has to be known. docs/anomalies.md has the figures.
"""

import math
from collections import deque
from typing import NamedTuple

# Times are in samples. Distances are in units of each axis's spread.
SMOOTHING = 16  # span of the moving averages that give level and roughness
LEARNING_DELAY = 16  # a state is remembered this late, or a gradual change would excuse itself
MEMORY = 8192  # a state or an extreme that does not recur is forgotten after this long
BLOCK = 512  # extremes are kept by the block
MAX_STATES = 256
SAME_DISTANCE = 0.08  # states this close are remembered as one
ALARM_DISTANCE = 0.165
CALM = 32  # an anomaly is over after this many ordinary samples in a row
WARM_UP = 30
YOUTH = 100  # at this age, when most states are still new, the alarm distance is doubled
WOBBLE = 0.015  # a change below this share of the signal's size never alarms
# The least spread of each axis, in mean steps: more than white noise gives, so that noise stays quiet.
NOISE_SPREADS = (12.0, 3.0, 1.5)
ZSCORE_SPAN = 512
LARGEST = 1e100  # keeps every square finite
_ZSCORE_SAMPLES, _SMOOTHED_SAMPLES = (ZSCORE_SPAN + 1) / 2, (SMOOTHING + 1) / 2  # a new sample weighs as one of these

_State = tuple[float, float, float]  # value, level, and the square root of the mean step between samples


class Verdict(NamedTuple):
    zscore: float | None  # None while there is too little history
    anomaly: bool  # true only on the sample where one begins


class _Spread:
    """The size of one axis: the geometric mean of its whole range and of its range in an average block.

    The whole range alone would let one spike hide everything else, and a block's alone would make too
    much of slow drift.
    """

    __slots__ = ("_age", "_highs", "_lows", "size")

    def __init__(self) -> None:
        self._lows: deque[float] = deque(maxlen=MEMORY // BLOCK)
        self._highs: deque[float] = deque(maxlen=MEMORY // BLOCK)
        self._age = 0
        self.size = 1 / LARGEST

    def add(self, value: float, floor: float) -> None:
        lows, highs = self._lows, self._highs
        filled = self._age % BLOCK
        self._age += 1
        if filled == 0:
            lows.append(value)
            highs.append(value)
        elif not lows[-1] <= value <= highs[-1]:
            lows[-1], highs[-1] = min(lows[-1], value), max(highs[-1], value)
        elif filled % 16:
            return
        ranges = [high - low for low, high in zip(lows, highs, strict=True)]
        if len(ranges) > 1 and filled < BLOCK // 2:
            ranges.pop()
        size = math.sqrt((max(highs) - min(lows)) * sum(ranges) / len(ranges))
        # It shrinks slowly, so that finer states are learnt in time when an extreme is forgotten.
        self.size = max(size, 0.96 * self.size, floor, 1 / LARGEST)


class _Experience:
    """The states that a signal has been in."""

    __slots__ = ("_age", "_last_seen", "_spreads", "_step")

    def __init__(self) -> None:
        self._age = 0
        self._step = 0.0
        self._last_seen: dict[_State, int] = {}  # oldest first
        self._spreads = _Spread(), _Spread(), _Spread()

    def learn(self, state: _State) -> None:
        self._age += 1
        value, level, roughness = state
        self._step += (roughness * roughness - self._step) / (self._age if self._age < BLOCK else BLOCK)
        value_spread, level_spread, roughness_spread = self._spreads
        value_spread.add(value, NOISE_SPREADS[0] * self._step)
        level_spread.add(level, NOISE_SPREADS[1] * self._step)
        roughness_spread.add(roughness, NOISE_SPREADS[2] * math.sqrt(self._step))
        last_seen = self._last_seen
        known = self.find(state, SAME_DISTANCE) or state
        last_seen.pop(known, None)
        last_seen[known] = self._age
        oldest = next(iter(last_seen))
        if len(last_seen) > MAX_STATES or self._age - last_seen[oldest] > MEMORY:
            del last_seen[oldest]

    def find(self, state: _State, distance: float) -> _State | None:
        """The most recent state within `distance`."""
        value, level, roughness = state
        value_spread, level_spread, roughness_spread = self._spreads
        a, b, c = value_spread.size, level_spread.size, roughness_spread.size
        for known in reversed(self._last_seen):
            x, y, z = known
            if math.hypot((x - value) / a, (y - level) / b, (z - roughness) / c) <= distance:
                return known
        return None

    def has_within(self, state: _State, change: float) -> bool:
        """Whether some state differs by less than `change`, in the signal's own units, on every axis."""
        value, level, roughness = state
        return any(
            abs(x - value) < change and abs(y - level) < change and abs(z * z - roughness**2) < change
            for x, y, z in reversed(self._last_seen)
        )


class Detector:
    """Judges one signal, a sample at a time. A change of less than `min_change` never alarms."""

    def __init__(self, min_change: float = 0.0) -> None:
        self._min_change = min_change
        self._experience = _Experience()
        self._pending: deque[_State] = deque()
        self._count = 0
        self._last = self._level = self._step = self._mean = self._variance = 0.0
        self._calm = CALM
        self._assumed_size = 1.0  # a signal that starts flat at zero gives no hint of its units

    def update(self, value: float) -> Verdict:
        """Takes the next sample. One that is NaN, infinite or beyond 1e100 is left out."""
        if not abs(value) <= LARGEST:
            return Verdict(None, False)
        self._count += 1
        ready = self._count > WARM_UP
        if self._mean:
            self._assumed_size *= 1 - 1 / BLOCK if ready else 0.0
        size = max(abs(self._mean), self._assumed_size)
        zscore = self._zscore(value, size) if ready else None
        state = self._advance(value)
        self._pending.append(state)
        if len(self._pending) > LEARNING_DELAY:
            self._experience.learn(self._pending.popleft())
        strange = ready and self._is_strange(state, size)
        begins = strange and self._calm >= CALM
        self._calm = 0 if strange else self._calm + 1
        return Verdict(zscore, begins)

    def _zscore(self, value: float, size: float) -> float:
        floor = max(self._min_change / 3, size / 1000, 1 / LARGEST)
        return (value - self._mean) / max(math.sqrt(self._variance), floor)

    def _advance(self, value: float) -> _State:
        # Each average is a plain mean until it has seen its span.
        count = self._count
        weight = 1 / count if count < _ZSCORE_SAMPLES else 1 / _ZSCORE_SAMPLES
        deviation = value - self._mean
        self._mean += weight * deviation
        self._variance = (1 - weight) * (self._variance + weight * deviation * deviation)
        self._level += (value - self._level) * (1 / count if count < _SMOOTHED_SAMPLES else 1 / _SMOOTHED_SAMPLES)
        if count > 1:
            weight = 1 / (count - 1) if count - 1 < _SMOOTHED_SAMPLES else 1 / _SMOOTHED_SAMPLES
            self._step += (abs(value - self._last) - self._step) * weight
        self._last = value
        return value, self._level, math.sqrt(self._step)

    def _is_strange(self, state: _State, size: float) -> bool:
        if self._experience.find(state, ALARM_DISTANCE * (1 + (YOUTH / self._count) ** 2)):
            return False
        return not self._experience.has_within(state, max(self._min_change, WOBBLE * size))
