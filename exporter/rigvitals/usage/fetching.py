"""Queries for the fleet's accounts, split until Prometheus takes them."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from rigvitals.metrics.model import Metric
from rigvitals.usage.prometheus import Prometheus, Series, TooLarge

MARGIN_S = 150  # around a window: enough for one scrape on each side
_SHORTEST_S = 10
_REPLICA_LABELS = ("prometheus", "prometheus_replica", "replica", "__replica__")


class Source(NamedTuple):
    """One scrape target, as one Prometheus sees it."""

    cluster: str
    node: str
    instance: str
    scraper: tuple[str, ...]


class Origin:
    """The labels of one series, and what the accounts need of them."""

    __slots__ = ("__weakref__", "key", "labels", "source", "uuid", "workload")

    def __init__(self, labels: dict[str, str], key: object) -> None:
        get = labels.get
        self.labels = labels
        self.key = key
        scraper = tuple([get(label, "") for label in ("job", *_REPLICA_LABELS)])
        self.source = Source(get("cluster", ""), get("node", ""), get("instance", ""), scraper)
        self.uuid = get("uuid", "")
        self.workload = (get("kind", ""), get("workload", ""))

    def own(self, label: str) -> str:
        """Return the daemon's value of a label, which Prometheus renames where the target has one like it."""
        return self.labels.get(f"exported_{label}") or self.labels.get(label, "")


Points = list[tuple[float, float]]
Summary = dict[Origin, float]  # one number for each series, about one window
Samples = list[tuple[Origin, Points]]


def equal_to(label: str, value: str) -> str:
    return f"{label}={json.dumps(value, ensure_ascii=False)}"


def one_of(label: str, values: Iterable[str], operator: str = "=~") -> str:
    pattern = "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in sorted(set(values)))
    return f"{label}{operator}{json.dumps(pattern, ensure_ascii=False)}"


class Fetcher:
    def __init__(self, prometheus: Prometheus, matchers: Sequence[str], window_s: int) -> None:
        self._prometheus = prometheus
        self._matchers = matchers
        self.window_s = window_s
        self._too_long_s: dict[tuple[Metric, str], float] = {}  # the shortest range that was refused
        self._origins: WeakValueDictionary[object, Origin] = WeakValueDictionary()

    def summaries(self, template: str, metric: Metric, ends_s: Sequence[int], *matchers: str) -> list[Summary]:
        """Evaluate a template for each window. It reads `{window}`, or `{wide}`, which has a margin on both sides."""
        selector = self._selector(metric, matchers)
        expression = template.format(
            window=f"{selector}[{self.window_s}s]", wide=f"{selector}[{self.window_s + 2 * MARGIN_S}s]"
        )
        shift_s = MARGIN_S if "{wide}" in template else 0
        found: list[Summary] = [{} for _ in ends_s]
        first_s, step_s = ends_s[0] + shift_s, self.window_s

        def ask(start_s: int, end_s: int) -> list[Series]:
            return self._prometheus.query_range(expression, start_s + step_s + shift_s, end_s + shift_s, step_s)

        for series in self._in_parts((metric, template), ask, ends_s[0] - step_s, ends_s[-1], step_s):
            origin = self._origin(series.labels)
            for time_s, value in series.points:
                found[round((time_s - first_s) / step_s)][origin] = value
        return found

    def samples(self, metric: Metric, start_s: float, end_s: float, *matchers: str) -> Samples:
        """Return the raw samples of a time, and of up to a few seconds around it."""
        selector = self._selector(metric, matchers)

        def ask(start_s: int, end_s: int) -> list[Series]:
            # Prometheus 3 leaves out a range's left edge and 2 does not, so ask for more and cut.
            found = self._prometheus.query(f"{selector}[{end_s - start_s + 1}s]", end_s)
            for series in found:
                while series.points and series.points[0][0] <= start_s:
                    del series.points[0]
            return [series for series in found if series.points]

        joined: dict[object, tuple[Origin, Points]] = {}
        first_s, last_s = int((start_s - 1) // _SHORTEST_S), -int(-end_s // _SHORTEST_S)
        for series in self._in_parts((metric, ""), ask, first_s * _SHORTEST_S, last_s * _SHORTEST_S, _SHORTEST_S):
            origin = self._origin(series.labels)
            joined.setdefault(origin.key, (origin, []))[1].extend(series.points)
        return list(joined.values())

    def _origin(self, labels: dict[str, str]) -> Origin:
        """Return one object for the many series and replies that have these labels."""
        labels.pop("__name__", None)
        key = frozenset(labels.items())
        return self._origins.get(key) or self._origins.setdefault(key, Origin(labels, key))

    def _selector(self, metric: Metric, matchers: Sequence[str]) -> str:
        return f"{metric.name}{{{','.join([*self._matchers, *matchers])}}}"

    def _in_parts(
        self, kind: tuple[Metric, str], ask: Callable[[int, int], list[Series]], start_s: int, end_s: int, unit_s: int
    ) -> list[Series]:
        """Halve a range that is refused, and from then on every range of that kind that is as long."""
        length_s = end_s - start_s
        if length_s < self._too_long_s.get(kind, float("inf")):
            try:
                return ask(start_s, end_s)
            except TooLarge:
                if length_s <= unit_s:
                    raise
                self._too_long_s[kind] = length_s
        middle_s = start_s + length_s // unit_s // 2 * unit_s
        return self._in_parts(kind, ask, start_s, middle_s, unit_s) + self._in_parts(kind, ask, middle_s, end_s, unit_s)
