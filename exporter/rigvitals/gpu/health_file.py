"""The file through which XIDs that need the operator outlast a restart of the daemon, but not a reboot.

Version 1: {"version": 1, "boot_id": "...", "gpus": {"<uuid>": {"xids": [79], "energy_joules": 1.5}}}
It may also have "log_sequence": 7, the number of the last record of the kernel log that has been counted.
"""

import math
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import Health
from rigvitals.inputs.state_files import is_later, read_state, write_state

FILE_NAME = "gpu-health.json"
_VERSION = 1
_MAX_XIDS = 256


class LogPosition(NamedTuple):
    """How far the kernel log of this boot has been dealt with."""

    sequence: int | None = None
    unix_time: float = -math.inf  # of the file, where its writer did not read the log

    def is_past(self, sequence: int, unix_time: float) -> bool:
        return unix_time <= self.unix_time if self.sequence is None else sequence <= self.sequence


class HealthFile:
    def __init__(self, folder: Path, boot_id: str | None, read_only: bool = False) -> None:
        self._read_only = read_only
        self.path = folder / FILE_NAME
        self._boot_id = boot_id
        self._loaded = False
        self.position = LogPosition()
        self._saved: dict[str, list[int]] | None = {}  # None while the file must be written, whatever is held

    def load(self, health_of: Callable[[str], Health]) -> Failure | None:
        """Give each GPU what the file holds for it, unless that has been done."""
        if self._loaded:
            return None
        try:
            state = read_state(self.path)
            if is_later(state, _VERSION):
                return Failure(Cause.STATE_TOO_NEW, str(self.path))
            whole = self._restore(state, health_of) or self._read_only
            if not whole:
                aside = self.path.with_name(f"{self.path.name}.damaged-{time.strftime('%Y%m%dT%H%M%S')}")
                shutil.copyfile(self.path, aside)
                self._saved = None
        except FileNotFoundError:
            whole = True
        except OSError as error:
            return Failure(Cause.STATE_UNWRITABLE, str(self.path), str(error.strerror))
        self._loaded = True
        return None if whole else Failure(Cause.STATE_DAMAGED, str(self.path), aside.name)

    def save(self, healths: Mapping[str, Health], position: LogPosition) -> Failure | None:
        """Write the file if what is held has changed. One that could not be loaded is never overwritten."""
        held = {uuid: sorted(health.held_xids) for uuid, health in healths.items() if health.held_xids}
        if self._read_only or not self._loaded or (held, position) == (self._saved, self.position):
            return None
        gpus = {uuid: {"xids": xids, "energy_joules": healths[uuid].energy_joules} for uuid, xids in held.items()}
        read = {} if position.sequence is None else {"log_sequence": position.sequence}
        try:
            write_state(self.path, {"version": _VERSION, "boot_id": self._boot_id, "gpus": gpus} | read)
        except OSError as error:
            return Failure(Cause.STATE_UNWRITABLE, str(self.path), str(error.strerror))
        self._saved, self.position = held, position
        return None

    def _restore(self, state: dict[str, Any], health_of: Callable[[str], Health]) -> bool:
        """Use all that is good, and return whether that was all."""
        if state.get("version") != _VERSION or "boot_id" not in state or not isinstance(state.get("gpus"), dict):
            return False
        whole, self._saved = True, {}
        if state["boot_id"] == self._boot_id:
            sequence = state.get("log_sequence")
            self.position = LogPosition(sequence if type(sequence) is int else None, self.path.stat().st_mtime)
        for uuid, entry in state["gpus"].items() if state["boot_id"] == self._boot_id else ():
            xids, joules = (entry.get("xids"), entry.get("energy_joules")) if isinstance(entry, dict) else (None, None)
            codes = [x for x in xids if type(x) is int and 0 <= x < 2**64][:_MAX_XIDS] if isinstance(xids, list) else []
            energy = float(joules) if isinstance(joules, int | float) and 0 <= joules < 2**64 else None
            whole &= codes == xids and (energy is None) == (joules is None)
            if codes and uuid:
                health_of(uuid).restore(codes, energy)
                self._saved[uuid] = sorted(set(codes))
        return whole
