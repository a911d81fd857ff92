"""`repaired.json`, by which `rigvitals repaired` tells the daemon. No route changes anything, so it takes a file.

Version 1: {"version": 1, "marks": {DEVICE: TOKEN}}, where an empty name stands for the whole node.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from rigvitals.inputs.state_files import read_state, write_state

FILE_NAME = "repaired.json"
_MAX_MARKS = 200


def read_marks(folder: Path) -> dict[str, str]:
    if not os.access(f"{folder}/{FILE_NAME}", os.R_OK):  # as in nearly every round
        return {}
    with suppress(OSError):
        state = read_state(folder / FILE_NAME)
        if state.get("version") == 1 and isinstance(state.get("marks"), dict):
            return {device: token for device, token in state["marks"].items() if isinstance(token, str)}
    return {}


def add_marks(folder: Path, devices: list[str]) -> None:
    earlier = [(device, token) for device, token in read_marks(folder).items() if device not in devices]
    marks = dict(earlier[-_MAX_MARKS:]) | dict.fromkeys(devices, secrets.token_hex(8))
    write_state(folder / FILE_NAME, {"version": 1, "marks": marks})
    (folder / FILE_NAME).chmod(0o644)  # the daemon is often another user
