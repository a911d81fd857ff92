"""Each GPU that a workload held, and how busy the workload itself kept it."""

from bisect import bisect_left
from collections import defaultdict

from rigvitals.metrics.catalog import gpu
from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Metric
from rigvitals.usage.fetching import equal_to
from rigvitals.usage.summaries import CARD_ACTIVITY, HOLDING_BYTES
from rigvitals.usage.workload.report import Gpu
from rigvitals.usage.workload.search import Run
from rigvitals.usage.workload.series import MAX, MEAN, RATE, Grid, Key, Reader, SeriesByKey, TimeSeries

_ENOUGH_KNOWN = 0.9  # of the time that it was held
_SHARED = 0.05  # less is a handover


class Gpus:
    """Reads the series once, by node and UUID. The page plots `busy` and `memory`."""

    def __init__(self, reader: Reader, run: Run) -> None:
        self._reader = reader
        self._allocated_s, using_s = reader.seconds(m.GPU_ALLOCATED), reader.seconds(m.GPU_MEMORY)
        measured_s = reader.seconds(m.GPU_UTILIZATION)
        self._held_s = _by_card(self._allocated_s, using_s, measured_s)
        self._containers = {
            (key.node, key.detail): key.container for key in (*measured_s, *using_s, *self._allocated_s)
        }
        self.memory: SeriesByKey = {}
        self.busy: SeriesByKey = {}
        if not self._held_s:
            return
        self.memory = _by_card(reader.own(MAX, m.GPU_MEMORY), add=True)
        own_s = {
            key: {t: ratio * measured_s.get(key, {}).get(t, 0) for t, ratio in series.items()}
            for key, series in reader.own(MEAN, m.GPU_UTILIZATION).items()
        }
        others = equal_to("workload", run.identity.workload).replace("=", "!=", 1)
        self._others_using = self._of_cards(f"{MAX} > {HOLDING_BYTES}", m.GPU_MEMORY, others)
        self._others_holding = self._of_cards(MAX, m.GPU_ALLOCATED, others)
        self._card_busy = self._card_activity(run)
        self._is_split = {origin.uuid for origin, is_on in reader.node_readings(MAX, gpu.MIG_ENABLED) if is_on}
        self._sizes = {origin.uuid: size for origin, size in reader.node_readings(MAX, gpu.MEMORY_TOTAL)}
        busy_s = _by_card(own_s, add=True)
        self.busy = {key: self._busy(key, busy_s.get(key, {})) for key in self._held_s}

    def summarise(self) -> list[Gpu]:
        models = {origin.uuid: origin.labels.get("name") for origin, _ in self._reader.cards}
        allocated = _by_card(self._allocated_s)
        found = []
        for key, held_s in self._held_s.items():
            uuid, busy = key.detail, self.busy[key]
            known_s, all_s = sum(held_s[t] for t in busy), sum(held_s.values())
            is_known = known_s >= _ENOUGH_KNOWN * all_s
            shared = [t for t in held_s if self._is_shared(uuid, t)]
            found.append(
                Gpu(
                    key.node,
                    self._reader.gpu_indexes.get(uuid, ""),
                    uuid,
                    models.get(uuid),
                    self._containers[key.node, uuid],
                    allocated=key in allocated,
                    shared=len(shared) > max(1, _SHARED * len(held_s)) and uuid not in self._is_split,
                    mig=uuid in self._is_split,
                    busy_ratio=sum(ratio * held_s[t] for t, ratio in busy.items()) / known_s if is_known else None,
                    busy_peak_ratio=max(busy.values()) if is_known else None,
                    memory_peak_bytes=max(self.memory.get(key, {}).values(), default=None),
                    memory_total_bytes=None if uuid in self._is_split else self._sizes.get(uuid),
                )
            )
        return sorted(found, key=lambda each: (each.node, len(each.gpu), each.gpu))

    def _of_cards(
        self, template: str, metric: Metric, *matchers: str, grid: Grid | None = None
    ) -> dict[str, TimeSeries]:
        by_key: dict[str, TimeSeries] = defaultdict(dict)
        for origin, end_s, value in self._reader.steps(f"max by (uuid) ({template})", metric, *matchers, grid=grid):
            by_key[origin.uuid][end_s] = value
        return by_key

    def _card_activity(self, run: Run) -> dict[str, TimeSeries]:
        """Return how busy each card was. Each step has the best reading there is, as in the fleet's table."""
        busy: dict[str, TimeSeries] = defaultdict(dict)
        for metric in CARD_ACTIVITY:
            found = self._counter_rates(metric, run) if metric is gpu.BUSY else self._of_cards(MEAN, metric)
            for uuid, series in found.items():
                busy[uuid] = {t: min(1, ratio) for t, ratio in series.items() if ratio >= 0} | busy[uuid]
        return busy

    def _counter_rates(self, metric: Metric, run: Run) -> dict[str, TimeSeries]:
        """A rate needs several scrapes, so each step takes that of the longer one around it, up to the run's end."""
        grid = Grid(run, self._reader.coarse.step_s, until_s=run.end_s)
        ends_s = list(grid.lengths_s)
        around = {
            t: ends_s[min(len(ends_s) - 1, bisect_left(ends_s, t - length_s / 2))]
            for t, length_s in self._reader.fine.lengths_s.items()
        }
        return {
            uuid: {t: rates[end_s] for t, end_s in around.items() if end_s in rates}
            for uuid, rates in self._of_cards(RATE, metric, grid=grid).items()
        }

    def _is_shared(self, uuid: str, time_s: int) -> bool:
        return time_s in self._others_using[uuid] or time_s in self._others_holding[uuid]

    def _busy(self, key: Key, own_s: TimeSeries) -> TimeSeries:
        """Go by its own share. Without one, the card's load is its own only if it has the whole card to itself."""
        uuid, busy = key.detail, {}
        for time_s, held_s in self._held_s[key].items():
            card = self._card_busy[uuid].get(time_s)
            if time_s in own_s:
                busy[time_s] = min(1, own_s[time_s] / held_s)
            elif card is not None and not (card and (self._is_shared(uuid, time_s) or uuid in self._is_split)):
                busy[time_s] = card
            elif time_s in self._others_using[uuid] and time_s not in self.memory.get(key, {}):
                busy[time_s] = 0  # the card's processes are known, and none is its own
        return busy


def _by_card(*all_series: SeriesByKey, add: bool = False) -> SeriesByKey:
    """Join a pod's containers, by their sum or else by the highest."""
    joined: SeriesByKey = defaultdict(dict)
    for by_key in all_series:
        for key, series in by_key.items():
            card = joined[key._replace(container="")]
            for time_s, value in series.items():
                card[time_s] = card.get(time_s, 0) + value if add else max(card.get(time_s, 0), value)
    return dict(joined)
