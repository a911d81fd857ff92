"""A run's series, cut down by Prometheus to a few hundred steps, with one for each node however it is scraped."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rigvitals.metrics.catalog import gpu
from rigvitals.metrics.model import Metric
from rigvitals.system.cgroup_paths import POD
from rigvitals.usage.fetching import Fetcher, Origin, Source
from rigvitals.usage.nodes import Nodes
from rigvitals.usage.prometheus import Prometheus
from rigvitals.usage.workload.search import Run

TimeSeries = dict[int, float]  # by the end of a step, in Unix time; a step with no data is left out
MAX, MIN, MEAN, COUNT = (f"{name}_over_time({{window}})" for name in ("max", "min", "avg", "count"))
RATE = "rate({window})"
_MAX_STEPS, _MIN_STEPS, _NODE_STEPS = 600, 48, 20_000  # a job on many nodes has fewer
_SCRAPES_IN_A_RATE = 4


class Key(NamedTuple):
    node: str
    container: str = ""
    detail: str = ""  # a GPU's UUID, or a verdict


SeriesByKey = dict[Key, TimeSeries]


class Grid:
    """Steps that cover a run and nothing else, so that no run before or after it has a part in them."""

    def __init__(self, run: Run, step_s: int, until_s: float | None = None) -> None:
        self.start_s, end_s = math.ceil(run.start_s) - 1, math.ceil(until_s or run.lingered_s)
        self.step_s = step_s
        self.whole_s = range(self.start_s + step_s, end_s + 1, step_s)
        rest_s = (end_s - self.start_s) % step_s
        self.lengths_s = dict.fromkeys(self.whole_s, step_s) | ({end_s: rest_s} if rest_s else {})


class Reader:
    def __init__(self, prometheus: Prometheus, run: Run, on_query: Callable[[], None]) -> None:
        self._prometheus, self._run, self._on_query = prometheus, run, on_query
        steps = min(_MAX_STEPS, max(_MIN_STEPS, _NODE_STEPS // len(run.intervals_s)))
        step_s = (run.lingered_s - run.start_s) / steps
        self.fine = Grid(run, math.ceil(max(step_s, round(run.interval_s, 1))))
        self.coarse = Grid(run, math.ceil(max(step_s, _SCRAPES_IN_A_RATE * round(run.interval_s, 1))))
        self.gpu_indexes: dict[str, str] = {}  # by UUID, of those that the workload's series have named
        self.cards = self.node_readings(MAX, gpu.INFO) or self.node_readings(MAX, gpu.UP)
        uuids: dict[Source, set[str]] = {source: set() for source in run.intervals_s}
        for origin, _ in self.cards:
            uuids.setdefault(origin.source, set()).add(origin.uuid)
        self._nodes = Nodes()
        self._nodes.enter(uuids)

    def node(self, source: Source) -> str:
        """Return the name that the fleet's table has for a target's machine."""
        if source not in self._nodes.of:
            same_instance = (node for other, node in self._nodes.of.items() if other.instance == source.instance)
            return next((node.name for node in same_instance), source.node or source.instance)
        return self._nodes.of[source].name

    def own(self, template: str, metric: Metric, *matchers: str, grid: Grid | None = None) -> SeriesByKey:
        """Return the workload's own series. Where two scrapers have a step, the higher reading counts."""
        choose = min if template == MIN else max
        by_key: SeriesByKey = defaultdict(dict)
        for origin, end_s, value in self.steps(template, metric, *self._run.identity.matchers, *matchers, grid=grid):
            series = by_key[self._key(metric, origin)]
            series[end_s] = choose(value, series.get(end_s, value))
        return dict(by_key)

    def seconds(self, metric: Metric, grid: Grid | None = None) -> SeriesByKey:
        """Return for how much of each step a series of the workload's was there."""
        run, lengths_s = self._run, (grid or self.fine).lengths_s
        by_key: SeriesByKey = defaultdict(dict)
        for origin, end_s, count in self.steps(COUNT, metric, *run.identity.matchers, grid=grid):
            series, interval_s = by_key[self._key(metric, origin)], run.intervals_s.get(origin.source, run.interval_s)
            seen_s, length_s = count * interval_s, lengths_s[end_s]
            # A step that is no multiple of the interval has a scrape more or less by chance.
            is_whole = seen_s > length_s - 0.99 * interval_s
            series[end_s] = max(length_s if is_whole else seen_s, series.get(end_s, 0))
        return dict(by_key)

    def steps(
        self, template: str, metric: Metric, *matchers: str, grid: Grid | None = None
    ) -> Iterator[tuple[Origin, int, float]]:
        """Yield each step of each series of the run's targets."""
        grid = grid or self.fine
        self._on_query()
        rest = [([end_s], length_s) for end_s, length_s in grid.lengths_s.items() if length_s != grid.step_s]
        for ends_s, length_s in [(list(grid.whole_s), grid.step_s)] * bool(grid.whole_s) + rest:
            summaries = Fetcher(self._prometheus, self._run.target_matchers, length_s).summaries(
                template, metric, ends_s, *matchers
            )
            for end_s, summary in zip(ends_s, summaries, strict=True):
                yield from ((origin, end_s, value) for origin, value in summary.items())

    def node_readings(self, template: str, metric: Metric, *matchers: str) -> list[tuple[Origin, float]]:
        """Return what the run's targets said of themselves around its start and its end."""
        self._on_query()
        run, fetcher = self._run, Fetcher(self._prometheus, self._run.target_matchers, 300)
        times_s = (math.ceil(run.start_s) + 150, math.ceil(run.end_s))
        return [
            item for time_s in times_s for item in fetcher.summaries(template, metric, [time_s], *matchers)[0].items()
        ]

    def _key(self, metric: Metric, origin: Origin) -> Key:
        has_containers = self._run.identity.kind == POD and "container" in metric.labels
        if origin.uuid:
            self.gpu_indexes[origin.uuid] = origin.labels.get("gpu", "")
        detail = origin.uuid or origin.labels.get("bound", "")
        return Key(self.node(origin.source), origin.own("container") if has_containers else "", detail)
