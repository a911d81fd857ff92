"""Reading the rows of the table."""

from collections.abc import Sequence
from typing import Any

from rigvitals.collectors.gpu.protocol import Readings
from rigvitals.collectors.gpu.worker.gate import Gate
from rigvitals.collectors.gpu.worker.table import Field, Row


def read_rows(gate: Gate, rows: Sequence[Row]) -> Readings:
    """All fields in one call, and every other call once."""
    fields = gate.fields(s for row in rows for s in row.sources if isinstance(s, Field))
    answers: dict[object, Any] = {}
    readings: Readings = {}
    for key, (lowest, highest, times, per, blank), sources in rows:
        value = None
        for source in sources:
            asked: tuple[object, ...] = source[:2]
            if isinstance(source, Field):
                value = fields.get(source)
            elif asked not in gate.unsupported:
                if asked not in answers:
                    answers[asked] = gate.ask(source.name, *source.arguments)
                value = answers[asked]
                if value is not None and source.part:
                    value = source.part(value)
            if asked not in gate.unsupported:  # after a mere failure the next source may mean something else
                break
        if value is not None and value != blank and gate.checked(key[0], value, lowest, highest):
            readings[key] = value * times if per == 1 else value * times / per
    return readings


def lacking(gate: Gate, rows: Sequence[Row]) -> set[str]:
    """The metrics of which the GPU supports no row."""
    supported = {row.key[0] for row in rows if any(s[:2] not in gate.unsupported for s in row.sources)}
    return {row.key[0] for row in rows} - supported
