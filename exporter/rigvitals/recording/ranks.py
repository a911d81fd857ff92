"""Whether several files are the ranks of one job. docs/comparing.md gives the rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from rigvitals import units
from rigvitals.recording.rows import Row

_SAME_START_S = 30.0  # what a launcher's delays and the hosts' clocks may put between the starts of two ranks
_NEXT_GPU_S = 1.0  # between the end of a short rank and the start of one on another GPU of its host
_ZONES_S = 14 * 3600  # the furthest that a log's local time is from UTC


@dataclass(frozen=True)
class Origin:
    """Where and when a file was recorded, as far as it says."""

    path: str
    host: str | None
    job: str | None
    rank: float | None
    gpus: frozenset[str]
    is_log: bool
    start_s: float | None
    duration_s: float

    @property
    def end_s(self) -> float:
        return (self.start_s or 0) + self.duration_s


@dataclass(frozen=True)
class Mismatch:
    """Two files that are of different runs or, if that is not `certain`, that may be."""

    first: str
    second: str
    reason: str
    certain: bool


def origin_of(path: str, header: Row, result: Row, start_s: float | None) -> Origin:
    gpus = frozenset(gpu["uuid"] for gpu in result["gpus"] if gpu["uuid"])
    host, job, rank = (header.get(name) for name in ("host", "job", "rank"))
    return Origin(path, host, job, rank, gpus, header.get("scope") == "log", start_s, result["duration_seconds"])


def find_mismatch(origins: Sequence[Origin]) -> Mismatch | None:
    """Return two files that are certainly of different runs, or else two that may be, or else None."""
    doubt = None
    for first, second in combinations(sorted(origins, key=lambda origin: origin.start_s or 0), 2):
        if found := _mismatch(first, second, origins):
            if found.certain:
                return found
            doubt = doubt or found
    return doubt


def _mismatch(first: Origin, second: Origin, origins: Sequence[Origin]) -> Mismatch | None:
    def because(reason: str, certain: bool) -> Mismatch:
        return Mismatch(first.path, second.path, reason, certain)

    if first.job and second.job and first.job != second.job:
        return because(f"they are of the jobs {first.job[:40]} and {second.job[:40]}", True)
    ranked = first.rank is not None and second.rank is not None
    if ranked and first.rank == second.rank:
        if _inherit_their_rank(first, second, origins):
            return because(f"both are rank {first.rank:g}, perhaps only from the script that started them", False)
        return because(f"both are rank {first.rank:g}", True)
    if ranked and first.job and second.job:
        return None
    if first.start_s is None or second.start_s is None:
        return because("one does not say when it was recorded", False)
    gap_s = second.start_s - first.end_s
    if first.is_log != second.is_log and gap_s <= _ZONES_S:
        return because("a log's times have no zone, so they cannot be held against a recording's", False)
    if gap_s < 0 or any(_spans(third, first, second) for third in origins):
        return None
    elsewhere = ranked or first.host != second.host or (first.is_log and not first.gpus & second.gpus)
    next_gpu = first.gpus and second.gpus and not first.gpus & second.gpus and gap_s <= _NEXT_GPU_S
    could_be = (elsewhere or next_gpu or not first.duration_s) and second.start_s - first.start_s <= _SAME_START_S
    return because(f"the second began {units.span(gap_s)} after the first ended", not could_be)


def _inherit_their_rank(first: Origin, second: Origin, origins: Sequence[Origin]) -> bool:
    """Tell whether two files ran side by side under one rank, as all that a Slurm batch script starts are rank 0."""
    if not first.job or len({(origin.job, origin.rank) for origin in origins}) > 1:
        return False
    if first.start_s is None or second.start_s is None:
        return False
    is_copy = (first.host, first.start_s, first.duration_s) == (second.host, second.start_s, second.duration_s)
    return second.start_s < first.end_s and not is_copy


def _spans(third: Origin, early: Origin, late: Origin) -> bool:
    """Tell whether a third rank ran with one that ended early, and went on with one that began after that."""
    if third.start_s is None or third.is_log != early.is_log or third is early or third is late:
        return False
    # Only a part of the later one would be no proof: another host's clock can put the last run's end there.
    return third.start_s <= early.end_s + _NEXT_GPU_S and third.end_s >= late.end_s - late.duration_s / 2
