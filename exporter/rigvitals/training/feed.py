"""The one GPU worker of a training process, shared by all that measure in it.

NVML stays out of the user's process for the same reason as it stays out of the daemon: it can hang or crash.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.client import GpuClient, Round
from rigvitals.gpu.driver import Options
from rigvitals.gpu.nvidia.cuda_order import cuda_order, visible_gpus
from rigvitals.gpu.nvidia.supervisor import Supervisor
from rigvitals.gpu.reading import GpuReading, Point
from rigvitals.training.notices import warn_once
from rigvitals.ui.failures import describe

_START_WITHIN_S = 4.0
_PATIENCE_S = 2.0  # spent once on a GPU that hangs: it is not waited for again until it has answered
_FRESH_FOR_S = 1.0

Sink = Callable[[str, Sequence[Point]], None]  # takes a GPU's UUID and its new trace points


class Answer(NamedTuple):
    """What one CUDA device has to say now."""

    uuid: str | None
    reading: GpuReading | None  # None unless it is fresh
    why_not: str = ""


class Feed:
    def __init__(self) -> None:
        self.supervisor = Supervisor()
        self._client = GpuClient(self.supervisor, Options(pcie_sample=False, brief=True))
        self._lock = threading.RLock()
        self._round: Round | None = None
        self._known: dict[int, GpuReading] = {}  # by index; a GPU that is down no longer shows its MIG devices
        self._sinks: dict[Sink, tuple[Sequence[str], float]] = {}

    @property
    def failure(self) -> Failure | None:
        """Why the driver as a whole is of no use, if it is."""
        return self._round.failure if self._round else None

    def read(self, devices: Sequence[int] | None = None) -> dict[int, Answer]:
        """Read the given CUDA devices, or all that CUDA shows this process."""
        with self._lock:
            since_s = time.monotonic() - _FRESH_FOR_S
            round = self._poll([gpu.uuid for d, gpu in enumerate(self._order()) if d in (devices or ())])
            order, fresh = self._order(), {gpu.index: gpu for gpu in round.new if gpu.up and gpu.taken_s >= since_s}
            return {d: self._answer(d, order, fresh) for d in (range(len(order)) if devices is None else devices)}

    def trace(self, sink: Sink, uuids: Sequence[str], every_s: float) -> None:
        """From now on `sink` gets the points of these GPUs, whenever anyone reads them. No GPUs ends that."""
        with self._lock:
            before, _ = self._sinks.pop(sink, ((), 0))
            if uuids:
                self._sinks[sink] = (uuids, every_s)
            self._poll(uuids or before)

    def _poll(self, uuids: Sequence[str]) -> Round:
        if self._round and self._round.failed_by(Cause.NO_DRIVER):  # no fault, and it will not change in this process
            return self._round
        longest_first = sorted(self._sinks.values(), key=lambda sink: -sink[1])  # so that the shortest interval wins
        traced = {uuid: every_s for wanted, every_s in longest_first for uuid in wanted}
        round = self._client.read(_PATIENCE_S, uuids, traced) if self._round else self._client.start(_START_WITHIN_S)
        self._round = round
        if round.failure and round.failure.cause is not Cause.NO_DRIVER:
            warn_once(f"no GPU readings: {describe(round.failure, with_traceback=True)}", about="the driver")
        self._known = {gpu.index: gpu if gpu.up else self._known.get(gpu.index, gpu) for gpu in round.gpus}
        for gpu in round.new:
            for sink, (wanted, _) in self._sinks.items():
                if gpu.uuid in wanted:
                    sink(gpu.uuid, gpu.span.trace)
        return round

    def _order(self) -> list[GpuReading]:
        visible = visible_gpus(os.environ, self._known.values())
        return cuda_order(os.environ, self._known.values()) if visible is None else visible

    def _answer(self, device: int, order: list[GpuReading], fresh: dict[int, GpuReading]) -> Answer:
        gpu = order[device] if device < len(order) else None
        if self.failure:
            return Answer((gpu and gpu.uuid) or None, None, describe(self.failure))
        if gpu is None:
            setting = os.environ.get("CUDA_VISIBLE_DEVICES")
            because = "" if setting is None else f", as CUDA_VISIBLE_DEVICES is {setting!r}"
            return Answer(None, None, f"there is no CUDA device {device}: this process sees {len(order)}{because}")
        if (reading := fresh.get(gpu.index)) is None:
            # An only GPU cannot be told from its driver.
            warn_once(why_not := f"GPU {device} does not answer", about="the driver" if len(self._known) == 1 else None)
            return Answer(gpu.uuid or None, None, why_not)
        for error in reading.errors:
            warn_once(f"GPU {device}: {describe(error)}, and is left out", about=(gpu.uuid, error.subject))
        return Answer(gpu.uuid, reading)


_feed = Feed()


def feed() -> Feed:
    """That of the calling process. It starts nothing until it is read."""
    return _feed


def _start_afresh() -> None:
    global _feed
    _feed.supervisor.abandon()
    _feed = Feed()


os.register_at_fork(after_in_child=_start_afresh)
