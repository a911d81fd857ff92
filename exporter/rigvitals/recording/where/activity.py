"""Whether the places at which a process was seen take the time or wait, and how much each wait matters to the job."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rigvitals.recording.where.agent.stacks import IMPORTS, JOINS, SPARE, USERS
from rigvitals.recording.where.channel import Place, Sighting
from rigvitals.system.files import is_whole, read_line
from rigvitals.system.footprint import PROC

TIME, WAITING, MEMORY = "time", "waiting", "memory"
# A thread that joins another only repeats that one's news. One that asks for work, or a daemon, probably has none.
_JOIN_WEIGHT, _SPARE_WEIGHT, _FOLLOWER_WEIGHT = 0.2, 0.25, 0.5
_STARVED_SHARE = 0.1


class Use(NamedTuple):
    what: str
    thread: int
    place: Place
    seconds: float
    is_users: bool


class Scheduled(NamedTuple):
    """The shares of some time in which a thread ran, and in which it waited for a CPU."""

    running: float
    queued: float


def runs(sightings: Sequence[Sighting], scheduled: Scheduled | None) -> Iterator[tuple[Sighting, bool]]:
    """Yield each sighting of one thread, and whether the thread was at work there.

    A thread that is kept from the CPU looks blocked to the agent. The kernel knows for how long it wanted to run, and
    that time goes to the places at which it was most often seen running.
    """
    total_s, passed_s = sum(sighting.seconds for sighting in sightings), 0.0
    for sighting in sorted(sightings, key=lambda s: -(s.running_s or 0) / s.seconds):
        wanted_s = 0.0
        if scheduled and (scheduled.queued > _STARVED_SHARE or sighting.running_s is None):
            wanted_s = total_s * (scheduled.running + scheduled.queued)
        if scheduled or sighting.running_s is not None:
            was_seen = (sighting.running_s or 0) > sighting.seconds / 2
            yield sighting, was_seen or passed_s + sighting.seconds / 2 < wanted_s
        passed_s += sighting.seconds


def weigh(
    pid: int, judged: Sequence[tuple[Sighting, bool]], weight: float | None, joins: bool = False
) -> tuple[list[Use], float]:
    """Return the uses of a process's time, and the weight that the waits of its children get.

    A wait counts as far as it can be what holds the job up: that of a helper thread as far as the main thread waits,
    and that of a worker as far as its parent does. `weight` is None for a process that has no Python above it.
    `joins` says that the kernel has the main thread waiting for a child.
    """
    total_s, joining_s = 0.0, 0.0
    waits_s: dict[Place, float] = defaultdict(float)
    for sighting, is_running in judged:
        if sighting.thread == pid:
            total_s += sighting.seconds
            if not is_running and (joins or sighting.role == JOINS or sighting.owner != USERS):
                joining_s += sighting.seconds
            elif not is_running:
                waits_s[sighting.place] += sighting.seconds
    own = 1.0 if weight is None else weight
    passed_on = own * (joining_s + _FOLLOWER_WEIGHT * max(waits_s.values(), default=0)) / total_s if total_s else own
    uses = []
    for sighting, is_running in judged:
        if is_running:
            factor = float(sighting.role != IMPORTS)  # which would top the list of any short trial
        else:
            is_main = sighting.thread == pid
            factor = own if is_main else passed_on
            if sighting.role == JOINS or (joins and is_main):
                factor *= _JOIN_WEIGHT
            elif sighting.role == SPARE and not (is_main and weight is None):
                factor *= _SPARE_WEIGHT
        if factor and sighting.place.line:
            what = TIME if is_running else WAITING
            uses.append(Use(what, sighting.thread, sighting.place, factor * sighting.seconds, sighting.owner == USERS))
    return uses, passed_on


class Activity:
    """Follows the threads of one process from one report to the next."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._before: Mapping[int, tuple[float, float, float]] = {}
        self.passed_on = 1.0

    def see(self, sightings: Sequence[Sighting], weight: float | None, now_s: float, is_young: bool) -> list[Use]:
        """`is_young` says that a thread which is new to us has also only just begun."""
        threads: dict[int, list[Sighting]] = defaultdict(list)
        for sighting in sightings:
            if sighting.seconds:
                threads[sighting.thread].append(sighting)
        judged: list[tuple[Sighting, bool]] = []
        counters = {}
        for thread, seen in threads.items():
            scheduled = None
            if counted := self._read_schedstat(thread):
                counters[thread] = (now_s, *counted)
                origin = (now_s - sum(sighting.seconds for sighting in seen), 0.0, 0.0) if is_young else None
                if (before := self._before.get(thread, origin)) and (span_s := now_s - before[0]) > 0:
                    scheduled = Scheduled((counted[0] - before[1]) / span_s, (counted[1] - before[2]) / span_s)
            judged += runs(seen, scheduled)
        self._before = counters
        joins = read_line(f"{PROC}/{self._pid}/wchan") == "do_wait"
        uses, passed_on = weigh(self._pid, judged, weight, joins)
        self.passed_on = passed_on if judged else self.passed_on
        return uses

    def _read_schedstat(self, thread: int) -> tuple[float, float] | None:
        words = (read_line(f"{PROC}/{self._pid}/task/{thread}/schedstat") or "").split()[:2]
        if len(words) < 2 or not all(map(is_whole, words)) or words == ["0", "0"]:
            return None
        return int(words[0]) / 1e9, int(words[1]) / 1e9
