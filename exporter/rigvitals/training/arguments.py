"""Checks of what users pass in. They run in constructors, before any training is at stake."""

import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from rigvitals.errors import suggest
from rigvitals.system.files import StrPath


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be {least} or more, not {value}")
    return operator.index(value)


def seconds(name: str, value: object, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of seconds, not {value!r}")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most} seconds, not {value}")
    return value


def device_ids(name: str, value: object) -> tuple[int, ...]:
    """One CUDA device number or several, without repeats."""
    several = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    return tuple(dict.fromkeys(whole_number(name, device, 0) for device in several))


def path(name: str, value: StrPath | None) -> Path | None:
    """Absolute, since the program may change its folder later."""
    if value is not None and not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {value!r}")
    return Path(value).absolute() if value else None


def hook_names(framework: str, hooks: Iterable[str], known: Collection[str]) -> frozenset[str]:
    if not isinstance(hooks, Iterable):
        raise TypeError(f"hooks must be a list of names, not {hooks!r}")
    names = [hooks] if isinstance(hooks, str) else list(hooks)
    for name in names:
        if name not in known:
            raise ValueError(f"{framework} has no hook {name!r}: {suggest(str(name), known)}")
    return frozenset(names)


def functions(name: str, value: object, of_what: str) -> dict[str, Callable[..., Any]]:
    if not isinstance(value := value or {}, Mapping) or not all(map(callable, value.values())):
        raise TypeError(f"{name} must map each name to a function of {of_what}")
    return dict(value)
