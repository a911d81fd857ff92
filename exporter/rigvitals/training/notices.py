"""How monitoring speaks up without ever ending the run."""

import logging
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from rigvitals.errors import printable
from rigvitals.once import Once

LOG = logging.getLogger("rigvitals.training")

_once = Once()
_said: list[str] = []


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
    if _once.is_new(about or message):
        _said.append(message)
        warn(message)


def said() -> list[str]:
    """All that `warn_once` has said, oldest first."""
    return list(_said)


@contextmanager
def guarded(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if _once.is_new((what, "traceback")):
            LOG.debug("%s failed", what, exc_info=True)
        warn_once(f"{what} failed, and is left out: {type(error).__name__}: {error}", about=what)
