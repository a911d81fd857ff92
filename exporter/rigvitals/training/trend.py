"""Whether an amount keeps rising, judged in constant memory."""

import math

_MAX_MARKS = 64
_RECENT_SHARE = 1 / 3
_SLOWEST_RECENT_PACE = 1 / 4  # of the usual one


class Trend:
    """Takes the change in each of a series of like passes, such as steps or epochs."""

    def __init__(self) -> None:
        self._first: int | None = None  # it loads code and fills caches, as no later pass does
        self.repeats = 0  # the passes after the first
        self._total = 0
        self._largest = 0
        self._marks = [0]  # the total after every `_stride` repeats
        self._stride = 1

    def add(self, change: int) -> None:
        if self._first is None:
            self._first = change
            return
        self._largest = max(self._largest, change) if self.repeats else change
        self.repeats += 1
        self._total += change
        if self.repeats % self._stride == 0:
            self._marks.append(self._total)
        if len(self._marks) > _MAX_MARKS:
            self._marks, self._stride = self._marks[::2], 2 * self._stride

    def steady_rise(self) -> int:
        """Return what the passes have added at their usual pace, or 0 if that has stopped. One jump is no rise."""
        if self._first is None or not self.repeats:
            return 0
        usual = (
            (self._total - self._largest) / (self.repeats - 1) if self.repeats > 1 else min(self._total, self._first)
        )
        mark = (self.repeats - math.ceil(_RECENT_SHARE * self.repeats)) // self._stride
        recent = (self._total - self._marks[mark]) / (self.repeats - mark * self._stride)
        if usual <= 0 or recent < _SLOWEST_RECENT_PACE * usual:
            return 0
        return round(usual * self.repeats + min(usual, max(0, self._first)))
