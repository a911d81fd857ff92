"""Reading the rows of the table."""

import math
import time
from collections.abc import Sequence
from itertools import compress, count
from operator import ne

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
        self._raw: list[float | None] = []  # as the driver last gave them, and below, converted
        self._values: Values = {}

    def read(self) -> Values:
        gate = self._gate
        self._plan()
        raw = gate.fields(self._fields, self._request)
        self.taken_s, answers = time.monotonic(), []
        for name, asked in self._asked:
            answers.append(gate.call(name, gate.handle, *asked[1], key=asked))
            if not self._fields and len(answers) == 1:
                self.taken_s = time.monotonic()
        for place, part in self._parts:
            raw.append(part(answers[place]) if part and answers[place] is not None else answers[place])
        values = self._convert(raw)
        if values.get(_POWER, 0) > gate.max_watts:
            del values[_POWER]
            gate.refuse(m.POWER.name)
        if self._planned_for != len(gate.unsupported):  # after a mere failure the next source may mean something else
            sources = zip(self._served, (*self._fields, *self._calls), strict=True)
            values |= Reader(gate, [row for row, source in sources if source[:2] in gate.unsupported]).read()
        return values

    def _convert(self, raw: list[float | None]) -> Values:
        """Most of a GPU's figures are what they were a round ago, so only those that differ are looked at."""
        values, served = self._values, self._served
        for place in compress(count(), map(ne, raw, self._raw)):
            key, (lowest, highest, times, per, blank), _ = served[place]
            if (value := raw[place]) is None or value == blank:
                values.pop(key, None)
            elif lowest <= value <= highest:
                values[key] = value * times if per == 1 else value * times / per
            else:
                values.pop(key, None)
                self._gate.refuse(series_of(key)[0].name)
                raw[place] = math.nan  # which differs from anything, so that it counts each time
        self._raw = raw
        return values.copy()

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
        asked = list(dict.fromkeys(call[:2] for call in self._calls))
        self._asked = [(f"nvmlDevice{call[0]}", call) for call in asked]
        self._parts = [(asked.index(call[:2]), call.part) for call in self._calls]
        self._raw, self._values = [None] * len(self._served), {}
        self._planned_for = len(unsupported)
