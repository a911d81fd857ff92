"""Follows one subject's signals: how unusual each is, and how many anomalies have begun in it."""

from rigvitals.analysis.anomalies import CALM, Detector

_SLOW_ROUNDS = 12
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

    Once the second has seen enough, it alone alarms: what is new this hour may be usual at this time of day.
    """

    def __init__(self, smallest_change: float) -> None:
        self._fast, self._slow = Detector(smallest_change), Detector(smallest_change)
        self._block: list[float] = []
        self._slow_is_ready = False
        self._blocks_since_alarm = CALM
        self.anomalies = 0

    def update(self, value: float) -> float | None:
        zscore, begins = self._fast.update(value)
        if begins and not self._slow_is_ready:
            self.anomalies += 1
            self._blocks_since_alarm = 0
        self._block.append(value)
        if len(self._block) == _SLOW_ROUNDS:
            slow = self._slow.update(sum(self._block) / _SLOW_ROUNDS)
            self._block.clear()
            self.anomalies += slow.anomaly and self._blocks_since_alarm >= CALM  # else it is the same one, late
            self._blocks_since_alarm += 1
            self._slow_is_ready = slow.zscore is not None
        return zscore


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
