"""How much a counter rose in the period, through resets, restarts and second scrapers."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rigvitals.metrics.catalog import gpu, workloads
from rigvitals.metrics.model import Metric
from rigvitals.system.cgroup_paths import PROCESS
from rigvitals.usage.fetching import Origin, Points
from rigvitals.usage.nodes import Node
from rigvitals.usage.period import Period

_ENDED_AFTER_S = 300  # a series that its node has not shown for this long belongs to a new workload when it is back
_LAG_S = 15  # between the daemon's reading and the scrape


class Kind(NamedTuple):
    figure: str
    metric: Metric
    fastest: float  # a second; a first value that took longer to reach is older than its series
    of_workload: bool = True


ENERGY = Kind("energy", workloads.GPU_ENERGY, 3000)
CPU = Kind("cpu", workloads.CPU, 512)
KILLS = Kind("kills", workloads.OOM_KILLS, math.inf)
CARD_ENERGY = Kind("card energy", gpu.ENERGY, 3000, of_workload=False)
UNOWNED_ENERGY = Kind("unowned energy", workloads.UNOWNED_ENERGY, 3000, of_workload=False)


@dataclass(slots=True)
class Count:
    """One counter of one node, whichever series show it. It remembers the last sample."""

    kind: Kind
    node: Node
    origin: Origin
    time_s: float = -math.inf
    value: float | None = None
    first_s: float = math.inf

    def follow_summary(self, lowest: float, highest: float, window: Period) -> float:
        """Return the rise in a window in which every scrape succeeded, and the series did not fall."""
        rise = self._rise(lowest, self.node.interval_s, is_new=False) + highest - lowest
        if self.value is None:
            self.first_s = window.start_s
        self.time_s, self.value = window.end_s, highest
        return rise

    def follow_samples(self, series: Sequence[tuple[Origin, Points]], until_s: float, period: Period) -> float:
        """Return the rise up to a time. One series is followed to its end, and then the next from there."""
        rise = 0.0
        for origin, points in sorted(series, key=lambda s: (s[0].key != self.origin.key, s[1][0][0], s[0].source)):
            at = bisect_right(points, (self.time_s, math.inf))
            fresh = [point for point in points[at:] if point[0] <= until_s]
            if fresh and at and origin.key != self.origin.key:
                # It may be another daemon's, which began to count while the first still did.
                (t0, v0), (t1, v1) = points[at - 1], fresh[0]
                self.value = v0 + (v1 - v0) * (self.time_s - t0) / (t1 - t0) if v1 >= v0 else v0
            if fresh:
                self.first_s = min(self.first_s, fresh[0][0])
            for time_s, value in fresh:
                rise += self._step(time_s, value, period)
                self.origin, self.time_s, self.value = origin, time_s, value
        return rise

    def _step(self, time_s: float, value: float, period: Period) -> float:
        node, since_s, is_new = self.node, self.time_s, False
        if self.value is None or time_s - since_s > _ENDED_AFTER_S:
            is_new = self.value is None or node.scraped_s(since_s, time_s) > _ENDED_AFTER_S + node.interval_s
            since_s = node.scrape_before(time_s) if is_new and self.kind.of_workload else since_s
        length_s = time_s - since_s
        if period.start_s <= since_s and time_s <= period.end_s:
            return self._rise(value, length_s, is_new)
        if length_s > node.gap_s:  # nobody knows on which side of the period's edge it rose
            return 0
        if self.kind is KILLS:
            return self._rise(value, length_s, is_new) * (period.start_s < time_s <= period.end_s)
        inside_s = max(0, min(time_s, period.end_s) - max(since_s, period.start_s))
        return self._rise(value, length_s, is_new) * inside_s / length_s

    def _rise(self, value: float, length_s: float, is_new: bool) -> float:
        may_be_from_zero = value <= self.kind.fastest * (length_s + _LAG_S)
        if self.value is None or is_new:
            if may_be_from_zero and self.kind.of_workload:
                return value
            return 0 if self.value is None else max(0, value - self.value)
        if value >= self.value:
            return value - self.value
        # These fall without starting again: a restarted daemon knows no past containers and no ended children.
        only_forgot = self.kind is KILLS or (self.kind is CPU and self.origin.workload[0] == PROCESS)
        return value if may_be_from_zero and not only_forgot else 0
