"""The `health` collector: it runs the checks, and gives the verdict on the node."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.health.baseline import Baseline
from rigvitals.collectors.health.gpus import GpuCheck, GpuRound
from rigvitals.collectors.health.ipmi import BmcReading, check_sensors
from rigvitals.collectors.health.kernel_messages import KernelMessages
from rigvitals.collectors.health.marks import read_marks
from rigvitals.collectors.health.memory import check_memory
from rigvitals.collectors.health.network import NetworkCheck
from rigvitals.collectors.health.pcie import PcieCheck
from rigvitals.collectors.health.policy import Policy
from rigvitals.collectors.health.port_reader import PortReader
from rigvitals.collectors.health.storage import StorageCheck
from rigvitals.failures import Cause, Failure
from rigvitals.metrics.catalog import health as m
from rigvitals.metrics.model import Sample
from rigvitals.system.discovery import boot_time_s
from rigvitals.system.files import read_line
from rigvitals.system.pci import Bus, same_slot
from rigvitals.system.problems import NodeHealth, Problem, Unchecked

_BOOTING_S = 180  # ports are still coming up, and drivers loading
_LATE_AT_BOOT = {"link_down", "ports_missing", "roce_address_lost", "device_missing", "missing", "driver_not_loaded"}
_PORTS_ARE_LATE = Unchecked("network ports", Failure(Cause.LEFT_OUT, "a card", "it does not answer"))

_Found = Sequence[Problem | Unchecked]


class Settings(NamedTuple):
    proc: Path
    sys: Path
    root: Path
    kernel_log: Path | None
    state_dir: Path | None
    reads_state_only: bool = False


class Sources(NamedTuple):
    policy: Callable[[], Policy]
    gpus: Callable[[], GpuRound | None]  # None where a collector is turned off
    bmc: Callable[[], BmcReading | None]
    mark_gpu: Callable[[str], None]


class HealthCollector:
    """The files under /sys are read in every other round, half of them in each, which halves the cost."""

    def __init__(self, settings: Settings, sources: Sources, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings = settings
        self._sources = sources
        self._clock = clock
        boot_id = read_line(settings.proc / "sys/kernel/random/boot_id")
        self._booted_s = boot_time_s(settings.proc) - time.monotonic() + clock()
        self._baseline = Baseline(settings.state_dir, boot_id, settings.reads_state_only)
        self._bus = Bus(settings.sys)
        self._network = NetworkCheck(settings.sys, self._baseline)
        self._pcie = PcieCheck(self._bus, self._baseline)
        self._storage = StorageCheck(settings.proc, settings.sys, settings.root, self._baseline)
        self._messages = KernelMessages(settings.kernel_log, self._baseline)
        self._gpus = GpuCheck(settings.proc, self._bus, self._baseline)
        self._found: dict[str, _Found] = {}  # by check
        self._ports = PortReader()
        self._rounds = 0

    def __call__(self) -> Result:
        policy, now = self._sources.policy(), self._clock()
        failures = [self._baseline.load()]
        if not self._rounds:
            self._baseline.see_machine(read_line(self._settings.sys / "class/dmi/id/product_name"))
        waiting_for = self._run_checks(policy, now, everything=not self._rounds)
        if self._take_marks():
            waiting_for = self._run_checks(policy, now, everything=True)
        self._rounds += 1
        found = [item for items in self._found.values() for item in items]
        problems = {p for p in found if isinstance(p, Problem) and not policy.ignores(p)}
        problems = {p for p in problems if p.reason != "missing" or same_slot(p.device) not in self._gpus.listed - {""}}
        if now - self._booted_s < _BOOTING_S and (late := {p for p in problems if p.reason in _LATE_AT_BOOT}):
            problems, waiting_for = problems - late, [*waiting_for, "the boot"]
        unchecked = [item for item in found if isinstance(item, Unchecked)]
        health = NodeHealth(sorted(problems, key=worst_first), unchecked, waiting_for)
        failures += [self._ports.failure, None if self._ports.is_busy else self._baseline.save()]
        return Result(as_samples(health), list(filter(None, failures)), health)

    def close(self) -> None:
        self._messages.close()
        self._ports.close()

    def _run_checks(self, policy: Policy, now: float, everything: bool) -> list[str]:
        """Return the checks that have no answer."""
        settings, found, is_odd = self._settings, self._found, self._rounds % 2
        gpus = self._sources.gpus()
        if everything or is_odd:
            found["pcie"] = list(self._pcie(policy.expected, now))
            found["memory"] = list(check_memory(settings.sys, self._baseline, now))
            found["bus"] = [] if self._bus.is_visible else [Unchecked("PCIe", Failure(Cause.NO_PCI, self._bus.folder))]
        if everything or not is_odd:
            found["storage"] = list(self._storage())
            self._ports.run(lambda: self._network(policy.expected, now, now - self._booted_s < _BOOTING_S))
            found["links"] = list(self._gpus.worse_than_before(gpus, policy))
        found["ports"] = [*(self._ports.problems or ()), *[_PORTS_ARE_LATE] * self._ports.is_busy]
        logged = self._messages(now, now - self._booted_s if self._booted_s > -math.inf else None)
        found["log"] = [p for p in logged if not (isinstance(p, Problem) and self._storage.is_foreign(p.device))]
        found["gpus"] = self._gpus(gpus, policy, now)
        bmc = self._sources.bmc()
        why = bmc.failure if bmc else Failure(Cause.TURNED_OFF, "ipmi")
        found["ipmi"] = [Unchecked("fans and power supplies", why)] if why else []
        found["sensors"] = list(check_sensors(bmc.sensors, self._baseline)) if bmc and bmc.sensors else []
        waiting = {"GPUs": self._gpus.cannot_tell, "kernel log": self._messages.is_behind}
        if bmc and bmc.sensors is None:  # its silence cures nothing that an earlier daemon saw
            waiting["fans and power supplies"] = not bmc.failure or self._baseline.any_has("ipmi", "fault")
        waiting |= {"network ports": self._ports.problems is None or self._ports.failure is not None}
        return [name for name, waits in waiting.items() if waits]

    def _take_marks(self) -> bool:
        """Come after the checks, so that the counts and the log up to now are what is forgiven."""
        if not self._settings.state_dir or self._messages.is_behind:
            return False
        marks = read_marks(self._settings.state_dir)
        if not self._baseline.knows_marks:
            self._baseline.marks, self._baseline.knows_marks = marks, True
            self._baseline.changed |= bool(marks)
        names = [name for name, token in marks.items() if self._baseline.marks.get(name) != token]
        for name in names:
            self._baseline.forget(name)
            self._messages.forget(name)
            self._sources.mark_gpu(name)
            self._baseline.marks = marks
        return bool(names)


def worst_first(problem: Problem) -> tuple[int, Problem]:
    return -problem.severity, problem


def as_samples(health: NodeHealth) -> list[Sample]:
    verdict: Iterable[Sample] = [] if health.healthy is None else [(m.HEALTHY, (), health.healthy)]
    return [*verdict, *((m.PROBLEM, problem, 1) for problem in health.problems)]
