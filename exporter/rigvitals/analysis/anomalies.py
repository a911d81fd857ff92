"""Z-scores, and alarms when a signal does something that it has not done lately.

Each sample is a state: its value, the recent level and the recent roughness. The detector remembers the
states that it has passed through, and a state far from all of them is an anomaly. A daily cycle or a
regular spike revisits old states, so no period has to be known. An anomaly alarms once, and again only for
a burst that dwarfs it. docs/anomalies.md has the figures.
"""

import math
from collections import deque
from itertools import accumulate, pairwise
from operator import sub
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
LARGER = 2.5  # during an anomaly, a burst alarms if it goes this many times as far from the old level
LARGER_OPPOSITE = 1.2  # or this many times as far the other way, once the anomaly has shown which way it goes
ONE_SIDED = 8  # the samples that it takes to show that
UNREST = 12.0  # the burst must also clear this many of the anomaly's mean steps, so that a wild plateau stays quiet
ABRUPT = 2  # a rise that takes longer is the same anomaly growing, unless that had come back or held steady
STEADY = 6  # the steps for which it must have held steady
RECENT = 32  # up to twice this many samples of an anomaly are kept
ZSCORE_SPAN = 512
LARGEST = 1e100  # keeps every square finite
_ZSCORE_SAMPLES = (ZSCORE_SPAN + 1) / 2  # a new sample weighs as one of these

_State = tuple[float, float, float]  # value, level, and the square root of the mean step between samples


class Verdict(NamedTuple):
    zscore: float | None  # None while there is too little history
    anomaly: bool  # true only on the sample where one begins, or where a much larger one begins during it


class _Spread:
    """The size of one axis: the geometric mean of its whole range and of its range in an average block.

    The whole range alone would let one spike hide everything else, and a block's alone would make too
    much of slow drift.
    """

    __slots__ = ("_highs", "_lows", "high", "low", "size")

    def __init__(self) -> None:
        self._lows: deque[float] = deque(maxlen=MEMORY // BLOCK)
        self._highs: deque[float] = deque(maxlen=MEMORY // BLOCK)
        self.low = self.high = 0.0  # of the present block
        self.size = 1 / LARGEST

    def add(self, value: float, filled: int, floor: float) -> None:
        """Takes a value that has `filled` others before it in its block."""
        lows, highs = self._lows, self._highs
        if filled == 0:
            lows.append(value)
            highs.append(value)
            self.low = self.high = value
        elif value < self.low:
            self.low = lows[-1] = value
        elif value > self.high:
            self.high = highs[-1] = value
        ranges = list(map(sub, highs, lows))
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
        filled = self._age % BLOCK
        self._age = age = self._age + 1
        value, level, roughness = state
        self._step = step = self._step + (roughness * roughness - self._step) / (age if age < BLOCK else BLOCK)
        a, b, c = self._spreads
        due = not filled % 16  # in between, a size changes only with a new extreme
        if due or not a.low <= value <= a.high:
            a.add(value, filled, NOISE_SPREADS[0] * step)
        if due or not b.low <= level <= b.high:
            b.add(level, filled, NOISE_SPREADS[1] * step)
        if due or not c.low <= roughness <= c.high:
            c.add(roughness, filled, NOISE_SPREADS[2] * math.sqrt(step))
        last_seen = self._last_seen
        known = self.find(state, SAME_DISTANCE) or state
        last_seen.pop(known, None)
        last_seen[known] = age
        oldest = next(iter(last_seen))
        if len(last_seen) > MAX_STATES or age - last_seen[oldest] > MEMORY:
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


class _Incident:
    """The course of one anomaly, as distances from the level before it."""

    __slots__ = ("_base", "_high", "_low", "_noise", "_recent", "age")

    def __init__(self, base: float, noise: float) -> None:
        self._base, self._noise = base, noise  # `noise` is the mean step before the anomaly
        self._recent: list[float] = []  # since the latest alarm
        self._low = self._high = 0.0  # of the samples before those
        self.age = 0

    def add(self, value: float) -> None:
        self.age += 1
        self._recent.append(value - self._base)
        if len(self._recent) == 2 * RECENT:
            self._retire(RECENT)

    def _retire(self, count: int) -> None:
        old, self._recent = self._recent[:count], self._recent[count:]
        self._low, self._high = min(self._low, *old), max(self._high, *old)

    def escalates(self, least_change: float) -> bool:
        """Whether the latest sample belongs to a new burst that dwarfs all before it. True once for each."""
        latest = self._recent[-1]
        if abs(latest) <= LARGER * (self._high if latest > 0 else -self._low):
            return False
        # Mirrored, a drop is a rise.
        course = self._recent if latest > 0 else [-distance for distance in self._recent]
        along, against = (self._high, -self._low) if latest > 0 else (-self._low, self._high)
        peaks = list(accumulate(course, max, initial=along))[1:]
        for foot in self._feet(course, peaks):
            before = course[: foot + 1]
            steps = sorted(abs(later - earlier) for earlier, later in pairwise(before)) or [0.0]
            if len(steps) > 1 or abs(before[-1]) < 3 * self._noise:  # a sole step must lead back to the old level
                steps = steps[:-1] or [0.0]  # the largest may be the end of a clean burst
            unrest = max(0.0, sum(steps) / len(steps) - 1.5 * self._noise)
            opposite = LARGER_OPPOSITE if self.age - len(course) + foot >= ONE_SIDED else LARGER
            bar = max(LARGER * peaks[foot], opposite * max(against, -min(before)))
            if course[-1] > bar + UNREST * unrest + max(3 * self._noise, least_change):
                self._retire(len(course) - 1)
                return True
        return False

    def _feet(self, course: list[float], peaks: list[float]) -> list[int]:
        """The places in `course` where a burst that has reached its last sample may have begun."""
        last = len(course) - 1
        foot = last - 1  # walks down the present rise
        while foot > 0 and course[foot] - course[foot - 1] > max(self._noise, 0.2 * abs(course[foot])):
            if abs(course[foot]) < 3 * self._noise and course[foot - 1] < -10 * self._noise:
                break  # the step before was the end of a burst the other way
            foot -= 1
        feet = [foot] if foot > 0 and last - foot <= ABRUPT else []
        # After the signal has come back, the next burst may rise at any pace.
        back = [i for i in range(1, last) if course[i] < peaks[i] / 4 and peaks[i] - course[i] > 6 * self._noise]
        # A slow ramp is steady too over a few samples, so a rise from a steady level has only a little longer.
        steady = [
            i
            for i in range(max(STEADY, last - 2 * STEADY), last)
            if min(course[i - STEADY : i + 1]) > max(0.8 * peaks[i], 10 * self._noise)
        ]
        return feet + back[-1:] + steady[-1:]


class Detector:
    """Judges one signal, a sample at a time. A change of less than `min_change` never alarms."""

    def __init__(self, min_change: float = 0.0) -> None:
        self.calm = CALM  # the ordinary samples in a row that end an anomaly
        self._min_change = min_change
        self._least_deviation = max(min_change / 3, 1 / LARGEST)
        self._smoothed_samples = (SMOOTHING + 1) / 2  # not at import, so that the benchmark can vary SMOOTHING
        self._experience = _Experience()
        self._pending: deque[_State] = deque()
        self._count = 0
        self._last = self._level = self._step = self._mean = self._variance = 0.0
        self._strange_at = -math.inf
        self._incident = _Incident(0.0, 0.0)
        self._assumed_size = 1.0  # a signal that starts flat at zero gives no hint of its units

    @property
    def anomaly_age(self) -> int:
        """The samples that the present anomaly has lasted, or 0 if there is none."""
        return self._incident.age if self._count - self._strange_at <= self.calm else 0

    def update(self, value: float) -> Verdict:
        """Takes the next sample. One that is NaN, infinite or beyond 1e100 is left out."""
        if not abs(value) <= LARGEST:
            return Verdict(None, False)
        self._count = count = self._count + 1
        size = abs(self._mean)
        if size:
            self._assumed_size *= 1 - 1 / BLOCK if count > WARM_UP else 0.0
        if size < self._assumed_size:  # max() would cost a call in every round of the daemon
            size = self._assumed_size
        zscore = (value - self._mean) / max(math.sqrt(self._variance), self._least_deviation, size / 1000)
        state = self._advance(value)
        pending = self._pending
        pending.append(state)
        if len(pending) > LEARNING_DELAY:
            self._experience.learn(pending.popleft())
        if count <= WARM_UP:
            return Verdict(None, False)
        ongoing = count - self._strange_at <= self.calm
        if ongoing:
            self._incident.add(value)
        if self._experience.find(state, ALARM_DISTANCE * (1 + (YOUTH / count) ** 2)):
            return Verdict(zscore, False)
        return Verdict(zscore, self._alarms(state, max(self._min_change, WOBBLE * size), ongoing))

    def _advance(self, value: float) -> _State:
        # Each average is a plain mean until it has seen its span.
        count, smoothed = self._count, self._smoothed_samples
        weight = 1 / count if count < _ZSCORE_SAMPLES else 1 / _ZSCORE_SAMPLES
        deviation = value - self._mean
        self._mean += weight * deviation
        self._variance = (1 - weight) * (self._variance + weight * deviation * deviation)
        self._level += (value - self._level) * (1 / count if count < smoothed else 1 / smoothed)
        if count > 1:
            weight = 1 / (count - 1) if count - 1 < smoothed else 1 / smoothed
            self._step += (abs(value - self._last) - self._step) * weight
        self._last = value
        return value, self._level, math.sqrt(self._step)

    def _alarms(self, state: _State, least_change: float, ongoing: bool) -> bool:
        """Judges a state that is far from every known one."""
        if self._experience.has_within(state, least_change):
            return False
        self._strange_at = self._count
        if ongoing:
            return self._incident.escalates(least_change)
        _, level, roughness = self._pending[len(self._pending) // 2]  # the last few may be the anomaly's own rise
        self._incident = _Incident(level, roughness * roughness)
        self._incident.add(self._last)
        return True
