"""The GPU collector: one round of the client, as samples and as each GPU's status."""

import math
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rigvitals.collectors import Result
from rigvitals.collectors.gpu.dcgm import Compat, Counters, Pods
from rigvitals.collectors.gpu.history import GpuHistory
from rigvitals.collectors.gpu.sleep import Sleep
from rigvitals.collectors.gpu.xid_sources import XidSources
from rigvitals.collectors.health.policy import Policy, names_of
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.client import GpuClient, Round
from rigvitals.gpu.driver import Driver, Options
from rigvitals.gpu.health import GpuStatus, Health
from rigvitals.gpu.health_file import HealthFile
from rigvitals.gpu.reading import GpuReading
from rigvitals.gpu.uuid_file import UuidFile
from rigvitals.metrics.catalog import gpu as m
from rigvitals.metrics.model import Sample
from rigvitals.system.files import read_line
from rigvitals.system.pci import slot_lanes

_LONGEST_WAIT_S, _FIRST_WAIT_S = 2.0, 1.5


class Settings(NamedTuple):
    options: Options = Options()
    deadline_s: float = 3
    peak_window_s: float = 30
    kernel_log: Path | None = None
    state_dir: Path | None = None
    reads_state_only: bool = False
    proc: Path = Path("/proc")
    sys: Path | None = None  # None for simulated GPUs
    policy: Policy = Policy()
    dcgm: Counters | None = None
    host_name: str = ""
    dcgm_pods: Pods | None = None


class GpuCollector:
    """It outlasts a reload with its worker, so that no XID falls between two of them."""

    def __init__(self, make_driver: Callable[[], Driver], clock: Callable[[], float] = time.monotonic) -> None:
        self.settings = Settings()  # may be replaced at any time
        self.client = GpuClient(make_driver(), self.settings.options, clock)
        self._make_driver = make_driver
        self._clock = clock
        self._applied: Settings | None = None
        self.is_starting = True
        self._released = self._all_sleep = False
        self._histories: dict[str, GpuHistory] = defaultdict(GpuHistory)  # by UUID, or by index for the nameless
        self._xids = XidSources(self._histories.__getitem__)
        self._sleep: Sleep | None = None
        self._marks: deque[str] = deque()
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
        round = self._read(min(wait_s, settings.deadline_s * 0.7))
        unsaved = self._uuids.save(round.gpus) if self._uuids else None
        round = self._last = _with_uuids(round, self._uuids.recall(round.gpus)) if self._uuids else round
        self.is_starting = round.is_starting
        now, released = self._clock(), round.failed_by(Cause.RELEASED)
        failures = [round.failure, self._load()]
        for reading in round.new:
            self._see(reading)
        failures += self._xids.take(round, now, settings.proc, settings.options.gap_s)
        for reading in round.new:
            self._history(reading).expect_xids(reading, self._xids.reads_log)
        self._take_marks(round.gpus)
        for history in self._histories.values() if released else ():
            history.health.see_release()
        failures.append(self._save() or unsaved)
        # One that has not told who it is yet is shown only if something is wrong with it.
        gpus = [] if released else [gpu for gpu in round.gpus if gpu.uuid or gpu.failure]
        statuses = [self._status(gpu, now) for gpu in gpus]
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

    def _read(self, patience_s: float) -> Round:
        asleep, all_are = self._sleep.review(self._last.gpus, self._clock()) if self._sleep else ((), False)
        self.client.options = self.settings.options._replace(asleep=asleep)
        if all_are != self._all_sleep:
            self._all_sleep = all_are
            self.release(self._released)
        round = self.client.read(patience_s)
        if not (all_are and round.failed_by(Cause.RELEASED)) or self._released:
            return round
        gpus = round.gpus or [GpuReading(index) for index in asleep]
        return round._replace(
            gpus=[g._replace(failure=Failure(Cause.GPU_ASLEEP, gpu=g.index)) for g in gpus], failure=None
        )

    def mark_repaired(self, name: str) -> None:
        """In the next round, forget the problems of the GPU of this name, or of all. Any thread may call this."""
        self._marks.append(name)

    def release(self, released: bool) -> None:
        self._released = released
        self.client.driver.release(released or self._all_sleep)

    def close(self) -> None:
        """Let go of the driver and the log. What is known of the GPUs stays, should this be enabled again."""
        driver, self.client.driver = self.client.driver, self._make_driver()
        self.release(self._released)
        driver.close()
        with self._lock:
            last_xids = driver.poll(self.client.options, 0, None, {}).xids
            list(self._xids.take(self._last._replace(xids=last_xids), self._clock(), self.settings.proc, math.inf))
            self._save()
            self._xids.close()

    def _save(self) -> Failure | None:
        healths = {id: history.health for id, history in self._histories.items()}
        return self._file.save(healths, self._xids.position) if self._file else None

    def _load(self) -> Failure | None:
        if not self._file:
            return None
        failure = self._file.load(lambda id: self._histories[id].health)
        if self._xids.position.sequence is None:
            self._xids.position = self._file.position
        return failure

    def _apply(self, settings: Settings) -> None:
        self._xids.follow(settings.kernel_log)
        self._sleep = Sleep(settings.sys) if settings.sys else None
        if settings.state_dir != (self._file and self._file.path.parent):
            boot_id = read_line(settings.proc / "sys/kernel/random/boot_id")
            folder, read_only = settings.state_dir, settings.reads_state_only
            self._file = HealthFile(folder, boot_id, read_only) if folder else None
            self._uuids = UuidFile(folder, boot_id, read_only) if folder else None
        self._compat = Compat(settings.dcgm, settings.host_name, settings.dcgm_pods) if settings.dcgm else None
        self._applied = settings

    def _history(self, gpu: GpuReading) -> GpuHistory:
        return self._histories[gpu.identity]

    def _status(self, gpu: GpuReading, now: float) -> GpuStatus:
        history = self._history(gpu)
        status = history.health.status(gpu, now)
        status = status._replace(xids=history.seen_xids) if history.seen_xids else status
        heeded = {r: a for r, a in status.problems.items() if not self.settings.policy.ignores_gpu(gpu, r, a)}
        return status._replace(problems=heeded) if status.problems else status

    def _see(self, reading: GpuReading) -> None:
        history = self._history(reading)
        if self.settings.sys and reading.info.pci_bus_id and reading.up and not history.knows_slot:
            history.knows_slot = True
            history.health.links.slot_lanes = slot_lanes(self.settings.sys, reading.info.pci_bus_id)
        history.see_reading(reading)

    def _take_marks(self, gpus: Sequence[GpuReading]) -> None:
        while self._marks and gpus and not (self.is_starting or self._xids.is_behind):
            name = self._marks.popleft()
            for gpu in (gpu for gpu in gpus if name in ("", *names_of(gpu))):
                self._history(gpu).health, self._history(gpu).knows_slot = Health(), False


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
