"""Reading and writing the small JSON files in `state_dir`."""

import json
import os
from pathlib import Path
from typing import Any

_MAX_BYTES = 1 << 20


def read_state(path: Path) -> dict[str, Any]:
    """Return an empty mapping for a file that is damaged."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES)
    try:
        state = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return state if isinstance(state, dict) else {}


def is_later(state: dict[str, Any], version: int) -> bool:
    return type(state.get("version")) is int and state["version"] > version


def write_state(path: Path, state: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(state))
    os.replace(draft, path)
