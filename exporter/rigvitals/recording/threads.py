"""Cycles, instructions and cache misses of each thread of a job."""

from collections.abc import Callable, Collection

from rigvitals.metrics.encoding import as_utf8
from rigvitals.recording.rows import EVENTS, Row
from rigvitals.system.files import list_folder, read_line
from rigvitals.system.perf_events import HARDWARE, Counters, Events, explain
from rigvitals.ui.failures import describe

_MAX_THREADS = 256  # each takes three descriptors


class Threads:
    def __init__(self, report: Callable[[str], None], events: Events | None = None) -> None:
        self._report = report
        self._events = events or {name: HARDWARE[name] for name in EVENTS}
        self._watched: dict[tuple[int, int], tuple[Counters, str]] = {}
        self._ended: dict[str, float] = {}
        self._possible = True

    def update(self, pids: Collection[int]) -> tuple[list[Row], Row]:
        """A row for each thread that has ended, and the job's totals so far."""
        present = {(pid, int(thread)) for pid in pids for thread in list_folder(f"/proc/{pid}/task")}
        rows = []
        for pid, thread in self._watched.keys() - present:
            counters, name = self._watched.pop((pid, thread))
            counts = counters.read()
            counters.close()
            self._ended = {event: self._ended.get(event, 0) + count for event, count in counts.items()}
            rows.append({"type": "thread", "pid": pid, "thread": thread, "name": name} | counts)
        for place in sorted(present) if self._possible else ():
            self._watch(place)
        totals = dict(self._ended)
        for counters, _ in self._watched.values():
            totals = totals | {event: totals.get(event, 0) + count for event, count in counters.read().items()}
        return rows, totals

    def _watch(self, place: tuple[int, int]) -> None:
        name = as_utf8(read_line("/proc/{}/task/{}/comm".format(*place)) or "")
        if place in self._watched:
            self._watched[place] = (self._watched[place][0], name or self._watched[place][1])
        elif len(self._watched) >= _MAX_THREADS:
            self._report(f"perf counters cover only {_MAX_THREADS} threads at a time")
        else:
            try:
                self._watched[place] = (Counters(self._events, thread=place[1]), name)
            except ProcessLookupError:
                pass
            except OSError as error:
                self._possible = bool(self._watched)
                self._report(describe(explain(error)))
