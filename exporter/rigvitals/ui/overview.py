"""One machine at one moment, as the API gives it and as the live page and `top` show it. See docs/live.md."""

from collections.abc import Iterator
from typing import Any

from rigvitals import units
from rigvitals.analysis.analyzer import State
from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.analysis.evidence import Frame, Labels
from rigvitals.analysis.gpu_rows import COLUMNS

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
    "replace": ("critical", "Take it out of service and have it replaced."),
}
_STARVED = ("cpu", "io", "transfer", "memory_capacity")


def overview(state: State) -> Json:
    found = Frame(state.findings)
    host: Json = {name: state.host.get(name) for name in HOST_COLUMNS}
    host["cpus"] = len({labels[0] for labels in state.frame["node_cpu_seconds_total"]}) or None
    host["memory_exhaustion_seconds"] = found["rigvitals_memory_exhaustion_seconds"].get(())
    host["zscores"] = _zscores(found, "")
    gpus, workloads = list(_gpus(state, found)), _workloads(state, found)
    return {"machine": host, "gpus": gpus, "workloads": workloads}


def _zscores(found: Frame, uuid: str) -> dict[str, float]:
    return {labels[0]: value for labels, value in found["rigvitals_zscore"].items() if labels[2] == uuid}


def _gpus(state: State, found: Frame) -> Iterator[Json]:
    frame = state.frame
    names = {labels[:2]: labels[2] for labels in frame["gpu_info"]}
    bounds = {labels[:2]: labels[2] for labels in found["gpu_bottleneck"]}
    for gpu, up in frame["gpu_up"].items():
        healthy = frame["gpu_healthy"].get(gpu)
        yield {
            "index": int(gpu[0]),
            "uuid": gpu[1] or None,
            "name": names.get(gpu),
            "up": bool(up),
            "healthy": None if healthy is None else bool(healthy),
            "problems": [{"reason": p[2], "action": p[3]} for p in frame["gpu_problem"] if p[:2] == gpu],
            **{name: state.gpus.get(gpu, {}).get(name) for name in COLUMNS},
            "bottleneck": bounds.get(gpu),
            "memory_exhaustion_seconds": found["gpu_memory_exhaustion_seconds"].get(gpu),
            "zscores": _zscores(found, gpu[1]) if gpu[1] else {},
        }


def _workloads(state: State, found: Frame) -> list[Json]:
    frame = state.frame

    def grouped(series: dict[Labels, float]) -> dict[Labels, list[float]]:
        groups: dict[Labels, list[float]] = {}
        for labels, value in series.items():
            groups.setdefault(labels[:4], []).append(value)
        return groups

    sums = {
        name: grouped(frame[f"workload_{name}"]) for name in ("memory_bytes", "gpu_memory_bytes", "oom_kills_total")
    }
    left = grouped(found["workload_memory_exhaustion_seconds"])
    gpus: dict[Labels, set[int]] = {}
    for labels in (*frame["workload_gpu_allocated"], *frame["workload_gpu_memory_bytes"]):
        gpus.setdefault(labels[:4], set()).add(int(labels[5]))
    limits: dict[Labels, float | None] = {}  # that of its largest container
    for part in sorted(frame["workload_memory_bytes"], key=frame["workload_memory_bytes"].__getitem__):
        limits[part[:4]] = frame["workload_memory_limit_bytes"].get(part)
    rows = [
        {
            "kind": labels[0],
            "name": labels[1],
            "gpus": sorted(gpus.get(key := labels[:4], ())),
            "cpu_cores": state.workloads.get(key, {}).get("cores"),
            **{
                name.removesuffix("_total"): sum(values[key]) if key in values else None
                for name, values in sums.items()
            },
            "memory_limit_bytes": limits.get(key),
            "memory_exhaustion_seconds": min(left.get(key, ()), default=None),
            "bottleneck": labels[4],
        }
        for labels in found["workload_bottleneck"]
    ]
    return sorted(rows, key=_rank)


def _rank(workload: Json) -> tuple[object, ...]:
    return workload["gpus"][:1] or [2**31], workload["name"]


def status(view: Json, failures: dict[str, str]) -> Json:
    """In words: whether all is well and, if not, what to do. `failures` says why collectors are down."""
    findings = [*_of_gpus(view), *_of_memory(view), *_of_workloads(view)]
    notes = []
    for name, cause in failures.items():
        if name == "gpu" and not view["gpus"] and cause.startswith("no NVIDIA driver"):
            notes.append("No NVIDIA driver was found, so only the host is shown.")
        else:
            findings.append(("warning", f"The {name} collector is down: {cause}.", "Run rigvitals doctor."))
    findings.sort(key=lambda finding: -LEVELS.index(finding[0]))
    count = len(findings)
    return {
        "level": findings[0][0] if findings else "ok",
        "summary": f"{count} thing{' needs' if count == 1 else 's need'} attention" if findings else "All is well",
        "findings": [{"level": level, "text": text, "advice": advice} for level, text, advice in findings],
        "notes": notes,
    }


def _of_gpus(view: Json) -> Iterator[tuple[str, str, str]]:
    for gpu in view["gpus"]:
        problems = [problem for problem in gpu["problems"] if problem["action"] in _ACTIONS]
        if problems:
            level, advice = _ACTIONS[max((p["action"] for p in problems), key=list(_ACTIONS).index)]
            reasons = ", ".join(
                p["reason"].replace("_", " ").replace("xid", "XID").replace("ecc", "ECC") for p in problems
            )
            yield level, f"GPU {gpu['index']}: {reasons}.", advice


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
