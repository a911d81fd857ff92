"""Events in words, as `/api/v1/history` gives them."""

from collections.abc import Callable, Sequence
from typing import Any

from rigvitals.actions import NEEDS_OPERATOR, NONE
from rigvitals.analysis.events import Event, Kind
from rigvitals.failures import Failure
from rigvitals.gpu.xid_texts import xid_text
from rigvitals.gpu.xids import UNAVAILABLE, action_for
from rigvitals.system.cgroup_paths import PROCESS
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


def kill_in_words(kill: Event, when: str = "") -> str:
    victims = "a process" if kill.repeats == 1 else f"{kill.repeats} processes"
    if kill.workload and not kill.is_presumed:
        return f"{kill.workload.workload} ran out of memory{when}: the kernel killed {victims} in it."
    coincidence = f" {kill.workload.workload} left its GPU at that moment." if kill.workload else ""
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
    if isinstance(down := event.what, Failure):
        return "critical", driver_trouble(down) or f"The gpu collector is down: {describe(down)}."
    problem = event.what
    assert isinstance(problem, Problem)
    since = ", found when rigvitals started" if event.is_presumed else " began"
    return _level(problem.action), f"{problem_in_words(problem)}{since}."


def _ended(event: Event) -> _Words:
    return "ok", f"{problem_in_words(event.what)} ended." if isinstance(
        event.what, Problem
    ) else "The GPUs answer again."


def _of_workload(event: Event) -> _Words:
    id = event.workload
    assert id
    started, finished = ("began to use a GPU", "left its GPU") if id.kind == PROCESS else ("started", "finished")
    return "info", f"{id.workload} {started if event.kind == 'workload_started' else finished}."


_WORDING: dict[Kind, Callable[[Event], _Words]] = {
    "kill": lambda event: ("critical", kill_in_words(event)),
    "xid": _xid,
    "problem_began": _began,
    "problem_ended": _ended,
    "anomaly": lambda event: ("warning", f"{_place(event)}: unusual {_SIGNALS[str(event.what)]}."),
    "workload_started": _of_workload,
    "workload_finished": _of_workload,
}
