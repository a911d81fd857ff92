"""What `/api/v1/now` says, from the collectors' latest results."""

from collections.abc import Mapping

from rigvitals.analysis.events import EventLog
from rigvitals.collectors import Result
from rigvitals.daemon.analysis import Analysed
from rigvitals.gpu.health import driver_failure
from rigvitals.ui.failures import describe
from rigvitals.ui.overview import Json, overview
from rigvitals.ui.status import KILL_IS_NEWS_S, status, turned_off


def view(latest: Analysed, events: EventLog, results: Mapping[str, Result], health: Json) -> Json:
    time, findings = latest.unix_time, latest.findings
    found = overview(findings, latest.processes, latest.ended) | {"node": health, "collectors_off": turned_off(results)}
    failures = {name: result.failures for name, result in results.items()}
    if "gpu" in results and (down := driver_failure([gpu for gpu, _ in findings.gpus], results["gpu"].down)):
        failures["gpu"] = [down]
    return {
        "time": time,
        "status": status(found, failures, events.between(time - KILL_IS_NEWS_S, time, "kill")),
    } | found


def why_none(results: Mapping[str, Result]) -> Json:
    """Return the reply for a daemon that has no fresh analysis."""
    if off := turned_off(results).get("analysis"):
        return {"reason": "off", "summary": "The analysis collector is turned off", "error": off}
    if down := results["analysis"].down:
        error = f"The analysis collector is down: {describe(down)}. Run rigvitals doctor."
        return {"reason": "down", "summary": "The daemon has no fresh analysis", "error": error}
    return {"reason": "starting", "summary": "The daemon is starting", "error": "Its first round is not over."}
