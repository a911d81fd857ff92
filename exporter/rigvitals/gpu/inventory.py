"""Which GPUs this machine has, and under which index. It outlives every worker, so that totals never go back."""

import math
from functools import lru_cache

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.driver import Options, Poll
from rigvitals.gpu.energy import EnergyMeter
from rigvitals.gpu.reading import GpuReading, Key, Totals, Values, key, series_of
from rigvitals.metrics.catalog import gpu as m

_ENERGY = key(m.ENERGY)
_USUAL_AGE = 1.5  # in intervals: a reading that just missed the last round still counts in this one


@lru_cache(32)
def _counters(keys: tuple[Key, ...]) -> list[Key]:
    return [k for k in keys if series_of(k)[0].kind == "counter" and k != _ENERGY]


class _Gpu:
    def __init__(self, uuid: str, slot: int) -> None:
        self.index = slot  # the `gpu` label
        self.slot = slot  # where the driver has it now
        self.last = GpuReading(slot, uuid)
        self.failure: Failure | None = None
        self.down_s = -math.inf  # when it was last found down
        self.outdated = False  # it has been down since its last reading came, which is then never served again
        self.unlisted_s: float | None = None  # since when no slot has it
        self._meter = EnergyMeter()
        self._busy_s = 0.0
        self._gaps = 0
        self._read_s = -math.inf  # when it last gave values
        self._counts: Values = {}
        self._fallen: set[Key] = set()
        self._listed: dict[int, float] = {}

    def take(self, reading: GpuReading, gap_s: float) -> None:
        """Drop what glitched, and add the totals."""
        self.slot, self.outdated, known = reading.index, False, self.last
        if (info := known.info) != reading.info:
            info = m.GpuInfo(*(new or old for new, old in zip(reading.info, info, strict=True)))
        if not reading.up:
            self.last = reading._replace(uuid=known.uuid, info=info)
            return
        gap = self.down_s > self._read_s or reading.taken_s - self._read_s > gap_s or not reading.span.whole
        self._read_s, self._gaps = reading.taken_s, self._gaps + gap
        self._busy_s += reading.span.busy_s or 0
        # No counter is read at just 0, and a first reading has no other to give it the lie.
        counter = reading.get(m.ENERGY) or None
        self._meter.limit_watts = reading.get(m.POWER_LIMIT)
        counted = self._meter.add(reading.taken_s, counter, reading.get(m.POWER), gap)
        dropped = self._find_fallen(reading)
        dropped += [_ENERGY] if _ENERGY in reading.values and not (counter and counted) else []
        errors = [Failure(Cause.READ_IMPOSSIBLE, series_of(k)[0].name) for k in dropped] if dropped else []
        if reading.processes is not None:
            self._listed = {p.pid: self._listed.get(p.pid, p.listed_s) for p in reading.processes}
        self.last = reading._replace(
            uuid=known.uuid,
            info=info,
            values={k: v for k, v in reading.values.items() if k not in dropped} if dropped else reading.values,
            errors=(*reading.errors, *errors),
            processes=reading.processes and tuple(p._replace(listed_s=self._listed[p.pid]) for p in reading.processes),
            totals=Totals(
                None if reading.span.busy_s is None else self._busy_s,
                self._meter.joules if counted else None,
                self._gaps + self._meter.breaks,
                self._meter.reset_s,
            ),
        )

    def _find_fallen(self, reading: GpuReading) -> list[Key]:
        """A counter that falls is believed the second time. Served at once, one glitch would read as a reset."""
        counts = {k: reading.values[k] for k in _counters(tuple(reading.values))}
        if not self._fallen and counts == self._counts:
            return []
        self._fallen = {k for k, count in counts.items() if count < self._counts.get(k, 0)} - self._fallen
        self._counts |= {k: count for k, count in counts.items() if k not in self._fallen}
        return list(self._fallen)


class Inventory:
    """When a GPU drops out, the driver may renumber the rest. Indices follow only once all are there."""

    def __init__(self) -> None:
        self._gpus: list[_Gpu] = []
        self._most = 0
        self._holders: dict[int, _Gpu] = {}  # who gave each slot's latest reading

    def slot_of(self, uuid: str) -> int | None:
        return next((slot for slot, gpu in self._holders.items() if gpu.last.uuid == uuid), None)

    def update(
        self, poll: Poll, asked_s: float, now: float, options: Options
    ) -> tuple[list[GpuReading], list[GpuReading]]:
        """Return every GPU as it is now, and the readings that are new."""
        taken = []
        # Nameless readings last: they belong to whichever known GPU has not turned up elsewhere.
        for reading in sorted(poll.readings, key=lambda reading: not reading.uuid):
            gpu = self._identify(reading)
            if reading.taken_s >= gpu.last.taken_s:
                gpu.take(reading, options.gap_s)
                self._holders[reading.index] = gpu
                taken.append((gpu, gpu.last))
        self._holders = {slot: gpu for slot, gpu in self._holders.items() if slot < poll.count and gpu.slot == slot}
        self._most = max(self._most, poll.count)
        self._gpus = [gpu for gpu in self._gpus if gpu.last.uuid or self._holders.get(gpu.slot) is gpu]
        if len(self._gpus) < poll.count:  # some have not told yet who they are
            for slot in set(range(poll.count)) - self._holders.keys():
                self._holders[slot] = self._identify(GpuReading(slot))
        oldest_s = now - options.gap_s if poll.slow else asked_s - _USUAL_AGE * options.interval_s
        for gpu in self._gpus:
            gpu.failure = self._failure_of(gpu, poll, asked_s)
            faulty = gpu.failure and gpu.failure.cause is not Cause.GPU_RESET_REQUIRED  # which comes with values
            if poll.failure or faulty or gpu.outdated or not gpu.last.up or gpu.last.taken_s < oldest_s:
                gpu.down_s, gpu.outdated = now, True
        present = [gpu for gpu in self._holders.values() if gpu.down_s < now]
        if len(present) == self._most > 0:
            for gpu in present:
                gpu.index = gpu.slot
            self._gpus = present
        self._gpus.sort(key=lambda gpu: gpu.index)
        gpus = [self._view(gpu, now) for gpu in self._gpus]
        return gpus, [r if r.index == gpu.index else r._replace(index=gpu.index) for gpu, r in taken]

    def _identify(self, reading: GpuReading) -> _Gpu:
        if reading.uuid:
            known = self._holders.get(reading.index)
            if not known or known.last.uuid != reading.uuid:
                known = next((gpu for gpu in self._gpus if gpu.last.uuid == reading.uuid), None)
        else:
            known = gpu if (gpu := self._holders.get(reading.index)) and gpu.slot == reading.index else None
        if known is None:
            self._gpus.append(known := _Gpu(reading.uuid, reading.index))
        return known

    def _failure_of(self, gpu: _Gpu, poll: Poll, asked_s: float) -> Failure | None:
        if self._holders.get(gpu.slot) is not gpu:
            # It is lost only once every slot has been read since: it may merely have moved.
            since_s = gpu.unlisted_s = asked_s if gpu.unlisted_s is None else gpu.unlisted_s
            read = sum(holder.last.taken_s >= since_s for holder in self._holders.values())
            return Failure(Cause.GPU_LOST) if read == poll.count and not poll.failure else gpu.failure
        gpu.unlisted_s = None
        own = gpu.last.failure
        was_hung = gpu.failure and gpu.failure.cause is Cause.GPU_UNRESPONSIVE and gpu.last.taken_s < gpu.down_s
        if gpu.slot in poll.hung or (was_hung and poll.failure):
            return own if own and own.cause is Cause.GPU_LOST else Failure(Cause.GPU_UNRESPONSIVE)
        # While every call of every GPU fails, that says nothing of this one.
        return None if own and own.cause is Cause.GPU_FAILING and poll.failure else own

    @staticmethod
    def _view(gpu: _Gpu, now: float) -> GpuReading:
        last, failure = gpu.last, gpu.failure and gpu.failure._replace(gpu=gpu.index)
        if gpu.down_s < now:
            is_same = last.index == gpu.index and last.failure == failure
            return last if is_same else last._replace(index=gpu.index, failure=failure)
        errors = () if last.up else last.errors
        return GpuReading(gpu.index, last.uuid, last.taken_s, info=last.info, failure=failure, errors=errors)
