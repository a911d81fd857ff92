"""Tables in long format, where a column such as `pod` says which of several series a row belongs to."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from rigvitals.inputs.numbers import is_missing
from rigvitals.inputs.quantities import parse_quantity
from rigvitals.inputs.series_layout import HEADING, Row
from rigvitals.inputs.tables import LineError, listed, quote
from rigvitals.inputs.timestamps import TimeReader

MAX_LABEL_COLUMNS = 100
MAX_NAMES = 1000  # remembered of each column
MAX_HELD_ROWS = 1000
_IDENTITY = re.compile(
    r"(series|metric|__name__|_field|instance|job|namespace|service|pod|container|host|node|gpu|device|uuid|index|rank)"
    r"([ _]?(name|id|index|uuid))?"
)
_INDICES = frozenset(map(str, range(16)))
_FORWARD, _SAME, _BACK = 1, 0, -1


def pick_series(rows: Iterator[Row], titles: Sequence[str], choice: str) -> Iterator[Row]:
    """Yield the rows that have the label `choice`, which is a cell's text or `TITLE=TEXT`, in either case."""
    folded = choice.casefold()
    wanted = {c: folded.removeprefix(f"{title.casefold()}=").strip() for c, title in enumerate(titles)}
    titled = {c: text for c, text in wanted.items() if folded.startswith(f"{titles[c].casefold()}=")}
    wanted = titled or wanted
    passed, line = _Survey(titles), 1
    matched: list[int] = []  # the columns that have had the label in every row that was picked
    for row in rows:
        line = row.line
        if columns := [c for c, text in wanted.items() if row.labels[c].casefold() == text]:
            if matched and set(matched).isdisjoint(columns):
                options = listed([f"{titles[c]}={wanted[c]}" for c in (matched[0], columns[0])])
                raise LineError(line, f"{quote(choice)} is in two columns; pass --column with one of {options}")
            matched = [c for c in matched or columns if c in columns]
            yield row
        elif not matched:
            passed.add(row)
    if not matched:
        names = passed.series_names() or passed.other_names()
        fix = f"choose from {listed(names)}" if names else "spell it as the header does"
        raise LineError(line, f"found no column of values named {quote(choice)}, and no such series; {fix}")


def refuse_several(rows: Iterator[Row], titles: Sequence[str]) -> None:
    """Read all the rows, and raise LineError if they are of more than one series."""
    survey = _Survey(titles)
    for row in rows:
        survey.add(row)
    survey.refuse_several()


def only_series(rows: Iterator[Row], titles: Sequence[str]) -> Iterator[Row]:
    """Pass on the rows of a pipe as they come. One that may begin another series waits until later ones have told."""
    survey = _Survey(titles)
    for row in rows:
        held = []
        if survey.add(row):
            held = list(islice(rows, MAX_HELD_ROWS))
            for later in held:
                survey.add(later)
            survey.refuse_several()
        yield from (row, *held)


def _usual(steps: Counter[int]) -> int:
    """Return the way that the time mostly goes, since the newest row may come first."""
    return _BACK if steps[_BACK] > steps[_FORWARD] else _FORWARD


class _Column:
    """How the cells of a column change from row to row, which tells a label from a note or another measurement."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.is_identity = bool(_IDENTITY.fullmatch(title.casefold()))
        self.is_text = title == HEADING
        self.first_change_line = 0
        self.successors: dict[str, str | None] = {}  # each name, and the one that came after it last time
        self._changes: Counter[int] = Counter()  # by where the time went meanwhile
        self._surprises = 0
        self._returns = 0  # to a name that the column has had before
        self._last: str | None = None

    def add(self, line: int, cell: str, step: int) -> bool:
        """Return whether the cell differs from the one above it."""
        name, last = cell[:200], self._last
        if name == last or is_missing(name):
            return False
        self._last = name
        self._returns += name in self.successors
        if name not in self.successors and len(self.successors) < MAX_NAMES:
            self.successors[name] = None
            self.is_text = self.is_text or not parse_quantity(name)
        if last is None:
            return False
        self.first_change_line = self.first_change_line or line
        self._changes[step] += 1
        self._surprises += self.successors.get(last, "") not in (None, name)
        if last in self.successors:
            self.successors[last] = name
        return True

    def names_series(self, steps: Counter[int]) -> bool:
        """Return whether the column is a label. Such a one changes where the time repeats or turns back."""
        if not (changes := self._changes.total()):
            return False
        if self.title == HEADING:
            return True
        rows, usual = steps.total(), _usual(steps)
        if self.is_identity and self.is_text:
            # Names that only succeed each other, as a pod's does at a restart or a row's own ID, are of one series.
            names_rows = changes == rows - 1 and not self._returns and self._changes[usual] > 0
            return self._returns > 1 or (changes > self._changes[usual] and not names_rows)
        if 2 * len(self.successors) > rows:
            return False
        # A time that repeats now and then is a row that was written again, perhaps with a note.
        turns = (_SAME, -usual) if self.is_identity or 10 * steps[_SAME] > rows else (-usual,)
        explains = any(2 * self._changes[step] >= steps[step] > 0 for step in turns)
        at_every_repeat = self._changes[_SAME] == steps[_SAME] > rows / 4  # though a series may lack some samples
        with_time = at_every_repeat or (explains and 2 * self._changes[usual] <= changes)
        if self.is_identity and self.successors.keys() <= _INDICES:  # nvidia-smi gives each GPU a time of its own
            return with_time or changes >= 0.9 * (rows - 1)
        return with_time and (self.is_text or 10 * self._surprises <= changes)

    def choices(self) -> list[str]:
        """Return what to give to `--column` for each name."""
        return [name if self.is_text else f"{self.title}={name}" for name in self.successors]


class _Survey:
    """What the labels of the rows so far say of the series among them."""

    def __init__(self, titles: Sequence[str]) -> None:
        self._columns = [_Column(title) for title in titles[:MAX_LABEL_COLUMNS]]
        self._needs_times = list(titles) != [HEADING]
        self._times = TimeReader(day_first=True)  # either order will do to see a time repeat or begin again
        self._steps: Counter[int] = Counter()
        self._last: tuple[str, float | None] = ("", None)

    def add(self, row: Row) -> bool:
        """Return whether the row may be of another series than the one before it."""
        step = self._step(row.timestamp) if self._needs_times else _FORWARD
        usual = _usual(self._steps)
        self._steps[step] += 1
        changed = [c for c, cell in zip(self._columns, row.labels, strict=False) if c.add(row.line, cell, step)]
        return any(step != usual or (c.is_identity and (c.is_text or c.successors.keys() <= _INDICES)) for c in changed)

    def _step(self, timestamp: str) -> int:
        (before, before_s), time_s = self._last, self._times.seconds(timestamp)
        self._last = (timestamp, time_s)
        if time_s is None or before_s is None:
            return (timestamp > before) - (timestamp < before)
        return (time_s > before_s) - (time_s < before_s)

    def _label(self) -> _Column | None:
        labels = [column for column in self._columns if column.names_series(self._steps)]
        return max(labels, key=lambda column: (column.is_text, column.is_identity), default=None)

    def series_names(self) -> list[str]:
        """Return the names of the series, or none if there is only one."""
        return label.choices() if (label := self._label()) else []

    def other_names(self) -> list[str]:
        """Return what else `--column` could pick: a label that never changes, or another column of numbers."""
        texts = [name for c in self._columns if c.is_text and len(c.successors) == 1 for name in c.successors]
        return texts + [column.title for column in self._columns if not column.is_text]

    def refuse_several(self) -> None:
        """Raise LineError with the names of the series, if there are several."""
        if label := self._label():
            where = "" if label.title == HEADING else f" by {quote(label.title)}"
            words = f"the file holds several series{where}: {listed(label.choices())}; pick one with --column NAME"
            raise LineError(label.first_change_line, words)
