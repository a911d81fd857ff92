"""The faults that only the kernel's log tells of, but for the GPUs' XIDs."""

import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors.health.baseline import RECENT_S, Baseline, is_named
from rigvitals.collectors.health.storage import NOT_THE_NODES
from rigvitals.failures import Cause, Failure
from rigvitals.system.kernel_log import KernelLog, Record
from rigvitals.system.problems import Problem, Unchecked, problem

_PCI = r"([0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
_SXID = rf"nvidia-nvswitch\d*: SXid \(PCI:{_PCI}\): \d+, "
_MCE = r"mce: \[Hardware Error\]: (CPU \d+): Machine Check(?: Exception)?: \w+ Bank \d+: "
_MLX5 = rf"mlx5_core {_PCI}[: ].*"
_NVME, _EXT4, _XFS = r"nvme (nvme\d+): ", r"EXT4-fs \(([\w.-]+)\): ", r"XFS \(([\w.-]+)\): "
# The first that matches stands. A pattern's one group is the device.
# fmt: off
_FAULTS = (
    (_SXID + "Fatal", "nvswitch", "sxid_fatal"),
    (_SXID + "Non-fatal", "nvswitch", "sxid_nonfatal"),
    (rf"NVRM: The NVIDIA GPU {_PCI}.*fallen off the bus", "gpu", "missing"),
    (_MCE + "[bf][0-9a-f]{15}", "cpu", "machine_check"),  # valid, not corrected, and enabled: no leftover of the boot
    (_MCE, "cpu", "machine_check_corrected"),
    (r"mce: \[Hardware Error\]: Machine check events logged()", "cpu", "machine_check_corrected"),
    (r"mce: Uncorrected hardware memory error()", "memory", "memory_uncorrected"),
    (r"\{\d+\}\[Hardware Error\]: event severity: fatal()", "cpu", "hardware_error"),
    (_NVME + "(?:Disabling device after reset failure|Removing after probe failure)", "storage", "nvme_dead"),
    (_NVME + "(?:.*timeout, reset controller|controller is down; will reset)", "storage", "nvme_reset"),
    (_EXT4 + "Remounting filesystem read-only", "storage", "filesystem_stopped"),
    (_XFS + "(?!User init).*(?:Shutting down filesystem|has been shut down due to log error)", "storage",
     "filesystem_stopped"),
    (_MLX5 + r"(?:health compromised|Fatal error \d+ detected|timeout\. Will cause a leak of a command)", "network",
     "firmware_fault"),
    (_MLX5 + "Cable error, High Temperature", "network", "module_hot"),
    (_MLX5 + "Detected insufficient power on the PCIe slot", "network", "slot_power_low"),
)
_CURES = (
    (rf"nvidia-nvswitch: Probing device {_PCI}", "sxid_fatal"),
    (_NVME + r"\d+/\d+/\d+ default/read/poll queues", "nvme_dead"),
    (_EXT4 + "(?:unmounting|mounted) filesystem", "filesystem_stopped"),
    (_XFS + r"(?:Unmounting|Mounting V\d) Filesystem", "filesystem_stopped"),
    (_MLX5 + "(?:health recovery succeeded|firmware version:)", "firmware_fault"),
)
# fmt: on
_MOUNTING = re.compile(
    r"(?:EXT4-fs|XFS) \(([\w.-]+)\): (?:([Uu]nmounting) [Ff]ilesystem|mounted filesystem|Mounting V)"
)
_SOURCES = re.compile(r"nvidia-nvswitch|NVRM: The|mce: |\{\d+\}\[Hardware|nvme nvme|EXT4-fs \(|XFS \(|mlx5_core ")
_MAX_PROBLEMS = 256


class KernelMessages:
    def __init__(self, path: Path | None, baseline: Baseline) -> None:
        self._log = KernelLog(path) if path else None
        self._baseline = baseline
        self._unmounted: set[str] = set()  # a forced detach logs its errors after that
        self._passing: dict[Problem, float] = {}  # those to watch, until this time

    @property
    def is_behind(self) -> bool:
        return bool(self._log and self._log.behind)

    def __call__(self, now: float, uptime_s: float | None) -> Iterator[Problem | Unchecked]:
        try:
            for record in self._log.read() if self._log else ():
                age_s = uptime_s - record.uptime_s if record.is_old and uptime_s and record.uptime_s else 0
                self._take(record, now - max(0, age_s))
            if not self._log:
                yield Unchecked("kernel log", Failure(Cause.NO_KERNEL_LOG, "", "it is turned off"))
        except OSError as error:
            yield Unchecked("kernel log", Failure(Cause.NO_KERNEL_LOG, str(error.filename or ""), str(error.strerror)))
        self._passing = {found: until for found, until in self._passing.items() if until > now}
        yield from (*self._baseline.held, *self._passing)

    def forget(self, name: str) -> None:
        self._passing = {found: until for found, until in self._passing.items() if not is_named(found.device, name)}

    def close(self) -> None:
        if self._log:
            self._log.close()

    def _concerns_the_node(self, device: str) -> bool:
        return not (NOT_THE_NODES.match(device) or device in self._unmounted)

    def _take(self, record: Record, logged_s: float) -> None:
        if not _SOURCES.match(text := record.text):
            return
        if mounting := _MOUNTING.match(text):
            (self._unmounted.add if mounting[2] else self._unmounted.discard)(mounting[1])
        baseline = self._baseline
        is_new = not record.is_old or record.sequence is None or record.sequence > baseline.log_sequence
        faults = (
            problem(of, found[1], reason) for pattern, of, reason in _FAULTS if (found := re.match(pattern, text))
        )
        held = set(baseline.held)
        if not (fault := next(faults, None)):
            cures = {(found[1], reason) for pattern, reason in _CURES if (found := re.match(pattern, text))}
            held = {fault for fault in held if (fault.device, fault.reason) not in cures}
        elif not self._concerns_the_node(fault.device) or len(held) + len(self._passing) >= _MAX_PROBLEMS:
            return
        elif fault.needs_operator:
            held.add(fault)
        else:
            self._passing[fault] = logged_s + RECENT_S
        if is_new and (held != baseline.held or fault in held):
            baseline.held, baseline.changed = held, True
            baseline.log_sequence = max(baseline.log_sequence, record.sequence or 0)
