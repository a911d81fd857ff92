"""The GPU rows of a recording: of every GPU, or of a job's own."""

import time
from collections.abc import Callable, Mapping

from rigvitals.analysis.gpu_rows import gpu_row
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.client import GpuClient
from rigvitals.gpu.driver import Options
from rigvitals.gpu.nvidia.cuda_order import visible_gpus
from rigvitals.gpu.nvidia.supervisor import Supervisor
from rigvitals.gpu.reading import GpuReading
from rigvitals.recording.job_cgroup import PROC
from rigvitals.recording.rows import Row
from rigvitals.system.discovery import boot_time_s, has_foreign_pids, is_the_listed_process, open_gpu_devices
from rigvitals.system.footprint import Member
from rigvitals.ui.failures import describe

_LOOK_AROUND_EVERY_S = 1.0
_GLANCE_EVERY_S = 5.0  # at GPUs that CUDA_VISIBLE_DEVICES hides, which a job can use only by changing that
_START_WITHIN_S = 1.5
_PATIENCE_S, _LAST_PATIENCE_S = 0.05, 1.0  # a reading that takes longer goes with the next sample
_LATE_S = 1.0


class Gpus:
    """A GPU is a job's from when one of its processes is seen there, or if CUDA_VISIBLE_DEVICES names it."""

    def __init__(self, warn: Callable[[str], None], environment: Mapping[str, str]) -> None:
        """`environment` is the job's."""
        self.rank_above: Callable[[int], int | None] = lambda _: None  # the pid of a process's rank
        self._warn = warn
        self._environment = environment
        self._client = GpuClient(Supervisor(), Options(brief=True))
        self.pids = self._client.driver.pids
        self._foreign = has_foreign_pids(PROC)
        self._boot_s = boot_time_s(PROC)
        self._own: set[str] = set()
        self._look_around_due = 0.0
        self._openers: dict[str, int | None] = {}
        self._devices_due: dict[str, float] = {}
        self._latest: dict[str, GpuReading] = {}  # since the recording began
        self._unwritten: dict[str, Row] = {}
        self._round = self._client.start(_START_WITHIN_S)

    def rows(self, members: Mapping[int, Member] | None, origin: float, last: bool = False) -> list[Row]:
        """`members` has the job's processes, or is None for the whole machine. The recording began at `origin`."""
        now = time.monotonic()
        if everywhere := last or now >= self._look_around_due:
            self._look_around_due = now + _LOOK_AROUND_EVERY_S
        if self._round.failed_by(Cause.NO_DRIVER) or not (everywhere or self._own):
            return []
        round = self._round = self._client.read(
            _LAST_PATIENCE_S if last else _PATIENCE_S, () if everywhere else self._own
        )
        if round.failure and round.failure.cause not in (Cause.DRIVER_STARTING, Cause.NO_DRIVER):
            self._warn(f"no GPU readings: {describe(round.failure, with_traceback=True)}")
        named = list(round.gpus) if members is None else visible_gpus(self._environment, round.gpus)
        self._own |= {gpu.uuid for gpu in named or () if gpu.uuid}
        if everywhere and members is not None and named and all(gpu.uuid for gpu in named):
            self._look_around_due = now + _GLANCE_EVERY_S
        # An earlier reading's energy counter would count what came before.
        rows = [
            row for gpu in round.new if gpu.up and gpu.taken_s >= origin for row in self._rows(gpu, members, origin)
        ]
        return rows + (self._never_read(named) if last else [])

    def close(self) -> None:
        self._client.driver.close()

    def _rows(self, gpu: GpuReading, members: Mapping[int, Member] | None, origin: float) -> list[Row]:
        before, self._latest[gpu.uuid] = self._latest.get(gpu.uuid), gpu
        row: Row = {"type": "gpu", "elapsed_seconds": round(gpu.taken_s - origin, 3), "gpu": gpu.index}
        row |= {"uuid": gpu.uuid, "name": gpu.info.name} | gpu_row(gpu, before)
        own = None if members is None else self._own_pids(gpu, members)
        earlier = self._unwritten.pop(gpu.uuid, None)  # its work began some time after that reading
        if not (own or gpu.uuid in self._own):
            self._unwritten[gpu.uuid] = row
            return []
        self._own.add(gpu.uuid)
        if before is None and row["elapsed_seconds"] > _LATE_S:
            row["unmeasured_seconds"] = row["elapsed_seconds"]
        if own is not None:
            row |= {"own_processes": len(own)} if own or not self._may_hide(gpu, members or {}, row) else {}
            row |= {} if gpu.processes is None else {"other_processes": max(0, len(gpu.processes) - len(own))}
            ranks = set(map(self.rank_above, own))
            row |= {"rank_pid": ranks.pop()} if len(ranks) == 1 and None not in ranks else {}
        return [earlier, row] if earlier else [row]

    def _never_read(self, named: list[GpuReading] | None) -> list[Row]:
        """Say so of each GPU that may have been the job's, and of a driver that never said which there are."""
        round = self._round
        unseen = {gpu.uuid for gpu in round.gpus if gpu.failure or round.failure} - self._own
        candidates = round.gpus if named is None else named
        silent = [gpu for gpu in candidates if gpu.uuid not in self._latest or gpu.uuid in unseen]
        causes = [gpu.failure or round.failure or Failure(Cause.GPU_UNRESPONSIVE, gpu=gpu.index) for gpu in silent]
        causes += [round.failure] if round.failure and not round.gpus else []
        known = (failure for failure in causes if failure.cause is not Cause.NO_DRIVER)
        return [
            {"type": "warning", "message": f"no GPU readings: {words}"} for words in dict.fromkeys(map(describe, known))
        ]

    def _is_blind(self, gpu: GpuReading) -> bool:
        """Return whether the driver lists no processes, or pids that mean nothing here."""
        return gpu.processes is None or (self._foreign and bool(gpu.processes))

    def _own_pids(self, gpu: GpuReading, members: Mapping[int, Member]) -> list[int]:
        listed = [(p, self._boot_s + members[p.pid].stat.started_s) for p in gpu.processes or () if p.pid in members]
        own = [p.pid for p, started_s in listed if is_the_listed_process(PROC, p.pid, started_s, p.listed_s, False)]
        # Where the list is of no use, a device that the job has open must do.
        return own or (self._openers_of(gpu, members) if self._is_blind(gpu) else [])

    def _may_hide(self, gpu: GpuReading, members: Mapping[int, Member], row: Row) -> bool:
        """Return whether the job may be on a GPU that lists none of its processes."""
        is_busy_for_nobody = not gpu.processes and row.get("utilization_ratio", 0) > 0
        return self._is_blind(gpu) or bool(is_busy_for_nobody and self._openers_of(gpu, members))

    def _openers_of(self, gpu: GpuReading, members: Mapping[int, Member]) -> list[int]:
        """Return one process of the job that has the device open, if there is one."""
        opener = self._openers.get(gpu.uuid)
        if opener not in members and gpu.taken_s >= self._devices_due.get(gpu.uuid, 0):
            device, self._devices_due[gpu.uuid] = f"/dev/nvidia{gpu.info.minor}", gpu.taken_s + _LOOK_AROUND_EVERY_S / 2
            opener = self._openers[gpu.uuid] = next((p for p in members if device in open_gpu_devices(PROC, p)), None)
        return [opener] if opener and opener in members else []
