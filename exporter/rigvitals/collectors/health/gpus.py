"""The GPUs' own problems, the driver's, and GPUs that are on the bus but not in the driver's list."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.actions import WATCH
from rigvitals.collectors.health.baseline import Baseline
from rigvitals.collectors.health.policy import Policy
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import GpuStatus
from rigvitals.system.files import read_line
from rigvitals.system.pci import Bus, Device, kernel_address, same_slot
from rigvitals.system.problems import Problem, Unchecked, problem

_STUCK = (Cause.DRIVER_SILENT, Cause.NO_GPU_ANSWERS, Cause.DRIVER_ERROR, Cause.WORKERS_UNKILLABLE)
_STUCK_AFTER_S = 60  # most stalls pass by themselves
_ESCALATING = {"driver_stuck", "unresponsive", "failing", "fabric_not_joined"}  # from `watch`, if they last
_MINOR = re.compile(r"Device Minor:\s*(\d+)")
_CONTROL = "/dev/nvidiactl"


class GpuRound(NamedTuple):
    """What the GPU collector last said."""

    statuses: Sequence[GpuStatus] = ()
    down: Failure | None = None
    hides_some: bool = False  # a device cgroup does


class GpuCheck:
    def __init__(self, proc: Path, bus: Bus, baseline: Baseline) -> None:
        self._proc = proc
        self._bus = bus
        self._baseline = baseline
        self._stuck_since_s: float | None = None
        self._has_had_gpus = self._was_settled = False
        self.cannot_tell = False
        self.listed: set[str] = set()  # the slots of the GPUs that speak for themselves

    def __call__(self, gpus: GpuRound | None, policy: Policy, now: float) -> list[Problem | Unchecked]:
        found = list(self._check(gpus, policy, now))
        # What has lasted since we started may have lasted for days, so our restart must not pass for its cure.
        is_unsettled = any(isinstance(p, Problem) and p.reason in _ESCALATING and not policy.ignores(p) for p in found)
        self.cannot_tell |= is_unsettled and not self._was_settled
        self._was_settled |= not self.cannot_tell
        return found

    def _check(self, gpus: GpuRound | None, policy: Policy, now: float) -> Iterator[Problem | Unchecked]:
        cards = [card for card in self._bus.devices.values() if card.is_gpu]
        statuses, cause = gpus.statuses if gpus else (), gpus and gpus.down and gpus.down.cause
        self.listed = {same_slot(status.reading.info.pci_bus_id) for status in statuses}
        self._has_had_gpus |= bool(statuses)
        self._stuck_since_s = (now if self._stuck_since_s is None else self._stuck_since_s) if cause in _STUCK else None
        self.cannot_tell = False
        yield from of_statuses(statuses)
        if not gpus:
            yield from [Unchecked("GPUs", Failure(Cause.TURNED_OFF, "gpu"))] if cards else ()
        elif not gpus.down or cause is Cause.NO_GPUS:
            yield from self._missing(gpus, cards, policy.expected.gpus)
        else:
            has_gpus = any(not c.is_passed_on() for c in cards) if cards else self._has_had_gpus or policy.expected.gpus
            yield from self._of_driver(gpus.down, bool(has_gpus), now)

    def worse_than_before(self, gpus: GpuRound | None, policy: Policy) -> Iterator[Problem]:
        """The GPU collector knows only what it has seen since it started."""
        statuses = [status for status in gpus.statuses if status.reading.up] if gpus else []
        places = {kernel_address(s.reading.info.pci_bus_id): s for s in statuses if s.reading.info.pci_bus_id}
        known, _ = self._baseline.match("gpu", {at: status.reading.uuid for at, status in places.items()})
        for address, (gpu, _, lanes, _) in places.items():
            facts, reasons = known[address], []
            self._baseline.note(facts, name=str(gpu.index))
            if lanes:
                best = self._baseline.best(facts, "lanes", lanes)
                reasons += ["pcie_width_degraded"] * (lanes < policy.expected.pcie_widths.get(address, best))
            up = sum(gpu.links.values())
            reasons += ["nvlink_down"] * (up < min(len(gpu.links), self._baseline.best(facts, "nvlinks", up)))
            yield from (
                problem("gpu", str(gpu.index), r, WATCH) for r in reasons if not policy.ignores_gpu(gpu, r, WATCH)
            )

    def _of_driver(self, down: Failure, has_gpus: bool, now: float) -> Iterator[Problem | Unchecked]:
        if down.cause is Cause.DRIVER_MISMATCH:
            yield problem("driver", "nvidia", "driver_mismatch")
        elif down.cause is Cause.DRIVER_NOT_LOADED:  # as it also is on a node with the GPU nodes' image and no GPU
            yield from [problem("driver", "nvidia", "driver_not_loaded")] * has_gpus
        elif down.cause in (Cause.NO_DRIVER, Cause.DRIVER_FORBIDDEN):
            yield from [Unchecked("GPUs", down)] * has_gpus
        elif self._stuck_since_s is None:
            self.cannot_tell = True
        elif _is_withheld(_CONTROL):  # a reload of systemd can take a container's devices away
            yield Unchecked("GPUs", Failure(Cause.DRIVER_FORBIDDEN, _CONTROL))
        else:
            yield problem("driver", "nvidia", "driver_stuck", WATCH * (now - self._stuck_since_s < _STUCK_AFTER_S))

    def _missing(self, gpus: GpuRound, cards: Sequence[Device], expected: int | None) -> Iterator[Problem]:
        unlisted = [card for card in cards if same_slot(card.address) not in self.listed]
        models = {card.model for card in cards if card not in unlisted}
        missing = [card for card in unlisted if self._has_fallen_off(card, models, gpus.hides_some)]
        # A GPU that cannot tell its address has a problem of its own, and may be any of these.
        nameless = sum(not status.reading.info.pci_bus_id for status in gpus.statuses)
        if len(missing) > nameless:
            yield from (problem("gpu", card.address, "missing") for card in missing)
        elif max(len(gpus.statuses), len(cards)) < (expected or 0):
            yield problem("gpu", "", "missing")

    def _has_fallen_off(self, card: Device, listed_models: set[str], hides_some: bool) -> bool:
        if card.is_virtual or card.is_asleep() or card.is_passed_on():
            return False
        if card.is_silent():
            return True
        if (driver := card.driver()) not in ("", "nvidia"):
            return False
        information = read_line(f"{self._proc}/driver/nvidia/gpus/{card.address}/information") or ""
        if re.search(r"GPU (Excluded|Blacklisted):\s*Yes", information):
            return False
        if not driver and card.kind.startswith("0x0300") and listed_models and card.model not in listed_models:
            return False  # an old card for the console, which this driver does not take
        minor = _MINOR.search(information)
        is_withheld = (
            bool(minor) and os.path.exists(_CONTROL) and not os.access(f"/dev/nvidia{minor and minor[1]}", os.R_OK)
        )
        is_chosen = os.environ.get("NVIDIA_VISIBLE_DEVICES", "") not in ("", "all", "void")  # CDI always sets `void`
        return not (hides_some or is_withheld or is_chosen)


def of_statuses(statuses: Sequence[GpuStatus]) -> Iterator[Problem]:
    for status in statuses:
        yield from (Problem("gpu", str(status.reading.index), *found) for found in status.problems.items())


def _is_withheld(device: str) -> bool:
    """Ask without opening it, which may hang."""
    return os.path.exists(device) and not os.access(device, os.R_OK | os.W_OK)
