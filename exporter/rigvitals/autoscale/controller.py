"""The decisions of `rules.py`, in Python, for one signal."""

import math
from collections import deque

from rigvitals.autoscale.policy import (
    BACK_OFF_FACTOR,
    BACK_OFF_S,
    FULL,
    SLACK,
    STEP_FACTOR,
    Policy,
    may_be_backlog,
    may_saturate,
)


def needed(demand: float, baseline: float, line: float) -> int:
    """The fewest replicas on which `demand` stays at or below `line`."""
    return math.ceil(demand / (line - baseline) - SLACK)


class Peak:
    """The highest value of the last `span_s`."""

    def __init__(self, span_s: int) -> None:
        self._span_s = span_s
        self._falling: deque[tuple[int, float]] = deque()

    def add(self, now_s: int, value: float) -> float:
        falling = self._falling
        while falling and falling[-1][1] <= value:
            falling.pop()
        falling.append((now_s, value))
        while now_s - falling[0][0] >= self._span_s:
            falling.popleft()
        return falling[0][1]

    @property
    def expiry_s(self) -> int:
        return self._falling[0][0] + self._span_s


class Mean:
    """The mean of the last window. The first value is taken to have held before it, too."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._samples: deque[tuple[int, float]] = deque()
        self._sum = 0.0

    def add(self, now_s: int, value: float) -> float:
        samples, window_s = self._samples, self._policy.window_s
        if not samples:
            samples.extend((now_s - ago, value) for ago in reversed(range(0, window_s, self._policy.interval_s)))
            self._sum = value * len(samples)
            return value
        samples.append((now_s, value))
        self._sum += value
        while now_s - samples[0][0] >= window_s:
            self._sum -= samples.popleft()[1]
        return self._sum / len(samples)


class Controller:
    """Sees the demand and the ready replicas at each evaluation, and answers with the count that it wants."""

    def wake_s(self, now_s: int) -> float:
        """Until when it would give the same answer to the same readings, and need not be asked."""
        return now_s

    def decide(self, now_s: int, demand: float, ready: int, replicas: int) -> int:
        raise NotImplementedError


class Rigvitals(Controller):
    """Any demand is taken for the wake signal. `signal` may be left out where the policy has only one."""

    def __init__(self, policy: Policy, baseline: float, signal: str = "") -> None:
        self._policy, self._baseline = policy, baseline
        self._signal = signal or next(iter(policy.baselines))
        self._mean = Mean(policy)
        self._peak, self._long_peak = Peak(policy.lookback_s), Peak(BACK_OFF_FACTOR * policy.lookback_s)
        self._complete_s: deque[int] = deque()  # evaluations of the lookback at which every replica reported
        self._last_s = 0
        self._incomplete_s = self._out_s = self._in_s = self._back_off_s = self._woken_s = -math.inf

    def decide(self, now_s: int, demand: float, ready: int, replicas: int) -> int:
        policy = self._policy
        self._note_coverage(now_s, complete=ready >= replicas)
        if demand > 0:
            self._woken_s = now_s
        # With no replica ready there is no reading, only the wake signal.
        wanted = self._wanted(now_s, demand, ready, replicas) if ready else max(replicas, int(demand > 0))
        if wanted > replicas:
            self._out_s = now_s
            if now_s - self._in_s < BACK_OFF_FACTOR * policy.lookback_s:
                self._back_off_s = now_s
        elif wanted < replicas:
            self._in_s = now_s
        return wanted

    def _wanted(self, now_s: int, demand: float, ready: int, replicas: int) -> int:
        policy, lookback_s = self._policy, self._policy.lookback_s
        mean = self._mean.add(now_s, demand)
        peak, long_peak = self._peak.add(now_s, demand), self._long_peak.add(now_s, demand)
        if now_s - self._back_off_s < BACK_OFF_S:
            peak, lookback_s = long_peak, BACK_OFF_FACTOR * lookback_s
        if now_s - self._out_s >= policy.scale_out_pause_s and self._is_short(demand, mean, replicas):
            return max(replicas, self._scale_out(demand, ready))
        is_idle = policy.wake and now_s - self._woken_s >= lookback_s
        wanted = 0 if is_idle else policy.clamp(needed(peak, self._baseline, policy.scale_in_below))
        return wanted if wanted < replicas and not self._holds(now_s) else replicas

    def _scale_out(self, demand: float, ready: int) -> int:
        if may_saturate(self._signal) and FULL[0] + SLACK < self._baseline + demand / ready < FULL[1] - SLACK:
            demand *= self._policy.saturation_factor
        wanted = needed(demand, self._baseline, self._policy.scale_out_above)
        return self._policy.clamp(min(wanted, STEP_FACTOR * ready) if may_be_backlog(self._signal) else wanted)

    def _is_short(self, demand: float, mean: float, replicas: int) -> bool:
        """Above the line both now and on the window's average; or full now."""
        return (
            needed(min(demand, mean), self._baseline, self._policy.scale_out_above) > replicas
            or needed(demand, self._baseline, self._policy.burst_above) > replicas
        )

    def _holds(self, now_s: int) -> bool:
        policy = self._policy
        return (
            now_s - self._out_s < policy.startup_s + policy.window_s
            or now_s - self._incomplete_s < policy.window_s
            or len(self._complete_s) < policy.history_evaluations
            or now_s - max(self._out_s, self._in_s) <= policy.scale_in_cooldown_s
        )

    def _note_coverage(self, now_s: int, complete: bool) -> None:
        if now_s - self._last_s > self._policy.interval_s:  # a gap in the trace
            self._incomplete_s = now_s - self._policy.interval_s
        self._last_s = now_s
        if complete:
            self._complete_s.append(now_s)
        else:
            self._incomplete_s = now_s
        while self._complete_s and now_s - self._complete_s[0] >= self._policy.lookback_s:
            self._complete_s.popleft()
