"""The time that a report covers."""

from typing import NamedTuple


class Period(NamedTuple):
    start_s: float
    end_s: float
