"""What to change, and what to ask for next time. Less is advised only after a whole run that was well seen."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.system.cgroup_paths import POD, SLURM
from rigvitals.units import percent, size, span
from rigvitals.usage.workload.memory_advice import MARGIN, WORTH_A_CHANGE, Tip, memory_tip
from rigvitals.usage.workload.report import LOST, RUNNING, Gpu, Part, Report, Request

_SHORTEST_RUN_S, _SHORTEST_SERVICE_S, _LEAST_COVERAGE = 600, 86_400, 0.9
_OFTEN, _SATURATED, _SOMETIMES_THROTTLED = 0.25, 0.85, 0.05
_IDLE, _NEVER_BUSY, _CONTEXT_BYTES = 0.01, 0.1, 2**30  # a process that only opens a GPU takes less than this
_MAX_NAMED = 8
_SAID_WITH_FIGURES = ("cpu", "memory_capacity")
_ON_A_CPU = {"compute": "The processor itself is the limit. Try a faster algorithm, or compiled or vectorised code."}


def advised(report: Report) -> Report:
    """Return the report with its advice, its requests and the lines that make them."""
    doubt = _reason_not_to_lower(report)
    advice, requests = [], []
    if report.oom_kills and not any(part.killed for part in report.parts):
        advice.append("A process was killed for memory, but the series do not tell where. What it needs is unknown.")
    for container in dict.fromkeys([part.container for part in report.parts] + [gpu.container for gpu in report.gpus]):
        tips, request = _for_container(report, container, may_lower=not doubt)
        advice += [f"{container}: " * bool(container) + tip.words for tip in tips]
        requests += [request] * (request != Request(container))
    if report.duration_s >= _SHORTEST_RUN_S:
        advice += _on_verdicts(report, said=bool(advice))
    if report.kind == SLURM and not doubt and any(not request.memory_bytes for request in requests):
        advice.append("If its memory goes by its CPUs or GPUs, as with --mem-per-cpu, fewer give it less: use --mem.")
    if doubt:
        advice.append(f"No smaller request is advised, since {doubt}.")
    elif requests:
        so_far = "what it has used so far" if report.state == RUNNING else "this one run"
        advice.append(f"These figures go by {so_far}; other data or settings may need more.")
    elif not advice:
        advice.append("Nothing that was measured calls for a change.")
    return replace(report, advice=advice, next_time=requests, lines_to_paste=list(_lines(report.kind, requests)))


def _for_container(report: Report, container: str, may_lower: bool) -> tuple[list[Tip], Request]:
    """A job has one container, with no name, on each of its nodes."""
    thrashes, reads_much = (report.bottleneck_shares.get(bound, 0) >= _OFTEN for bound in ("memory_capacity", "io"))
    parts = [part for part in report.parts if part.container == container]
    memory = _for_all(parts, lambda part: memory_tip(part, may_lower, thrashes, reads_much))
    cpu = _for_all(parts, lambda part: _cpu_tip(part, report, may_lower))
    gpus = list(_gpu_tips([gpu for gpu in report.gpus if gpu.container == container], report, may_lower))
    request = Request(
        container,
        cpu_cores=cpu.amount if cpu else None,
        cpu_limit_cores=cpu.amount if cpu and cpu.weight and report.kind == POD else None,
        memory_bytes=memory.amount if memory else None,
        gpus=next((int(tip.amount) for tip in gpus if tip.amount), None),
    )
    return [tip for tip in (memory, cpu, *gpus) if tip], request


def _reason_not_to_lower(report: Report) -> str | None:
    is_service = report.kind == POD and report.duration_s >= _SHORTEST_SERVICE_S
    reasons = (
        (report.oom_kills, "a kill cut its work short"),
        (report.duration_s < _SHORTEST_RUN_S, f"it was seen for only {span(report.duration_s)}"),
        (report.coverage < _LEAST_COVERAGE, f"only {percent(report.coverage)} of its time has data"),
        (report.state == LOST, "its end was not seen"),
        (report.state == RUNNING and not is_service, "it is still running, and its peak may be yet to come"),
        (not report.start_was_seen and not is_service, "its start was not seen"),
    )
    return next((words for applies, words in reasons if applies), None)


def _for_all(parts: Sequence[Part], tip_for: Callable[[Part], Tip | None]) -> Tip | None:
    """Return the tip of the node that needs most. One node with nothing to spare forbids a smaller request."""
    tips = [(tip, part) for part in parts if (tip := tip_for(part))]
    if not tips:
        return None
    tip, part = max(tips, key=lambda pair: (pair[0].weight, pair[0].amount or 0))
    if not tip.weight and len(tips) < len(parts):
        return None
    place = f"On {part.node}" + ", which needs most" * (not tip.weight)
    return tip._replace(words=f"{place}: {tip.words}") if len(parts) > 1 else tip


def _cpu_tip(part: Part, report: Report, may_lower: bool) -> Tip | None:
    mean, busiest, limit = part.cpu_mean_cores, part.cpu_busiest_cores, part.cpu_limit_cores
    if mean is None or busiest is None or not limit or report.duration_s < _SHORTEST_RUN_S:
        return None
    throttled, shares = part.cpu_throttled_ratio or 0, report.bottleneck_shares
    more = min(_whole_cores(2 * limit, report.kind), part.node_cpus or math.inf)
    if throttled >= _OFTEN and more > limit:
        ran_out = f"Its quota of {_cores(limit)} ran out in {percent(throttled)} of its periods"
        return Tip(f"{ran_out}. Try {_cores(more)}, or run no more threads than the quota has cores.", more, 3)
    bounds = ("cpu",) if report.gpus else ("cpu", "compute", "memory_bandwidth")
    is_sidecar = mean < sum(other.cpu_mean_cores or 0 for other in report.parts if other.node == part.node) / 10
    if sum(shares.get(bound, 0) for bound in bounds) >= _OFTEN and not is_sidecar:
        return _cpu_bound(part, mean, limit, more if report.gpus else None)
    if not may_lower or throttled >= _SOMETIMES_THROTTLED or (part.cpu_waiting_ratio or 0) >= _OFTEN:
        return None
    if (enough := _whole_cores(MARGIN * max(mean, busiest), report.kind)) > WORTH_A_CHANGE * limit:
        return None
    of = "with no limit but the node's" if part.cpu_limit_is_requested is False else f"of a limit of {limit:.4g}"
    return Tip(f"It used {mean:.2f} cores, and {busiest:.2f} when busiest, {of}. {_cores(enough)} would do.", enough)


def _cpu_bound(part: Part, mean: float, limit: float, more: float | None) -> Tip:
    """`more` is what to try if a GPU waits for the CPUs."""
    if max(mean, part.cpu_busiest_cores or 0) >= _SATURATED * limit:
        full = f"It filled the {_cores(limit)} that it may use"
        if more and part.cpu_limit_is_requested:
            return Tip(f"{full} while the GPU waited. Try {_cores(more)}, with as many data-loader workers.", more, 2)
        cure = "Move preprocessing ahead of the run" if more else "More would help only if its work divides further"
        return Tip(f"{full}. {cure}.", weight=1)
    if (waited := part.cpu_waiting_ratio or 0) >= _OFTEN:
        shared = f"It waited for a CPU {percent(waited)} of the time, on {mean:.2f} cores of {limit:.4g}"
        return Tip(f"{shared}, so it shares them or runs in bursts. Give it CPUs of its own.", weight=1)
    used = f"It was bound by its CPU work, yet used only {mean:.2f} cores of {limit:.4g}"
    return Tip(f"{used}. Start more workers or threads to use the rest, or speed up what runs alone.", weight=1)


def _whole_cores(cores: float, kind: str) -> float:
    steps = 10 if kind == POD and cores < 2 else 1
    return max(1, math.ceil(round(cores * steps, 6))) / steps


def _cores(count: float) -> str:
    return f"{count:.4g} core{'s' * (count != 1)}"


def is_idle(gpu: Gpu) -> bool:
    return gpu.busy_ratio is not None and gpu.busy_ratio < _IDLE and (gpu.busiest_ratio or 0) < _NEVER_BUSY


def _gpu_tips(gpus: Sequence[Gpu], report: Report, may_lower: bool) -> Iterator[Tip]:
    if report.duration_s < _SHORTEST_RUN_S:
        return
    idle = list(filter(is_idle, gpus))
    if storing := [gpu for gpu in idle if (gpu.memory_peak_bytes or 0) > _CONTEXT_BYTES]:
        held = size(max(gpu.memory_peak_bytes or 0 for gpu in storing))
        yield Tip(f"It kept up to {held} on {_named(storing)}, but ran next to nothing there.")
    if not (unused := [gpu for gpu in idle if gpu not in storing]):
        return
    did_not = "It did not use" if may_lower else "It was not seen to use"
    if len(unused) == len(gpus):
        cure = "Check that the program is built for a GPU" + ", or ask for none" * may_lower
        yield Tip(f"{did_not} {_named(unused)}. {cure}.")
        return
    in_use = Counter(gpu.node for gpu in gpus if gpu not in unused)
    count = max(in_use.values())
    words = f"{did_not} {len(unused)} of its {len(gpus)} GPUs: {_named(unused)}. Start a process on each"
    are_whole = all(gpu.allocated and not gpu.mig and not gpu.shared for gpu in gpus)
    if may_lower and are_whole and count < max(Counter(gpu.node for gpu in gpus).values()):
        yield Tip(f"{words}, or ask for {count}{' on each node' * (len(in_use) > 1)}.", count)
    else:
        yield Tip(f"{words}.")


def _named(gpus: Sequence[Gpu]) -> str:
    names = [f"GPU {gpu.gpu} of {gpu.node}" for gpu in gpus]
    return ", ".join(names[:_MAX_NAMED]) + f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)


def _on_verdicts(report: Report, said: bool) -> Iterator[str]:
    """The CPU and the memory have advice with their own figures, which the general words might contradict."""
    for bound, share in report.bottleneck_shares.items():
        if share >= _OFTEN and bound in ADVICE and not (said and bound in _SAID_WITH_FIGURES):
            words = (ADVICE if report.gpus else ADVICE | _ON_A_CPU)[bound]
            yield f"Its verdict was {bound} for {percent(share)} of the time. {words}"


def _lines(kind: str, requests: Sequence[Request]) -> Iterator[str]:
    for request in requests:
        memory = request.memory_bytes and (
            f"{request.memory_bytes / 2**20:.0f}M"
            if request.memory_bytes % 2**30
            else f"{request.memory_bytes / 2**30:.0f}G"
        )
        if kind == SLURM:
            if request.cpu_cores:
                yield f"#SBATCH --cpus-per-task={request.cpu_cores:.0f}  # for each node: divide by its tasks"
            if memory:
                yield f"#SBATCH --mem={memory}"
            if request.gpus:
                yield f"#SBATCH --gpus-per-node={request.gpus}"
        elif kind == POD:
            both = {"memory": memory and f"{memory}i", "nvidia.com/gpu": request.gpus}
            yield f"# container {request.container}" if request.container else "# all containers together"
            yield "resources:"
            for name, cores in (("requests", request.cpu_cores), ("limits", request.cpu_limit_cores)):
                amounts = {"cpu": cores and f"{cores:g}"} | both
                if lines := [f"    {resource}: {amount}" for resource, amount in amounts.items() if amount]:
                    yield from (f"  {name}:", *lines)
