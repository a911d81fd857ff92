"""How monitoring speaks up without ever ending the run."""

import logging
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from rigvitals.errors import printable

LOG = logging.getLogger("rigvitals.training")

_said: dict[Hashable, list[str]] = {}


class MonitoringWarning(RuntimeWarning):
    """A reading is left out or should not be trusted. The training run itself is not affected."""


def warn(message: str) -> None:
    message = f"rigvitals: {printable(message)}"
    try:
        warnings.warn(message, MonitoringWarning, stacklevel=2)
    except MonitoringWarning:  # the program has turned warnings into errors
        LOG.warning("%s", message)


def warn_once(message: str, about: Hashable = None) -> None:
    """Once in a process for each message, or for each `about` where the wording varies."""
    claim = [message]
    if _said.setdefault(about or message, claim) is claim:  # atomic, with no lock for a fork to inherit
        warn(message)


def said() -> list[str]:
    """All that `warn_once` has said, oldest first."""
    return [message for (message,) in list(_said.values())]


@contextmanager
def guarded(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn_once(f"{what} failed, and is left out: {type(error).__name__}: {error}", about=what)
