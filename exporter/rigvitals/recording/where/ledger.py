"""Seconds by line, written as rows ever more seldom as the run gets long."""

import heapq
import json
from collections import defaultdict

from rigvitals.recording.rows import Row
from rigvitals.recording.where.activity import TIME, Use
from rigvitals.recording.where.channel import Place

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S, _PAUSE_SHARE = 1.0, 300.0, 0.05
_MAX_BYTES = 2500  # of the rows of one kind that are written at a time: 2.2 MB in the first day
_LAST_BYTES = 20_000
_ROW_BYTES = 40  # what the session adds, and the end of the line
_LAUNCH_S = 60.0  # in which the user's code may yet show up
_MAX_PENDING, _MAX_CARRIED = 20_000, 1000


def where_row(what: str, pid: int, place: Place, weight: float) -> Row:
    named = {name: value for name, value in place._asdict().items() if value is not None}
    return {"type": "where", "what": what, "pid": pid, **named, "weight": round(weight, 3)}


class Ledger:
    def __init__(self) -> None:
        self._pending: dict[tuple[str, Place, bool, int, int], float] = defaultdict(float)
        self._due_s = 0.0
        self._has_users_code = False

    def add(self, pid: int, use: Use) -> None:
        self._has_users_code |= use.is_users
        key = (use.what, use.place, use.is_users, pid, use.thread)
        if key in self._pending or len(self._pending) < _MAX_PENDING:
            self._pending[key] += use.seconds

    def rows(self, age_s: float, last: bool) -> list[Row]:
        """Return one row for each of the heaviest lines, if they are due. The others' seconds are carried over."""
        if age_s < self._due_s and not last:
            return []
        self._due_s = age_s + min(_LONGEST_PAUSE_S, max(_SHORTEST_PAUSE_S, age_s * _PAUSE_SHARE))
        pending, self._pending = self._pending, defaultdict(float)
        lines: dict[tuple[str, Place, bool], list[tuple[float, int, int]]] = defaultdict(list)
        for (what, place, is_users, pid, thread), seconds in pending.items():
            # Launchers and pools wait in code of their own. That is news only where the whole program is a package.
            if what == TIME or is_users or (not self._has_users_code and (last or age_s > _LAUNCH_S)):
                lines[what, place, is_users].append((seconds, pid, thread))
            elif not self._has_users_code:
                self._pending[what, place, is_users, pid, thread] = seconds
        # Work adds up over workers, but 64 that wait on one line hold the job up no longer than one does.
        weights = {
            line: sum(part[0] for part in parts) if line[0] == TIME else max(parts)[0] for line, parts in lines.items()
        }
        rows, spent = [], dict.fromkeys((line[0] for line in lines), 0)
        for line in heapq.nlargest(_MAX_CARRIED, weights, key=weights.__getitem__):
            (what, place, _), (_, pid, thread) = line, max(lines[line])
            row = where_row(what, pid, place, weights[line])
            size = len(json.dumps(row)) + _ROW_BYTES
            if row["weight"] and (not spent[what] or spent[what] + size <= (_LAST_BYTES if last else _MAX_BYTES)):
                spent[what] += size
                rows.append(row)
            else:
                self._pending[(*line, pid, thread)] = weights[line]
        return rows
