"""A run's steps, their time and their energy, from its first step to its end."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rigvitals.metrics.catalog import training as m
from rigvitals.metrics.model import Sample
from rigvitals.training import cuda
from rigvitals.training.feed import feed
from rigvitals.training.notices import guarded
from rigvitals.training.publisher import Destination, Publisher
from rigvitals.training.readings import AllocatorReading

_EVERY_S = 1.0
_WITHDRAW_WITHIN_S = 1.0


class Totals(NamedTuple):
    steps: int = 0
    seconds: float = 0.0  # in those steps
    open_since: float | None = None

    def busy_s(self, now: float) -> float:
        return self.seconds + (0 if self.open_since is None else now - self.open_since)


class _Mark(NamedTuple):
    at: float
    busy_s: float
    joules: float  # of all its GPUs together


class Progress:
    """The training thread only counts. The GPUs and the disk, which can be slow, have a thread of their own."""

    def __init__(
        self, devices: Sequence[int], destination: Destination | None, why_unused: Callable[[], str] | None = None
    ) -> None:
        """No energy is counted while `why_unused` gives a reason that the devices are not the run's."""
        # Replaced whole, so that other threads see it consistent. A named tuple would double the cost of a step.
        self._totals: tuple[int, float, float | None] = Totals()
        self.joules: float | None = None  # None while it cannot be measured
        self._devices = devices
        self._why_unused = why_unused
        self._pid = os.getpid()
        self._closed = threading.Event()
        self._counting, self._writing = threading.Lock(), threading.Lock()
        self._publisher = Publisher(destination) if destination else None
        self._publishing = f"publishing to {destination.folder}" if destination else ""
        self._allocators: dict[int, tuple[AllocatorReading, ...]] = {}
        self._allocators_due = 0.0 if destination else float("inf")
        self._mark: _Mark | None = None
        self._joules = 0.0
        with guarded("following the run"):
            self.count_energy()
            threading.Thread(target=self._follow, name="rigvitals-progress", daemon=True).start()

    @property
    def totals(self) -> Totals:
        return Totals(*self._totals)

    @property
    def ended(self) -> bool:
        """In a forked child too, which has none of our threads."""
        return self._pid != os.getpid() or self._closed.is_set()

    def start_step(self) -> None:
        steps, seconds, _ = self._totals
        self._totals = (steps, seconds, time.monotonic())

    def finish_step(self) -> None:
        now, (steps, seconds, open_since) = time.monotonic(), self._totals
        self._totals = (steps + 1, seconds + now - (open_since or now), None)
        if now >= self._allocators_due:
            self._allocators_due = now + _EVERY_S
            self._allocators = {device: cuda.read_allocators(device) for device in self._devices}

    def count_energy(self) -> None:
        """Adds what the GPUs have used since the last call, times the share of that time that was in steps."""
        if not self._devices:
            return
        with self._counting:
            answers = feed().read(self._devices).values()
            used = {answer.uuid: answer.reading.totals.joules if answer.reading else None for answer in answers}
            if None in used.values():
                self.joules = None  # the counters will bridge the gap
                return
            now = time.monotonic()
            before, self._mark = (
                self._mark,
                _Mark(now, max(0, self.totals.busy_s(now)), sum(filter(None, used.values()))),
            )
            if before:
                share = min(1, max(0, self._mark.busy_s - before.busy_s) / (now - before.at))
                is_billed = not (self._why_unused and self._why_unused())
                self._joules += is_billed * share * (self._mark.joules - before.joules)
                self.joules = (self._joules or None) if is_billed else None

    def close(self) -> None:
        if self.ended:
            return
        self._closed.set()
        if self._publisher and self._writing.acquire(timeout=_WITHDRAW_WITHIN_S):  # else its thread will
            try:
                self._publisher.withdraw()
            finally:
                self._writing.release()

    def _follow(self) -> None:
        self._publish()
        while not self._closed.wait(_EVERY_S):
            with guarded("counting the run's energy"):
                self.count_energy()
            self._publish()

    def _publish(self) -> None:
        if self._publisher:
            with self._writing, guarded(self._publishing):
                if not self.ended:
                    self._publisher.write(self._samples)
                if self.ended:
                    self._publisher.withdraw()

    def _samples(self, labels: tuple[str, ...]) -> list[Sample]:
        steps, seconds, _ = self.totals
        samples: list[Sample] = [(m.STEPS, labels, steps), (m.STEP_SECONDS, labels, seconds)]
        if (joules := self.joules) is not None:
            samples.append((m.ENERGY, labels, joules))
        for device, allocators in self._allocators.items():
            for allocator in allocators:
                amounts = ((metric, getattr(allocator, field)) for field, metric in m.ALLOCATOR.items())
                where = (*labels, str(device), allocator.name)
                samples += [(metric, where, amount) for metric, amount in amounts if amount is not None]
        return samples
