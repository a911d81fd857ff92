"""The `where` rows of a recording, added up by line."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rigvitals import units
from rigvitals.recording.rows import Row

# The verdict's topic for each kind, and what a line's share is of.
_KINDS = {"memory": ("leaks at", "growth"), "time": ("works at", "work"), "waiting": ("waits at", "waiting")}
_MAX_LINES, _MAX_PIDS, _MAX_NAME = 1000, 8, 500
_MAX_REPORTED, _MIN_REPORTED_SHARE = 10, 0.01
_MAX_SAID, _MIN_SAID_SHARE = 2, 0.2
# Less than this, in seconds and as a share of the run, is a handful of samples, which may be the sampling's error.
_MIN_SECONDS, _MIN_SHARE_OF_RUN = 0.5, {"time": 0.03, "waiting": 0.1}
_MIN_LINE_SECONDS = 0.25  # more than two samples

_Line = tuple[str, int]


class _Tally:
    def __init__(self) -> None:
        self.weight = 0.0
        self.function: str | None = None
        self.pids: dict[int, float] = defaultdict(float)


class Places:
    """A line is one entry however many processes run it, with the pid of the one that counts most."""

    def __init__(self) -> None:
        self._lines: dict[str, dict[_Line, _Tally]] = {what: {} for what in _KINDS}
        self._totals = dict.fromkeys(_KINDS, 0.0)
        self._elapsed_s = 0.0

    def add(self, row: Row) -> None:
        what, weight = row.get("what", ""), row.get("weight", 0)
        if what not in _KINDS or not row.get("file") or row.get("line", 0) < 1:
            return
        self._elapsed_s = max(self._elapsed_s, row.get("elapsed_seconds", 0))
        lines, line = self._lines[what], (row["file"][-_MAX_NAME:], int(row["line"]))
        if line not in lines and len(lines) >= _MAX_LINES:
            lines = self._lines[what] = dict(heapq.nlargest(_MAX_LINES // 2, lines.items(), lambda i: i[1].weight))
        tally = lines.setdefault(line, _Tally())
        weight = max(weight, -tally.weight)  # a negative one takes back what was said before
        tally.weight += weight
        self._totals[what] += weight
        tally.function = row.get("function", "")[:_MAX_NAME] or tally.function
        if "pid" in row:
            pid = int(row["pid"])
            if pid not in tally.pids and len(tally.pids) >= _MAX_PIDS:
                del tally.pids[min(tally.pids, key=tally.pids.__getitem__)]
            tally.pids[pid] += weight

    def result(self) -> list[Row]:
        """Return the report's `where`: by kind, and within each kind the largest share first."""
        return [
            {
                "what": what,
                "pid": max(tally.pids, key=tally.pids.__getitem__, default=None),
                "file": file,
                "line": line,
                "function": tally.function,
                "share": round(min(1, tally.weight / total), 4),
            }
            for what, total in self._totals.items()
            if total > 0 and (what == "memory" or total >= max(_MIN_SECONDS, _MIN_SHARE_OF_RUN[what] * self._elapsed_s))
            for (file, line), tally in heapq.nlargest(_MAX_REPORTED, self._lines[what].items(), lambda i: i[1].weight)
            if tally.weight >= max(_MIN_REPORTED_SHARE * total, 0 if what == "memory" else _MIN_LINE_SECONDS)
        ]


def in_words(places: Sequence[Row]) -> Iterator[tuple[str, str]]:
    """Yield topics and sentences for the verdict: the first line of each kind, and a second if that matters too."""
    for what, (topic, whole) in _KINDS.items():
        for number, place in enumerate([place for place in places if place["what"] == what][:_MAX_SAID]):
            if not number or place["share"] >= _MIN_SAID_SHARE:
                words = f"{place['file']}:{place['line']}"
                words += f" in {place['function']}" if place["function"] else ""
                words += f" (pid {place['pid']})" if place["pid"] else ""
                yield topic, f"{words}, {units.percent(place['share'])} of the {whole}"
