"""The GPU collector: one round of the client, as samples and as each GPU's status."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.gpu.dcgm import Compat, Counters
from rigvitals.collectors.gpu.history import GpuHistory
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.client import GpuClient, Round
from rigvitals.gpu.driver import Driver, Options
from rigvitals.gpu.health_file import HealthFile
from rigvitals.gpu.nvidia.kernel_log import KernelLog, Pairing, pci_address
from rigvitals.gpu.reading import GpuReading
from rigvitals.gpu.uuid_file import UuidFile
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Sample
from rigvitals.system.files import read_line

_LONGEST_WAIT_S, _FIRST_WAIT_S = 2.0, 1.5


class Settings(NamedTuple):
    options: Options = Options()
    deadline_s: float = 3
    peak_window_s: float = 30
    kernel_log: Path | None = None
    state_dir: Path | None = None
    reads_state_only: bool = False
    proc: Path = Path("/proc")
    dcgm: Counters | None = None
    host_name: str = ""


class GpuCollector:
    """It outlasts a reload with its worker, so that no XID falls between two of them."""

    def __init__(self, make_driver: Callable[[], Driver], clock: Callable[[], float] = time.monotonic) -> None:
        self.settings = Settings()  # may be replaced at any time
        self.client = GpuClient(make_driver(), self.settings.options, clock)
        self._make_driver = make_driver
        self._clock = clock
        self._applied: Settings | None = None
        self.is_starting = True
        self._released = False
        self._histories: dict[str, GpuHistory] = defaultdict(GpuHistory)  # by UUID, or by index for the nameless
        self._pairing = Pairing()
        self._log: KernelLog | None = None
        self._file: HealthFile | None = None
        self._uuids: UuidFile | None = None
        self._compat: Compat | None = None
        self._last = Round()
        self._lock = threading.Lock()  # `close` may come during a round

    def __call__(self) -> Result:
        with self._lock:
            return self._collect()

    def _collect(self) -> Result:
        settings, first = self.settings, self._applied is None
        if settings != self._applied:
            self._apply(settings)
        wait_s = _FIRST_WAIT_S if first else min(settings.options.interval_s / 2, _LONGEST_WAIT_S)
        round = self.client.read(min(wait_s, settings.deadline_s * 0.7))
        unsaved = self._uuids.save(round.gpus) if self._uuids else None
        round = self._last = _with_uuids(round, self._uuids.recall(round.gpus)) if self._uuids else round
        self.is_starting = round.is_starting
        now, released = self._clock(), round.failed_by(Cause.RELEASED)
        failures = [round.failure, self._file.load(lambda id: self._histories[id].health) if self._file else None]
        for reading in round.new:
            self._history(reading).see_reading(reading)
        failures += self._count_xids(round, now)
        for history in self._histories.values() if released else ():
            history.health.see_release()
        failures.append(self._save() or unsaved)
        # One that has not told who it is yet is shown only if something is wrong with it.
        gpus = [] if released else [gpu for gpu in round.gpus if gpu.uuid or gpu.failure]
        statuses = [self._history(gpu).health.status(gpu, now) for gpu in gpus]
        samples: list[Sample] = [(m.RELEASED, (), released), (m.RESTARTS, (), round.restarts)]
        samples += [] if round.failure else [(m.SLOW, (), round.slow)]
        for status in statuses:
            history = self._history(status.reading)
            samples += history.samples(status, settings.peak_window_s)
            samples += self._compat.samples(status.reading, history.last_xid) if self._compat else ()
        failures += [*_failures(round, gpus), *(settings.dcgm.left_out if settings.dcgm else ())]
        kinds = Counter((gpu.info.name or "GPU", gpu.info.driver) for gpu in gpus if gpu.uuid)
        whole = not (round.failure or round.is_starting)
        notes = [f"found {count} x {name}, driver {driver}" for (name, driver), count in kinds.items() if whole]
        return Result(samples, list(filter(None, failures)), statuses, notes)

    def release(self, released: bool) -> None:
        self._released = released
        self.client.driver.release(released)

    def close(self) -> None:
        """Let go of the driver and the log. What is known of the GPUs stays, should this be enabled again."""
        driver, self.client.driver = self.client.driver, self._make_driver()
        self.client.driver.release(self._released)
        driver.close()
        with self._lock:
            last_xids = driver.poll(self.client.options, 0, None, {}).xids
            list(self._count_xids(self._last._replace(xids=last_xids), self._clock()))
            self._save()
            if self._log:
                self._log.close()

    def _save(self) -> Failure | None:
        return self._file.save({id: h.health for id, h in self._histories.items()}) if self._file else None

    def _apply(self, settings: Settings) -> None:
        self.client.options = settings.options
        if settings.kernel_log != (self._log and self._log.path):
            if self._log:
                self._log.close()
            self._log = KernelLog(settings.kernel_log) if settings.kernel_log else None
        if settings.state_dir != (self._file and self._file.path.parent):
            boot_id = read_line(settings.proc / "sys/kernel/random/boot_id")
            folder, read_only = settings.state_dir, settings.reads_state_only
            self._file = HealthFile(folder, boot_id, read_only) if folder else None
            self._uuids = UuidFile(folder, boot_id, read_only) if folder else None
        self._compat = Compat(settings.dcgm, settings.host_name) if settings.dcgm else None
        self._applied = settings

    def _history(self, gpu: GpuReading) -> GpuHistory:
        return self._histories[gpu.uuid or str(gpu.index)]

    def _count_xids(self, round: Round, now: float) -> Iterator[Failure]:
        logged = []
        try:
            logged = self._log.read() if self._log else []
        except OSError as error:
            yield Failure(Cause.LEFT_OUT, f"no XIDs from {self.settings.kernel_log}", str(error.strerror))
        named = [gpu for gpu in round.gpus if gpu.uuid] if round.xids or logged else []
        gpus = {gpu.uuid: gpu for gpu in named} | {pci_address(gpu.info.pci_bus_id): gpu for gpu in named}
        for from_log, xids in ((False, round.xids), (True, logged)):
            for xid in xids:
                # The driver names the GPU even if that has given no reading yet.
                if not (uuid := gpus[xid.device].uuid if xid.device in gpus else "" if from_log else xid.device):
                    yield Failure(Cause.XID_OF_UNKNOWN_GPU, str(xid.code))
                elif not self._log or (new := self._pairing.count_new(uuid, xid.code, xid.repeats, from_log, now)):
                    self._histories[uuid].see_xid(xid._replace(repeats=new) if self._log else xid, now)
        if self._log and not self._log.behind:
            self._pairing.forget_before(now - self.settings.options.gap_s)


def _with_uuids(round: Round, uuids: dict[int, str]) -> Round:
    def named(gpus: Sequence[GpuReading]) -> list[GpuReading]:
        return [g._replace(uuid=uuids[g.index]) if g.index in uuids and g.failure and not g.uuid else g for g in gpus]

    return round._replace(gpus=named(round.gpus), new=named(round.new)) if uuids else round


def _failures(round: Round, gpus: Sequence[GpuReading]) -> Iterator[Failure]:
    yield from round.hidden
    if round.slow:
        yield Failure(Cause.DRIVER_SLOW)
    for gpu in gpus:
        yield from filter(None, [gpu.failure])
        yield from (error._replace(gpu=gpu.index) for error in gpu.errors)
    for name, unsupported in {gpu.info.name or "GPU": gpu.unsupported for gpu in gpus if gpu.unsupported}.items():
        yield Failure(Cause.UNSUPPORTED, name, ", ".join(unsupported))
