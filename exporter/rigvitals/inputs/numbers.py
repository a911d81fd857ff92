"""Numbers as spreadsheets in any country write them."""

import re

MARKS = {"point": ".", "comma": ","}
LARGEST = 1e100

_MISSING = frozenset({"", "-", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "[n/a]", "nan", "null", "none"})
_SPACES = dict.fromkeys(map(ord, "\u00a0\u202f\u2009'\u2019"), " ") | {0x2212: "-"}
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{group} ]\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def readings(cell: str) -> dict[str, str]:
    """For each decimal mark with which `cell` is a number, that number as Python writes it."""
    text = cell.translate(_SPACES).removesuffix("%").strip()
    return {
        mark: text.replace(group, "").replace(" ", "").replace(mark, ".").removeprefix("+")
        for mark, group in (".,", ",.")
        if _SPELLINGS[mark].fullmatch(text)
    }
