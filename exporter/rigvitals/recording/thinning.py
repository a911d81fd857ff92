"""Keeps a long recording small, by writing ever more seldom. Its peaks and totals stay exact.

Every row that is written is a real reading. Totals are counters, which need no rows between. Of the samples since the
last write, the lowest, the highest and the last are kept. A GPU's row gains the means, peaks and dips of those
before it.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import count

from rigvitals.analysis.gpu_rows import COLUMNS
from rigvitals.recording.rows import DIPS, LONGEST_PAUSE_S, MEANS, PEAKS, Row, highest_bytes

_FIRST_BYTES, _MARKS_BYTES = 5e6, 3e6  # the second is what marks may overdraw, since a write keeps their phases apart
_VERDICTS_EVERY_S = 600
_MAX_PROCESSES = 16
_NEW_PEAK = 1.02  # is written at once: the recorder may be killed for memory along with the job
_MAX_WATTS = 3000
_AVERAGED = [name for name in COLUMNS if name.endswith(("_ratio", "_per_second", "throttled")) and name not in MEANS]
_INTEGRATED = ("energy_joules", *MEANS)
_Numbered = tuple[int, Row]


def budget_bytes(elapsed_s: float) -> float:
    """Return how large the file may be by then: 39 MB after a day, and about 18 MB more for each further one."""
    return _FIRST_BYTES + 2.5e6 * math.log1p(elapsed_s / 100) + 200 * elapsed_s


class _GpuRun:
    """Rows of one GPU that follow each other regularly, after one that is kept."""

    def __init__(self, kept: Row) -> None:
        self.last = kept
        self.number = self.rows = 0
        self._seconds = 0.0
        self._areas: dict[str, float] = defaultdict(float)
        self._highest: Row = {}
        self._lowest: Row = {}

    def goes_on_with(self, row: Row) -> bool:
        """A reading that is lacking, late or glitched is kept, so that the reader treats it as the recorder did."""
        step_s = row["elapsed_seconds"] - self.last["elapsed_seconds"]
        if not 0 < step_s < LONGEST_PAUSE_S or any((name in row) != (name in self.last) for name in _INTEGRATED):
            return False
        return bool(0 <= row.get("energy_joules", 0) - self.last.get("energy_joules", 0) <= _MAX_WATTS * step_s)

    def add(self, number: int, row: Row) -> None:
        step_s = row["elapsed_seconds"] - self.last["elapsed_seconds"]
        for name in (*MEANS, *_AVERAGED):
            if name in row:
                self._areas[name] += step_s * (self.last.get(name, row[name]) + row[name]) / 2
        for name in (*PEAKS, "own_processes", "other_processes"):
            if name in row:
                self._highest[name] = max(self._highest.get(name, 0), row[name])
        self._lowest |= {
            name: row[name] for name in DIPS if name in row and row[name] < self._lowest.get(name, math.inf)
        }
        self.last, self.number, self.rows, self._seconds = row, number, self.rows + 1, self._seconds + step_s

    def as_rows(self) -> list[_Numbered]:
        if self.rows < 2:
            return [(self.number, self.last)] * self.rows
        means = {MEANS.get(name, name): round(area / self._seconds, 6) for name, area in self._areas.items()}
        highest = {PEAKS.get(name, name): top for name, top in self._highest.items() if top != self.last.get(name)}
        lowest = {DIPS[name]: dip for name, dip in self._lowest.items() if dip != self.last.get(name)}
        return [(self.number, self.last | means | highest | lowest)]


class Thinner:
    def __init__(self, verdict_rows: Callable[[], list[Row]] = list) -> None:
        """`verdict_rows` gives the verdicts on all rows so far, for the file once some are left out."""
        self._verdict_rows = verdict_rows
        self._verdicts_due_s = math.inf
        self._numbers = count()  # rows are written in the order in which they came
        self._kept: list[_Numbered] = []
        self._chosen: dict[object, _Numbered] = {}  # each until a better one comes
        self._gpus: dict[object, _GpuRun] = {}
        self._processes: list[int] = []
        self._phase: str | None = None
        self._phase_peaks: dict[str | None, float] = {}
        self._peak = self._written_peak = self._written_s = 0.0

    def take(self, rows: list[Row], written_bytes: int) -> list[Row]:
        """Return the rows to write now, to a file of that size."""
        for row in rows:
            self._hold(next(self._numbers), row)
        now, types = max((row["elapsed_seconds"] for row in rows), default=0), {row["type"] for row in rows}
        allowed = budget_bytes(now) + (_MARKS_BYTES if "mark" in types else 0)
        is_urgent = self._peak > _NEW_PEAK * self._written_peak or not types.isdisjoint(("signal", "end"))
        if not (rows and (written_bytes < allowed or is_urgent or now >= self._written_s + LONGEST_PAUSE_S)):
            self._verdicts_due_s = min(self._verdicts_due_s, now + _VERDICTS_EVERY_S if rows else math.inf)
            return []
        self._written_s = now
        if now < self._verdicts_due_s and "end" not in types:
            return self._held_rows()
        self._verdicts_due_s = now + _VERDICTS_EVERY_S if self._verdicts_due_s < math.inf else math.inf
        return self.release()

    def release(self) -> list[Row]:
        """Return all that is held back, with the verdicts if any row has ever been."""
        rows = self._held_rows()
        at = len(rows) - (bool(rows) and rows[-1]["type"] == "end")
        return [*rows[:at], *(self._verdict_rows() if rows and self._verdicts_due_s < math.inf else ()), *rows[at:]]

    def _held_rows(self) -> list[Row]:
        held = dict(
            [*self._kept, *self._chosen.values(), *(row for run in self._gpus.values() for row in run.as_rows())]
        )
        last = self._chosen.get("last", (-1, {}))[0]
        held |= {n: row | {"thinned": 1} for n, row in held.items() if row["type"] == "sample" and n != last}
        self._kept, self._chosen, self._written_peak = [], {}, self._peak
        self._gpus = {identity: _GpuRun(run.last) for identity, run in self._gpus.items()}
        return [held[number] for number in sorted(held)]

    def _hold(self, number: int, row: Row) -> None:
        if row["type"] == "sample":
            self._hold_sample(number, row)
        elif row["type"] == "gpu":
            run = self._gpus.get(identity := row.get("uuid", row.get("gpu")))
            if run and run.goes_on_with(row):
                run.add(number, row)
            else:
                self._kept += [*(run.as_rows() if run else ()), (number, row)]
                self._gpus[identity] = _GpuRun(row)
        elif row["type"] in ("process", "rank"):
            self._chosen[row["type"], row["pid"]] = (number, row)
            if row["type"] == "process":  # of a job that starts many, those that changed last
                self._processes = [*(pid for pid in self._processes if pid != row["pid"]), row["pid"]]
                if len(self._processes) > _MAX_PROCESSES:
                    self._chosen.pop(("process", self._processes.pop(0)), None)
        else:
            if row["type"] == "mark":  # a report tells only its first names apart
                self._phase = row["name"] if row["name"] in self._phase_peaks or len(self._phase_peaks) < 1000 else None
            self._kept.append((number, row))

    def _hold_sample(self, number: int, row: Row) -> None:
        self._chosen["last"] = (number, row)
        if (used := highest_bytes(row)) is None:
            return
        self._chosen["last alive"] = (number, row)
        if used < (highest_bytes(self._chosen.get("lowest", (0, {}))[1]) or math.inf):
            self._chosen["lowest"] = (number, row)
        if used > (highest_bytes(self._chosen.get("highest", (0, {}))[1]) or 0):
            self._chosen["highest"] = (number, row)
        if used > self._phase_peaks.get(self._phase, -1):
            self._chosen["peak of", self._phase] = (number, row)
            self._phase_peaks[self._phase] = used
        self._peak = max(self._peak, used)
