"""The state of systemd and of its units."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rigvitals.collectors.host.optional.system_bus import MANAGER, connect
from rigvitals.collectors.host.patterns import Pattern
from rigvitals.metrics.catalog.node_optional import Systemd as m
from rigvitals.metrics.model import Sample

_STATES = ("active", "activating", "deactivating", "inactive", "failed")
_STARTED = "Unit.ActiveEnterTimestamp"
_MICROSECONDS = (_STARTED, "Timer.LastTriggerUSec")
_NOT_SET = 2**64 - 1  # not counted, or no limit
_OF_MANAGER = [(MANAGER, f"Manager.{name}") for name in ("Version", "Virtualization", "SystemState")]


class Unit(NamedTuple):
    name: str
    state: str
    path: str

    def properties(self) -> list[str]:
        interface = self.name.rpartition(".")[2].capitalize()
        names = [name for name in m.PROPERTIES if name.startswith(f"{interface}.")]
        names += [f"{interface}.Type"] if interface in ("Service", "Mount") else []
        return [*names, _STARTED] if self.state == "active" else names


def _manager_samples(version: str | None, virtualization: str | None, state: str | None) -> Iterator[Sample]:
    if number := re.search(r"[0-9]{3,}(\.[0-9]+)?", version or ""):
        yield m.VERSION, (number.string,), float(number[0])
    if virtualization is not None:
        yield m.VIRTUALIZATION, (virtualization or "none",), 1
    if state is not None:
        yield m.RUNNING, (), int(state == "running")


def _unit_samples(unit: Unit, values: dict[str, Any]) -> Iterator[Sample]:
    kind = values.get("Service.Type") or values.get("Mount.Type") or ""
    for state in _STATES:
        yield m.UNIT_STATE, (unit.name, state, kind), int(state == unit.state)
    for name, value in ({_STARTED: 0} | values).items():
        if name in m.PROPERTIES and value not in (None, _NOT_SET):
            yield m.PROPERTIES[name], (unit.name,), value / 1e6 if name in _MICROSECONDS else value


def collect(root: Path, include: Pattern, exclude: Pattern, timeout_s: float) -> Iterator[Sample]:
    """A pattern must match the whole of a unit's name."""
    with connect(root, timeout_s) as systemd:
        listed = systemd.list_units()
        units = [
            Unit(name, state, path)
            for name, _, load, state, _, _, path, *_ in sorted(listed)
            if load == "loaded" and (not include or include.fullmatch(name))
            if not (exclude and exclude.fullmatch(name))
        ]
        yield from _manager_samples(*systemd.properties(_OF_MANAGER))
        counts = dict.fromkeys(_STATES, 0) | Counter(row[3] for row in listed)
        yield from ((m.UNITS, (state,), count) for state, count in counts.items())
        values = systemd.properties([(unit.path, name) for unit in units for name in unit.properties()])
        for unit in units:
            yield from _unit_samples(unit, {name: next(values) for name in unit.properties()})
