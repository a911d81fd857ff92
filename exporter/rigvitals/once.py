"""Saying a thing once, however often it happens."""

import math
from collections.abc import Hashable

MAX_REMEMBERED = 4096


class Once:
    """Remembers what has been said. It has no lock, so that a fork can inherit it at any moment."""

    def __init__(self, again_after_s: float = math.inf) -> None:
        self._again_after_s = again_after_s
        self._said: dict[Hashable, list[float]] = {}

    def is_new(self, what: Hashable, now_s: float = 0) -> bool:
        """Return whether `what` is to be said now. With too much to remember nothing is, which bounds the rate."""
        if len(self._said) >= MAX_REMEMBERED or self._is_old(self._said.get(what), now_s):
            self._said = {old: when for old, when in list(self._said.items()) if not self._is_old(when, now_s)}
        claim = [now_s]
        return len(self._said) < MAX_REMEMBERED and self._said.setdefault(what, claim) is claim

    def _is_old(self, when: list[float] | None, now_s: float) -> bool:
        return when is not None and now_s - when[0] >= self._again_after_s
