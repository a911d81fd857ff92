"""The one way to the GPUs, for the daemon, recordings and training loops alike."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.driver import Driver, DriverCall, Options
from rigvitals.gpu.inventory import Inventory
from rigvitals.gpu.reading import GpuReading, Xid


class Round(NamedTuple):
    gpus: Sequence[GpuReading] = ()  # every one that we may open, up or not
    new: Sequence[GpuReading] = ()  # the readings that have come since the last round
    xids: Sequence[Xid] = ()
    failure: Failure | None = None  # why the driver as a whole is of no use
    hidden: Sequence[Failure] = ()  # of the GPUs that a device cgroup hides, which says nothing of their health
    slow: bool = False
    restarts: int = 0
    calls: Sequence[DriverCall] = ()

    @property
    def is_starting(self) -> bool:
        return self.failed_by(Cause.DRIVER_STARTING) or (self.slow and not all(g.up or g.failure for g in self.gpus))

    def failed_by(self, cause: Cause) -> bool:
        return self.failure is not None and self.failure.cause is cause


class GpuClient:
    """For one thread at a time. Its `driver` may be released and closed from any."""

    def __init__(self, driver: Driver, options: Options, clock: Callable[[], float] = time.monotonic) -> None:
        self.driver = driver
        self.options = options
        self._clock = clock
        self._inventory = Inventory()

    def read(
        self, patience_s: float, only: Collection[str] | None = None, traced: Mapping[str, float] | None = None
    ) -> Round:
        """Ask all GPUs, or those with the UUIDs in `only`. `traced` has the seconds between trace points, by UUID."""
        slot_of, asked_s = self._inventory.slot_of, self._clock()
        slots = [slot for uuid in only or () if (slot := slot_of(uuid)) is not None]
        traces = {slot: every_s for uuid, every_s in (traced or {}).items() if (slot := slot_of(uuid)) is not None}
        poll = self.driver.poll(self.options, patience_s, slots if only and len(slots) == len(only) else None, traces)
        gpus, new = self._inventory.update(poll, asked_s, self._clock(), self.options)
        hidden = {g.index: g.failure for g in gpus if g.failure and g.failure.cause is Cause.GPU_FORBIDDEN}
        gpus = [gpu for gpu in gpus if gpu.uuid or gpu.index not in hidden]
        return Round(gpus, new, poll.xids, poll.failure, list(hidden.values()), poll.slow, poll.restarts, poll.calls)

    def start(self, within_s: float) -> Round:
        """Wait until every GPU has given its first reading, or until it is clear why not."""
        deadline, new, calls = self._clock() + within_s, list[GpuReading](), list[DriverCall]()
        while True:
            round = self.read(min(0.5, within_s))
            new += round.new
            calls += round.calls
            if not round.is_starting or self._clock() >= deadline:
                return round._replace(new=new, calls=calls)
            time.sleep(0.02)
