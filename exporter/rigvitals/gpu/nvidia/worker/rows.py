"""Reading the rows of the table."""

import time
from collections.abc import Sequence

from rigvitals.gpu.nvidia.worker.gate import Gate, field_request
from rigvitals.gpu.nvidia.worker.table import FAST_POWER, Call, Field, Row
from rigvitals.gpu.reading import Key, Values, series_of
from rigvitals.metrics.catalog import gpu as m

_POWER = FAST_POWER.key


class Reader:
    """Some rows of one GPU: all their fields in one call, and every other call once."""

    def __init__(self, gate: Gate, rows: Sequence[Row]) -> None:
        self._gate = gate
        self.rows = rows
        self.taken_s = 0.0  # when the first call of the last read returned
        self._planned_for = -1

    def read(self) -> Values:
        gate = self._gate
        self._plan()
        raw = gate.fields(self._fields, self._request)
        self.taken_s, answers = time.monotonic(), {}
        for asked in self._asked:
            answers[asked] = gate.ask(asked[0], *asked[1])
            self.taken_s = self.taken_s if self._fields or len(answers) > 1 else time.monotonic()
        for call in self._calls:
            answer = answers[call[:2]]
            raw.append(call.part(answer) if call.part and answer is not None else answer)
        values: Values = {}
        for (key, (lowest, highest, times, per, blank), _), value in zip(self._served, raw, strict=True):
            if value is None or value == blank:
                continue
            if lowest <= value <= highest:
                values[key] = value * times if per == 1 else value * times / per
            else:
                gate.refuse(series_of(key)[0].name)
        if values.get(_POWER, 0) > gate.max_watts:
            del values[_POWER]
            gate.refuse(m.POWER.name)
        if self._planned_for != len(gate.unsupported):  # after a mere failure the next source may mean something else
            sources = zip(self._served, (*self._fields, *self._calls), strict=True)
            values |= Reader(gate, [row for row, source in sources if source[:2] in gate.unsupported]).read()
        return values

    def served(self) -> set[Key]:
        """Return the keys of the rows that the GPU supports."""
        self._plan()
        return {row.key for row in self._served}

    def _plan(self) -> None:
        """Gives each row the first of its sources that has not turned out to be unsupported."""
        unsupported = self._gate.unsupported
        if self._planned_for == len(unsupported):
            return
        chosen = [(row, next((s for s in row.sources if s[:2] not in unsupported), None)) for row in self.rows]
        self._fields = [source for _, source in chosen if isinstance(source, Field)]
        self._calls = [source for _, source in chosen if isinstance(source, Call)]
        self._served = [row for kind in (Field, Call) for row, source in chosen if isinstance(source, kind)]
        self._request = field_request(self._fields)
        self._asked = list(dict.fromkeys(call[:2] for call in self._calls))
        self._planned_for = len(unsupported)
