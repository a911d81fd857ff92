"""The memory of several processes, in which a page that they share counts once.

That is their PSS, which takes 24 ms to read for 2 GiB. Between readings the changes of resident size are added. Those
cannot show a copy-on-write or who else maps a page, so the more of that may have happened, the sooner PSS is read.
"""

import resource
import time
from collections.abc import Collection

from rigvitals.system.pids import Stat, read_amounts, read_stat

PROC = "/proc"
_PAGE_BYTES = resource.getpagesize()
_SHARE_OF_TIME, _SHARE_WITHOUT_DOUBT = 0.009, 0.002  # that reading PSS may take
_FIRST_CREDIT_S, _MAX_CREDIT_S = 0.15, 0.5
_SHORTEST_PAUSE_S = 0.5
_MAX_DOUBT = 0.05


class Member:
    """One process. `own`, and the `_then` fields, are as of the last time that its share was known."""

    def __init__(self, pid: int, stat: Stat, original: "Member | None") -> None:
        """`original` is the process that it was forked from, with which it is taken to share all that it can."""
        self.pid = pid
        self.stat = stat
        self._stack = stat.stack
        self.rounds = 0
        self.io = (0, 0)
        self.anonymous = self.shared = self.highest = self.spike = 0
        self._read_resident()
        self._rebase(0, 0, 0)
        if original:
            self._rebase(0, min(self.anonymous, original.anonymous), self.shared)
            self.spike = self.faults_then = 0

    @property
    def spent(self) -> tuple[float, ...]:
        """User and system seconds, and bytes read and written, with those of the children that it has waited for."""
        return self.stat.user_s + self.stat.children_user_s, self.stat.system_s + self.stat.children_system_s, *self.io

    @property
    def memory_bytes(self) -> int:
        """Without the change in its shared pages, which others may have mapped too."""
        return self.own + self.anonymous - self.anonymous_then

    @property
    def doubt_bytes(self) -> int:
        """What it may have copied or left to others, of the anonymous memory that it shared."""
        growth = self.anonymous - self.anonymous_then
        copied = (self.stat.minor_faults - self.faults_then) * _PAGE_BYTES - growth
        return max(0, min(copied, self.anonymous_then - self.own))

    def update(self, stat: Stat) -> None:
        before, self.stat = self.stat, stat
        self.rounds += 1
        self.spike = 0
        if stat.resident_bytes and stat.stack != self._stack:  # it has called exec; one that is ending has no memory
            self._stack, self.highest = stat.stack, 0
            self._rebase(0, 0, 0)
        if (stat.resident_bytes, stat.minor_faults) != (before.resident_bytes, before.minor_faults):
            self._read_resident()
            if self.memory_bytes < 0:  # it has freed more than its share
                self.own, self.anonymous_then = 0, self.anonymous

    def take_pss(self, found: dict[str, int]) -> None:
        self._rebase(found["Pss"], found["Anonymous"], found["Rss"] - found["Anonymous"])
        self.anonymous, self.shared = self.anonymous_then, self.shared_then

    def _rebase(self, own: int, anonymous: int, shared: int) -> None:
        self.own, self.anonymous_then, self.shared_then = own, anonymous, shared
        self.faults_then = self.stat.minor_faults

    def _read_resident(self) -> None:
        found = read_amounts(PROC, self.pid, "status", "VmHWM", "VmRSS", "RssAnon")
        if (resident := found.get("VmRSS")) is not None:
            self.anonymous = found.get("RssAnon", resident)
            self.shared = resident - self.anonymous
            if (highest := found.get("VmHWM", 0)) > self.highest:  # the kernel's record shows what we did not see
                self.highest, self.spike = highest, max(0, highest - resident)


class Footprint:
    def __init__(self) -> None:
        self._credit_s = _FIRST_CREDIT_S
        self._read_at = time.monotonic() - _SHORTEST_PAUSE_S
        self._took_s = 0.0
        self._left_behind = 0

    def see_end(self, member: Member) -> None:
        """Its share of what it shared falls to the others."""
        self._left_behind += member.own

    def total_bytes(self, members: Collection[Member]) -> int:
        """Of living processes, at least one."""
        total, doubt = _estimate(members)
        pause_s = time.monotonic() - self._read_at
        credit_s = min(self._credit_s + pause_s * _SHARE_OF_TIME, max(_MAX_CREDIT_S, self._took_s))
        in_doubt = doubt + self._left_behind > _MAX_DOUBT * total
        due = pause_s >= max(_SHORTEST_PAUSE_S, 0 if in_doubt else self._took_s / _SHARE_WITHOUT_DOUBT)
        # A process that is brand new may still share its parent's whole address space.
        settled = [member for member in members if member.rounds]
        if not (due and credit_s > 0 and (len(settled) == len(members) or pause_s > 2)):
            return total
        began_s = time.thread_time()
        self._read_pss(settled)
        self._read_at, self._took_s = time.monotonic(), time.thread_time() - began_s
        self._credit_s = credit_s - self._took_s
        return _estimate(members)[0]

    def _read_pss(self, members: Collection[Member]) -> None:
        amounts = [read_amounts(PROC, member.pid, "smaps_rollup", "Pss", "Rss", "Anonymous") for member in members]
        # If one has ended meanwhile, the others' shares grew during the pass and would add up to too much.
        if all((stat := read_stat(PROC, member.pid)) and stat.resident_bytes for member in members):
            self._left_behind = 0
            for member, found in zip(members, amounts, strict=True):
                if len(found) == 3:
                    member.take_pss(found)


def _estimate(members: Collection[Member]) -> tuple[int, int]:
    """The total, and by how much it may be off. Shared pages are taken to be among those of whoever has most."""
    growth = max(member.shared for member in members) - max(member.shared_then for member in members)
    doubt = sum(member.doubt_bytes + abs(member.shared - member.shared_then) for member in members) - abs(growth)
    return max(0, sum(member.memory_bytes for member in members) + growth), doubt
