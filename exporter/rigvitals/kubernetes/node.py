"""Keeps one node's condition and taint in line with the daemon's verdict."""

from datetime import datetime, timedelta, timezone
from urllib.error import HTTPError

from rigvitals.actions import NEEDS_OPERATOR
from rigvitals.kubernetes.api import Api, Json
from rigvitals.kubernetes.slots import Slots

CONDITION = "RigvitalsProblem"
TAINT = {"key": "rigvitals/unhealthy", "effect": "NoSchedule"}
_STATES = {False: ("True", "Unhealthy"), True: ("False", "Healthy"), None: ("Unknown", "NoVerdict")}
_HEARTBEAT = timedelta(minutes=5)
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_TRIES = 5


class NodeMarker:
    def __init__(self, api: Api, name: str, slots: Slots | None) -> None:
        """With no `slots`, it leaves taints alone."""
        self._api = api
        self._path = f"/api/v1/nodes/{name}"
        self._slots = slots

    def update(self, health: Json) -> str:
        """Take the reply of `/api/v1/health`, and return the condition's message."""
        node, message = self._api.call("GET", self._path), health["summary"]
        try:
            # No verdict is no cure, but even then a taint needs its slot.
            if self._slots and (health["healthy"] is not None or TAINT in node["spec"].get("taints", ())):
                message += self._update_taint(node, self._slots, health)
        finally:
            self._set_condition(node, *_STATES[health["healthy"]], message[:500])
        return str(message)

    def _update_taint(self, node: Json, slots: Slots, health: Json) -> str:
        # Whatever installs the driver may not tolerate our taint.
        faults = {p["reason"] for p in health["problems"] if p["action"] in NEEDS_OPERATOR} - {"driver_not_loaded"}
        is_unfit = bool(faults) or health["healthy"] is None
        has_slot = is_unfit and slots.claim()
        self._set_taint(node, has_slot)
        if not has_slot:
            slots.release()
        return "; tainted" if has_slot else "; not tainted, as maxTainted nodes are" if is_unfit else ""

    def _set_taint(self, node: Json, wanted: bool) -> None:
        """A patch replaces all taints, so it holds only for the version that was read."""
        for tries_left in reversed(range(_TRIES)):
            taints = node["spec"].get("taints", [])
            others = [taint for taint in taints if (taint["key"], taint["effect"]) != (TAINT["key"], TAINT["effect"])]
            if wanted == (others != taints):
                return
            version = {"resourceVersion": node["metadata"]["resourceVersion"]}
            try:
                self._api.call(
                    "PATCH", self._path, {"metadata": version, "spec": {"taints": others + [TAINT] * wanted}}
                )
                return
            except HTTPError as error:
                if error.code != 409 or not tries_left:
                    raise
            node = self._api.call("GET", self._path)

    def _set_condition(self, node: Json, status: str, reason: str, message: str) -> None:
        old: Json = next((c for c in node["status"].get("conditions", ()) if c["type"] == CONDITION), {})
        new, now = (
            {"type": CONDITION, "status": status, "reason": reason, "message": message},
            datetime.now(timezone.utc),
        )
        if new.items() <= old.items() and (old.get("lastHeartbeatTime") or "") > f"{now - _HEARTBEAT:{_TIME}}":
            return
        times = ["lastHeartbeatTime", *["lastTransitionTime"] * (old.get("status") != status)]
        conditions = [new | dict.fromkeys(times, f"{now:{_TIME}}")]
        self._api.call("PATCH", f"{self._path}/status", {"status": {"conditions": conditions}})
