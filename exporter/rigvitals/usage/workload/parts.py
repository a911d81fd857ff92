"""The CPU and the memory of a job on each node, or of each container of a pod."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from rigvitals.metrics.catalog import analysis, node
from rigvitals.metrics.catalog import workloads as m
from rigvitals.metrics.model import Metric
from rigvitals.system.cgroup_paths import POD
from rigvitals.usage.fetching import equal_to
from rigvitals.usage.workload.memory_pattern import memory_pattern
from rigvitals.usage.workload.report import RUNNING, Part
from rigvitals.usage.workload.search import Run
from rigvitals.usage.workload.series import COUNT, MAX, MIN, RATE, Key, Reader, SeriesByKey, TimeSeries

_LAST, _RESETS = "last_over_time({window})", "resets({window})"
_USER = equal_to("mode", "user")
_NEAR = 0.9  # of a limit
_PAGE_BYTES = 1 << 16  # the kernel rounds a limit down to a page, and this is the largest


class Parts:
    """Reads the series once. The page plots `cores`, `memory` and the limits."""

    def __init__(self, reader: Reader, run: Run) -> None:
        self._run, self._reader = run, reader
        own, coarse = reader.own, reader.coarse
        self.memory, self.memory_limit = own(MAX, m.MEMORY), own(MAX, m.MEMORY_LIMIT)
        self._kernel_peak, self._headroom = own(MAX, m.PEAK), own(MIN, m.HEADROOM)
        self.held = _sum(*(own(MAX, metric) for metric in (m.ANONYMOUS, m.SHARED, m.SWAP)))
        self._floor = _sum(*(own(MIN, metric) for metric in (m.ANONYMOUS, m.SHARED, m.SWAP))) or own(MIN, m.MEMORY)
        self._forecast = own(_LAST, analysis.WORKLOAD_EXHAUSTION) if run.state == RUNNING else {}
        self._kills = own(MAX, m.OOM_KILLS)
        self._cpu_low, self._cpu_last = own(MIN, m.CPU, _USER), own(_LAST, m.CPU, _USER)
        self._resets = own(_RESETS, m.CPU, _USER) if run.identity.kind == POD else None
        self.cpu_limit = own(MAX, m.CPU_LIMIT, grid=coarse)
        self._running_s = reader.seconds(m.MEMORY, coarse) or reader.seconds(m.CPU, coarse)
        self.cores = self._rates(f"sum without (mode) ({RATE})", m.CPU)
        self._periods, self._throttled = self._rates(RATE, m.PERIODS), self._rates(RATE, m.THROTTLED_PERIODS)
        self._waiting = self._rates(RATE, m.WAITING, equal_to("resource", "cpu"))
        self._node_cpus = self._of_nodes(f"count without (cpu) ({COUNT})", node.Cpu.SECONDS, equal_to("mode", "idle"))
        huge = self._of_nodes(MAX, node.Meminfo.FIELD["Hugetlb_bytes"])
        total = self._of_nodes(MAX, node.Meminfo.FIELD["MemTotal_bytes"])
        self._node_bytes = {name: size - huge.get(name, 0) for name, size in total.items()}

    def summarise(self, kills: Mapping[str, int | None]) -> list[Part]:
        """`kills` are by node."""
        keys = sorted({*self.memory, *self._cpu_last, *self._kernel_peak})
        parts = [self._part(key) for key in keys]
        return [
            self._with_kill_and_pattern(key, part, _was_killed(part, parts, kills))
            for key, part in zip(keys, parts, strict=True)
        ]

    def began_unseen(self) -> bool:
        """Return whether a tenth of its CPU time was spent before its first scrape, and took minutes."""
        first_s = min(self._reader.fine.lengths_s)
        for key, series in self._cpu_low.items():
            cores = max(self.cpu_limit.get(key, {}).values(), default=math.inf)
            if series.get(first_s, 0) > max(cores * (120 + 2 * self._run.interval_s), max(series.values()) / 10):
                return True
        return False

    def _rates(self, template: str, metric: Metric, *matchers: str) -> SeriesByKey:
        """Return the steps that the workload lived through. In others, a rate is spread over time that it lacks."""
        grid, by_key = self._reader.coarse, {}
        for key, series in self._reader.own(template, metric, *matchers, grid=grid).items():
            running_s = self._running_s.get(key, {})
            by_key[key] = {t: rate for t, rate in series.items() if running_s.get(t, 0) >= _NEAR * grid.step_s}
        return by_key

    def _of_nodes(self, template: str, metric: Metric, *matchers: str) -> dict[str, float]:
        return {
            self._reader.node(o.source): value for o, value in self._reader.node_readings(template, metric, *matchers)
        }

    def _part(self, key: Key) -> Part:
        def values(by_key: SeriesByKey) -> list[float]:
            return sorted(by_key.get(key, {}).values())

        def highest(by_key: SeriesByKey) -> float | None:
            return max(values(by_key), default=None)

        cores, waiting, periods = values(self.cores), values(self._waiting), sum(values(self._periods))
        cpus, ram, is_pod = self._node_cpus.get(key.node), self._node_bytes.get(key.node), self._resets is not None
        cpu_limit, memory_limit, forecast = (
            highest(self.cpu_limit),
            highest(self.memory_limit),
            self._forecast.get(key, {}),
        )
        has_quota = periods > 0 if self._periods.get(key) else None
        return Part(
            key.node,
            key.container,
            node_cpus=cpus,
            node_memory_bytes=ram,
            cpu_limit_cores=cpu_limit,
            cpu_limit_is_requested=_is_cpu_request(cpu_limit, cpus, has_quota, is_pod),
            cpu_mean_cores=fmean(cores) if cores else None,
            cpu_p95_cores=cores[math.ceil(0.95 * len(cores)) - 1] if cores else None,
            cpu_throttled_ratio=sum(values(self._throttled)) / periods if periods and key in self._throttled else None,
            cpu_waiting_ratio=fmean(waiting) if waiting else None,
            memory_limit_bytes=memory_limit,
            memory_limit_is_requested=_is_memory_request(memory_limit, ram, is_pod),
            memory_peak_bytes=highest(self.memory),
            memory_held_peak_bytes=highest(self.held),
            memory_kernel_peak_bytes=highest(self._kernel_peak),
            memory_exhaustion_seconds=forecast.get(max(self.memory.get(key, ()), default=0)),
            restarts=round(sum(self._restarts(key).values())) if is_pod and key in self._cpu_last else None,
        )

    def _restarts(self, key: Key) -> TimeSeries:
        """A container's count of CPU time starts again with it, inside a step or between two."""
        if self._resets is None:
            return {}
        lows, lasts, resets = (by_key.get(key, {}) for by_key in (self._cpu_low, self._cpu_last, self._resets))
        falls = {b: 1.0 for a, b in pairwise(sorted(lasts)) if lows.get(b, math.inf) < lasts[a]}
        return falls | {time_s: count for time_s, count in resets.items() if count}

    def _with_kill_and_pattern(self, key: Key, part: Part, killed: bool | None) -> Part:
        counts = self._kills.get(Key(key.node), {})
        kills_s = [b for a, b in pairwise(sorted(counts)) if counts[b] > counts[a]] if killed else []
        highs = (self.held or self.memory).get(key, {})
        pattern, growth = memory_pattern(
            self._floor.get(key, {}), highs, {*kills_s, *self._restarts(key)}, bool(killed)
        )
        part = replace(part, killed=killed, memory_pattern=pattern, memory_growth_bytes_per_second=growth)
        limit, headroom = part.memory_limit_bytes, self._headroom.get(key, {})
        if not (kills_s and limit and part.memory_limit_is_requested is not False):
            return part
        before = sorted(time_s for time_s in headroom.keys() & highs.keys() if time_s <= kills_s[-1])[-2:]
        lacked_headroom = any(highs[t] < _NEAR * limit and headroom[t] < (limit - highs[t]) / 4 for t in before)
        return replace(part, ran_out_elsewhere=lacked_headroom and (part.memory_kernel_peak_bytes or 0) < _NEAR * limit)


def _sum(first: SeriesByKey, *others: SeriesByKey) -> SeriesByKey:
    return {
        key: {t: value + sum(other.get(key, {}).get(t, 0) for other in others) for t, value in series.items()}
        for key, series in first.items()
    }


def _is_cpu_request(limit: float | None, cpus: float | None, has_quota: bool | None, is_pod: bool) -> bool | None:
    if limit is None:
        return None
    if cpus and limit >= cpus:
        return False
    if has_quota or limit % 1:
        return True
    return True if cpus and not is_pod else None  # a pod's CPU set may be the pool that all share


def _is_memory_request(limit: float | None, ram: float | None, is_pod: bool) -> bool | None:
    """A pod with no limit has the one of all pods together, which is a little under the RAM and not a round number."""
    if limit is None:
        return None
    is_round = limit % 2**20 == 0 or -limit % 10**7 < _PAGE_BYTES or (limit < 2**32 and -limit % 10**6 < 4096)
    if ram is None:
        return None if is_round else False
    return limit < 0.99 * ram and (is_round or not is_pod or limit < ram / 2)


def _was_killed(part: Part, parts: Sequence[Part], kills: Mapping[str, int | None]) -> bool | None:
    """Kills are counted for a whole pod. They are a container's if it alone shows evidence of one."""
    if not (count := kills.get(part.node)):
        return None if count is None else False
    candidates = [other for other in parts if other.node == part.node]
    for rank in range(3):
        candidates = [candidate for candidate in candidates if _kill_evidence(candidate)[rank]] or candidates
    return part in candidates and (len(candidates) == 1 or None)


def _kill_evidence(part: Part) -> tuple[bool, bool, bool]:
    """Return what speaks for a kill, the strongest first. The kernel's peak alone does not, as it may be cache."""
    near = _NEAR * (part.memory_limit_bytes or math.inf)
    peak = part.memory_kernel_peak_bytes or part.memory_peak_bytes or 0
    return bool(part.restarts) and peak >= near, (part.memory_held_peak_bytes or 0) >= near, bool(part.restarts)
