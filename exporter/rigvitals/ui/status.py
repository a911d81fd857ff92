"""In words: whether all is well on a machine and, if not, what to do. It heads the live page and `top`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from rigvitals import units
from rigvitals.actions import NEEDS_OPERATOR
from rigvitals.analysis.bottlenecks import ADVICE
from rigvitals.analysis.events import Event
from rigvitals.failures import Cause, Effect, Failure
from rigvitals.gpu.health import SILENCES
from rigvitals.ui.events import kill_in_words
from rigvitals.ui.failures import describe, driver_trouble, fix_for, sentence
from rigvitals.ui.health import reason_in_words
from rigvitals.ui.overview import Json

LEVELS = ("ok", "warning", "critical")
KILL_IS_NEWS_S = 600
_SOON_S, _VERY_SOON_S = 3600, 300
_ACTIONS = {
    "watch": ("warning", "Keep an eye on it; it may run slower meanwhile."),
    "reset": ("critical", "Move its work away, then reset it."),
    "reboot": ("critical", "Move the work away, then reboot the machine."),
    "repair": ("critical", "Take the node out of service until it is mended."),
    "replace": ("critical", "Take it out of service and have it replaced."),
}
_STARVED = {"cpu": "the CPU", "io": "I/O", "transfer": "transfers", "memory_capacity": "memory"}
_STALLED = "Most stalls pass within a minute. If this one does not, move the work away and reboot the machine."
_STUCK = (
    "It has been so for over a minute. Look for Xid lines in dmesg, then move the work away and reboot the machine."
)
_KILLED = "If it was at its limit, raise that or make it use less. If not, the machine ran short. dmesg tells which."
_LOST_WITHOUT = {  # by the collector that the page and `top` draw on
    "analysis": "there is nothing to show here, though the metrics are served",
    "gpu": "no GPU is shown or judged",
    "workloads": "no workload is shown, and GPU processes have no names",
    "health": "the node's hardware is not checked",
    "cpu": "the machine's CPU is not shown",
    "meminfo": "the machine's memory is not shown",
    "diskstats": "the disks' traffic is not shown",
    "netdev": "the network's traffic is not shown",
}
_NOTED = (Cause.RELEASED, Cause.DRIVER_SLOW, Cause.TOO_MANY_WORKLOADS, Cause.FOREIGN_PIDS)


class _Finding(NamedTuple):
    level: str
    text: str
    advice: str
    gpu: str | None = None  # the UUID of the GPU, or the id of the workload, that it is about
    workload: str | None = None


def turned_off(enabled: Collection[str]) -> dict[str, str]:
    """Return what to say of each collector that is missed."""
    return {
        name: f"The {name} collector is turned off, so {lost}. To turn it on, start rigvitals without "
        f"--disable {name}, or take {name} out of disable in its settings."
        for name, lost in _LOST_WITHOUT.items()
        if name not in enabled
    }


def status(view: Json, failures: Mapping[str, Sequence[Failure]], kills: Sequence[Event] = ()) -> Json:
    """`failures` are by collector, and `kills` are those of the last `KILL_IS_NEWS_S`."""
    first, last, notes = _of_collectors(view, failures)
    findings = [*_of_gpus(view, bool(first)), *_of_node(view, bool(first)), *_of_kills(kills), *_of_memory(view)]
    findings += [*_of_workloads(view), *last]
    findings = first + sorted(findings, key=lambda finding: -LEVELS.index(finding.level))
    off, count = list(view.get("collectors_off", {}).values()), len(findings)
    is_blind = off or any(failure.cause is Cause.RELEASED for failure in failures.get("gpu", ()))
    calm = "Nothing seems wrong, but not all is watched" if is_blind else "All is well"
    return {
        "level": max((finding.level for finding in findings), key=LEVELS.index, default="ok"),
        "summary": f"{count} thing{' needs' if count == 1 else 's need'} attention" if findings else calm,
        "findings": [finding._asdict() for finding in findings],
        "notes": off + notes,
    }


def describe_problems(problems: Mapping[str, str]) -> tuple[str, str, str] | None:
    """Return the level, the reasons in words and the advice, or None if no problem is worth a word."""
    if not (actions := {reason: action for reason, action in problems.items() if action in _ACTIONS}):
        return None
    level, advice = _ACTIONS[max(actions.values(), key=list(_ACTIONS).index)]
    return level, ", ".join(map(reason_in_words, actions)) + ".", advice


def exhaustion_level(left_s: float | None) -> str:
    """Return how grave it is that memory runs out in this time, or nothing if that is far off."""
    return "" if left_s is None or left_s >= _SOON_S else "critical" if left_s < _VERY_SOON_S else "warning"


def _of_collectors(
    view: Json, failures: Mapping[str, Sequence[Failure]]
) -> tuple[list[_Finding], list[_Finding], list[str]]:
    """Return the finding on the driver, which explains the GPUs' silence, those on other collectors, and notes."""
    driver, others, notes = [], [], []
    for name, of_one in failures.items():
        down = next((failure for failure in of_one if failure.cause.effect is Effect.DOWN), None)
        if not down:
            notes += [sentence(describe(failure)) for failure in of_one if failure.cause in _NOTED]
        elif down.cause is Cause.NO_DRIVER and not view["gpus"]:
            notes.append("No NVIDIA driver was found, so only the host is shown.")
        elif trouble := driver_trouble(down):
            driver.append(_of_driver(view, down, trouble))
        else:
            others.append(
                _Finding("warning", f"The {name} collector is down: {describe(down)}.", "Run rigvitals doctor.")
            )
    return driver, others, notes


def _of_driver(view: Json, down: Failure, trouble: str) -> _Finding:
    actions = [problem["action"] for problem in _node_problems(view) if problem["component"] == "driver"]
    actions += [p["action"] for gpu in view["gpus"] for p in gpu["problems"] if p["reason"] in SILENCES.values()]
    is_grave = down.cause is Cause.WORKERS_UNKILLABLE or any(action in NEEDS_OPERATOR for action in actions)
    advice = sentence(fix_for(down))
    if down.cause is Cause.DRIVER_SILENT:
        advice = _STUCK if is_grave else _STALLED
        trouble += " With one GPU, the card itself may be what hangs." if len(view["gpus"]) == 1 else ""
    return _Finding("critical" if is_grave else "warning", trouble, advice)


def _node_problems(view: Json) -> list[Json]:
    return view["node"]["problems"] if "node" in view else []


def _of_gpus(view: Json, driver_is_down: bool) -> Iterator[_Finding]:
    excused = SILENCES.values() if driver_is_down else ()
    for gpu in view["gpus"]:
        if words := describe_problems(
            {p["reason"]: p["action"] for p in gpu["problems"] if p["reason"] not in excused}
        ):
            level, reasons, advice = words
            yield _Finding(level, f"GPU {gpu['index']}: {reasons}", advice, gpu["uuid"])


def _of_node(view: Json, driver_is_down: bool) -> Iterator[_Finding]:
    told = {(str(gpu["index"]), problem["reason"]) for gpu in view["gpus"] for problem in gpu["problems"]}
    for problem in _node_problems(view):
        is_told = problem["component"] == "gpu" and (problem["device"], problem["reason"]) in told
        if problem["action"] in _ACTIONS and not (is_told or (driver_is_down and problem["component"] == "driver")):
            level, advice = _ACTIONS[problem["action"]]
            yield _Finding(
                level, f"{problem['text']}.", "Keep an eye on it." if problem["action"] == "watch" else advice
            )


def _of_kills(kills: Sequence[Event]) -> Iterator[_Finding]:
    by_victim: dict[object, Event] = {}
    for kill in kills:
        earlier = by_victim.get(kill.workload)
        by_victim[kill.workload] = kill._replace(repeats=kill.repeats + (earlier.repeats if earlier else 0))
    for kill in by_victim.values():
        text = kill_in_words(kill, f" in the last {units.span(KILL_IS_NEWS_S)}")
        is_sure = kill.workload and not kill.is_presumed
        advice = _KILLED if is_sure else "dmesg names each victim."
        yield _Finding("warning", text, advice, workload=kill.workload and kill.workload.path)


def _of_memory(view: Json) -> Iterator[_Finding]:
    owners = [("This machine", view["machine"]), *((f"GPU {gpu['index']}", gpu) for gpu in view["gpus"])]
    for name, owner in (*owners, *((workload["name"], workload) for workload in view["workloads"])):
        if level := exhaustion_level(left_s := owner["memory_exhaustion_seconds"]):
            text = f"{name} will run out of memory in about {units.span(left_s)} at this rate."
            advice = "Save a checkpoint, and look for what keeps growing."
            yield _Finding(level, text, advice, owner.get("uuid"), owner.get("id"))
    used, total = view["machine"]["memory_used_bytes"], view["machine"]["memory_total_bytes"]
    if total and used > 0.95 * total:
        text = f"This machine's memory is {units.percent(used / total)} full."
        yield _Finding("warning", text, "Stop or shrink a workload.")


def _of_workloads(view: Json) -> Iterator[_Finding]:
    for workload in (workload for workload in view["workloads"] if workload["gpus"]):
        name, bound, id = workload["name"], workload["bottleneck"], workload["id"]
        if bound in _STARVED:
            yield _Finding("warning", f"{name} keeps its GPU waiting for {_STARVED[bound]}.", ADVICE[bound], None, id)
        elif bound == "idle" and workload["kind"] != "process":  # a desktop is always there
            text = f"{name} holds a GPU that it does not use."
            yield _Finding("warning", text, "Stop it, if it is not needed.", None, id)
