"""The file through which XIDs that need the operator outlast a restart of the daemon, but not a reboot.

Version 1: {"version": 1, "boot_id": "...", "gpus": {"<uuid>": {"xids": [79], "energy_joules": 1.5}}}
"""

import json
import os
from pathlib import Path

from rigvitals.gpu.card import Card
from rigvitals.system.files import read_line

_VERSION = 1
_MOST_XIDS = 256


class HeldXids:
    def __init__(self, folder: Path, proc: Path) -> None:
        self.path = folder / "gpu-health.json"
        self._boot_id = read_line(proc / "sys/kernel/random/boot_id")
        self._unclaimed: dict[str, tuple[set[int], float | None]] = {}  # of GPUs that have not answered yet
        self._saved: dict[str, set[int]] | None = None

    def sync(self, cards: list[Card]) -> None:
        """Gives each GPU what the file holds for it, and saves what has changed. Raises OSError or ValueError."""
        if self._saved is None:
            self._unclaimed = self._load()
            self._saved = {uuid: set(xids) for uuid, (xids, _) in self._unclaimed.items()}
        for card in cards:
            if card.readings and card.uuid in self._unclaimed:
                xids, energy = self._unclaimed.pop(card.uuid)
                if energy is None or card.health.energy_joules is None or card.health.energy_joules >= energy:
                    card.health.held_xids |= xids
        held = self._unclaimed | {
            card.uuid: (card.health.held_xids, card.health.energy_joules) for card in cards if card.health.held_xids
        }
        if (codes := {uuid: set(xids) for uuid, (xids, _) in held.items()}) != self._saved:
            gpus = {uuid: {"xids": sorted(xids), "energy_joules": e} for uuid, (xids, e) in held.items()}
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_suffix(".new")
            draft.write_text(json.dumps({"version": _VERSION, "boot_id": self._boot_id, "gpus": gpus}))
            os.replace(draft, self.path)
            self._saved = codes

    def _load(self) -> dict[str, tuple[set[int], float | None]]:
        try:
            with self.path.open("rb") as file:
                state = json.loads(file.read(1 << 20))
            if state["version"] != _VERSION:
                raise ValueError
            gpus = state["gpus"] if state["boot_id"] == self._boot_id else {}
            return {uuid: _held(gpu["xids"], gpu["energy_joules"]) for uuid, gpu in gpus.items()}
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError):
            raise ValueError("it is damaged or from a later release; move it away") from None


def _held(xids: list[int], energy_joules: float | None) -> tuple[set[int], float | None]:
    if not all(type(code) is int and 0 <= code < 2**64 for code in xids) or len(xids) > _MOST_XIDS:
        raise ValueError
    return set(xids), None if energy_joules is None else float(energy_joules)
