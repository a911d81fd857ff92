"""All the analysis of one machine: a round's samples in, findings out."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from rigvitals.analysis.anomalies import CALM, Detector
from rigvitals.analysis.bottlenecks import Bottleneck
from rigvitals.analysis.evidence import Frame, Labels, combined, gpu_rows, host_row, workload_evidence
from rigvitals.analysis.forecast import ExhaustionForecast
from rigvitals.analysis.gpu_rows import gpu_evidence
from rigvitals.metrics.catalog import analysis as m
from rigvitals.metrics.model import Metric, Sample

_T = TypeVar("_T")
_KEPT_ROUNDS = 12  # a series may be away this long and still be remembered
_SLOW_ROUNDS = 12
_HOURS_OF_LOWS = 24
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
_GPU_SIGNALS = {
    "gpu_utilization": "utilization_ratio",
    "gpu_power": "power_watts",
    "gpu_temperature": "temperature_celsius",
}


class State(NamedTuple):
    """One round, read and judged."""

    frame: Frame
    host: dict[str, float]
    gpus: dict[Labels, dict[str, float]]
    workloads: dict[Labels, dict[str, float]]
    findings: list[Sample]


class _States(Generic[_T]):
    """One piece of state for each series, forgotten some rounds after the series has gone."""

    def __init__(self) -> None:
        self._states: dict[Hashable, tuple[_T, int]] = {}
        self._round = 0

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        state = self._states[key][0] if key in self._states else make()
        self._states[key] = (state, self._round)
        return state

    def end_round(self) -> None:
        self._round += 1
        if self._round % _KEPT_ROUNDS == 0:
            self._states = {k: kept for k, kept in self._states.items() if self._round - kept[1] <= _KEPT_ROUNDS}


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


class Analyzer:
    def __init__(self) -> None:
        self._before, self._then = Frame(), 0.0
        self._signals: dict[Labels, _Signal] = {}
        self._forecasts: _States[ExhaustionForecast] = _States()
        self._verdicts: _States[Bottleneck] = _States()
        self._lows: deque[tuple[int, float]] = deque(maxlen=_HOURS_OF_LOWS)

    def update(self, now: float, samples: Iterable[Sample]) -> State:
        frame = Frame(samples)
        rounds = (frame, self._before, now - self._then)
        state = State(frame, host_row(*rounds), gpu_rows(*rounds), workload_evidence(*rounds), [])
        state.findings.extend([*self._anomalies(state), *self._memory(state, now), *self._bottlenecks(state)])
        self._before, self._then = frame, now
        self._forecasts.end_round()
        self._verdicts.end_round()
        return state

    def _anomalies(self, state: State) -> Iterator[Sample]:
        values = dict(_signal_values(state.host, state.gpus))
        uuids = {"", *(gpu[1] for gpu in state.frame["gpu_up"])}
        if len(uuids) > 1:  # while the driver is away, its GPUs are not forgotten
            self._signals = {key: signal for key, signal in self._signals.items() if key[1] in uuids}
        for labels, value in values.items():
            key = (labels[0], labels[2])
            if key not in self._signals:
                self._signals[key] = _Signal(_SMALLEST_CHANGES[labels[0]])
            if (zscore := self._signals[key].update(value)) is not None:
                yield m.ZSCORE, labels, round(zscore, 3)
            yield m.ANOMALIES, labels, self._signals[key].anomalies

    def _memory(self, state: State, now: float) -> Iterator[Sample]:
        frame = state.frame
        shared, rooms = frame["workload_memory_shared_bytes"], frame["workload_memory_headroom_bytes"]
        held = {part: used + shared.get(part, 0) for part, used in frame["workload_memory_anonymous_bytes"].items()}
        uids = {labels[:4]: labels[4] for labels in frame["workload_info"]}
        # Each as the metric, its labels, what tells one life from the next, and the bytes used and left.
        series: list[tuple[Metric, Labels, object, float, float]] = [
            (
                m.WORKLOAD_EXHAUSTION,
                part,
                (uids.get(part[:4]), frame["workload_oom_kills_total"].get(part[:4])),
                used,
                rooms[part],
            )
            for part, used in held.items()
            if part in rooms
        ]
        free = frame["gpu_memory_free_bytes"]
        series += [
            (m.GPU_EXHAUSTION, g, None, used, free[g])
            for g, used in frame["gpu_memory_used_bytes"].items()
            if g in free
        ]
        if (taken := state.host.get("memory_used_bytes")) is not None:
            series.append((m.HOST_EXHAUSTION, (), None, taken, state.host["memory_total_bytes"] - taken))
            yield m.BASELINE, (), self._baseline(now, taken, held)
        for metric, labels, life, used, room in series:
            forecast = self._forecasts.get((metric, labels, life), ExhaustionForecast)
            if (seconds := forecast.update(now, used, used + room)) is not None:
                yield metric, labels, round(seconds, 1)

    def _baseline(self, now: float, used: float, held: dict[Labels, float]) -> float:
        hour = int(now // 3600)
        low = self._lows.pop()[1] if self._lows and self._lows[-1][0] == hour else used
        self._lows.append((hour, min(low, used)))
        if 0 < (theirs := sum(held.values())) <= used:
            return used - theirs
        # No workload can be told from the system, so the quietest moment of the day has to stand for it.
        return min(low for _, low in self._lows)

    def _bottlenecks(self, state: State) -> Iterator[Sample]:
        frame, hosts = state.frame, state.workloads
        gpus = {gpu: gpu_evidence(row) for gpu, row in state.gpus.items()}
        uses: dict[Labels, dict[Labels, float | None]] = {}  # each workload's utilisation of each of its GPUs
        for name in ("workload_gpu_allocated", "workload_gpu_memory_bytes"):
            for labels in frame[name]:
                uses.setdefault(labels[:4], {})[labels[5:]] = None
        for labels, share in frame["workload_gpu_utilization_ratio"].items():
            own = uses.setdefault(labels[:4], {})
            own[labels[5:]] = (own.get(labels[5:]) or 0) + share
        for workload in (labels[:4] for labels in frame["workload_info"]):
            views = [_as_seen_by(gpus.get(gpu, {}), share) for gpu, share in uses.get(workload, {}).items()]
            bound = self._verdicts.get(workload, Bottleneck).update(
                hosts.get(workload, {}) | combined(views), bool(views)
            )
            yield m.WORKLOAD_BOTTLENECK, (*workload, bound), 1
        users_by_gpu: dict[Labels, dict[Labels, float]] = {}
        for workload, shares in uses.items():
            for gpu, used in shares.items():
                users_by_gpu.setdefault(gpu, {})[workload] = used or 0
        for gpu, evidence in gpus.items():
            users = users_by_gpu.get(gpu, {})
            host = hosts.get(max(users, key=users.__getitem__), {}) if users else {}
            yield m.GPU_BOTTLENECK, (*gpu, self._verdicts.get(gpu, Bottleneck).update(host | evidence, True)), 1


def _as_seen_by(gpu: dict[str, float], share: float | None) -> dict[str, float]:
    """On a shared GPU or a MIG instance, what a neighbour does is no evidence about this workload."""
    if share is not None and ("gpu_busy" not in gpu or share < gpu["gpu_busy"] / 4):
        return {"gpu_busy": share} | {name: value for name, value in gpu.items() if name == "gpu_throttled"}
    return gpu


def _signal_values(host: dict[str, float], gpus: dict[Labels, dict[str, float]]) -> Iterator[tuple[Labels, float]]:
    if "cpu_utilization_ratio" in host:
        yield ("cpu", "", ""), host["cpu_utilization_ratio"]
    for signal in ("disk", "network"):
        if flows := [value for name, value in host.items() if name.startswith(signal)]:
            yield (signal, "", ""), sum(flows)
    for prefix, labels, row in [("", ("", ""), host), *(("gpu_", gpu, row) for gpu, row in gpus.items())]:
        if "memory_used_bytes" in row and row.get("memory_total_bytes"):
            yield (f"{prefix}memory", *labels), row["memory_used_bytes"] / row["memory_total_bytes"]
        yield from (((signal, *labels), row[name]) for signal, name in _GPU_SIGNALS.items() if name in row)
