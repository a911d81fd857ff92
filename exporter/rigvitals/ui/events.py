"""Events in words, as `/api/v1/history` gives them."""

from collections.abc import Callable, Sequence
from typing import Any

from rigvitals.actions import NEEDS_OPERATOR, NONE
from rigvitals.analysis.events import Event, Kind
from rigvitals.failures import Failure
from rigvitals.gpu.xid_texts import xid_text
from rigvitals.gpu.xids import UNAVAILABLE, action_for
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.cgroup_paths import CONTAINER, PROCESS, SLURM
from rigvitals.system.problems import Problem
from rigvitals.ui.failures import describe, driver_trouble
from rigvitals.ui.health import problem_in_words

_SIGNALS = {"cpu": "CPU use", "memory": "memory use", "disk": "disk traffic", "network": "network traffic"}
_SIGNALS |= {"gpu_utilization": "utilisation", "gpu_memory": "memory use", "gpu_power": "power"}
_SIGNALS |= {"gpu_temperature": "temperature"}

_Words = tuple[str, str]  # a level, and a sentence


def events_view(events: Sequence[Event]) -> dict[str, Any]:
    anomalies = [event for event in events if event.kind == "anomaly"]
    return {
        "anomalies": [{"time": e.time, "signal": e.what, "uuid": e.gpu and e.gpu.uuid} for e in anomalies],
        "events": list(map(_event, events)),
    }


def _name(id: WorkloadId) -> str:
    """A number or a hash alone would not say what it names."""
    return {SLURM: "Job ", CONTAINER: "Container "}.get(id.kind, "") + id.workload


def kill_in_words(kill: Event, when: str = "") -> str:
    """The kernel counts a kill for its victim, whether that was at its own limit or the machine was."""
    victims = "a process" if kill.repeats == 1 else f"{kill.repeats} processes"
    if kill.workload and not kill.is_presumed:
        return f"{_name(kill.workload)} had {victims} killed for lack of memory{when}."
    coincidence = f" {kill.workload.workload} left its GPU at about that time." if kill.workload else ""
    return f"The kernel killed {victims} for lack of memory{when}.{coincidence}"


def _event(event: Event) -> dict[str, Any]:
    level, text = _WORDING[event.kind](event)
    signal = event.what if event.kind == "anomaly" else None
    about = {"gpu": (event.gpu and event.gpu.uuid) or None, "workload": event.workload and event.workload.path}
    return {"time": event.time, "kind": event.kind, "level": level, "text": text, "signal": signal} | about


def _level(action: str) -> str:
    return "critical" if action in NEEDS_OPERATOR else "info" if action == NONE else "warning"


def _place(event: Event) -> str:
    return f"GPU {event.gpu.gpu}" if event.gpu else "This machine"


def _xid(event: Event) -> _Words:
    code = event.what
    assert isinstance(code, int)
    what = "the driver says that it is unavailable" if code == UNAVAILABLE else f"XID {code} ({xid_text(code)})"
    return _level(action_for(code)), f"{_place(event)}: {what}" + (
        f", {event.repeats} times." if event.repeats > 1 else "."
    )


def _began(event: Event) -> _Words:
    since = "found at the start" if event.is_presumed else "began"
    if isinstance(what := event.what, Problem):
        return _level(what.action), f"{problem_in_words(what)} ({since})."
    assert isinstance(what, Failure)
    trouble = driver_trouble(what) or f"The gpu collector is down: {describe(what)}."
    return "critical", f"{trouble.removesuffix('.')} ({since})." if event.is_presumed else trouble


def _ended(event: Event) -> _Words:
    what = event.what
    return "ok", f"{problem_in_words(what)} (ended)." if isinstance(what, Problem) else "The GPUs answer again."


def _of_workload(event: Event) -> _Words:
    id = event.workload
    assert id
    started, finished = ("began to use a GPU", "left its GPU") if id.kind == PROCESS else ("started", "finished")
    return "info", f"{_name(id)} {started if event.kind == 'workload_started' else finished}."


_WORDING: dict[Kind, Callable[[Event], _Words]] = {
    "kill": lambda event: ("critical", kill_in_words(event)),
    "xid": _xid,
    "problem_began": _began,
    "problem_ended": _ended,
    "anomaly": lambda event: ("warning", f"{_place(event)}: unusual {_SIGNALS[str(event.what)]}."),
    "workload_started": _of_workload,
    "workload_finished": _of_workload,
}
