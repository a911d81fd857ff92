"""The one GPU worker of a training process, shared by all that measure in it.

NVML stays out of the user's process for the same reason as it stays out of the daemon: it can hang or crash.
"""

import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rigvitals.gpu.nvidia.cuda_order import cuda_order, visible_uuids
from rigvitals.gpu.nvidia.protocol import FORBIDDEN, NO_DRIVER, STARTING, Options, Point, Report
from rigvitals.gpu.nvidia.supervisor import Supervisor
from rigvitals.training.notices import warn_once

_START_WITHIN_S = 4.0
_PATIENCE_S = 2.0  # spent once on a GPU that hangs: it is not waited for again until it has answered
_FRESH_FOR_S = 1.0
_NAMELESS = "?"

Sink = Callable[[str, Sequence[Point]], None]  # takes a GPU's UUID and its new trace points


class Answer(NamedTuple):
    """What one CUDA device has to say now."""

    uuid: str | None
    report: Report | None  # None unless it has fresh readings
    why_not: str = ""


class Feed:
    def __init__(self) -> None:
        self._supervisor = Supervisor(Options(pcie_sample=False, brief=True), interval_s=1, timeout_s=15)
        self.pids = self._supervisor.pids
        self.abandon = self._supervisor.abandon
        self.failure = STARTING  # why the driver as a whole is of no use, if it is
        self._lock = threading.RLock()
        self._started = False
        self._count = 0
        self._latest: dict[int, Report] = {}
        self._heard: list[Report] = []  # since the present read began
        self._named: dict[int, Report] = {}  # the last report of each slot that told who it is
        self._sinks: dict[Sink, tuple[Sequence[str], float]] = {}

    def read(self, devices: Sequence[int] | None = None) -> dict[int, Answer]:
        """Of the given CUDA devices, or of all that CUDA shows this process."""
        with self._lock:
            since, self._heard = time.monotonic() - _FRESH_FOR_S, []
            if not self._started:
                self._start()
            else:
                self._poll(None if devices is None else [uuid for d, uuid in self._order().items() if d in devices])
            order = self._order()
            return {d: self._answer(d, order, since) for d in (order if devices is None else devices)}

    def trace(self, sink: Sink, uuids: Sequence[str], every_s: float) -> None:
        """From now on `sink` gets the points of these GPUs, whenever anyone reads them. No GPUs ends that."""
        with self._lock:
            before, _ = self._sinks.pop(sink, ((), 0))
            if uuids:
                self._sinks[sink] = (uuids, every_s)
            self._poll(uuids or before)

    def _start(self) -> None:
        self._started, deadline = True, time.monotonic() + _START_WITHIN_S
        self._poll(None)
        while time.monotonic() < deadline and (
            self.failure == STARTING or (not self.failure and len(self._latest) < self._count)
        ):
            time.sleep(0.05)
            self._poll(None)

    def _poll(self, uuids: Sequence[str] | None) -> None:
        if self.failure == NO_DRIVER:
            return
        slots = {report.uuid: slot for slot, report in self._latest.items() if slot < self._count}
        traced = sorted(((s, slots[u]) for us, s in self._sinks.values() for u in us if u in slots), reverse=True)
        self._supervisor.traced = {slot: every_s for every_s, slot in traced}  # the shortest interval wins
        only = [slots[uuid] for uuid in uuids] if uuids and slots.keys() >= set(uuids) else None
        round = self._supervisor.poll(only, _PATIENCE_S)
        self._heard += round.reports
        self.failure, self._count = round.failure, round.slots
        if round.failure == NO_DRIVER:  # no fault, and it will not change while this process lives
            self._supervisor.close()
        elif round.failure:
            warn_once(f"no GPU readings: {round.failure}", about="the driver")
        for report in round.reports:
            self._latest[report.slot] = report
            # CUDA numbers its devices once, so a GPU that drops out keeps its place when the driver renumbers.
            if report.uuid and self._named.get(report.slot, report).uuid == report.uuid:
                self._named[report.slot] = report if report.readings else self._named.get(report.slot, report)
            for sink, (wanted, _) in self._sinks.items():
                if report.uuid in wanted:
                    sink(report.uuid, report.trace)

    def _order(self) -> dict[int, str]:
        """The UUID of each CUDA device. A GPU that has never answered still takes up its number."""
        cards = dict(self._named)
        for slot in set(range(self._count)) - cards.keys():
            if slot not in self._latest or self._latest[slot].trouble != FORBIDDEN:  # then CUDA cannot see it either
                cards[slot] = Report(slot, 0, 0, f"{_NAMELESS}{slot}", {}, {})
        uuids = visible_uuids(os.environ, cards.values())
        if uuids is None:
            uuids = [card.uuid for card in cuda_order(os.environ, cards.values())]
        return dict(enumerate(uuids))

    def _answer(self, device: int, order: dict[int, str], since: float) -> Answer:
        uuid = None if order.get(device, _NAMELESS).startswith(_NAMELESS) else order[device]
        if self.failure:
            return Answer(uuid, None, self.failure)
        if device not in order:
            setting = os.environ.get("CUDA_VISIBLE_DEVICES")
            because = "" if setting is None else f", as CUDA_VISIBLE_DEVICES is {setting!r}"
            return Answer(None, None, f"there is no CUDA device {device}: this process sees {len(order)}{because}")
        reports = [r for r in reversed(self._heard) if r.uuid == uuid and r.readings and r.started >= since]
        if not reports:
            warn_once(why_not := f"GPU {device} does not answer")
            return Answer(uuid, None, why_not)
        for reading, _, detail in reports[0].errors:
            warn_once(f"GPU {device}: {reading} gave {detail}, and is left out", about=(uuid, reading))
        return Answer(uuid, reports[0])


_feed = Feed()


def feed() -> Feed:
    """That of the calling process. It starts nothing until it is read."""
    return _feed


def _start_afresh() -> None:
    global _feed
    _feed.abandon()
    _feed = Feed()


os.register_at_fork(after_in_child=_start_afresh)
