"""Gives each GPU its XIDs, from the driver's events and the kernel log, and each of them once."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rigvitals.collectors.gpu.history import GpuHistory
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.client import Round
from rigvitals.gpu.health_file import LogPosition
from rigvitals.gpu.nvidia.kernel_log import Cure, Pairing, parse_message
from rigvitals.gpu.reading import GpuReading, Xid
from rigvitals.metrics.catalog import gpu as m
from rigvitals.system.discovery import boot_time_s
from rigvitals.system.kernel_log import DEFAULT_PATH, KernelLog, Record
from rigvitals.system.pci import same_slot

_LEAST_IDLE_WATTS = 2
_DAY_S = 86_400


class XidSources:
    def __init__(self, history_of: Callable[[str], GpuHistory]) -> None:
        self._history_of = history_of
        self._pairing = Pairing()
        self._log: KernelLog | None = None
        self.position = LogPosition()
        self.reads_log = False

    @property
    def is_behind(self) -> bool:
        return bool(self._log and self._log.behind)

    def follow(self, path: Path | None) -> None:
        if path != (self._log and self._log.path):
            self.close()
            self._log, self.reads_log = KernelLog(path) if path else None, False

    def close(self) -> None:
        if self._log:
            self._log.close()

    def take(self, round: Round, now: float, proc: Path, gap_s: float) -> Iterator[Failure]:
        for xid in round.xids:  # the driver names the GPU even if that has given no reading yet
            self._count(xid.device, xid, now, from_log=False)
        # The log's past is read only once, so it waits until the GPUs have told their addresses.
        if self._log and (self.reads_log or (round.gpus and not round.is_starting)):
            try:
                records = [record for record in self._log.read() if record.text.startswith("NVRM: ")]
                self.reads_log = True
            except OSError as error:
                records, self.reads_log = [], False
                if self._log.path != DEFAULT_PATH:  # which many may not read; `health` and `doctor` say so
                    yield Failure(Cause.LEFT_OUT, f"no XIDs from {self._log.path}", str(error.strerror))
            uptime_s = time.monotonic() - boot_time_s(proc) if records else 0
            for record in records:
                is_aged = record.is_old and record.uptime_s is not None and record.uptime_s < uptime_s < float("inf")
                yield from self._take(record, uptime_s - (record.uptime_s or 0) if is_aged else 0, round.gpus, now)
        if not self.is_behind:
            self._pairing.forget_before(now - gap_s)

    def _take(self, record: Record, age_s: float, gpus: Sequence[GpuReading], now: float) -> Iterator[Failure]:
        if (news := parse_message(record.text, logged_at := time.time() - age_s)) is None:
            return
        if record.is_old and self.position.is_past(record.sequence or 0, logged_at):
            return
        self.position = LogPosition(max(self.position.sequence or 0, record.sequence or 0))
        concerned = _at_address(gpus, news.device) if news.device else gpus
        if isinstance(news, Cure):
            for gpu in concerned:
                self._history_of(gpu.identity).health.see_cure(now - age_s)
            return
        if not concerned and not record.is_old:
            yield Failure(Cause.XID_OF_UNKNOWN_GPU, str(news.code))
        for gpu in concerned:
            self._count(gpu.identity, news, now - age_s, from_log=True, is_cured=_is_cured(gpu, age_s))

    def _count(self, name: str, xid: Xid, seen_s: float, from_log: bool, is_cured: bool = False) -> None:
        history = self._history_of(name)
        if xid.repeats and self._log:
            xid = xid._replace(repeats=self._pairing.count_new(name, xid.code, xid.repeats, from_log, seen_s))
        history.count_xid(xid)
        if not is_cured:  # a twin that does not count may have the kernel's mark
            history.health.see_xid(xid.code, seen_s, xid.is_fatal)


def _is_cured(gpu: GpuReading, age_s: float) -> bool:
    """A reset leaves no line in the log, so a fault that we did not see needs other signs of one."""
    counter_is_younger = 0 < (gpu.get(m.ENERGY) or 0) < _LEAST_IDLE_WATTS * age_s
    is_well = gpu.get(m.RECOVERY_ACTION) == 0 and not gpu.get(m.ECC, "uncorrected")
    return counter_is_younger or (age_s > _DAY_S and is_well)


def _at_address(gpus: Sequence[GpuReading], address: str) -> Sequence[GpuReading]:
    """A GPU that was lost before we started cannot tell its address. If there is just one such, it is the one."""
    found = [gpu for gpu in gpus if gpu.info.pci_bus_id and same_slot(gpu.info.pci_bus_id) == same_slot(address)]
    nameless = [gpu for gpu in gpus if not gpu.info.pci_bus_id]
    return found or [gpu for gpu in nameless if len(nameless) == 1 and gpu.failed_by(Cause.GPU_LOST)]
