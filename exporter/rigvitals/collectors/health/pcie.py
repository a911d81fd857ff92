"""The PCIe links of GPUs, NVSwitches, network cards and drives, and whether each device is still there."""

from collections.abc import Iterator

from rigvitals.actions import WATCH
from rigvitals.collectors.health.baseline import Baseline, Facts
from rigvitals.collectors.health.policy import Expected
from rigvitals.system.pci import NVIDIA, Bus, Device
from rigvitals.system.problems import Problem, problem

_COMPONENTS = {"0x02": "network", "0x0104": "storage", "0x0107": "storage", "0x0108": "storage"}  # by class code


def _component(device: Device) -> str | None:
    if device.is_virtual:
        return None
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
        self._bridges: set[Device] = set()

    def __call__(self, expected: Expected, now: float) -> Iterator[Problem]:
        if self._bus.scan():
            self._watched = {at: (d, name) for at, d in self._bus.devices.items() if (name := _component(d))}
            self._bridges = {bridge for device, _ in self._watched.values() if (bridge := device.bridge())}
        if not self._bus.is_visible:
            return
        known, absent = self._baseline.match("pci", {at: device.model for at, (device, _) in self._watched.items()})
        for address, (device, component) in self._watched.items():
            self._baseline.note(known[address], component=component)
            found = list(self._judge(device, component, known[address], expected.pcie_widths.get(address), now))
            yield from found if found and not device.is_passed_on() else ()
        for address, facts in absent.items():
            if (component := facts.get("component", "pcie")) == "gpu":
                yield from [problem("gpu", address, "missing")] if expected.gpus is None else ()
            elif component != "network":  # which is missed only if one of its ports was in use
                yield problem(component, address, "device_missing")
        for address in expected.pcie_widths.keys() - self._bus.devices.keys() - absent.keys():
            yield problem("pcie", address, "device_missing")
        # A bad card's errors may be counted here, but so may the reset of a good one.
        for bridge in self._bridges:
            if (count := bridge.errors("fatal")) is not None and self._baseline.recent_rise(
                bridge.address, "AER", count, now
            ):
                yield problem("pcie", bridge.address, "pcie_fatal_error", WATCH)

    def _judge(
        self, device: Device, component: str, facts: Facts, wanted: float | None, now: float
    ) -> Iterator[Problem]:
        address, baseline = device.address, self._baseline
        if component != "gpu":  # whose link narrows when it idles, so that only the driver can tell
            if (lanes := device.width()) is not None:
                best = baseline.best(facts, "lanes", lanes)
                yield from [problem("pcie", address, "pcie_width_degraded")] * (lanes < (wanted or best))
            elif component != "network" and "lanes" in facts and device.is_silent():
                yield problem(component, address, "device_missing")
        if (fatal := device.errors("fatal")) is None:
            return
        if baseline.since_repair(address, "fatal", fatal):
            yield problem("pcie", address, "pcie_fatal_error")
        # The driver has recovered from these, and many healthy cards have a few from the boot.
        if (count := device.errors("nonfatal")) is not None and baseline.recent_rise(address, "nonfatal", count, now):
            yield problem("pcie", address, "pcie_nonfatal_error")
