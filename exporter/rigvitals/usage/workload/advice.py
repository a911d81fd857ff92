"""What to change, and what to ask for next time. Less is advised only after a whole run that was well seen."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.system.cgroup_paths import POD, SLURM
from rigvitals.units import percent, span
from rigvitals.usage.workload.cpu_advice import cpu_advice, cpus_fit
from rigvitals.usage.workload.gpu_advice import gpu_advice, is_well_used
from rigvitals.usage.workload.memory_advice import memory_advice, memory_fits
from rigvitals.usage.workload.recommendation import MIN_RUN_S, OFTEN, Recommendation
from rigvitals.usage.workload.report import LOST, RUNNING, Part, Report, Request

_MIN_SERVICE_S, _MIN_COVERAGE = 86_400, 0.9
_CPUS, _MEMORY, _GPUS = "CPUs", "memory", "GPUs"
_RESOURCE_OF_VERDICT = {"cpu": _CPUS, "memory_capacity": _MEMORY}
_WITH_GPU = ADVICE | {
    "compute": "The GPU's computing sets the pace, as it should. To go faster, try lower precision, or fused or "
    "compiled kernels."
}
_WITHOUT_GPU = ADVICE | {
    "compute": "The CPU's computing sets the pace. To go faster, try another algorithm, or compiled or vector code.",
    "cpu": "More CPUs would help only if it fills those that it has, and its work divides further.",
}


def advised(report: Report) -> Report:
    """Return the report with its advice, its requests and the lines that make them."""
    reason = _reason_not_to_lower(report)
    advice, requests, advised_on = [], [], set()
    if report.oom_kills and not any(part.killed for part in report.parts):
        advice.append("A process was killed for memory, but the series do not tell where. What it needs is unknown.")
    for container in dict.fromkeys([part.container for part in report.parts] + [gpu.container for gpu in report.gpus]):
        by_resource, request = _for_container(report, container, may_lower=not reason)
        advice += [f"{container}: " * bool(container) + each.text for found in by_resource.values() for each in found]
        advised_on |= {resource for resource, found in by_resource.items() if found}
        requests += [request] * (request != Request(container))
    if not reason:
        advice += _what_fits(report, advised_on)
    if report.duration_s >= MIN_RUN_S:
        advice += _on_verdicts(report, advised_on)
    advice += [f"No smaller request is advised, since {reason}."] if reason else _caveats(report, requests, advised_on)
    advice = advice or ["Nothing that was measured calls for a change."]
    return replace(report, advice=advice, next_time=requests, lines_to_paste=list(_lines(report.kind, requests)))


def _for_container(report: Report, container: str, may_lower: bool) -> tuple[dict[str, list[Recommendation]], Request]:
    """A job has one container, with no name, on each of its nodes."""
    parts = [part for part in report.parts if part.container == container]
    memory = _for_all(parts, lambda part: memory_advice(part, report, may_lower))
    cpu = _for_all(parts, lambda part: cpu_advice(part, report, may_lower))
    gpus = list(gpu_advice([gpu for gpu in report.gpus if gpu.container == container], report, may_lower))
    request = Request(
        container,
        cpu_cores=cpu.amount if cpu else None,
        cpu_limit_cores=cpu.amount if cpu and cpu.priority and report.kind == POD else None,
        memory_bytes=memory.amount if memory else None,
        gpus=next((int(each.amount) for each in gpus if each.amount), None),
        assumes_no_kill=bool(memory and memory.amount and not memory.priority) and report.oom_kills is None,
    )
    return {_MEMORY: [memory] if memory else [], _CPUS: [cpu] if cpu else [], _GPUS: gpus}, request


def _reason_not_to_lower(report: Report) -> str | None:
    is_service = report.kind == POD and report.duration_s >= _MIN_SERVICE_S
    reasons = (
        (report.oom_kills or any(part.killed for part in report.parts), "a kill cut its work short"),
        (report.duration_s < MIN_RUN_S, f"it was seen for only {span(report.duration_s)}"),
        (report.coverage < _MIN_COVERAGE, f"only {percent(report.coverage)} of its time has data"),
        (report.state == LOST, "its end was not seen"),
        (report.state == RUNNING and not is_service, "it is still running, and its peak may be yet to come"),
        (not report.start_was_seen and not is_service, "its start was not seen"),
    )
    return next((words for applies, words in reasons if applies), None)


def _for_all(parts: Sequence[Part], advice_for: Callable[[Part], Recommendation | None]) -> Recommendation | None:
    """Return the advice for the node that needs most. One node with nothing to spare forbids a smaller request."""
    found = [(each, part) for part in parts if (each := advice_for(part))]
    if not found:
        return None
    chosen, part = max(found, key=lambda pair: (pair[0].priority, pair[0].amount or 0))
    if not chosen.priority and len(found) < len(parts):
        return None
    place = f"On {part.node}" + ", which needs most" * (not chosen.priority)
    return chosen._replace(text=f"{place}: {chosen.text}") if len(parts) > 1 else chosen


def _what_fits(report: Report, advised_on: Collection[str]) -> Iterator[str]:
    """A resource fits if it was measured everywhere, was enough, and got no advice."""
    checks = {
        _CPUS: list(map(cpus_fit, report.parts)),
        _MEMORY: [memory_fits(part, report) for part in report.parts],
        _GPUS: list(map(is_well_used, report.gpus)),
    }
    if fitting := [name for name, passed in checks.items() if passed and all(passed) and name not in advised_on]:
        *others, last = fitting
        listed = f"{', '.join(others)} and {last}" if others else last
        yield f"Its {'request' if report.kind == SLURM else 'limit'} for {listed} fits what it used."


def _on_verdicts(report: Report, advised_on: Collection[str]) -> Iterator[str]:
    """The CPU and the memory may have advice with their own figures, which the general words might contradict."""
    texts = _WITH_GPU if report.has_gpus else _WITHOUT_GPU
    for bound, share in report.bottleneck_shares.items():
        if share >= OFTEN and bound in texts and _RESOURCE_OF_VERDICT.get(bound) not in advised_on:
            yield f"Its verdict was {bound} for {percent(share)} of the time. {texts[bound]}"


def _caveats(report: Report, requests: Sequence[Request], advised_on: Collection[str]) -> Iterator[str]:
    if advised_on and report.oom_kills is None:
        where = {SLURM: ", but `sacct` tells", POD: ", but `kubectl describe pod` tells"}.get(report.kind, "")
        yield f"Whether it was killed for memory is not known here{where}. If it was, ask for no less of anything."
    if not requests:
        return
    if report.kind == SLURM and any(not request.memory_bytes for request in requests):
        yield "If its memory goes by its CPUs or GPUs, as with --mem-per-cpu, fewer give it less: use --mem."
    so_far = "what it has used so far" if report.state == RUNNING else "this one run"
    yield f"These figures go by {so_far}; other data or settings may need more."


def _lines(kind: str, requests: Sequence[Request]) -> Iterator[str]:
    for request in requests:
        memory = request.memory_bytes and (
            f"{request.memory_bytes / 2**20:.0f}M"
            if request.memory_bytes % 2**30
            else f"{request.memory_bytes / 2**30:.0f}G"
        )
        condition = "  # only if it was not killed for memory" * request.assumes_no_kill
        if kind == SLURM:
            if request.cpu_cores:
                yield f"#SBATCH --cpus-per-task={request.cpu_cores:.0f}  # for each node: divide by its tasks"
            if memory:
                yield f"#SBATCH --mem={memory}{condition}"
            if request.gpus:
                yield f"#SBATCH --gpus-per-node={request.gpus}"
        elif kind == POD:
            both = {"memory": memory and f"{memory}i{condition}", "nvidia.com/gpu": request.gpus}
            yield f"# container {request.container}" if request.container else "# all containers together"
            yield "resources:"
            for name, cores in (("requests", request.cpu_cores), ("limits", request.cpu_limit_cores)):
                amounts = {"cpu": cores and f"{cores:g}"} | both
                if lines := [f"    {resource}: {amount}" for resource, amount in amounts.items() if amount]:
                    yield from (f"  {name}:", *lines)
