"""What to do about the CPUs of a job's node or a pod's container."""

import math

from rigvitals.system.cgroup_paths import POD
from rigvitals.units import percent
from rigvitals.usage.workload.recommendation import MARGIN, MAX_LOWERED_RATIO, MIN_RUN_S, OFTEN, Recommendation
from rigvitals.usage.workload.report import Part, Report

_SATURATED, _SOMETIMES_THROTTLED = 0.85, 0.05


def cpus_fit(part: Part) -> bool:
    """Return whether its CPUs are known to have been enough. Whether they were too many is for the advice to say."""
    return bool(part.cpu_limit_cores) and part.cpu_mean_cores is not None and not _is_held_back(part)


def cpu_advice(part: Part, report: Report, may_lower: bool) -> Recommendation | None:
    mean, p95, limit = part.cpu_mean_cores, part.cpu_p95_cores, part.cpu_limit_cores
    if mean is None or p95 is None or not limit or report.duration_s < MIN_RUN_S:
        return None
    more = min(_whole_cores(2 * limit, report.kind), part.node_cpus or math.inf)
    if (part.cpu_throttled_ratio or 0) >= OFTEN and more > limit:
        fix = f"Try {_cores(more)}, or run no more threads than the quota has cores"
        return Recommendation(f"{_throttling(part, limit)}. {fix}.", more, 3)
    enough = _whole_cores(MARGIN * max(mean, p95), report.kind)
    fewer = enough if may_lower and enough <= MAX_LOWERED_RATIO * limit and not _is_held_back(part) else None
    of = "with no limit but the node's" if part.cpu_limit_is_requested is False else f"under a limit of {limit:.4g}"
    used = f"{mean:.2f} cores on average, and at most {p95:.2f} for 95 % of the time, {of}"
    if not _is_cpu_bound(part, report):
        return Recommendation(f"It used {used}. {_cores(fewer)} would do.", fewer) if fewer else None
    if max(mean, p95) >= _SATURATED * limit:
        return _saturated(part, limit, more if report.has_gpus and more > limit else None, report.has_gpus)
    if _is_held_back(part):
        return _held_back(part, mean, limit)
    bound = f"It was bound by its CPU work, yet used only {used}. Start more workers or threads to use the rest"
    if fewer:
        return Recommendation(f"{bound}, or ask for {_cores(fewer)}.", fewer)
    return Recommendation(f"{bound}, or speed up what runs alone.", priority=1)


def _is_cpu_bound(part: Part, report: Report) -> bool:
    """The verdict is the whole workload's, so it does not hold for a sidecar."""
    bounds = ("cpu",) if report.has_gpus else ("cpu", "compute", "memory_bandwidth")
    on_node = sum(other.cpu_mean_cores or 0 for other in report.parts if other.node == part.node)
    is_sidecar = (part.cpu_mean_cores or 0) < on_node / 10
    return sum(report.bottleneck_shares.get(bound, 0) for bound in bounds) >= OFTEN and not is_sidecar


def _is_held_back(part: Part) -> bool:
    """Return whether it wanted more CPU time than it got, so that its use understates its need."""
    return (part.cpu_throttled_ratio or 0) >= _SOMETIMES_THROTTLED or (part.cpu_waiting_ratio or 0) >= OFTEN


def _saturated(part: Part, limit: float, more: float | None, has_gpus: bool) -> Recommendation:
    full = f"It filled the {_cores(limit)} that it may use"
    if more and part.cpu_limit_is_requested:
        fix = f"Try {_cores(more)}, with as many data-loader workers"
        return Recommendation(f"{full} while the GPU waited. {fix}.", more, 2)
    fix = "Move preprocessing ahead of the run" if has_gpus else "More would help only if its work divides further"
    return Recommendation(f"{full}. {fix}.", priority=1)


def _held_back(part: Part, mean: float, limit: float) -> Recommendation:
    if (waited := part.cpu_waiting_ratio or 0) >= OFTEN:
        seen = f"It waited for a CPU {percent(waited)} of the time, on {mean:.2f} cores of {limit:.4g}"
        return Recommendation(f"{seen}, so it shares them or runs in bursts. Give it CPUs of its own.", priority=1)
    seen = f"{_throttling(part, limit)}, on {mean:.2f} cores on average"
    return Recommendation(f"{seen}, so it runs in bursts. Run no more threads than the quota has cores.", priority=1)


def _throttling(part: Part, limit: float) -> str:
    return f"Its quota of {_cores(limit)} ran out in {percent(part.cpu_throttled_ratio)} of its periods"


def _whole_cores(cores: float, kind: str) -> float:
    steps = 10 if kind == POD and cores < 2 else 1
    return max(1, math.ceil(round(cores * steps, 6))) / steps


def _cores(count: float) -> str:
    return f"{count:.4g} core{'s' * (count != 1)}"
