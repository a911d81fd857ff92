"""Whether the places at which a process was seen take the time or wait, and how much each wait matters to the job."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rigvitals.recording.where.agent.stacks import IMPORTS, JOINS, SPARE, USERS
from rigvitals.recording.where.channel import Place, Sighting
from rigvitals.system.files import is_whole, read_line
from rigvitals.system.footprint import PROC

TIME, WAITING, MEMORY = "time", "waiting", "memory"
# A thread that joins another only repeats that one's news. One that asks for work, or a daemon, probably has none.
_JOIN_WEIGHT, _SPARE_WEIGHT, _FOLLOWER_WEIGHT = 0.2, 0.25, 0.5
_HARDLY, _LITTLE, _NEARLY_ALL, _ENOUGH_S = 0.01, 0.1, 0.85, 0.5
_MAX_SITES, _MEMORY_S = 2000, 4.0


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


def is_at_work(running_s: float, seconds: float, share: float, scheduled: Scheduled | None) -> bool | None:
    """Tell work from waiting at a place where an agent saw a thread run for `running_s` of `seconds`, or return None.

    A thread that is kept from the CPU looks blocked to the agent. So the kernel's account of the last report, of which
    the place has `share`, decides how much it means that the thread was not seen running.
    """
    if running_s > seconds / 2 or not scheduled:
        return running_s > seconds / 2
    wanted = scheduled.running + scheduled.queued
    if wanted > _NEARLY_ALL:
        return True if running_s else None
    if scheduled.queued < _LITTLE * (1 - wanted) or (share > 2 * wanted and running_s < seconds / 4):
        return False
    chance = scheduled.running / wanted if wanted > 0 else 1  # of getting a CPU when it wants one
    if running_s > max(_LITTLE, chance / 3) * seconds:
        return True
    return False if running_s < _LITTLE / 2 * seconds and seconds * chance > _ENOUGH_S else None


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
        self._sites: dict[tuple[Place, int], tuple[float, float]] = {}  # the seconds running, and in all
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
            scheduled, total_s = None, sum(sighting.seconds for sighting in seen)
            if counted := self._read_schedstat(thread):
                counters[thread] = (now_s, *counted)
                before = self._before.get(thread, (now_s - total_s, 0.0, 0.0) if is_young else None)
                if before and (span_s := now_s - before[0]) > 0:
                    scheduled = Scheduled((counted[0] - before[1]) / span_s, (counted[1] - before[2]) / span_s)
            verdicts = ((sighting, self._judge(sighting, sighting.seconds / total_s, scheduled)) for sighting in seen)
            judged += [(sighting, works) for sighting, works in verdicts if works is not None]
        self._before = counters
        joins = read_line(f"{PROC}/{self._pid}/wchan") == "do_wait"
        uses, passed_on = weigh(self._pid, judged, weight, joins)
        self.passed_on = passed_on if judged else self.passed_on
        return uses

    def _judge(self, sighting: Sighting, share: float, scheduled: Scheduled | None) -> bool | None:
        if scheduled and share > 0.5 and scheduled.running + scheduled.queued < _HARDLY:
            return False
        if sighting.running_s is None:
            wanted = scheduled.running + scheduled.queued if scheduled else 0.5
            return True if wanted > _NEARLY_ALL else False if wanted < 1 - _NEARLY_ALL else None
        if sighting.site is None:
            return bool(sighting.running_s)
        if len(self._sites) >= _MAX_SITES:
            self._sites.clear()
        running_s, seconds = self._sites.get(site := (sighting.place, sighting.site), (0, 0))
        kept = min(1, _MEMORY_S / seconds) if seconds else 0  # a line may work for an hour and then hang
        self._sites[site] = (kept * running_s + sighting.running_s, kept * seconds + sighting.seconds)
        return is_at_work(*self._sites[site], share, scheduled)

    def _read_schedstat(self, thread: int) -> tuple[float, float] | None:
        words = (read_line(f"{PROC}/{self._pid}/task/{thread}/schedstat") or "").split()[:2]
        if len(words) < 2 or not all(map(is_whole, words)) or words == ["0", "0"]:
            return None
        return int(words[0]) / 1e9, int(words[1]) / 1e9
