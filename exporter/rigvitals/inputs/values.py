"""Readers of setting values. Each takes text or YAML's structures, and raises ValueError with the fix."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from rigvitals.errors import suggest

_Item = TypeVar("_Item")

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|s|m|h|d)")
_GO_ONLY = r"\[:\^?[a-z]+:\]|\\[zQ]|\\x\{"
_TRUTHS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


class Address(NamedTuple):
    host: str  # empty for all addresses
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("expected a single value, not a list or a mapping")
    if "\0" in value:
        raise ValueError("the value holds a NUL character")
    try:
        value.encode(errors="surrogateescape")  # which is how a flag's bytes that are not UTF-8 arrive
    except UnicodeEncodeError:
        raise ValueError("the value holds half of a UTF-16 pair; write the character itself") from None
    return value


def duration(value: object, longest_s: float = 86400) -> float:
    """Seconds, from Prometheus' spelling: `500ms`, `5s`, `1m30s`."""
    words = text(value).strip()
    if not words or _PART.sub("", words):
        raise ValueError(f"{shown(words)} is not a duration; write a number and a unit, as in 500ms, 5s or 1m")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(words))
    if not 0.01 <= seconds <= longest_s:
        raise ValueError(f"{shown(words)} is out of range; use from 10ms to {longest_s / 3600:g}h")
    return seconds


def boolean(value: object) -> bool:
    if (truth := _TRUTHS.get(text(value).strip().lower())) is None:
        raise ValueError(f"{shown(value)} is neither true nor false")
    return truth


def count(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text(value).strip()):
        raise ValueError(f"{shown(value)} is not a whole number; write one such as 100")
    return int(text(value))


def address(value: object) -> Address:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.%\w]+)\]|([\w.-]*)):([0-9]{1,5})", text(value).strip())
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{shown(value)} is not HOST:PORT; write 127.0.0.1:9484, [::1]:9484 or :9484")
    return Address(match[1] or match[2], int(match[3]))


def go_address(value: object) -> str:
    """Respell an address of a Go program, for which 0.0.0.0 and :: each mean every address of both families."""
    host, port = address(text(value).replace("[]", "", 1))
    return str(Address("" if host in ("0.0.0.0", "::") else host, port))


def url_path(value: object) -> str:
    if not re.fullmatch(r"/[A-Za-z0-9_./~-]*", text(value)):
        raise ValueError(f"{shown(value)} is not the path of a URL; write one such as /metrics")
    return text(value)


def path(value: object) -> Path:
    if not text(value):
        raise ValueError("the path is empty")
    return Path(text(value))


def pattern(value: object) -> re.Pattern[str] | None:
    """An empty pattern excludes nothing. One with a spelling that only Go has, such as [[:digit:]], is read as Go's."""
    return go_pattern(value) if re.search(_GO_ONLY, text(value)) else _compiled(value, text(value))


def go_pattern(value: object) -> re.Pattern[str] | None:
    from rigvitals.inputs.go_regexp import from_go

    return _compiled(value, from_go(text(value)), re.ASCII)


def _compiled(value: object, spelled: str, flags: int = 0) -> re.Pattern[str] | None:
    try:
        return re.compile(spelled, flags) if value != "" else None
    except (re.error, RecursionError, OverflowError) as error:
        why = error if spelled == value else getattr(error, "msg", error)  # a position in what they did not write
        raise ValueError(f"{shown(value)} is not a regular expression: {why}") from None


def list_of(read: Callable[[object], _Item]) -> Callable[[object], tuple[_Item, ...]]:
    """From a YAML list, or from a single value."""
    return lambda value: tuple(map(read, value if isinstance(value, list) else [value]))


def one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if (word := text(value).strip()) not in choices:
            raise ValueError(f"unknown name {shown(word)}; {suggest(word, choices)}")
        return word

    return read


def some_of(*choices: str) -> Callable[[object], frozenset[str]]:
    """From a YAML list, or from names with commas between them."""

    def read(value: object) -> frozenset[str]:
        words = value if isinstance(value, list) else text(value).replace(",", " ").split()
        return frozenset(map(one_of(*choices), words))

    return read
