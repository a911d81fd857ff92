"""A series of any length in a fixed number of points, for plots."""

_MAX_POINTS = 600


class Curve:
    """Buckets double in width as the series grows. Each keeps its mean and its highest value."""

    __slots__ = ("_buckets", "width_s")

    def __init__(self) -> None:
        self.width_s = 0.1
        self._buckets: dict[int, list[float]] = {}  # sum, count, highest

    def add(self, time_s: float, value: float) -> None:
        self.widen(time_s)
        self._put(int(max(0, time_s) / self.width_s + 1e-6), value, 1, value)

    def widen(self, until_s: float) -> None:
        """Curves that were widened for the same time share their buckets."""
        while until_s >= _MAX_POINTS * self.width_s:
            narrow, self._buckets = self._buckets, {}
            self.width_s *= 2
            for index, bucket in narrow.items():
                self._put(index // 2, *bucket)

    def points(self, highest: bool = False) -> dict[float, float]:
        buckets = sorted(self._buckets.items())
        return {round(i * self.width_s, 1): top if highest else total / count for i, (total, count, top) in buckets}

    def _put(self, index: int, total: float, count: float, highest: float) -> None:
        if bucket := self._buckets.get(index):
            bucket[:] = bucket[0] + total, bucket[1] + count, max(bucket[2], highest)
        else:
            self._buckets[index] = [total, count, highest]
