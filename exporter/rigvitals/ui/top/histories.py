"""The rounds that a daemon has kept, joined from one reply after another, with None for each gap."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rigvitals.analysis.history import ROUNDS, ROUNDS_OF_ALL
from rigvitals.ui.overview import Json
from rigvitals.ui.top.replies import Event, View, parse

Series = Sequence[float | None]
Columns = Mapping[tuple[str | None, str], Series]  # by container, or None for the owner itself, and by reading

MACHINE = ""  # the owner of the machine's columns, beside the GPUs' UUIDs
_MAX_EVENTS = 1000
_JITTER = 0.25  # of an interval: a pause of two intervals, less this, means a missed round


class Rounds(NamedTuple):
    times: Sequence[float] = ()
    owners: Mapping[str, Columns] = {}

    def of(self, owner: str, reading: str, container: str | None = None) -> Series:
        return self.owners.get(owner, {}).get((container, reading)) or (None,) * len(self.times)

    def containers(self, owner: str) -> list[str]:
        return sorted({container for container, _ in self.owners.get(owner, ()) if container is not None})

    def since(self) -> dict[str, float]:
        """Return the query for the rounds that follow these."""
        return {"since": self.times[-1]} if self.times else {}

    def while_known(self, owner: str, to_the_end: bool) -> "Rounds":
        """Return one owner's rounds, from its first value to its last, or to the last round."""
        columns = self.owners.get(owner, {})
        known = [at for series in columns.values() for at, value in enumerate(series) if value is not None]
        part = slice(min(known), None if to_the_end else max(known) + 1) if known else slice(0)
        return Rounds(self.times[part], {owner: {name: series[part] for name, series in columns.items()}})

    def extended(self, times: object, owners: Mapping[str, Json], interval_s: float | None, most: int) -> "Rounds":
        """Return these rounds and a reply's. A round that the daemon missed takes its place too, as a gap."""
        sent = parse(tuple[float, ...], times)
        joined, places = list(self.times), list[int | None]()
        for at, time in enumerate(sent):
            if joined and interval_s:
                missed = min(most, int((time - joined[-1]) / interval_s + _JITTER) - 1)
                joined += [time - interval_s * back for back in range(missed, 0, -1)]
                places += [None] * missed
            joined.append(time)
            places.append(at)
        nothing_before, nothing_new = [None] * len(self.times), [None] * len(sent)
        kept: dict[str, Columns] = {}
        for owner in self.owners.keys() | owners.keys():
            old, new, columns = self.owners.get(owner, {}), _columns(owners.get(owner, {})), {}
            for name in old.keys() | new.keys():
                values = new.get(name, nothing_new)
                series = [*old.get(name, nothing_before), *(None if at is None else values[at] for at in places)][
                    -most:
                ]
                if series.count(None) < len(series):
                    columns[name] = series
            if columns:
                kept[owner] = columns
        return Rounds(joined[-most:], kept)


def _columns(owner: Json) -> Columns:
    parts = [(None, owner), *owner.get("containers", {}).items()]
    return {
        (container, reading): parse(tuple[float | None, ...], values)
        for container, columns in parts
        for reading, values in columns.items()
        if reading != "containers"
    }


class Histories(NamedTuple):
    devices: Rounds = Rounds()  # the machine and its GPUs
    workloads: Rounds = Rounds()  # the last few rounds of each
    opened: Rounds = Rounds()  # every round of the workload whose page is open
    opened_id: str | None = None
    events: Sequence[Event] = ()  # oldest first
    failure: str = ""

    def brought_up_to(
        self, view: View, opened_id: str | None, history: Callable[..., Json], of_workloads: Callable[..., Json]
    ) -> "Histories":
        """Return these histories with the rounds that they lack, and ask for no others."""
        was_clock_set_back = self.devices.times and view.time < self.devices.times[-1]
        devices, workloads, opened, had_id, events, _ = Histories() if was_clock_set_back else self
        interval_s, opened = view.interval_seconds, opened if opened_id == had_id else Rounds()

        def lacks(rounds: Rounds) -> bool:
            return not rounds.times or rounds.times[-1] < view.time

        if lacks(devices):
            reply = history(**devices.since())
            devices = devices.extended(reply["times"], reply["gpus"] | {MACHINE: reply["machine"]}, interval_s, ROUNDS)
            found = parse(tuple[Event, ...], reply.get("events", ()))
            events = sorted([*events, *found], key=lambda event: event.time)[-_MAX_EVENTS:]
        if view.is_of_early_release:
            return Histories(devices)
        if lacks(workloads):
            reply = of_workloads(**workloads.since())
            workloads = workloads.extended(reply["times"], reply["workloads"], interval_s, ROUNDS_OF_ALL)
        if opened_id and lacks(opened):
            reply = of_workloads(id=opened_id, **opened.since())
            opened = opened.extended(reply["times"], reply["workloads"], interval_s, ROUNDS)
        return Histories(devices, workloads, opened, opened_id, events)
