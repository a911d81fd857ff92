"""Reading the rows of the table."""

from collections.abc import Sequence

from rigvitals.gpu.nvidia.protocol import Readings
from rigvitals.gpu.nvidia.worker.gate import Gate, field_request
from rigvitals.gpu.nvidia.worker.table import Call, Field, Row


class Reader:
    """Some rows of one GPU: all their fields in one call, and every other call once."""

    def __init__(self, gate: Gate, rows: Sequence[Row]) -> None:
        self._gate = gate
        self._rows = rows
        self._last: tuple[list[float | None] | None, Readings]
        self._plan()

    def read(self) -> Readings:
        """Not to be changed: while the driver gives the same values, this gives the same object."""
        gate = self._gate
        if self._planned_for != len(gate.unsupported):
            self._plan()
        values = gate.fields(self._fields, self._request)
        answers = {asked: gate.ask(asked[0], *asked[1]) for asked in self._asked}
        for call in self._calls:
            answer = answers[call[:2]]
            values.append(call.part(answer) if call.part and answer is not None else answer)
        if values == self._last[0] and self._planned_for == len(gate.unsupported):
            return self._last[1]
        errors_before = len(gate.errors)
        readings: Readings = {}
        for (key, (lowest, highest, times, per, blank), _), value in zip(self._served, values, strict=True):
            if value is None or value == blank:
                continue
            if lowest <= value <= highest:
                readings[key] = value * times if per == 1 else value * times / per
            else:
                gate.refuse(key[0])
        if self._planned_for != len(gate.unsupported):  # after a mere failure the next source may mean something else
            sources = zip(self._served, (*self._fields, *self._calls), strict=True)
            readings |= Reader(gate, [row for row, source in sources if source[:2] in gate.unsupported]).read()
        if len(gate.errors) == errors_before:
            self._last = (values, readings)
        return readings

    def lacking(self) -> set[str]:
        """The metrics of which the GPU supports no row."""
        if self._planned_for != len(self._gate.unsupported):
            self._plan()
        return {row.key[0] for row in self._rows} - {row.key[0] for row in self._served}

    def _plan(self) -> None:
        """Gives each row the first of its sources that has not turned out to be unsupported."""
        unsupported = self._gate.unsupported
        chosen = [(row, next((s for s in row.sources if s[:2] not in unsupported), None)) for row in self._rows]
        self._fields = [source for _, source in chosen if isinstance(source, Field)]
        self._calls = [source for _, source in chosen if isinstance(source, Call)]
        self._served = [row for kind in (Field, Call) for row, source in chosen if isinstance(source, kind)]
        self._request = field_request(self._fields)
        self._asked = list(dict.fromkeys(call[:2] for call in self._calls))
        self._planned_for = len(unsupported)
        self._last = (None, {})
