"""What the threads of some processes are doing: running, waiting for a CPU or a disk, or blocked, and on what."""

import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from rigvitals.own_processes import AGENT_THREAD
from rigvitals.system.files import is_whole, list_folder, read_line
from rigvitals.system.footprint import PROC

# By the kernel's function in which a thread sleeps. The names vary with the kernel's version, and with inlining.
_WAITS = {
    "sleep": r"nanosleep|tty_read|pause",
    "child": r"^do_wait$|wait4|waitid|sigsuspend|sigtimedwait",
    "lock": r"futex|flock|locks_|setlk|semtimedop",
    "pipe": r"pipe|fifo|wait_for_partner",
    "socket": r"^sk_|sock|^unix_|^inet_|^tcp_|skb|wait_woken",
    "poll": r"poll|select",
    "disk": r"request_wait_answer|rpc_wait",  # FUSE and NFS
}
_WAIT = re.compile("|".join(f"(?P<{wait}>{pattern})" for wait, pattern in _WAITS.items()))
_COLLECTIVES = re.compile(r"gloo|nccl", re.IGNORECASE)


class ProcessState(NamedTuple):
    main: str  # of its main thread: `running`, a key of _WAITS, or `other`
    running: bool  # some thread is, or wants to
    on_disk: bool  # some thread waits for one
    has_collectives: bool  # it has the threads of Gloo or NCCL


class _Thread(NamedTuple):
    schedstat: str | None
    name: str
    doing: str

    @property
    def queued_s(self) -> float | None:
        """How long it has waited for a CPU."""
        words = (self.schedstat or "").split()
        return int(words[1]) / 1e9 if len(words) > 1 and is_whole(words[1]) else None


class ThreadStates:
    def __init__(self) -> None:
        self._threads: dict[str, _Thread] = {}

    def read(self, pids: Iterable[int]) -> tuple[dict[int, ProcessState], float | None]:
        """Return each process's state, and the longest that one thread has waited for a CPU since the last call."""
        before, self._threads, states = self._threads, {}, {}
        reader = str(threading.get_native_id())
        for pid in pids:
            own = {}
            for number in _thread_ids(pid):
                thread = None if number == reader else _read_thread(pid, number, before.get(number))
                if thread and thread.name != AGENT_THREAD:
                    own[number] = thread
            if main := own.get(str(pid)):
                doing = {thread.doing for thread in own.values()}
                has_collectives = any(_COLLECTIVES.search(thread.name) for thread in own.values())
                states[pid] = ProcessState(main.doing, "running" in doing, "disk" in doing, has_collectives)
            self._threads |= own
        queued = [
            now - ((before[number].queued_s or 0) if number in before else now)
            for number, thread in self._threads.items()
            if thread is not before.get(number) and (now := thread.queued_s) is not None
        ]
        return states, max([0, *queued]) if any(thread.schedstat for thread in self._threads.values()) else None


def _thread_ids(pid: int) -> list[str]:
    with suppress(PermissionError, ProcessLookupError):
        return list_folder(f"{PROC}/{pid}/task")
    return []


def _read_thread(pid: int, number: str, before: _Thread | None) -> _Thread | None:
    folder, is_main = f"{PROC}/{pid}/task/{number}", number == str(pid)
    schedstat = read_line(f"{folder}/schedstat")
    schedstat = None if schedstat == "0 0 0" else schedstat  # the kernel does not keep them
    if before and schedstat and schedstat == before.schedstat and before.doing not in ("running", "disk"):
        return before  # it has not run since
    head, _, tail = (read_line(f"{folder}/stat") or "").rpartition(") ")
    if not tail:
        return None
    doing = {"R": "running", "D": "disk"}.get(tail[0], "other")
    return _Thread(schedstat, head.partition("(")[2], _wait(folder) if is_main and tail[0] == "S" else doing)


def _wait(folder: str) -> str:
    function = read_line(f"{folder}/wchan") or ""
    found = _WAIT.search(function)
    wait = found.lastgroup if found and found.lastgroup else "other"
    if wait != "poll" and function != "wait_woken":
        return wait
    # These serve as timers too. The call's first argument tells, if we may see it.
    call = (read_line(f"{folder}/syscall") or "").split()
    if len(call) < 3:
        return wait
    first = int(call[1], 16)
    if function == "wait_woken":
        with suppress(OSError):
            return wait if os.readlink(f"{folder}/fd/{first}").startswith("socket:") else "sleep"  # or a terminal
    elif function.startswith(("ep_poll", "do_epoll")):  # asyncio always watches one descriptor, of its own
        watched = (read_line(f"{folder}/fdinfo/{first}") or "").count("tfd:")
        return "sleep" if watched <= 1 else wait
    return "sleep" if first == 0 else wait  # select() on nothing, which is time.sleep up to Python 3.10
