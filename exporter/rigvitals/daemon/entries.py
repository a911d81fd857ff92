"""What a row of the tables of collectors holds."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rigvitals.daemon.config import Config


class Entry(NamedTuple):
    """`target` is a collector's class, or a function that collects. Either takes `arguments(config, registry)`."""

    target: Callable[..., Any]
    arguments: Callable[[Config, Any], tuple[object, ...]]
    default: bool = True
    after: tuple[str, ...] = ()  # the collectors that it builds on
