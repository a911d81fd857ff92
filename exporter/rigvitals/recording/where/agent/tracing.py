"""Tracing allocations for as long as the recorder asks, and making way for a job that traces its own."""

from __future__ import annotations

import _tracemalloc
import sys
from _thread import RLock
from _tracemalloc import _get_traces, get_tracemalloc_memory, is_tracing, start, stop

from .mailbox import SNAPSHOT, Mailbox
from .sampling import AGENT_FOLDER, now_s, without_collection
from .stacks import choose

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

OPEN, FULL, TAKEN = "open", "full", "taken"  # the state of a window, in a snapshot's first row
LONGEST_S = 10.0
_FRAMES = 32  # each module of a PyTorch model takes three
_SNAPSHOTS_UNTIL_FULL = 6
_MAX_LINES = 40
_HAS_GC, _HAS_PREHEADER, _TWO_POINTERS = 1 << 14, 1 << 3 | 1 << 4, 16


class Tracer:
    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._lock = RLock()
        self._order = ""
        self._is_ours = False
        self._began_s = self._due_s = self._every_s = 0.0
        self._max_bytes = self._due_bytes = 0
        self._ending = ""  # a last state that is yet to be sent

    def guard(self) -> None:
        """Let the job's own use of `tracemalloc` work as if no window were open."""

        def jobs_start(*frames: int) -> None:
            with self._lock:
                self.close(TAKEN)
                start(*frames)

        def jobs_is_tracing() -> bool:
            with self._lock:
                return is_tracing() and not self._is_ours

        for module in filter(None, (_tracemalloc, sys.modules.get("tracemalloc"))):
            vars(module).update(start=jobs_start, is_tracing=jobs_is_tracing)

    def close(self, state: str = "") -> None:
        with self._lock:
            if self._is_ours:
                stop()
                self._is_ours, self._ending = False, state

    def after_fork(self) -> None:
        self._lock, self._order = RLock(), ""
        self.close()
        self._ending = ""

    def follow_order(self) -> None:
        """An order is a serial number, the seconds between snapshots, and the bytes that tracing may take."""
        if (order := self._mailbox.order()) != self._order:
            self._order = order
            self.close()
            if order:
                _, every_s, max_bytes = order.split()
                self._open(float(every_s), int(max_bytes))
        if self._is_ours:
            self._go_on()
        if self._ending and self._mailbox.send(SNAPSHOT, [(self._ending, round(now_s() - self._began_s, 3), 0)]):
            self._ending = ""

    def _open(self, every_s: float, max_bytes: int) -> None:
        self._began_s, self._every_s, self._max_bytes = now_s(), every_s, max_bytes
        self._due_s, self._due_bytes = self._began_s + every_s, max_bytes // _SNAPSHOTS_UNTIL_FULL
        with self._lock:
            if is_tracing():
                self._ending = TAKEN
            else:
                self._is_ours = True
                start(_FRAMES)

    def _go_on(self) -> None:
        used, at_s = get_tracemalloc_memory(), now_s()
        if not is_tracing():  # the job has stopped it
            self.close(TAKEN)
        elif used > self._max_bytes or at_s > self._began_s + LONGEST_S:
            self.close(FULL)
        elif at_s >= self._due_s or used >= self._due_bytes:
            with self._lock:
                rows = _largest_lines() if self._is_ours else []
            self._mailbox.send(SNAPSHOT, [(OPEN, round(at_s - self._began_s, 3), used), *rows])
            # Uneven pauses keep the snapshots out of step with the job's loop.
            self._due_s = max(at_s + self._every_s * (0.5 + at_s * 7919 % 0.8), 2 * now_s() - at_s)
            self._due_bytes = used + self._max_bytes // _SNAPSHOTS_UNTIL_FULL


def _tensor_bytes() -> int:
    """Return `sys.getsizeof` of a tensor without making one. Its data is not traced, so such blocks are counted."""
    kind = getattr(sys.modules.get("torch"), "__dict__", {}).get("Tensor")
    if not isinstance(kind, type):
        return -1
    return kind.__basicsize__ + _TWO_POINTERS * (bool(kind.__flags__ & _HAS_GC) + bool(kind.__flags__ & _HAS_PREHEADER))


def _largest_lines() -> list[tuple[object, ...]]:
    """Return the bytes and tensors that each line has allocated since the window opened, and that are still alive."""
    tensor_bytes = _tensor_bytes()
    sizes: dict[Sequence[tuple[str, int]], list[int]] = {}
    for trace in without_collection(_get_traces):  # this loop allocates next to nothing, as that is slow now
        try:
            sizes[trace[2]].append(trace[1])
        except KeyError:
            sizes[trace[2]] = [trace[1]]
    lines: dict[tuple[str, int], list[int]] = {}
    for frames, blocks in sizes.items():
        files = [file for file, _ in frames]
        if files and not files[-1].startswith((AGENT_FOLDER, "<unknown>")):
            sums = lines.setdefault(frames[choose(files)[0]], [0, 0])
            sums[0] += sum(blocks)
            sums[1] += blocks.count(tensor_bytes)
    all_bytes, all_tensors = (sum(sums[which] for sums in lines.values()) or 1 for which in (0, 1))
    largest = sorted(lines, key=lambda line: -max(lines[line][0] / all_bytes, lines[line][1] / all_tensors))
    return [(*lines[line], *line) for line in largest[:_MAX_LINES]]
