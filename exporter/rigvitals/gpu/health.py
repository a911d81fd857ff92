"""From readings and XIDs to what an operator should do. docs/gpu-health.md has the same rules in words."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from rigvitals.actions import NEEDS_OPERATOR, NONE, REBOOT, REPLACE, RESET, WATCH
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.energy import EnergyMeter
from rigvitals.gpu.links import Links
from rigvitals.gpu.reading import GpuReading, Key, Values, key
from rigvitals.gpu.xids import RECOVERY_CHANGED, UNAVAILABLE, action_for
from rigvitals.metrics.catalog import gpu as m

_XID_LASTS_S = {NONE: 300, WATCH: 3600}

_STATED = {Cause.GPU_LOST: ("lost", REBOOT), Cause.GPU_RESET_REQUIRED: ("reset_required", RESET)}  # by the driver
SILENCES = {Cause.GPU_UNRESPONSIVE: "unresponsive", Cause.GPU_FAILING: "failing"}  # which often pass by themselves
_HUNG_AFTER_S = 60
_FLAGS: dict[Key, tuple[str, str]] = {  # a problem while the reading is above 0
    key(m.ECC, "uncorrected"): ("ecc_uncorrected", RESET),
    key(m.REMAP_PENDING): ("row_remap_pending", RESET),
    key(m.REMAP_FAILED): ("row_remap_failed", REPLACE),
    key(m.RETIREMENT_PENDING): ("page_retirement_pending", RESET),
}
_SLOWDOWNS = {
    key(m.THROTTLED, "sw_thermal"): "thermal_slowdown",
    key(m.THROTTLED, "hw_thermal"): "thermal_slowdown",
    key(m.THROTTLED, "hw_power_brake"): "power_brake",
}
_RETIRED = [key(m.RETIRED_PAGES, kind) for kind in ("corrected", "uncorrected")]
_RECOVERY = {1: RESET, 2: REBOOT, 4: RESET, 6: RESET, 7: REBOOT}
_MAX_RETIRED_PAGES = 60  # from here on, NVIDIA takes the card back


class GpuStatus(NamedTuple):
    reading: GpuReading
    problems: Mapping[str, str] = {}  # the action for each reason
    lanes_under_load: float | None = None
    xids: Mapping[int, tuple[int, float]] = {}  # by code: how many there have been, and the Unix time of the last

    @property
    def healthy(self) -> bool | None:
        """Of a GPU that is merely silent, we do not know."""
        sick = bool(self.problems) and any(action in NEEDS_OPERATOR for action in self.problems.values())
        return not sick if sick or self.reading.up else None


def driver_failure(statuses: Sequence[GpuStatus], down: Failure | None) -> Failure | None:
    """Return why the driver as a whole is of no use. That is also so if every GPU hangs in it."""
    all_hang = statuses and all(status.reading.failed_by(Cause.GPU_UNRESPONSIVE) for status in statuses)
    return down or (Failure(Cause.DRIVER_SILENT) if all_hang else None)


class Health:
    """The problems of one GPU."""

    def __init__(self) -> None:
        self.held_xids: dict[int, float] = {}  # when each was last seen; it is held until a later reset
        self.energy_joules: float | None = None  # the counter starts again at a reset
        self._since_saved: EnergyMeter | None = None
        self._reset_s: float | None = None
        self._passing_xids: dict[int, float] = {}  # until this time
        self._known: Values = {}  # a reading that fails does not cure what it last showed
        self._recovery_changed_s: float | None = None  # until the driver has said to what
        self.links = Links()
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
            self.see_cure(reset_s or 0)
            self._reset_s, self._known = reset_s, {}
        self._known |= reading.values
        if reading.get(m.RECOVERY_ACTION) is not None and reading.taken_s > (self._recovery_changed_s or 0):
            self._recovery_changed_s = None
        self.links.see(reading)

    def see_xid(self, code: int, now: float, is_fatal: bool = False) -> None:
        if code == RECOVERY_CHANGED:
            self._recovery_changed_s = now
        elif (action := action_for(code, is_fatal)) not in NEEDS_OPERATOR:
            self._passing_xids[code] = now + _XID_LASTS_S[action]
        elif self._reset_s is None or now > self._reset_s:
            self.held_xids[code] = now

    def see_cure(self, cured_s: float) -> None:
        self.held_xids = {code: seen_s for code, seen_s in self.held_xids.items() if seen_s > cured_s}

    def see_release(self) -> None:
        """A card with no energy counter shows no sign of a reset, so the operator's word has to do."""
        if self.energy_joules is None:
            self.held_xids = {}

    def status(self, reading: GpuReading, now: float) -> GpuStatus:
        found = self._of_xids(now) if self._passing_xids or self.held_xids else {}
        cause = reading.failure.cause if reading.failure else None
        if cause in SILENCES:
            self._silent_since = now if self._silent_since is None else self._silent_since
            found[SILENCES[cause]] = RESET if now - self._silent_since >= _HUNG_AFTER_S else WATCH
        else:
            self._silent_since = None
            if cause in _STATED:
                found.update([_STATED[cause]])
        if self._recovery_changed_s is not None and reading.get(m.RECOVERY_ACTION) is None:
            found["recovery_action"] = WATCH
        found.update(self._lasting())
        if reading.up:
            for slowdown in filter(reading.values.get, _SLOWDOWNS):
                found[_SLOWDOWNS[slowdown]] = WATCH
            found.update(self.links.problems(reading, now))
        return GpuStatus(reading, found, self.links.lanes_under_load(reading))

    def _of_xids(self, now: float) -> dict[str, str]:
        self._passing_xids = {code: end for code, end in self._passing_xids.items() if end > now}
        actions = {code: action_for(code) for code in self._passing_xids}
        actions |= {
            code: action if (action := action_for(code)) in NEEDS_OPERATOR else RESET for code in self.held_xids
        }
        return {"unavailable" if code == UNAVAILABLE else f"xid_{code}": actions[code] for code in sorted(actions)}

    def _lasting(self) -> Iterator[tuple[str, str]]:
        known = self._known
        for flag in filter(known.get, _FLAGS):
            yield _FLAGS[flag]
        if sum(filter(None, map(known.get, _RETIRED))) >= _MAX_RETIRED_PAGES:
            yield "retired_pages_exhausted", REPLACE
        if asked := known.get(key(m.RECOVERY_ACTION)):
            yield "recovery_action", _RECOVERY.get(int(asked), WATCH)
