"""Follows the energy counter and the power of some GPUs over one window of steps."""

import csv
import os
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from rigvitals.gpu.reading import Point
from rigvitals.metrics.catalog import gpu as m
from rigvitals.training.energy import Estimate, NoEnergy, Trace, estimate
from rigvitals.training.feed import feed
from rigvitals.training.notices import guarded, warn_once

_COLLECT_EVERY_S, _AT_THE_END_EVERY_S = 0.5, 0.02
_LAST_POINTS_WITHIN_S = 3.0


class PowerLog:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self.rows: deque[tuple[object, ...]] = deque([("unix_time", "uuid", "power_watts", "energy_joules")])
        with guarded(f"writing {path}"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("")
        self.flush()

    def flush(self) -> None:
        with self._lock, guarded(f"writing {self._path}"):
            rows = [self.rows.popleft() for _ in range(len(self.rows))]
            with self._path.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)


class Tracer:
    """The worker takes the samples, so the training thread's hold on the GIL cannot disturb them."""

    def __init__(self, devices: Sequence[int], every_s: float, log: PowerLog | None) -> None:
        self._devices = devices
        self._log = log
        self._pid = os.getpid()
        self._end: float | None = None
        self._dropped = False
        self._wake = threading.Event()
        self._traces: dict[str, Trace] = {}  # by UUID, so that MIG devices of one card count it once
        self._cards: dict[str, tuple[int, float | None]] = {}  # the device number and the power limit
        self._why_not = ""
        for device, (uuid, reading, why_not) in feed().read(devices).items():
            self._why_not = self._why_not or why_not
            if uuid and reading:
                self._traces[uuid] = Trace()
                self._cards[uuid] = (device, reading.get(m.POWER_LIMIT))
                if reading.get(m.MIG_ENABLED):
                    warn_once(f"GPU {device} is a MIG device: its energy is that of the whole card, with all its users")
        self._thread = threading.Thread(target=self._follow, name="rigvitals-tracer", daemon=True)
        if not self._why_not:
            feed().trace(self._take, list(self._traces), every_s)
            self._thread.start()

    def finish(self, end: float) -> None:
        """The trace goes on in the background until the counter has moved once more."""
        self._end = end
        if self._pid == os.getpid() and not self._why_not:
            self._wake.set()
            if self._log:  # the program may be about to exit
                self._collect()

    def drop(self) -> None:
        self._dropped = True

    def estimates(self, spans: Sequence[tuple[float, float]]) -> list[Estimate]:
        """One for each card. Raises NoEnergy unless all have one."""
        if self._why_not or self._pid != os.getpid():
            raise NoEnergy(self._why_not or "the measured steps began in another process, before a fork")
        self._thread.join(2 * _LAST_POINTS_WITHIN_S)
        found = []
        for uuid, (device, limit_watts) in self._cards.items():
            try:
                found.append(estimate(self._traces[uuid], spans, limit_watts))
            except NoEnergy as error:
                raise NoEnergy(f"GPU {device}: {error}") from None
        return found

    def _follow(self) -> None:
        with guarded("following the GPU's energy"):
            while not self._dropped and not self._is_complete():
                self._wake.wait(_COLLECT_EVERY_S if self._end is None else _AT_THE_END_EVERY_S)
                self._wake.clear()
                self._collect()
            feed().trace(self._take, (), 0)

    def _is_complete(self) -> bool:
        if (end := self._end) is None:
            return False
        late = time.monotonic() > end + _LAST_POINTS_WITHIN_S
        return late or all(trace.covers(end) for trace in self._traces.values())

    def _collect(self) -> None:
        feed().read(self._devices)
        if self._log:
            self._log.flush()

    def _take(self, uuid: str, points: Sequence[Point]) -> None:
        self._traces[uuid].extend(points)
        if self._log:
            shift = time.time() - time.monotonic()
            self._log.rows.extend((f"{at + shift:.4f}", uuid, watts, joules) for at, joules, watts in points)
