"""A job's shared memory, with the files that it has written to a tmpfs such as /dev/shm.

The kernel charges those to the job, mapped or not, and cannot drop them. Only a cgroup of the job's own adds them up.
Elsewhere a file is the job's if the job has it open for writing, or has just written enough to account for it.
"""

import os
import stat
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice

from rigvitals.system.allowance import Allowance
from rigvitals.system.files import read_line
from rigvitals.system.footprint import PAGE_BYTES, PROC, Member
from rigvitals.system.pids import read_amounts

_Identity = tuple[int, int]  # device and inode
_SHARE_OF_TIME, _FIRST_CREDIT_S = 0.003, 0.1
_SMALLEST_CHANGE_BYTES = 1 << 19
_SMALLEST_WRITE_BYTES = 4 << 20
_MAX_FILES = 200_000
_CALM_S = 1.0


class SharedMemory:
    def __init__(self) -> None:
        self.of_cgroup: Callable[[], int | None] = lambda: None  # gives a figure while the job has a cgroup to itself
        self._allowance = Allowance(_SHARE_OF_TIME, _FIRST_CREDIT_S)
        mounts = (line.split() for line in (read_line(f"{PROC}/self/mounts") or "").splitlines())
        self._mounts = tuple(f"{mount[1]}/" for mount in mounts if mount[2:3] == ["tmpfs"] and mount[1] != "/")
        self._folders = {"/dev/shm/", "/tmp/"}.intersection(self._mounts)
        self._files: dict[_Identity, int] = {}
        self._named: set[_Identity] = set()
        self._earlier = deque([(time.time(), 0.0)], maxlen=2)  # when, and the job's writes that no file accounted for
        self._accounted = 0.0  # bytes by which its files have grown
        self._is_settled = True
        self._level = self._level_then = self._mapped_then = self._total_then = self._other_mapped = 0
        self._is_exact = False

    def has_changed(self) -> bool:
        """Look at the host's total, and return whether `total_bytes` will want the job's writes up to date."""
        self._level = read_amounts(PROC, ".", "meminfo", "Shmem").get("Shmem", 0)
        return not (self._is_calm() and self._is_settled) and self._allowance.credit_s() > 0

    def count_again(self) -> None:
        """Count at the next reading, even if the host's total has not moved."""
        self._is_settled = False

    def _is_calm(self) -> bool:
        return abs(self._level - self._level_then) < _SMALLEST_CHANGE_BYTES

    def total_bytes(self, members: Collection[Member], mapped: int, written: float, changed: bool) -> int:
        """`mapped` is what the members map. `written` counts the bytes that they have written, but not to a disk."""
        changed |= abs(mapped - self._mapped_then) >= _SMALLEST_CHANGE_BYTES and self._allowance.credit_s() > 0
        if changed:
            self._is_settled = self._is_calm()  # else once more: the writes were counted a moment before the files
            with self._allowance.spending():
                exact = self.of_cgroup()
                self._total_then = self._count(members, mapped, written) if exact is None else exact
            self._level_then, self._mapped_then, self._is_exact = self._level, mapped, exact is not None
        calm = self._is_calm()
        if (changed or calm) and time.time() >= self._earlier[-1][0] + _CALM_S:
            self._earlier.append((time.time(), written - self._accounted))
        # Until there is time to look again, whatever the host has freed may have been the job's.
        kept = max(0, self._total_then - max(0, self._level_then - self._level))
        return kept if self._is_exact and calm else max(kept, mapped)

    def _count(self, members: Collection[Member], mapped: int, written: float) -> int:
        began = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + min(m.stat.started_s for m in members) - 1
        opened = {_identity(s): s for member in members for s in self._open_files(member.pid) if s.st_mtime >= began}
        before, self._files = self._files, {identity: _size(status) for identity, status in opened.items()}
        since, written_before = self._earlier[0]
        self._accounted += sum(max(0, size - before.get(identity, 0)) for identity, size in self._files.items())
        credit = written - self._accounted - written_before
        named, self._named = self._named, {identity for identity, status in opened.items() if status.st_nlink}
        if credit >= _SMALLEST_WRITE_BYTES or named - opened.keys():
            self._add_closed_files(before, since, credit)
        total = sum(self._files.values())
        if min(total, mapped) < _SMALLEST_WRITE_BYTES:
            self._other_mapped = mapped if total < _SMALLEST_WRITE_BYTES else 0
            return max(total, mapped)
        also_mapped = sum(self._files.get(i, 0) for i in {i for m in members for i in _shared_mappings(m.pid)})
        # A file that is being unmapped has left the list, but not yet the amount. So the rest counts once seen twice.
        seen_before, self._other_mapped = self._other_mapped, max(0, mapped - also_mapped)
        self._is_settled &= self._other_mapped < seen_before + _SMALLEST_CHANGE_BYTES
        return total + min(seen_before, self._other_mapped)

    def _open_files(self, pid: int) -> Iterator[os.stat_result]:
        with suppress(OSError), os.scandir(f"{PROC}/{pid}/fd") as links:
            for link in links:
                with suppress(OSError):  # by name first: asking a dead network disk would never return
                    if not (path := os.readlink(link)).startswith((*self._mounts, "/memfd:")):
                        continue
                    status, mount = link.stat(), max(filter(path.startswith, self._mounts), key=len, default=None)
                    is_written = link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR
                    in_memory = mount in (None, "/dev/shm/") or os.stat(mount or "").st_dev == status.st_dev
                    if stat.S_ISREG(status.st_mode) and is_written and in_memory:
                        self._folders.update([mount] if mount else [])
                        yield status

    def _add_closed_files(self, before: dict[_Identity, int], since: float, credit: float) -> None:
        found = islice((status for folder in self._folders for status in _walk(folder)), _MAX_FILES)
        for status in sorted(found, key=lambda status: (_identity(status) not in before, -status.st_size)):
            # Blocks beyond its length were reserved and not written, but for those that fill its last page.
            identity, size = _identity(status), min(_size(status), -(-status.st_size // PAGE_BYTES) * PAGE_BYTES)
            if identity in self._files:
                continue
            growth = max(0, min(size, status.st_size) - before.get(identity, 0))
            is_fresh = status.st_ctime >= since - _CALM_S and os.geteuid() in (0, status.st_uid)
            if identity in before or (is_fresh and 0 < growth <= credit):
                paid = min(growth, max(0, int(credit)))
                self._files[identity] = size - (growth - paid)  # the rest is another program's doing
                self._accounted, credit = self._accounted + paid, credit - paid
                self._named.add(identity)


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino


def _size(status: os.stat_result) -> int:
    return status.st_blocks * 512  # a file that was only given a length takes nothing


def _walk(mount: str) -> Iterator[os.stat_result]:
    for folder, below, names in os.walk(mount):
        below[:] = [name for name in below if not os.path.ismount(os.path.join(folder, name))]
        for name in names:
            with suppress(OSError):
                yield os.lstat(os.path.join(folder, name))


def _shared_mappings(pid: int) -> Iterator[_Identity]:
    for line in (read_line(f"{PROC}/{pid}/maps") or "").split("\n"):
        if len(fields := line.split(None, 5)) > 4 and fields[1].endswith("s"):
            major, _, minor = fields[3].partition(":")
            yield os.makedev(int(major, 16), int(minor, 16)), int(fields[4])
