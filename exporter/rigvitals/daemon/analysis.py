"""The `analysis` collector: it feeds other collectors' samples to the analysis, and keeps what the API shows."""

import time
from collections.abc import Callable, Sequence
from itertools import chain

from rigvitals.analysis.analyzer import Analyzer, State
from rigvitals.analysis.history import History
from rigvitals.metrics.model import Sample

SOURCES = ("cpu", "meminfo", "diskstats", "netdev", "gpu", "workloads", "perf")


class Insight:
    def __init__(self, latest: Callable[[str], Sequence[Sample]]) -> None:
        self._latest = latest
        self._analyzer = Analyzer()
        self.history = History()
        self.last: tuple[float, State] | None = None  # with its Unix time

    def __call__(self) -> list[Sample]:
        state = self._analyzer.update(time.monotonic(), chain.from_iterable(map(self._latest, SOURCES)))
        now = round(time.time(), 3)
        self.history.add(now, state)
        self.last = (now, state)
        return state.findings
