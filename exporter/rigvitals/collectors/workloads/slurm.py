"""Whose each Slurm job is, and which GPUs it was given. A collector of its own, so that squeue delays no other."""

import math
import os
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from itertools import combinations, permutations
from pathlib import Path

from rigvitals.collectors import Result
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog import gpu as m
from rigvitals.system.files import is_whole, list_folder, raise_if_ours, read_text
from rigvitals.system.gres import Device, Gres, parse_gres
from rigvitals.system.slurm import Record, SlurmJob, call_squeue, parse_record, parse_squeue

ASK_EVERY_S = 30
RETRY_AFTER_S = 300
_ENDED = ".ended"  # the Epilog leaves a record under this name for a while, as the job's last figures outlast it
_MAX_TYPES = 4

_Order = Sequence[GpuReading | None]


class SlurmCollector:
    def __init__(
        self,
        jobs_dir: Path,
        squeue: bool,
        timeout_s: float,
        gpus: Callable[[], Sequence[GpuReading]],
        running: Callable[[], Collection[str]],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._jobs_dir = jobs_dir
        self._controller = _Controller(timeout_s, clock) if squeue else None
        self._gpus = gpus
        self._running = running
        self._files: dict[str, tuple[tuple[int, int], Record | None]] = {}  # by name, with the inode and its time

    def __call__(self) -> Result:
        running = {id for id in self._running() if is_whole(id)}
        if not (self._jobs_dir.exists() or (self._controller and (running or shutil.which("squeue")))):
            return Result(failures=[Failure(Cause.ABSENT, f"records of Slurm's Prolog in {self._jobs_dir}")])
        failures = self._read_records()
        jobs: dict[str, SlurmJob] = {}
        gpus = self._gpus()
        for name, (_, record) in self._files.items():
            if record and name.endswith(_ENDED):
                jobs.setdefault(name.removesuffix(_ENDED), record.job)
            elif record:
                cards, certain = allocated_gpus(record, gpus)
                mig_uuids = tuple(uuid for uuid in record.gpu_uuids if uuid.startswith("MIG-"))
                jobs[name] = record.job._replace(gpus=cards, mig_uuids=mig_uuids)
                if gpus and not certain and name in running:
                    why = "gres.conf does not tell which cards they are; see docs/slurm.md"
                    failures.append(Failure(Cause.LEFT_OUT, "some GPUs of Slurm jobs", why))
        if self._controller:
            for id, told in self._controller.jobs(running, jobs.keys()).items():
                jobs[id] = jobs.get(id, told)._replace(array_id=told.array_id)
            failures += filter(None, [self._controller.failure])
        return Result(failures=list(dict.fromkeys(failures)), reading=jobs)

    def _read_records(self) -> list[Failure]:
        before, self._files, failures = self._files, {}, []
        for name in (name for name in list_folder(self._jobs_dir) if is_whole(name.removesuffix(_ENDED))):
            try:
                status = os.stat(path := f"{self._jobs_dir}/{name}")
                version, known = (status.st_ino, status.st_mtime_ns), before.get(name)
                self._files[name] = known if known and known[0] == version else (version, parse_record(read_text(path)))
            except FileNotFoundError:  # the Epilog has just run
                self._files |= {name + _ENDED: before[name]} if name in before else {}
            except OSError as error:
                raise_if_ours(error)
                failures.append(Failure(Cause.LEFT_OUT, f"some records in {self._jobs_dir}", str(error.strerror)))
        return failures


class _Controller:
    """Asks for each job once, and seldom: the one controller has every node of the cluster to answer."""

    def __init__(self, timeout_s: float, clock: Callable[[], float]) -> None:
        self._timeout_s = timeout_s
        self._clock = clock
        self._next_s = -math.inf
        self._answers: dict[str, SlurmJob | None] = {}  # None for a job that PrivateData hides
        self.failure: Failure | None = None

    def jobs(self, running: set[str], recorded: Collection[str]) -> dict[str, SlurmJob]:
        self._answers = {id: job for id, job in self._answers.items() if id in running or id in recorded}
        if not (unknown := running - self._answers.keys()):
            self.failure = None
        elif self._clock() >= self._next_s:
            try:
                told = parse_squeue(call_squeue(unknown, self._timeout_s))
                self._answers |= {id: told.get(id) for id in unknown}
                self.failure = None
            except OSError as error:
                self.failure = Failure(Cause.LEFT_OUT, "squeue", error.strerror or str(error))
            self._next_s = self._clock() + (RETRY_AFTER_S if self.failure else ASK_EVERY_S)
        return {id: job for id, job in self._answers.items() if job}


def allocated_gpus(record: Record, gpus: Sequence[GpuReading]) -> tuple[tuple[m.GpuId, ...], bool]:
    """Return the cards that a job certainly holds, or holds a part of, and whether those are all."""
    by_uuid = {gpu.uuid: gpu for gpu in gpus}
    by_uuid |= {uuid: gpu for gpu in gpus for instance in gpu.instances for uuid in instance.devices}
    # Drivers before 470 spell a MIG device as MIG-GPU-<uuid>/<instance>/<compute instance>.
    cards = [by_uuid.get(uuid.replace("MIG-GPU-", "GPU-").partition("/")[0]) for uuid in record.gpu_uuids]
    if len(record.gpu_indexes) > len(cards):
        orders = _possible_orders(parse_gres(record.gres_conf, record.node), gpus)
        cards += [_agreed(orders, index) for index in record.gpu_indexes]
    ids = [card.id if card and card.uuid else None for card in cards]
    return tuple(dict.fromkeys(filter(None, ids))), None not in ids


def _agreed(orders: list[_Order], index: int) -> GpuReading | None:
    cards = [order[index] for order in orders if index < len(order)]
    return cards[0] if cards and all(card is cards[0] for card in cards) else None


def _possible_orders(gres: Gres, gpus: Sequence[GpuReading]) -> list[_Order]:
    """Return each list that Slurm's index may be a position in. Which it is depends on slurm.conf too."""
    by_minor: dict[str | None, GpuReading] = {gpu.info.minor: gpu for gpu in gpus}

    def cards(devices: Sequence[Device]) -> _Order:
        return [by_minor.get(device.minor) for device in devices]

    if gres.auto_detect != "off":
        orders = _detected_orders(gres, gpus)
    elif len(types := {device.type for device in gres.gpus}) <= _MAX_TYPES:
        # Slurm takes the types in the order of slurm.conf's `Gres=`.
        ranks = permutations(types)
        orders = [cards(sorted(gres.gpus, key=lambda device: rank.index(device.type))) for rank in ranks]
    else:
        orders = []
    return [*orders, cards(gres.shared)] if orders else []


def _detected_orders(gres: Gres, gpus: Sequence[GpuReading]) -> list[_Order]:
    """Slurm lists the cards that it finds in NVML's order, less those that its configuration leaves out."""
    models = {gpu.info.name for gpu in gpus}
    split = any(gpu.instances or gpu.get(m.MIG_ENABLED) for gpu in gpus)  # each instance takes a position
    if gres.auto_detect not in ("nvml", "nvidia") or split or len(models) > _MAX_TYPES:
        return []
    named = {device.minor for device in gres.gpus}
    if not named <= {gpu.info.minor for gpu in gpus} or not all(gpu.info.minor for gpu in gpus):
        return []
    choices = [chosen for count in range(len(models) + 1) for chosen in combinations(models, count)]
    ordered = sorted(gpus, key=lambda gpu: gpu.index)
    orders = [[gpu for gpu in ordered if gpu.info.minor in named or gpu.info.name in chosen] for chosen in choices]
    if gres.auto_detect == "nvidia":  # which does without NVML, and may go by file
        orders += [sorted(order, key=lambda gpu: int(gpu.info.minor)) for order in orders]
    return list(orders)
