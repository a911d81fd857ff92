"""Files that users write: bounded in size, with a place for every key."""

from collections import abc
from pathlib import Path
from typing import Any

from rigvitals.errors import InputError, suggest
from rigvitals.inputs import values
from rigvitals.inputs.text import encoding_of

MAX_BYTES = 1 << 20


class Mapping(dict[str, object]):
    """A YAML mapping. Every scalar in it is text, or None for null: the setting decides what it means."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, str] = {}


def read_document(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{path}: larger than 1 MiB; is it the right file?")
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def read_mapping(mapping: Mapping, readers: abc.Mapping[str, abc.Callable[[object], Any]]) -> dict[str, Any]:
    for key in mapping:
        if key not in readers:
            raise InputError(f"{mapping.places[key]}: unknown key {values.shown(key)}; {suggest(key, readers)}")
    return {k: read_value(f"{mapping.places[k]}: {k}", readers[k], v) for k, v in mapping.items() if v is not None}


def read_value(place: str, read: abc.Callable[[object], Any], value: object) -> Any:
    try:
        return read(value)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
