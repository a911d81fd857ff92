"""The best that each device has shown, across boots, and the faults of this boot. It is `node-health.json`.

Version 1: {"version": 1, "devices": {KIND: {KEY: {"name": "...", "model": "...", FACT: 1}}}, "marks": {DEVICE: "..."},
"boot_id": "...", "log_sequence": 7, "held": [[COMPONENT, DEVICE, REASON]], "zeros": {DEVICE: {COUNTER: 1}},
"flapping": {PORT: UPTIME}}
"""

import shutil
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigvitals.failures import Cause, Failure
from rigvitals.inputs.state_files import is_later, read_state, write_state
from rigvitals.system.problems import REASONS, Problem, problem

FILE_NAME = "node-health.json"
RECENT_S = 3600
_VERSION = 1
_WORDS = ("name", "model", "component", "card", "boot")  # all other facts are numbers

Facts = dict[str, Any]
_Match = tuple[dict[str, Facts], dict[str, Facts]]


def is_named(device: str, name: str) -> bool:
    """An empty name stands for all devices, and a card's for its ports."""
    return name in ("", device, device.partition("/")[0])


class Baseline:
    def __init__(self, folder: Path | None, boot_id: str | None, read_only: bool = False) -> None:
        self._path = folder / FILE_NAME if folder else None
        self.boot_id = boot_id
        self._read_only = read_only
        self._loaded = folder is None
        self.changed = False
        self._devices: dict[str, dict[str, Facts]] = {}
        self.marks: dict[str, str] = {}  # those that have been acted on
        self.log_sequence = -1  # of the last record of the kernel that told of a fault or a cure
        self.held: set[Problem] = set()  # until a cure, a mark or the next boot
        self.flapping: dict[str, int] = {}  # by port, until when
        self.knows_marks = False  # unless it does, those that are there at the start are of unknown age
        self._zeros: dict[str, dict[str, int]] = {}
        self._counts: dict[tuple[str, str], int] = {}  # the last reading of each counter
        self._matches: dict[str, tuple[Mapping[str, str], _Match]] = {}  # the last of each kind
        self._rises: dict[tuple[str, str], deque[tuple[float, int]]] = {}

    def match(self, kind: str, present: Mapping[str, str]) -> _Match:
        """Take the model of each device that is there, by its key. Return their facts, and those of the absent.

        A new device takes the place of an absent one of its model, since addresses can shift between boots.
        """
        if (last := self._matches.get(kind)) and last[0] == present:
            return last[1]
        known = self._devices.setdefault(kind, {})
        absent = {key: facts for key, facts in known.items() if present.get(key) != facts.get("model")}
        new = [key for key in present if key not in known or key in absent]
        for key in absent.keys() & present.keys():  # another card is in its slot
            del known[key]
        for key in new:
            twin = next((old for old, facts in absent.items() if facts.get("model") == present[key]), None)
            if twin is not None and known.get(twin) is absent.pop(twin):
                del known[twin]
            known[key], self.changed = {"model": present[key]}, True
        found = {key: known[key] for key in present}, {key: known[key] for key in known.keys() - present.keys()}
        self._matches[kind] = present, found
        return found

    def note(self, facts: Facts, **values: object) -> None:
        if not values.items() <= facts.items():
            facts |= values
            self.changed = True

    def best(self, facts: Facts, name: str, value: float) -> float:
        if value > facts.get(name, 0):
            self.note(facts, **{name: value})
        return float(facts.get(name, 0))

    def since_repair(self, device: str, counter: str, count: int, outlives_boots: bool = False) -> int:
        """Return what has been counted in this boot, and since the device was last marked as repaired."""
        self._counts[device, counter] = count
        zero = self._zeros.get(device, {}).get(counter)
        if (zero is None and outlives_boots) or count < (zero or 0):
            zero = self._zeros.setdefault(device, {})[counter] = count if outlives_boots else 0
            self.changed = True
        return count - (zero or 0)

    def recent_rise(self, device: str, counter: str, count: int, now: float) -> int:
        """Return by how much it has risen in the last hour while we watched."""
        key = device, counter
        rise, self._counts[key] = count - self._counts.get(key, count), count
        if rise <= 0 and key not in self._rises:
            return 0
        rises = self._rises.setdefault(key, deque())
        if rise > 0:
            rises.append((rises[-1][0], rises.pop()[1] + rise) if rises and now - rises[-1][0] < 10 else (now, rise))
        while rises and rises[0][0] < now - RECENT_S:
            rises.popleft()
        return sum(rise for _, rise in rises)

    def forget_count(self, device: str) -> None:
        """Its name may pass to another."""
        self.changed |= self._zeros.pop(device, None) is not None

    def any_has(self, kind: str, fact: str) -> bool:
        return any(facts.get(fact) for facts in self._devices.get(kind, {}).values())

    def see_machine(self, model: str | None) -> None:
        """A virtual machine that was resized, or a disk that was copied, has other hardware and has lost none."""
        if model and self._devices.get("machine") != (this := {"this": {"model": model}}):
            self._devices = ({} if "machine" in self._devices else self._devices) | {"machine": this}
            self._matches, self.changed = {}, True

    def forget(self, name: str) -> None:
        """Take the device as new."""
        self._matches.clear()
        for known in self._devices.values():
            for key in [
                key
                for key, facts in known.items()
                if is_named(facts.get("name", key), name) or name in (key, facts.get("model"))
            ]:
                del known[key]
        self.held = {held for held in self.held if not is_named(held.device, name) and held.reason != name}
        self.flapping = {port: until for port, until in self.flapping.items() if not is_named(port, name)}
        for (device, counter), count in list(self._counts.items()):
            if is_named(device, name):
                self._zeros.setdefault(device, {})[counter] = count
                self._rises.pop((device, counter), None)
        self.changed = True

    def load(self) -> Failure | None:
        if self._loaded or not self._path:
            return None
        try:
            state = read_state(self._path)
            if is_later(state, _VERSION):
                return Failure(Cause.STATE_TOO_NEW, str(self._path))
            aside = self._path.with_name(f"{FILE_NAME}.damaged-{time.strftime('%Y%m%dT%H%M%S')}")
            if not (whole := self._restore(state) or self._read_only):
                shutil.copyfile(self._path, aside)
        except FileNotFoundError:
            whole = True
        except OSError as error:
            return Failure(Cause.STATE_UNWRITABLE, str(self._path), str(error.strerror))
        self._loaded, self.changed = True, self.changed or not whole
        return None if whole else Failure(Cause.STATE_DAMAGED, str(self._path), aside.name)

    def save(self) -> Failure | None:
        """One that could not be loaded is never overwritten."""
        if not (self.changed and self._loaded and self._path) or self._read_only:
            return None
        state = {"version": _VERSION, "devices": self._devices, "marks": self.marks, "boot_id": self.boot_id}
        state |= {"log_sequence": self.log_sequence, "held": sorted(held[:3] for held in self.held)}
        try:
            write_state(self._path, state | {"zeros": self._zeros, "flapping": self.flapping})
        except OSError as error:
            return Failure(Cause.STATE_UNWRITABLE, str(self._path), str(error.strerror))
        self.changed = False
        return None

    def _restore(self, state: dict[str, Any]) -> bool:
        """Use all that is good, and return whether that was all."""
        if state.get("version") != _VERSION:
            return False
        devices = {
            kind: {key: facts for key, facts in known.items() if _are_facts(facts)}
            for kind, known in _mappings(state.get("devices")).items()
        }
        marks = state["marks"] if isinstance(state.get("marks"), dict) else {}
        zeros = {device: z for device, z in _mappings(state.get("zeros")).items() if {*map(type, z.values())} <= {int}}
        rows = state["held"] if isinstance(state.get("held"), list) else []
        held = [r for r in rows if isinstance(r, list) and [*map(type, r)] == [str] * 3 and r[2] in REASONS]
        sequence = state["log_sequence"] if type(state.get("log_sequence")) is int else -1
        self._devices, self.marks, self._matches = devices, marks, {}
        if state.get("boot_id") == self.boot_id:
            self._zeros, self.held, self.log_sequence = zeros, {problem(*row) for row in held}, sequence
            flapping = _mappings(state).get("flapping", {})
            self.flapping = {port: until for port, until in flapping.items() if type(until) is int}
        self.knows_marks = isinstance(state.get("marks"), dict)
        good = {"devices": devices, "marks": marks, "zeros": zeros, "held": held, "log_sequence": sequence}
        return all(state.get(key) == value for key, value in good.items())


def _mappings(value: object) -> dict[str, dict[str, Any]]:
    return {key: item for key, item in value.items() if isinstance(item, dict)} if isinstance(value, dict) else {}


def _are_facts(facts: object) -> bool:
    return isinstance(facts, dict) and all(
        isinstance(value, str) if name in _WORDS else isinstance(value, int | float) and 0 <= value < 2**32
        for name, value in facts.items()
    )
