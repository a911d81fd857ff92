"""The verdicts that a thinned recording carries. Its rows are means over many stretches, and could give others."""

from collections.abc import Sequence

from rigvitals.recording.rows import Row

_WORDS = ("bottleneck", "evidence", "advice")
_MAX_ROWS = 200


def as_rows(verdict: Row, phases: Sequence[Row], elapsed_s: float) -> list[Row]:
    """Return a row for each bottleneck of the run, the longest first, and one for each phase."""
    rows = [{"bottleneck": bound, "weight": share} for bound, share in verdict["bottleneck_shares"].items()]
    rank = {} if verdict["straggler_rank"] is None else {"rank": verdict["straggler_rank"]}
    rows[:1] = [row | {name: verdict[name] for name in _WORDS} | rank for row in rows[:1]]
    rows += [{name: phase[name] for name in ("name", *_WORDS)} for phase in phases]
    return [{"type": "verdict", "elapsed_seconds": elapsed_s} | row for row in rows]


class StoredVerdicts:
    """The latest set of rows stands."""

    def __init__(self) -> None:
        self._rows: list[Row] = []

    def add(self, row: Row) -> None:
        begins_a_set = "weight" in row and "advice" in row
        if "bottleneck" in row and (begins_a_set or len(self._rows) < _MAX_ROWS):
            self._rows = [row] if begins_a_set else [*self._rows, row]

    def of_run(self) -> Row:
        if not self._rows or not self._rows[0].keys() >= {"weight", *_WORDS}:
            return {}
        shares = {row["bottleneck"]: row["weight"] for row in self._rows if "weight" in row}
        return _words(self._rows[0]) | {"bottleneck_shares": shares, "straggler_rank": self._rows[0].get("rank")}

    def of_phase(self, name: str) -> Row:
        return next((_words(row) for row in reversed(self._rows) if row.get("name") == name), {})


def _words(row: Row) -> Row:
    return {name: row[name] for name in _WORDS if name in row}
