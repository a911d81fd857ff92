"""Numbers with a unit, as Grafana formats them: `1.25 GiB`, `3.4K req/s`, `-$2M`, `1 hour, 5 minutes`."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from rigvitals.inputs.numbers import readings
from rigvitals.inputs.tables import LineError, quote

MAX_CHARACTERS = 120  # Grafana's longest is a duration in eight parts

Factors = Mapping[str, float]  # for each unit that a spelling may stand for, how many of it; the likeliest is first

_SI = {prefix: 1000.0**power for power, prefix in enumerate("fpnµm kMGTPEZY", -5) if prefix != " "}
_SI |= {"\u03bc": 1e-6, "u": 1e-6, "K": 1e3}
_BINARY = {f"{prefix}i": 1024.0**power for power, prefix in enumerate("KMGTPEZY", 1)}
_PREFIXES = _BINARY | _SI
_SHORT_WORDS = ("Mil", "Bil", "Tri", "Quadr", "Quint", "Sext", "Sept")
_SHORT = {word: 1000.0**power for power, word in enumerate(_SHORT_WORDS, 2)}
_COUNTS = {"": 1.0, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}  # of money and of throughput
_SCALED_UNITS = (
    *("B", "b", "B/s", "b/s", "p/s", "FLOPS", "H/s", "Hz", "s", "W", "W/m²", "VA", "VAr", "Wh", "Wh/kg", "W-Min", "J"),
    *("eV", "A", "Ah", "V", "dBm", "Ω", "F", "H", "Lm", "cd", "N", "Nm", "g", "m", "L", "bar", "Pa"),
    *("Bq", "Ci", "Gy", "rad", "Sv", "Sv/h", "rem", "R", "C/kg"),
)
_SECONDS = {"millisecond": 0.001, "second": 1, "sec": 1, "minute": 60, "min": 60, "hour": 3600, "day": 86_400}
_SECONDS |= {"week": 7 * 86_400, "month": 30 * 86_400, "year": 365 * 86_400}
_SECONDS |= {f"{word}s": seconds for word, seconds in _SECONDS.items()} | {"ms": 0.001, "s": 1, "h": 3600, "d": 86_400}
_UNITS: dict[str, Factors] = {
    **{prefix + unit: {unit: factor} for unit in _SCALED_UNITS for prefix, factor in _PREFIXES.items()},
    **{word: {"": factor} for word, factor in (_PREFIXES | _SHORT).items()},
    **{unit: {unit: 1} for unit in (*_SCALED_UNITS, "%", "°C", "°F", "psi")},
    **{word: {"s": seconds} for word, seconds in _SECONDS.items()},
    "K": {"": 1e3, "kelvin": 1},
    "m": {"m": 1, "": 1e-3, "s": 60},  # metres, thousandths, or the minutes of a clock
    "hPa": {"Pa": 100},
    "ksi": {"psi": 1e3},
    "Mpsi": {"psi": 1e6},
}
_TYPOS = frozenset("fpnuµ\u03bcPEZY")  # right after a number, these are likelier a slip or a hexadecimal digit
_CURRENCIES = frozenset(("R$", "kr", "czk", "CHF", "PLN", "mBTC", "\u03bcBTC", "R", "Rp", "PHP", "đ", "RM", "XPF"))
_CURRENCIES |= {"BGN", "UYU"}
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0", "on": "1", "off": "0"}
_PLAIN: Factors = {"": 1, "%": 1}  # a spreadsheet may format only some cells as percentages

_PARTS = re.compile(
    r"(?P<sign>[-+\u2212]?)(?P<before>[^\d\s.,+-]*) ?"
    r"(?P<number>[-\u2212]?[.,]?\d(?:[\d.,'\u2019 ]*\d)?(?:[eE][-+]?\d+)?)(?P<after>.*)"
)
_WORD = re.compile(r'(?:[^\W\d_]|[%°"/])[^\d=;]*')
_HEXADECIMAL = re.compile(r"-?0x[0-9A-Fa-f]{1,32}")
_CLOCK = re.compile(r"(?:(\d+) d )?(\d+):([0-5]\d):([0-5]\d)", re.ASCII)
_DURATION_PART = re.compile(r"(\d+) ?([a-z]+)(?:, |:| |(?=\d)|$)", re.ASCII)


class Quantity(NamedTuple):
    readings: dict[str, str]  # of its number, for each decimal mark that fits
    factors: Factors


def parse_quantity(cell: str) -> Quantity | None:
    """Split a cell into its number and its unit, or return None if it holds no number."""
    if "%" not in cell and (found := readings(cell)):
        return Quantity(found, _PLAIN)
    if len(cell) > MAX_CHARACTERS:
        return None
    text = " ".join(cell.split())
    if text.casefold() in _TRUTHS:
        return Quantity(readings(_TRUTHS[text.casefold()]), {"true or false": 1})
    if _HEXADECIMAL.fullmatch(text):
        return Quantity(readings(str(int(text, 16))), _PLAIN)
    if (milliseconds := _duration_ms(text.removesuffix(" ago"))) is not None:
        return Quantity(readings(str(-milliseconds if text.endswith(" ago") else milliseconds)), {"s": 0.001})
    if (parts := _PARTS.fullmatch(text)) and (found := readings(parts["sign"] + parts["number"])):
        factors = _factors(parts["before"], parts["after"])
        return None if factors is None else Quantity(found, factors)
    return None


def _duration_ms(text: str) -> int | None:
    """Read a clock, or a duration in whole parts such as `1h:05m:00s` and `2 days, 3 hours`."""
    if clock := _CLOCK.fullmatch(text):
        text = "{}d {}h {}m {}s".format(*clock.groups("0"))
    parts = _DURATION_PART.findall(text)
    seconds = _SECONDS | {"m": 60} if len(parts) > 1 else _SECONDS
    if not parts or _DURATION_PART.sub("", text) or any(word not in seconds for _, word in parts):
        return None
    return sum(int(count) * round(1000 * seconds[word]) for count, word in parts)


@lru_cache(maxsize=256)
def _factors(before: str, after: str) -> Factors | None:
    if before:
        return {before: _COUNTS[after]} if _is_currency(before) and after in _COUNTS else None
    word = after.strip()
    if word in _UNITS and after not in _TYPOS:
        return _UNITS[word]
    count, rest = (after[0], after[1:]) if after[:1] in _COUNTS.keys() - {""} else ("", after)
    if _is_currency(rest.strip()):
        return {rest.strip(): _COUNTS[count]}
    if not rest.startswith(" ") or not _WORD.fullmatch(word := rest.strip()):
        return None
    # A panel's own unit may begin with a letter that only looks like a prefix, as `pods` does. Other rows will tell.
    factors = dict(_UNITS.get(word, {word: 1}))
    if word not in _UNITS and word[0] in _SI and len(word) > 2 and word[1].isalpha():
        factors[word[1:]] = _SI[word[0]]
    return {unit: factor * _COUNTS[count] for unit, factor in factors.items()}


def _is_currency(symbol: str) -> bool:
    return symbol in _CURRENCIES or (len(symbol) == 1 and unicodedata.category(symbol) == "Sc")


class ColumnUnit:
    """Brings the cells of a column to one unit, which is the likeliest reading of the first of them."""

    def __init__(self) -> None:
        self.name = ""
        self._scales: Factors | None = None  # what one of each unit that is still possible is worth
        self._example = (0, "")

    def factor(self, line: int, cell: str, quantity: Quantity) -> float:
        """Return what to multiply the cell's number by. Raise LineError if its unit is of another kind."""
        factors = quantity.factors
        if factors is _PLAIN and not cell.strip("+-0.,"):  # a panel may show 0 where there is no value
            return 1
        if self._scales is None:
            self.name, likeliest = next(iter(factors.items()))
            self._scales = {unit: likeliest / factor for unit, factor in factors.items()}
            self._example = (line, cell)
        shared = {unit: scale for unit, scale in self._scales.items() if unit in factors}
        if not shared:
            here, there = _in_unit(next(iter(factors))), _in_unit(self.name)
            other = f"{quote(self._example[1])} on line {self._example[0]} {there}"
            raise LineError(line, f"{quote(cell)} {here}, but {other}; keep one kind of unit in a column")
        unit = next(iter(shared))
        if unit == "%" and not self.name:
            self.name, self._example = unit, (line, cell)
        self._scales = shared
        return factors[unit] * shared[unit]

    def doubt(self) -> tuple[int, str] | None:
        """Return a line and a warning if the cells so far have left the meaning of `K` open."""
        if "kelvin" not in (self._scales or {}):
            return None
        return self._example[
            0
        ], f"the K of {quote(self._example[1])} is taken for thousands; if it is kelvin, remove it"


def _in_unit(unit: str) -> str:
    return f"is in {quote(unit)}" if unit else "has no unit"
