"""Which rank holds up the others: the one that does not wait while they do."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from rigvitals import units
from rigvitals.recording.advice import NAMES_THE_LINE
from rigvitals.recording.rows import Row

_GAP = 0.3  # between its share of the time and the others'
_SPINNING, _AS_MUCH_WORK = 0.9, 0.1
MAX_RANKS = 1024


class Rank(NamedTuple):
    number: int | None
    pid: int | None
    waiting: float
    cores: float | None
    gpu: Mapping[str, float] = {}  # evidence

    @property
    def name(self) -> str:
        if self.number is None:
            return f"the rank with pid {self.pid:.0f}" if self.pid else "one rank"
        return f"rank {self.number:.0f}"


class Straggler(NamedTuple):
    rank: Rank
    figures: Mapping[str, float]  # `own` and `others`, under `waiting_` or `gpu_`; and its `cores`

    @property
    def evidence(self) -> str:
        kind = "waiting" if "waiting_own" in self.figures else "gpu"
        own, others = (units.percent(self.figures[f"{kind}_{whose}"]) for whose in ("own", "others"))
        if kind == "waiting":
            return f"{self.rank.name} waited {own} of the time, and the others {others}"
        return f"the GPU of {self.rank.name} was {own} busy, and the others {others} though they did no more work"

    @property
    def advice(self) -> str:
        if (cores := self.figures.get("cores")) is None:
            cause = "Compare its data, its CPUs and its disk with the others'."
        elif cores >= 0.4:
            cause = (
                f"It kept {cores:.1f} cores busy, so it has more work or a slower CPU: balance the batches, "
                "and move logging and saving off it."
            )
        else:
            cause = f"It used only {cores:.2f} cores, so it sleeps, or waits for its data, a disk or a CPU."
        return f"Speed up {self.rank.name}, which sets the pace: {NAMES_THE_LINE}. {cause}"


def find_straggler(ranks: Sequence[Rank]) -> Straggler | None:
    if len(ranks) < 2:
        return None
    if any(rank.gpu.get("gpu_busy", 0) >= 0.5 for rank in ranks):  # a process may wait for its own GPU
        return _by_gpus(ranks) if all({"gpu_busy", "sm_active"} <= rank.gpu.keys() for rank in ranks) else None
    slowest, *others = sorted(ranks, key=lambda rank: rank.waiting)
    if (usual := median(rank.waiting for rank in others)) - slowest.waiting < _GAP:
        return None
    return Straggler(slowest, {"waiting_own": slowest.waiting, "waiting_others": usual} | _cores(slowest))


def _by_gpus(ranks: Sequence[Rank]) -> Straggler | None:
    """NCCL waits in a kernel, so the GPUs that wait look busy, but their multiprocessors do no more work."""
    slowest, *others = sorted(ranks, key=lambda rank: rank.gpu["gpu_busy"])
    busy, active = (median(rank.gpu[name] for rank in others) for name in ("gpu_busy", "sm_active"))
    if busy < _SPINNING or busy - slowest.gpu["gpu_busy"] < _GAP or active > slowest.gpu["sm_active"] + _AS_MUCH_WORK:
        return None
    return Straggler(slowest, {"gpu_own": slowest.gpu["gpu_busy"], "gpu_others": busy} | _cores(slowest))


def _cores(rank: Rank) -> dict[str, float]:
    return {} if rank.cores is None else {"cores": rank.cores}


class RankTimes:
    """The `rank` rows of a recording, added up over a stretch."""

    def __init__(self) -> None:
        self._numbers: dict[int, int | None] = {}  # by pid
        self._sums: dict[int, list[float]] = {}  # seconds in all, waiting, and on a CPU

    def add(self, before: Row, row: Row) -> None:
        """Take in what happened between two rows of one rank."""
        names = ("elapsed_seconds", "waiting_seconds", "cpu_seconds")
        steps = [max(0, row.get(name, 0) - before.get(name, 0)) for name in names]
        if steps[0] and len(self._sums) < MAX_RANKS:
            self._numbers[row["pid"]] = row.get("rank")
            self._sums[row["pid"]] = list(map(sum, zip(self._sums.get(row["pid"], [0, 0, 0]), steps, strict=True)))

    def end_stretch(self, gpus: Mapping[int, Mapping[str, float]]) -> list[Rank]:
        """`gpus` has the evidence of each rank's GPU, by the rank's pid."""
        sums, numbers, self._sums, self._numbers = self._sums, self._numbers, {}, {}
        return [
            Rank(numbers[pid], pid, min(1, waiting_s / all_s), cpu_s / all_s, gpus.get(pid, {}))
            for pid, (all_s, waiting_s, cpu_s) in sums.items()
        ]
