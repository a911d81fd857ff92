"""The memory of several processes that the kernel cannot drop, in which a page that they share counts once.

That is the PSS of their anonymous and shared memory, which takes 24 ms to read for 2 GiB. Between readings the changes
of resident size are added. Those cannot show a copy-on-write or who else maps a page, so the more of that may have
happened, the sooner PSS is read. Pages of files on disk never count: the kernel drops them before it kills anyone.
"""

import resource
import time
from collections.abc import Collection
from typing import NamedTuple

from rigvitals.system.allowance import Allowance
from rigvitals.system.pids import Stat, read_amounts, read_stat

PROC = "/proc"
PAGE_BYTES = resource.getpagesize()
_SHARE_OF_TIME, _SHARE_WITHOUT_DOUBT = 0.009, 0.002  # that reading PSS may take
_FIRST_CREDIT_S = 0.15
_SHORTEST_PAUSE_S = 0.5
_MAX_DOUBT = 0.05
_FRESH_FORK_S = 2.0  # an older one may have memory of its own that is not a copy
_ROLLUP = ("Pss", "Anonymous", "Pss_Anon", "Pss_Shmem", "Shared_Dirty", "Private_Dirty")


class Spike(NamedTuple):
    """A peak of resident size between two readings, which may have been a mapped file's."""

    extra_bytes: int  # above what the process has now
    huge_bytes: int  # what its page faults account for only if they brought huge pages

    @classmethod
    def of(cls, peak: int, before: int, now: int, faults: int) -> "Spike":
        """Each fault brings one page of a process's own memory, but many of a file."""
        return cls(max(0, peak - now), max(0, round(0.9 * peak) - before - faults * PAGE_BYTES))


_NO_SPIKE = Spike(0, 0)


class Member:
    """One process. `own`, `own_shared` and the `_then` fields are as of the last time that its share was known."""

    def __init__(self, pid: int, stat: Stat, original: "Member | None") -> None:
        """`original` is the process that it was forked from, with which it is taken to share all that it can."""
        self.pid = pid
        self.stat = stat
        self.original = original
        self._stack = stat.stack
        self.rounds = 0
        self.io = (0, 0, 0)
        self.anonymous = self.shared = self.file_backed = self.libraries = self.highest = 0
        self.spike = _NO_SPIKE
        self.copied = self.uncopied = 0  # of what it inherited at the fork
        self._inherited: int | None = None
        self._read_resident(stat.minor_faults)
        self._rebase(0, 0, 0, 0)
        if original:
            self._rebase(0, 0, min(self.anonymous, original.anonymous), self.shared)
            self.spike, self.faults_then = _NO_SPIKE, 0
            if time.clock_gettime(time.CLOCK_BOOTTIME) - stat.started_s < _FRESH_FORK_S:
                self._inherited = self.uncopied = self.anonymous_then

    @property
    def spent(self) -> tuple[float, ...]:
        """User and system seconds, and `io`, with those of the children that it has waited for."""
        return self.stat.user_s + self.stat.children_user_s, self.stat.system_s + self.stat.children_system_s, *self.io

    @property
    def anonymous_share(self) -> int:
        return self.own + self.anonymous - self.anonymous_then

    @property
    def memory_bytes(self) -> int:
        """Its share, if the shared pages that it has mapped of late are its alone."""
        return max(0, self.anonymous_share + self.own_shared + self.shared - self.shared_then)

    @property
    def own_bytes(self) -> int:
        """All that it maps but what it still shares with its parent. Unlike a share, it does not move with others."""
        return max(0, self.anonymous - self.uncopied) + self.shared

    @property
    def doubt_bytes(self) -> int:
        """What it may have copied or left to others, of the anonymous memory that it shared."""
        growth = self.anonymous - self.anonymous_then
        copied = (self.stat.minor_faults - self.faults_then) * PAGE_BYTES - growth
        return max(0, min(copied, self.anonymous_then - self.own))

    def update(self, stat: Stat) -> None:
        before, self.stat = self.stat, stat
        self.rounds += 1
        self.spike = _NO_SPIKE
        if stat.resident_bytes and stat.stack != self._stack:  # it has called exec; one that is ending has no memory
            self._stack, self.highest = stat.stack, 0
            self.original, self.copied, self.uncopied = None, 0, 0
            self._rebase(0, 0, 0, 0)
        if (stat.resident_bytes, stat.minor_faults) != (before.resident_bytes, before.minor_faults):
            self._read_resident(stat.minor_faults - before.minor_faults)
            if self.anonymous_share < 0:  # it has freed more than its share
                self.own, self.anonymous_then = 0, self.anonymous

    def take_pss(self, found: dict[str, int]) -> None:
        self.anonymous = found["Anonymous"]
        own = found.get("Pss_Anon", min(found["Pss"], self.anonymous))  # Linux splits it up since 5.3
        own_shared = found.get("Pss_Shmem", min(found["Pss"] - own, self.shared))
        self._rebase(own, own_shared, self.anonymous, self.shared)
        if self.original:
            # Both of these count some shared memory too, so the lower is the nearer.
            self.uncopied = max(0, min(found["Shared_Dirty"], self.anonymous - found["Private_Dirty"] + own_shared))
            # What either of the two has freed since was not copied, and no page is copied without a fault.
            inherited = self.uncopied if self._inherited is None else self._inherited
            self._inherited = min(inherited, self.anonymous, self.original.anonymous)
            faulted = self.stat.minor_faults * PAGE_BYTES - (self.anonymous - self._inherited)
            self.copied = max(0, min(self._inherited - self.uncopied, faulted))

    def _rebase(self, own: int, own_shared: int, anonymous: int, shared: int) -> None:
        self.own, self.own_shared, self.anonymous_then, self.shared_then = own, own_shared, anonymous, shared
        self.faults_then = self.stat.minor_faults

    def _read_resident(self, faults: int) -> None:
        found = read_amounts(PROC, self.pid, "status", "VmHWM", "VmRSS", "RssAnon", "RssShmem", "VmLib")
        if (resident := found.get("VmRSS")) is None:
            return
        before, files_before = self.anonymous + self.shared, self.file_backed
        self.anonymous, self.shared = found.get("RssAnon", resident), found.get("RssShmem", 0)
        self.file_backed, self.libraries = resident - self.anonymous - self.shared, found.get("VmLib", 0)
        if (highest := found.get("VmHWM", 0)) > self.highest:  # the kernel's record shows what we did not see
            peak = highest - max(files_before, self.file_backed)
            if peak > self.anonymous + self.shared and (later := read_stat(PROC, self.pid)):
                faults += later.minor_faults - self.stat.minor_faults  # we may have been kept waiting between the two
            self.highest, self.spike = highest, Spike.of(peak, before, self.anonymous + self.shared, faults)


class Footprint:
    def __init__(self) -> None:
        self._allowance = Allowance(_SHARE_OF_TIME, _FIRST_CREDIT_S)
        self._read_at = time.monotonic() - _SHORTEST_PAUSE_S
        self._left_behind = 0
        self._living: set[Member] = set()

    def totals(self, members: Collection[Member]) -> tuple[int, int]:
        """Return the anonymous memory of living processes, at least one, and the shared memory that they map."""
        before, self._living = self._living, set(members)
        for ended in before - self._living:
            self._left_behind += ended.own + ended.own_shared
            if heir := ended.original:  # its share of what it shared falls to the others
                inherited = ended.own - (ended.anonymous_then - ended.uncopied)
                heir.own = min(heir.own + max(0, inherited), max(heir.own, heir.anonymous_then))
        anonymous, shared, doubt = _estimate(members)
        pause_s = time.monotonic() - self._read_at
        in_doubt = doubt + self._left_behind > _MAX_DOUBT * (anonymous + shared)
        due = pause_s >= max(_SHORTEST_PAUSE_S, 0 if in_doubt else self._allowance.took_s / _SHARE_WITHOUT_DOUBT)
        # A process that is brand new may still share its parent's whole address space.
        settled = [member for member in members if member.rounds]
        if not (due and self._allowance.credit_s() > 0 and (len(settled) == len(members) or pause_s > 2)):
            return anonymous, shared
        with self._allowance.spending():
            self._read_pss(settled)
        self._read_at = time.monotonic()
        return _estimate(members)[:2]

    def _read_pss(self, members: Collection[Member]) -> None:
        amounts = [read_amounts(PROC, member.pid, "smaps_rollup", *_ROLLUP) for member in members]
        # If one has ended meanwhile, the others' shares grew during the pass and would add up to too much.
        if all((stat := read_stat(PROC, member.pid)) and stat.resident_bytes for member in members):
            self._left_behind = 0
            for member, found in zip(members, amounts, strict=True):
                if found.keys() >= {"Pss", "Anonymous", "Shared_Dirty", "Private_Dirty"}:
                    member.take_pss(found)


def _estimate(members: Collection[Member]) -> tuple[int, int, int]:
    """The two totals, and by how much they may be off. Shared pages are taken to be among those of whoever has most."""
    growth = max(member.shared for member in members) - max(member.shared_then for member in members)
    doubt = sum(member.doubt_bytes + abs(member.shared - member.shared_then) for member in members) - abs(growth)
    shared = sum(member.own_shared for member in members) + growth
    # The shares add up to too little for a while after forks have begun or ended.
    anonymous = max(sum(member.anonymous_share for member in members), *(member.anonymous for member in members))
    return anonymous, max(0, shared), doubt
