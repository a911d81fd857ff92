"""One machine at one moment, as the API gives it and as the live page and `top` show it. See docs/live.md."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rigvitals import units
from rigvitals.analysis.analyzer import Findings, Judged, JudgedWorkload
from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.analysis.gpu_rows import COLUMNS
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import GpuStatus
from rigvitals.ui.failures import describe
from rigvitals.ui.health import reason_in_words

Json = dict[str, Any]

HOST_COLUMNS = ["cpu_utilization_ratio", "memory_used_bytes", "memory_total_bytes"]
HOST_COLUMNS += [
    f"{flow}_bytes_per_second" for flow in ("disk_read", "disk_write", "network_receive", "network_transmit")
]
LEVELS = ("ok", "warning", "critical")
_SOON_S = 3600
_ACTIONS = {
    "watch": ("warning", "Keep an eye on it; it may run slower meanwhile."),
    "reset": ("critical", "Move its work away, then reset it."),
    "reboot": ("critical", "Move the work away, then reboot the machine."),
    "repair": ("critical", "Take the node out of service until it is mended."),
    "replace": ("critical", "Take it out of service and have it replaced."),
}
_STARVED = ("cpu", "io", "transfer", "memory_capacity")


def overview(findings: Findings) -> Json:
    host = findings.host
    machine: Json = {name: host.row.get(name) for name in (*HOST_COLUMNS, "cpus")}
    return {
        "machine": machine | {"memory_exhaustion_seconds": host.exhaustion_s, "zscores": host.zscores},
        "gpus": [_gpu(status, judged) for status, judged in findings.gpus],
        "workloads": sorted(map(_workload, findings.workloads), key=_rank),
    }


def _gpu(status: GpuStatus, judged: Judged) -> Json:
    reading = status.reading
    return {
        "index": reading.index,
        "uuid": reading.uuid or None,
        "name": reading.info.name or None,
        "up": reading.up,
        "asleep": reading.failed_by(Cause.GPU_ASLEEP),
        "healthy": status.healthy,
        "problems": [{"reason": reason, "action": action} for reason, action in status.problems.items()],
        **{name: judged.row.get(name) for name in COLUMNS},
        "bottleneck": judged.bottleneck,
        "memory_exhaustion_seconds": judged.exhaustion_s,
        "zscores": judged.zscores,
    }


def _workload(judged: JudgedWorkload) -> Json:
    reading = judged.reading
    largest = max(reading.containers.values(), key=lambda usage: usage.memory_bytes or 0, default=None)
    return {
        "kind": reading.id.kind,
        "name": reading.id.workload,
        "gpus": sorted({int(share.gpu.gpu) for share in reading.gpus if share.in_use}),
        "cpu_cores": judged.evidence.get("cores"),
        "memory_bytes": _total(usage.memory_bytes for usage in reading.containers.values()),
        "gpu_memory_bytes": _total(share.memory_bytes for share in reading.gpus),
        "oom_kills": reading.oom_kills,
        "memory_limit_bytes": largest and largest.memory_limit_bytes,
        "memory_exhaustion_seconds": min(judged.exhaustion_s.values(), default=None),
        "bottleneck": judged.bottleneck,
    }


def _total(amounts: Iterable[float | None]) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known else None


def _rank(workload: Json) -> tuple[object, ...]:
    return workload["gpus"][:1] or [2**31], workload["name"]


def status(view: Json, failures: Mapping[str, Failure]) -> Json:
    """In words: whether all is well and, if not, what to do. `failures` says why collectors are down."""
    findings = [*_of_gpus(view), *_of_node(view), *_of_memory(view), *_of_workloads(view)]
    notes = []
    for name, failure in failures.items():
        if failure.cause is Cause.NO_DRIVER and not view["gpus"]:
            notes.append("No NVIDIA driver was found, so only the host is shown.")
        else:
            findings.append(("warning", f"The {name} collector is down: {describe(failure)}.", "Run rigvitals doctor."))
    findings.sort(key=lambda finding: -LEVELS.index(finding[0]))
    count = len(findings)
    return {
        "level": findings[0][0] if findings else "ok",
        "summary": f"{count} thing{' needs' if count == 1 else 's need'} attention" if findings else "All is well",
        "findings": [{"level": level, "text": text, "advice": advice} for level, text, advice in findings],
        "notes": notes,
    }


def describe_problems(problems: Mapping[str, str]) -> tuple[str, str, str] | None:
    """Return the level, the reasons in words and the advice, or None if no problem is worth a word."""
    if not (actions := {reason: action for reason, action in problems.items() if action in _ACTIONS}):
        return None
    level, advice = _ACTIONS[max(actions.values(), key=list(_ACTIONS).index)]
    return level, ", ".join(map(reason_in_words, actions)) + ".", advice


def _of_gpus(view: Json) -> Iterator[tuple[str, str, str]]:
    for gpu in view["gpus"]:
        if words := describe_problems({problem["reason"]: problem["action"] for problem in gpu["problems"]}):
            level, reasons, advice = words
            yield level, f"GPU {gpu['index']}: {reasons}", advice


def _of_node(view: Json) -> Iterator[tuple[str, str, str]]:
    told = {(str(gpu["index"]), problem["reason"]) for gpu in view["gpus"] for problem in gpu["problems"]}
    for problem in view["node"]["problems"] if "node" in view else ():
        is_told = problem["component"] == "gpu" and (problem["device"], problem["reason"]) in told
        if problem["action"] in _ACTIONS and not is_told:
            level, advice = _ACTIONS[problem["action"]]
            yield level, f"{problem['text']}.", "Keep an eye on it." if problem["action"] == "watch" else advice


def _of_memory(view: Json) -> Iterator[tuple[str, str, str]]:
    owners = [("This machine", view["machine"]), *((f"GPU {gpu['index']}", gpu) for gpu in view["gpus"])]
    for name, owner in (*owners, *((workload["name"], workload) for workload in view["workloads"])):
        if (left_s := owner["memory_exhaustion_seconds"]) is not None and left_s < _SOON_S:
            text = f"{name} will run out of memory in about {units.span(left_s)} at this rate."
            yield "critical" if left_s < 300 else "warning", text, "Save a checkpoint, and look for what keeps growing."
    used, total = view["machine"]["memory_used_bytes"], view["machine"]["memory_total_bytes"]
    if total and used > 0.95 * total:
        yield "warning", f"This machine's memory is {units.percent(used / total)} full.", "Stop or shrink a workload."


def _of_workloads(view: Json) -> Iterator[tuple[str, str, str]]:
    for workload in view["workloads"]:
        bound = workload["bottleneck"]
        if workload["gpus"] and bound in _STARVED:
            words = {"cpu": "the CPU", "io": "I/O", "transfer": "transfers", "memory_capacity": "memory"}[bound]
            yield "warning", f"{workload['name']} keeps its GPU waiting for {words}.", ADVICE[bound]
        elif workload["gpus"] and bound == "idle" and workload["kind"] != "process":  # a desktop is always there
            yield "warning", f"{workload['name']} holds a GPU that it does not use.", "Stop it, if it is not needed."
