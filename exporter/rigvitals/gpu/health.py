"""From readings and XIDs to what an operator should do. docs/gpu-health.md has the same rules in words."""

from collections.abc import Iterator

from rigvitals.gpu.nvidia.protocol import FAILING, LOST, RESET_REQUIRED, Key, Readings, key
from rigvitals.metrics.catalog import gpu as m

NONE, WATCH, RESET, REBOOT, REPLACE = "none", "watch", "reset", "reboot", "replace"
NEEDS_OPERATOR = (RESET, REBOOT, REPLACE)
UNRESPONSIVE = "unresponsive"

XID_ACTIONS = {  # any other code is one to watch
    **dict.fromkeys((13, 31, 32, 43, 45, 94, 154), NONE),
    **dict.fromkeys((48, 62, 64, 74, 95, 109, 119, 120, 140, 143, *range(144, 151)), RESET),
    **dict.fromkeys((54, 79), REBOOT),
}
_XID_LASTS_S = {NONE: 300, WATCH: 3600}

_TROUBLES = {LOST: REBOOT, FAILING: RESET, RESET_REQUIRED: RESET}
_HUNG_AFTER_S = 60
_FLAGS: dict[Key, tuple[str, str]] = {  # a problem while the reading is above 0
    key(m.ECC, "uncorrected"): ("ecc_uncorrected", RESET),
    key(m.REMAP_PENDING): ("row_remap_pending", RESET),
    key(m.REMAP_FAILED): ("row_remap_failed", REPLACE),
    key(m.RETIREMENT_PENDING): ("page_retirement_pending", RESET),
}
_SLOWDOWNS = {
    "sw_thermal": "thermal_slowdown",
    "hw_thermal": "thermal_slowdown",
    "hw_power_brake": "power_brake",
}
_RECOVERY = {1: RESET, 2: REBOOT, 4: RESET, 6: RESET, 7: REBOOT}
_SLOT_POWER_WATTS = 75
_MOST_RETIRED_PAGES = 60  # from here on, NVIDIA takes the card back


class Health:
    """The problems of one GPU."""

    def __init__(self) -> None:
        self.held_xids: set[int] = set()  # until a reset is seen
        self.energy_joules: float | None = None  # the counter starts again at a reset
        self._passing_xids: dict[int, float] = {}  # until this time
        self._known: Readings = {}  # a reading that fails does not cure what it last showed
        self._has_had_links = False
        self._slow_link_rounds = 0
        self._widest_seen = 0.0
        self._silent_since: float | None = None

    def see_readings(self, readings: Readings) -> None:
        if (energy := readings.get(key(m.ENERGY))) is not None:
            if energy < (self.energy_joules or 0):
                self.held_xids.clear()
                self._known.clear()
            self.energy_joules = energy
        self._known |= readings
        generation, best = (readings.get(key(x)) for x in (m.PCIE_GENERATION, m.PCIE_GENERATION_MAX))
        if generation and best and generation >= best:
            self._slow_link_rounds = 0
        elif generation and best and readings.get(key(m.UTILIZATION), 0) >= 0.5:
            self._slow_link_rounds += 1
        elif self._slow_link_rounds < 2:  # one round proves nothing: the link may be just waking up
            self._slow_link_rounds = 0

    def see_xid(self, code: int, now: float) -> None:
        action = XID_ACTIONS.get(code, WATCH)
        if action in NEEDS_OPERATOR:
            self.held_xids.add(code)
        else:
            self._passing_xids[code] = now + _XID_LASTS_S[action]

    def see_release(self) -> None:
        """A card with no energy counter shows no sign of a reset, so the operator's word has to do."""
        if self.energy_joules is None:
            self.held_xids.clear()

    def problems(self, readings: Readings, trouble: str, now: float) -> dict[str, str]:
        """Actions by reason. `readings` is empty, and `trouble` may say why, if the GPU gave none."""
        self._passing_xids = {code: end for code, end in self._passing_xids.items() if end > now}
        codes = sorted({*self.held_xids, *self._passing_xids})
        found = {f"xid_{code}": XID_ACTIONS.get(code, WATCH) for code in codes}
        if trouble == UNRESPONSIVE:
            self._silent_since = now if self._silent_since is None else self._silent_since
            found[trouble] = RESET if now - self._silent_since >= _HUNG_AFTER_S else WATCH
        else:
            self._silent_since = None
        if trouble in _TROUBLES:
            found[trouble] = _TROUBLES[trouble]
        found.update(self._lasting())
        if readings:
            found.update((reason, WATCH) for reason in self._degradations(readings))
        return found

    def _lasting(self) -> Iterator[tuple[str, str]]:
        known = self._known
        yield from (problem for reading, problem in _FLAGS.items() if known.get(reading))
        retired = sum(known.get(key(m.RETIRED_PAGES, kind), 0) for kind in ("corrected", "uncorrected"))
        if retired >= _MOST_RETIRED_PAGES:
            yield "retired_pages_exhausted", REPLACE
        if asked := known.get(key(m.RECOVERY_ACTION)):
            yield "recovery_action", _RECOVERY.get(int(asked), WATCH)

    def _degradations(self, readings: Readings) -> Iterator[str]:
        yield from (reason for cause, reason in _SLOWDOWNS.items() if readings.get(key(m.THROTTLED, cause)))
        width, widest = (readings.get(key(x)) for x in (m.PCIE_WIDTH, m.PCIE_WIDTH_MAX))
        if width and widest:
            self._widest_seen = max(self._widest_seen, width)
            # Slot-powered cards such as the T4 are made for x8 slots too, and report a maximum of 16 in them.
            if readings.get(key(m.POWER_LIMIT), 0) <= _SLOT_POWER_WATTS:
                widest = min(widest, max(8, self._widest_seen))
            if width < widest:
                yield "pcie_width_degraded"
        if self._slow_link_rounds >= 2:
            yield "pcie_generation_degraded"
        name = m.NVLINK_UP.name
        links = [up for link, up in readings.items() if link[0] == name]
        self._has_had_links |= any(links)
        if self._has_had_links and not all(links):  # with no bridge fitted, all links are down
            yield "nvlink_down"
        if readings.get(key(m.FABRIC_STATE)) == 3 and not readings.get(key(m.FABRIC_UP)):
            yield "fabric_failed"
