"""The `where` rows of a recording, added up by line."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rigvitals import units
from rigvitals.recording.rows import Row

_KEYS = ("what", "pid", "file", "line", "function")


class Places:
    def __init__(self) -> None:
        self._weights: dict[tuple[object, ...], float] = defaultdict(float)

    def add(self, row: Row) -> None:
        self._weights[tuple(map(row.get, _KEYS))] += row.get("weight", 0)

    def result(self) -> list[Row]:
        """Return the report's `where`."""
        totals: dict[object, float] = defaultdict(float)
        for (what, *_), weight in self._weights.items():
            totals[what] += weight
        found = [(place, weight / totals[place[0]]) for place, weight in self._weights.items() if weight > 0]
        return [
            dict(zip(_KEYS, place, strict=True), share=share) for place, share in sorted(found, key=lambda p: -p[1])
        ]


def in_words(places: Sequence[Row]) -> Iterator[tuple[str, str]]:
    """Yield topics and sentences for the verdict."""
    for place in places:
        yield "where", f"{place['what']}: {place['file']}:{place['line']}, {units.percent(place['share'])}"
