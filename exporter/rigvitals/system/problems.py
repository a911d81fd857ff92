"""What can be wrong with a node, and the verdict on it. docs/node-health.md has a runbook for each reason."""

from collections.abc import Sequence
from typing import NamedTuple

from rigvitals.actions import ACTIONS, NEEDS_OPERATOR, REBOOT, REPAIR, WATCH
from rigvitals.failures import Failure

REASONS = {  # the usual action for each, beside the GPUs' own
    "missing": REBOOT,
    "driver_not_loaded": REPAIR,
    "driver_mismatch": REBOOT,
    "driver_stuck": REBOOT,
    "link_down": REPAIR,
    "link_speed_degraded": REPAIR,
    "link_flapping": REPAIR,
    "ports_missing": REPAIR,
    "roce_address_lost": REPAIR,
    "firmware_fault": REBOOT,
    "module_hot": WATCH,
    "slot_power_low": WATCH,
    "device_missing": REPAIR,
    "sxid_fatal": REBOOT,
    "sxid_nonfatal": WATCH,
    "pcie_width_degraded": REPAIR,
    "pcie_fatal_error": REPAIR,
    "pcie_nonfatal_error": WATCH,
    "memory_uncorrected": REPAIR,
    "memory_corrected_rising": WATCH,
    "machine_check": REPAIR,
    "machine_check_corrected": WATCH,
    "hardware_error": REPAIR,
    "nvme_dead": REPAIR,
    "nvme_reset": WATCH,
    "array_degraded": REPAIR,
    "array_broken": REPAIR,
    "filesystem_stopped": REPAIR,
    "filesystem_errors": REPAIR,
    "fan_failed": REPAIR,
    "fan_speed_abnormal": WATCH,
    "fan_missing": REPAIR,
    "power_supply_failed": REPAIR,
    "power_supply_input_lost": REPAIR,
    "power_supply_missing": REPAIR,
    "power_supply_warning": WATCH,
    "redundancy_lost": REPAIR,
    "redundancy_degraded": WATCH,
}


class Problem(NamedTuple):
    """The labels of `rigvitals_node_problem`."""

    component: str
    device: str
    reason: str
    action: str

    @property
    def severity(self) -> int:
        return ACTIONS.index(self.action)

    @property
    def needs_operator(self) -> bool:
        return self.action in NEEDS_OPERATOR


def problem(component: str, device: str, reason: str, action: str = "") -> Problem:
    return Problem(component, device, reason, action or REASONS[reason])


class Unchecked(NamedTuple):
    """A check that cannot run here, which does not make the node unhealthy."""

    check: str
    why: Failure


class NodeHealth(NamedTuple):
    problems: Sequence[Problem] = ()  # the worst first
    unchecked: Sequence[Unchecked] = ()
    waiting_for: Sequence[str] = ()  # checks that can run here, and have no answer now

    @property
    def healthy(self) -> bool | None:
        if any(problem.needs_operator for problem in self.problems):
            return False
        return None if self.waiting_for else True
