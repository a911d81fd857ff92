"""A collector is a callable that gives fresh samples, or a `Result` if it has more to say. It may have a `close()`.

It neither logs nor times itself. An exception discards the round.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

from rigvitals.failures import Cause, Effect, Failure, failure_of
from rigvitals.metrics.model import Sample

_Arguments = ParamSpec("_Arguments")


class Result(NamedTuple):
    samples: Sequence[Sample] = ()
    failures: Sequence[Failure] = ()  # what was left out, and why
    reading: Any = None  # what the samples were made from, for the collectors that build on this one
    notes: Sequence[str] = ()  # plain facts for the log

    @property
    def down(self) -> Failure | None:
        return next((failure for failure in self.failures if failure.cause.effect is Effect.DOWN), None)


Collector = Callable[[], Result | Iterable[Sample]]


def run_once(collector: Collector) -> Result:
    try:
        given = collector()
        return given if isinstance(given, Result) else Result(list(given))
    except Exception as error:
        return Result(failures=[failure_of(error)])


def needs(what: str) -> Callable[[Callable[_Arguments, Iterable[Sample]]], Callable[_Arguments, Result]]:
    """Decorate a collector that finds nothing where the machine has no `what`, which is no fault."""

    def decorate(collect: Callable[_Arguments, Iterable[Sample]]) -> Callable[_Arguments, Result]:
        @wraps(collect)
        def collect_or_skip(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> Result:
            samples = list(collect(*arguments, **keywords))
            return Result(samples, [] if samples else [Failure(Cause.ABSENT, what)])

        return collect_or_skip

    return decorate
