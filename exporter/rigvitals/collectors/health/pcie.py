"""The PCIe links of GPUs, NVSwitches, network cards and drives, and whether each device is still there."""

import itertools
from collections.abc import Iterator

from rigvitals.actions import WATCH
from rigvitals.collectors.health.baseline import Baseline, Facts
from rigvitals.collectors.health.policy import Expected
from rigvitals.system.pci import NVIDIA, Bus, Device
from rigvitals.system.problems import Problem, problem

_COMPONENTS = {"0x02": "network", "0x0104": "storage", "0x0107": "storage", "0x0108": "storage"}  # by class code
_BRIDGE_TURNS = 6


def _component(device: Device) -> str | None:
    if device.is_virtual:
        return None
    if not device.kind:
        return "pcie"
    if device.is_gpu:
        return "gpu"
    if device.model.startswith(NVIDIA) and device.kind.startswith("0x0680"):
        return "nvswitch"
    return next((name for code, name in _COMPONENTS.items() if device.kind.startswith(code)), None)


class PcieCheck:
    def __init__(self, bus: Bus, baseline: Baseline) -> None:
        self._bus = bus
        self._baseline = baseline
        self._watched: dict[str, tuple[Device, str]] = {}
        self._models: dict[str, str] = {}
        self._bridges: list[Device] = []
        self._bridge_errors: dict[str, int | None] = {}
        self._turns = itertools.count()

    def __call__(self, expected: Expected, now: float) -> Iterator[Problem]:
        if self._bus.scan():
            self._watched = {at: (d, name) for at, d in self._bus.devices.items() if (name := _component(d))}
            self._models = {at: device.model for at, (device, _) in self._watched.items()}
            self._bridges = sorted({bridge for device, _ in self._watched.values() if (bridge := device.bridge())})
            self._bridge_errors = {bridge.address: bridge.errors("fatal") for bridge in self._bridges}
        if not self._bus.is_visible:
            return
        known, absent = self._baseline.match("pci", self._models)
        for address, (device, component) in self._watched.items():
            if "component" not in known[address]:
                self._baseline.note(known[address], component=component)
            for found in self._judge(device, component, known[address], expected.pcie_widths.get(address), now):
                if not device.is_passed_on():
                    yield found
        for address, facts in absent.items():
            if (component := facts.get("component", "pcie")) == "gpu":
                yield from [problem("gpu", address, "missing")] if expected.gpus is None else ()
            elif component != "network":  # which is missed only if one of its ports was in use
                yield problem(component, address, "device_missing")
        for address in expected.pcie_widths.keys() - self._bus.devices.keys() - absent.keys():
            yield problem("pcie", address, "device_missing")
        yield from self._of_bridges(now)

    def _of_bridges(self, now: float) -> Iterator[Problem]:
        """A bad card's errors may be counted here, but so may the reset of a good one. Such a hint can wait."""
        for bridge in self._bridges[next(self._turns) % _BRIDGE_TURNS :: _BRIDGE_TURNS]:
            self._bridge_errors[bridge.address] = bridge.errors("fatal")
        for address, count in self._bridge_errors.items():
            if count is not None and self._baseline.recent_rise(address, "AER", count, now):
                yield problem("pcie", address, "pcie_fatal_error", WATCH)

    def _judge(
        self, device: Device, component: str, facts: Facts, wanted: float | None, now: float
    ) -> Iterator[Problem]:
        address, baseline = device.address, self._baseline
        if component != "gpu":  # whose link narrows when it idles, so that only the driver can tell
            if (lanes := device.width()) is not None:
                best = baseline.best(facts, "lanes", lanes)
                if lanes < (wanted or best):
                    yield problem("pcie", address, "pcie_width_degraded")
            elif component != "network" and "lanes" in facts and device.is_silent():
                yield problem(component, address, "device_missing")
        if (fatal := device.errors("fatal")) is None:
            return
        if baseline.since_repair(address, "fatal", fatal):
            yield problem("pcie", address, "pcie_fatal_error")
        # The driver has recovered from these, and many healthy cards have a few from the boot.
        if (count := device.errors("nonfatal")) is not None and baseline.recent_rise(address, "nonfatal", count, now):
            yield problem("pcie", address, "pcie_nonfatal_error")
