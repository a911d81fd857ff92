"""From readings and XIDs to what an operator should do. docs/gpu-health.md has the same rules in words."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rigvitals.failures import Cause
from rigvitals.gpu.energy import EnergyMeter
from rigvitals.gpu.reading import GpuReading, Key, Values, key
from rigvitals.metrics.catalog import gpu as m

NONE, WATCH, RESET, REBOOT, REPLACE = "none", "watch", "reset", "reboot", "replace"
NEEDS_OPERATOR = (RESET, REBOOT, REPLACE)

XID_ACTIONS = {  # any other code is one to watch
    **dict.fromkeys((13, 31, 32, 43, 45, 94, 154), NONE),
    **dict.fromkeys((48, 62, 64, 74, 95, 109, 119, 120, 140, 143, *range(144, 151)), RESET),
    **dict.fromkeys((54, 79), REBOOT),
}
_XID_LASTS_S = {NONE: 300, WATCH: 3600}

_STATED = {Cause.GPU_LOST: ("lost", REBOOT), Cause.GPU_RESET_REQUIRED: ("reset_required", RESET)}  # by the driver
_SILENCES = {Cause.GPU_UNRESPONSIVE: "unresponsive", Cause.GPU_FAILING: "failing"}  # which often pass by themselves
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
_MAX_RETIRED_PAGES = 60  # from here on, NVIDIA takes the card back


class GpuStatus(NamedTuple):
    reading: GpuReading
    problems: Mapping[str, str] = {}  # the action for each reason

    @property
    def healthy(self) -> bool | None:
        """Of a GPU that is merely silent, we do not know."""
        sick = any(action in NEEDS_OPERATOR for action in self.problems.values())
        return not sick if sick or self.reading.up else None


class Health:
    """The problems of one GPU."""

    def __init__(self) -> None:
        self.held_xids: dict[int, float] = {}  # when each was last seen; it is held until a later reset
        self.energy_joules: float | None = None  # the counter starts again at a reset
        self._since_saved: EnergyMeter | None = None
        self._reset_s: float | None = None
        self._passing_xids: dict[int, float] = {}  # until this time
        self._known: Values = {}  # a reading that fails does not cure what it last showed
        self._has_had_links = False
        self._slow_link_rounds = 0
        self._widest_seen = 0.0
        self._silent_since: float | None = None

    def restore(self, codes: Iterable[int], energy_joules: float | None) -> None:
        """Hold the XIDs that an earlier daemon saved, unless the counter shows a reset since then."""
        self.held_xids = dict.fromkeys(codes, -math.inf) | self.held_xids
        if energy_joules is not None:
            self.energy_joules, self._since_saved = energy_joules, EnergyMeter()
            self._since_saved.add(-math.inf, energy_joules)

    def see_reading(self, reading: GpuReading) -> None:
        reset_s, counter = reading.totals.reset_s, reading.get(m.ENERGY)
        if self._since_saved and counter is not None and self._since_saved.add(reading.taken_s, counter):
            reset_s, self._since_saved = reset_s or self._since_saved.reset_s, None
        if counter is not None and not self._since_saved:
            self.energy_joules = counter
        if reset_s not in (None, self._reset_s):
            self.held_xids = {code: seen_s for code, seen_s in self.held_xids.items() if seen_s > (reset_s or 0)}
            self._reset_s, self._known = reset_s, {}
        self._known |= reading.values
        generation, best = reading.get(m.PCIE_GENERATION), reading.get(m.PCIE_GENERATION_MAX)
        if generation and best and generation >= best:
            self._slow_link_rounds = 0
        elif generation and best and (reading.get(m.UTILIZATION) or 0) >= 0.5:
            self._slow_link_rounds += 1
        elif self._slow_link_rounds < 2:  # one round proves nothing: the link may be just waking up
            self._slow_link_rounds = 0

    def see_xid(self, code: int, now: float) -> None:
        action = XID_ACTIONS.get(code, WATCH)
        if action in NEEDS_OPERATOR:
            self.held_xids[code] = now
        else:
            self._passing_xids[code] = now + _XID_LASTS_S[action]

    def see_release(self) -> None:
        """A card with no energy counter shows no sign of a reset, so the operator's word has to do."""
        if self.energy_joules is None:
            self.held_xids = {}

    def status(self, reading: GpuReading, now: float) -> GpuStatus:
        self._passing_xids = {code: end for code, end in self._passing_xids.items() if end > now}
        codes = sorted({*self.held_xids, *self._passing_xids})
        found = {f"xid_{code}": XID_ACTIONS.get(code, WATCH) for code in codes}
        cause = reading.failure.cause if reading.failure else None
        if cause in _SILENCES:
            self._silent_since = now if self._silent_since is None else self._silent_since
            found[_SILENCES[cause]] = RESET if now - self._silent_since >= _HUNG_AFTER_S else WATCH
        else:
            self._silent_since = None
            found.update([_STATED[cause]] if cause in _STATED else [])
        found.update(self._lasting())
        if reading.up:
            found.update((reason, WATCH) for reason in self._degradations(reading))
        return GpuStatus(reading, found)

    def _lasting(self) -> Iterator[tuple[str, str]]:
        known = self._known
        yield from (problem for reading, problem in _FLAGS.items() if known.get(reading))
        retired = sum(known.get(key(m.RETIRED_PAGES, kind), 0) for kind in ("corrected", "uncorrected"))
        if retired >= _MAX_RETIRED_PAGES:
            yield "retired_pages_exhausted", REPLACE
        if asked := known.get(key(m.RECOVERY_ACTION)):
            yield "recovery_action", _RECOVERY.get(int(asked), WATCH)

    def _degradations(self, reading: GpuReading) -> Iterator[str]:
        yield from (reason for cause, reason in _SLOWDOWNS.items() if reading.get(m.THROTTLED, cause))
        width, widest = reading.get(m.PCIE_WIDTH), reading.get(m.PCIE_WIDTH_MAX)
        if width and widest:
            self._widest_seen = max(self._widest_seen, width)
            # Slot-powered cards such as the T4 are made for x8 slots too, and report a maximum of 16 in them.
            if (reading.get(m.POWER_LIMIT) or 0) <= _SLOT_POWER_WATTS:
                widest = min(widest, max(8, self._widest_seen))
            if width < widest:
                yield "pcie_width_degraded"
        if self._slow_link_rounds >= 2:
            yield "pcie_generation_degraded"
        links = reading.links.values()
        self._has_had_links |= any(links)
        if self._has_had_links and not all(links):  # with no bridge fitted, all links are down
            yield "nvlink_down"
        if reading.get(m.FABRIC_STATE) == 3 and not reading.get(m.FABRIC_UP):
            yield "fabric_failed"
