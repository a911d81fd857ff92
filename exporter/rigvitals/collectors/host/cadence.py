"""What is read less often than every round."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from rigvitals.metrics.model import Sample

DETAILS_S = 15  # for what a collector that follows `interval` gives besides its main readings
SETTINGS_S = 60  # for what only an operator changes
LAYOUT_S = 300  # for which files a device has, and what they say of its make

_EARLY_S = 0.5  # rounds are not exactly on time, and must not miss their turn for that
_Value = TypeVar("_Value")


class Kept(Generic[_Value]):
    """The result of a reading, until it is `for_s` old or its key changes."""

    __slots__ = ("_for_s", "_key", "_until_s", "_value")

    def __init__(self, for_s: float) -> None:
        self._for_s = for_s
        self._until_s = -math.inf
        self._key: object = None

    def get(self, read: Callable[[], _Value], key: object = None) -> _Value:
        if (now := time.monotonic()) >= self._until_s or key != self._key:
            self._value = read()
            self._key, self._until_s = key, now + self._for_s - _EARLY_S
        return self._value


class Seldom:
    """A collector that runs `collect(*arguments)` every `for_s`, and gives the same samples in between."""

    def __init__(self, for_s: float, collect: Callable[..., Iterable[Sample]], *arguments: object) -> None:
        self._collect, self._arguments = collect, arguments
        self._samples: Kept[list[Sample]] = Kept(for_s)

    def __call__(self) -> list[Sample]:
        return self._samples.get(lambda: list(self._collect(*self._arguments)))
