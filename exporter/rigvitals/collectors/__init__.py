"""A collector is a callable that yields fresh samples. It may have a `close()` method.

It neither logs nor times itself. To say something, it raises an `Outcome` after its last sample: the
samples stand, and the scheduler logs each sentence once. Any other exception discards the round.
"""

from collections.abc import Callable, Iterable

from rigvitals.metrics.model import Sample

Collector = Callable[[], Iterable[Sample]]


class Outcome(Exception):
    """Each argument is a reason, and each note a plain fact, in words that stay the same while it holds."""

    def __init__(self, *reasons: str, notes: Iterable[str] = ()) -> None:
        super().__init__(*reasons)
        self.notes = tuple(notes)


class Unavailable(Outcome):
    """This machine has nothing of the kind to read, which is no fault."""


class Incomplete(Outcome):
    """The collector works, but had to leave something out."""


class Failed(Outcome):
    """The collector is down."""


def run_once(collector: Collector) -> tuple[list[Sample], Outcome]:
    samples: list[Sample] = []
    try:
        samples.extend(collector())
    except Outcome as outcome:
        return samples, outcome.with_traceback(None)
    except OSError as error:
        return [], Failed(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        return [], Failed(f"{type(error).__name__}: {error}")
    return samples, Outcome()
