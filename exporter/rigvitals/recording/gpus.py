"""The GPU rows of a recording: of every GPU, or of a job's own."""

import os
import time
from collections.abc import Callable, Collection

from rigvitals.analysis.gpu_rows import gpu_row
from rigvitals.gpu.nvidia.cuda_order import visible_uuids
from rigvitals.gpu.nvidia.protocol import NO_DRIVER, STARTING, Options, Report, key
from rigvitals.gpu.nvidia.supervisor import Supervisor
from rigvitals.metrics.catalog import gpu as m
from rigvitals.recording.rows import Row
from rigvitals.recording.subjects import PROC
from rigvitals.system.discovery import has_foreign_pids, open_gpu_devices

_LOOK_AROUND_EVERY_S = 1.0
_GLANCE_EVERY_S = 5.0  # at GPUs that CUDA_VISIBLE_DEVICES hides, which a job can use only by changing that


class Gpus:
    """A GPU is a job's from when one of its processes is seen there, or if CUDA_VISIBLE_DEVICES names it."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self._supervisor = Supervisor(Options(brief=True), interval_s=1, timeout_s=15)
        self.pids = self._supervisor.pids
        self._foreign = has_foreign_pids(PROC)
        self._latest: dict[str, Report] = {}
        self._own: set[str] = set()
        self._look_around_due = 0.0
        self._unwritten: dict[str, Report] = {}
        self._failure = ""
        self._take(None)

    def rows(self, members: Collection[int] | None, origin: float, everywhere: bool = False) -> list[Row]:
        """`members` has the job's pids, or is None for the whole machine. `origin` is when the recording began."""
        now = time.monotonic()
        if everywhere := everywhere or now >= self._look_around_due:
            self._look_around_due = now + _LOOK_AROUND_EVERY_S
        if self._failure == NO_DRIVER or not (everywhere or self._own):
            return []
        earlier = dict(self._latest)
        reports = self._take(None if everywhere else [self._latest[uuid].slot for uuid in self._own])
        if everywhere:
            named = None if members is None else visible_uuids(os.environ, self._latest.values())
            self._own |= set(self._latest if members is None else named or ())
            if named and earlier:
                self._look_around_due = now + _GLANCE_EVERY_S
        rows = []
        for report in reports:
            if report.started < origin:  # its energy counter would count what came before
                continue
            own = None if members is None else self._own_processes(report, members)
            if own:
                self._own.add(report.uuid)
            if report.uuid in self._own:
                if before := self._unwritten.pop(report.uuid, None):  # its work began some time after that reading
                    rows.append(_row(before, None, None, origin))
                rows.append(_row(report, earlier.get(report.uuid), own, origin))
            else:
                self._unwritten[report.uuid] = report
        return rows

    def close(self) -> None:
        if self._failure == STARTING:
            self._report("no GPU readings: the driver had not answered by the end")
        self._supervisor.close()

    def _take(self, slots: list[int] | None) -> list[Report]:
        round = self._supervisor.poll(slots)
        self._failure = round.failure
        if round.failure == NO_DRIVER:
            self.close()
        elif round.failure not in ("", STARTING):
            self._report(f"no GPU readings: {round.failure}")
        reports = [report for report in round.reports if report.readings]
        self._latest |= {report.uuid: report for report in reports}
        return reports

    def _own_processes(self, report: Report, members: Collection[int]) -> int:
        own = sum(process[0] in members for process in report.processes or ())
        if (
            not own
            and (report.processes is None or (self._foreign and report.processes))
            and report.uuid not in self._own
        ):
            # The driver's pids mean nothing here, so a device that the job has open must do.
            device = f"/dev/nvidia{report.info.get('minor')}"
            return int(any(device in open_gpu_devices(PROC, pid) for pid in members))
        return own


def _row(report: Report, before: Report | None, own: int | None, origin: float) -> Row:
    row: Row = {"type": "gpu", "elapsed_seconds": round(report.started - origin, 3), "gpu": report.slot}
    row |= {"uuid": report.uuid, "name": report.info.get("name", "")} | gpu_row(report.readings.get)
    if own is not None:
        row |= {"own_processes": own, "other_processes": max(0, len(report.processes or ()) - own)}
    for way in ("tx", "rx"):
        counts = [r.readings.get(key(m.NVLINK_BYTES, way)) for r in (before, report) if r]
        if before and counts[0] is not None and counts[1] is not None and counts[1] >= counts[0]:
            row[f"nvlink_{way}_bytes_per_second"] = round(
                (counts[1] - counts[0]) / max(1e-3, report.started - before.started)
            )
    return row
