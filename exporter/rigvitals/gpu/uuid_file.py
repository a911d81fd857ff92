"""The file by which a GPU keeps its UUID when the daemon restarts while it cannot answer, within one boot.

Version 1: {"version": 1, "boot_id": "...", "uuids": {"<index>": "<uuid>"}}
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rigvitals.failures import Cause, Failure
from rigvitals.gpu.reading import GpuReading
from rigvitals.inputs.state_files import is_later, read_state, write_state

FILE_NAME = "gpu-uuids.json"
_VERSION = 1


class UuidFile:
    """One that is damaged is written anew, since the GPUs can tell it all again."""

    def __init__(self, folder: Path, boot_id: str | None, read_only: bool = False) -> None:
        self._path = folder / FILE_NAME
        self._boot_id = boot_id
        self._read_only = read_only
        self._saved: Mapping[str, object] = {}
        with suppress(OSError):
            state = read_state(self._path)
            self._read_only |= is_later(state, _VERSION)
            if (state.get("version"), state.get("boot_id")) == (_VERSION, boot_id):
                self._saved = uuids if isinstance(uuids := state.get("uuids"), dict) else {}

    def recall(self, gpus: Sequence[GpuReading]) -> dict[int, str]:
        """Return the UUIDs of the nameless, if there are as many GPUs as before and none has moved."""
        saved = {gpu.index: uuid for gpu in gpus if isinstance(uuid := self._saved.get(str(gpu.index)), str)}
        alike = len(gpus) == len(saved) == len(self._saved) and all(g.uuid in ("", saved[g.index]) for g in gpus)
        return {gpu.index: saved[gpu.index] for gpu in gpus if not gpu.uuid} if alike else {}

    def save(self, gpus: Sequence[GpuReading]) -> Failure | None:
        uuids = {str(gpu.index): gpu.uuid for gpu in gpus}
        if self._read_only or not gpus or not all(uuids.values()) or uuids == self._saved:
            return None
        try:
            write_state(self._path, {"version": _VERSION, "boot_id": self._boot_id, "uuids": uuids})
        except OSError as error:
            return Failure(Cause.STATE_UNWRITABLE, str(self._path), str(error.strerror))
        self._saved = uuids
        return None
