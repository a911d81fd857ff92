"""Which rows are shown, and in what order."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

_Row = TypeVar("_Row")

# Each order, and whether it begins with the greatest.
ORDERS = {"GPU": False, "GPU memory": True, "GPU use": True, "memory": True, "CPU": True, "OOM in": False}
ORDERS |= {"kills": True, "name": False, "user": False}


class Choice(NamedTuple):
    order: str = "GPU"
    is_reversed: bool = False
    filter: str = ""

    @property
    def is_descending(self) -> bool:
        return ORDERS[self.order] != self.is_reversed

    def next_order(self, step: int) -> "Choice":
        names = list(ORDERS)
        return self._replace(order=names[(names.index(self.order) + step) % len(names)], is_reversed=False)

    def matches(self, *texts: object) -> bool:
        """Tell whether each word of the filter is in one of the texts, in either case."""
        known = " ".join(str(text) for text in texts if text is not None).casefold()
        return all(word in known for word in self.filter.casefold().split())

    def sorted(self, rows: Iterable[_Row], keys: Mapping[str, Callable[[_Row], Any]]) -> list[_Row]:
        """Put the rows that have no such value last. A table that has no such column keeps its order."""
        rows = list(rows)
        if not (key := keys.get(self.order)):
            return rows
        known = sorted((row for row in rows if key(row) is not None), key=key, reverse=self.is_descending)
        return known + [row for row in rows if key(row) is None]
