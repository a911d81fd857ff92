"""Follows one subject's signals: how unusual each is, and how many anomalies have begun in it."""

import math

from rigvitals.analysis.anomalies import CALM, Detector

_SLOW_ROUNDS = 12
_SAME_BURST_BLOCKS = 4  # both detectors see a burst within this many means of each other
_SMALLEST_CHANGES = {  # that may alarm, in each signal's unit
    "cpu": 0.1,
    "memory": 0.03,
    "disk": 5e7,
    "network": 5e7,
    "gpu_utilization": 0.15,
    "gpu_memory": 0.03,
    "gpu_power": 30,
    "gpu_temperature": 5,
}


class _Signal:
    """Two detectors. One on every round reacts at once; one on means of many rounds knows the days.

    Once the second has seen enough, it alone says that an anomaly begins: what is new this hour may be usual at this
    time of day. Either may find a much larger burst during one, since means flatten a short burst and merge close ones.
    """

    def __init__(self, smallest_change: float) -> None:
        self._fast, self._slow = Detector(smallest_change), Detector(smallest_change)
        self._block: list[float] = []
        self._blocks = 0
        self._slow_is_ready = False
        self._fast_alarm_at = self._slow_escalation_at = -math.inf  # in blocks
        self._unconfirmed = 0  # larger bursts that came before the means could show the first
        self.anomalies = 0

    def update(self, value: float) -> float | None:
        zscore, alarm = self._fast.update(value)
        if alarm:
            self._take_fast_alarm()
        self._block.append(value)
        if len(self._block) == _SLOW_ROUNDS:
            self._end_block()
        return zscore

    def _take_fast_alarm(self) -> None:
        if self._slow_is_ready:
            age = self._fast.anomaly_age
            if age == 1 or self._blocks - self._slow_escalation_at < _SAME_BURST_BLOCKS:
                return
            if not self._slow.anomaly_age and self._blocks - self._fast_alarm_at >= CALM:
                self._unconfirmed += age <= 2 * _SLOW_ROUNDS
                return
        self.anomalies += 1
        self._fast_alarm_at = self._blocks

    def _end_block(self) -> None:
        zscore, alarm = self._slow.update(sum(self._block) / _SLOW_ROUNDS)
        self._block.clear()
        if alarm:
            begins = self._slow.anomaly_age == 1
            if self._blocks - self._fast_alarm_at >= (CALM if begins else _SAME_BURST_BLOCKS):  # else it is counted
                self.anomalies += 1 + self._unconfirmed
                if not begins:
                    self._slow_escalation_at = self._blocks
                elif self._unconfirmed:
                    self._fast_alarm_at = self._blocks
        if alarm or self._fast.anomaly_age > 3 * _SLOW_ROUNDS:
            self._unconfirmed = 0
        self._blocks += 1
        if zscore is not None and not self._slow_is_ready:
            self._slow_is_ready = True
            self._fast.calm = CALM * _SLOW_ROUNDS  # so that an anomaly lasts as long for both


class Signals:
    def __init__(self) -> None:
        self.zscores: dict[str, float] = {}  # of the signals that are there now
        self.anomalies: dict[str, int] = {}
        self._signals: dict[str, _Signal] = {}

    def update(self, name: str, value: float | None) -> None:
        """Take a new value, or None for a gap."""
        zscore = None
        if value is None:
            self.anomalies.pop(name, None)
        else:
            signal = self._signals.get(name) or self._signals.setdefault(name, _Signal(_SMALLEST_CHANGES[name]))
            zscore, self.anomalies[name] = signal.update(value), signal.anomalies
        if zscore is None:
            self.zscores.pop(name, None)
        else:
            self.zscores[name] = round(zscore, 3)
