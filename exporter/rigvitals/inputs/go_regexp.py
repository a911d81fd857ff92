"""Go's regular expressions, respelled so that Python's `re` finds the same names."""

import re
from itertools import pairwise

_POSIX_CLASSES = {  # as the first and last character of each range
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
_ESCAPE = r"\\x\{[0-9A-Fa-f]{1,6}\}|\\."
_POSIX = r"\[:\^?[a-z]+:\]"
_CLASS = rf"\[\^?\]?(?:{_POSIX}|\\.|(?!{_POSIX})[^]\\])*\]"
_TOKEN = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|{_CLASS}|\(\?[imsU]*(?:-[imsU]+)?[:)]|\(\?<(?=\w)|\{{,|.",
    re.DOTALL,
)
_MEMBER = re.compile(rf"{_POSIX}|{_ESCAPE}|.", re.DOTALL)
_INNER_CLASS = re.compile(rf"{_POSIX}|\\[dswDSW]")
_SPELLINGS = {r"\z": r"\Z", "(?<": "(?P<", "{,": r"\{,"}


def from_go(pattern: str) -> str:
    """Raise ValueError for what Python cannot say. What is wrong in both is left for `re` to refuse."""
    spelled = []
    # In Go, `(?i)` holds to the end of its group. Python has only `(?i:...)`, which must be opened again after a `|`.
    scopes: list[list[str]] = [[]]  # of each open group
    for token in _TOKEN.findall(pattern):
        if token.startswith("(?") and token.endswith(")"):
            scopes[-1].append(_opening(token))
            spelled.append(_opening(token))
        elif token.startswith("("):
            scopes.append([])
            spelled.append(_opening(token) if token.endswith(":") else _SPELLINGS.get(token, token))
        elif token == "|":
            spelled.append(")" * len(scopes[-1]) + "|" + "".join(scopes[-1]))
        elif token == ")" and len(scopes) > 1:
            spelled.append(")" * (len(scopes.pop()) + 1))
        else:
            spelled.append(_class(token) if token.startswith("[") and len(token) > 1 else _atom(token))
    return "".join(spelled) + ")" * len(scopes[-1])


def _opening(token: str) -> str:
    return f"(?{token[2:-1].replace('U', '').rstrip('-')}:"  # greed does not change whether a name matches


def _atom(token: str) -> str:
    if token.startswith(r"\Q"):
        return re.escape(token[2:].removesuffix(r"\E"))
    if token.startswith(r"\x{"):
        return rf"\U{int(token[3:-1], 16):08x}"
    if token in (r"\p", r"\P"):
        raise ValueError(r"Unicode classes such as \pL are not supported; list the characters, as in [A-Za-z]")
    return _SPELLINGS.get(token, token)


def _class(token: str) -> str:
    start = "[^" if token.startswith("[^") else "["
    members = _MEMBER.findall(token[len(start) : -1])
    # In Go, a `-` after a class such as `\w` is itself, and begins no range.
    members = [r"\-" if m == "-" and _INNER_CLASS.match(b) else m for b, m in pairwise(["", *members])]
    return start + "".join(map(_member, members)) + "]"


def _member(token: str) -> str:
    if not token.startswith("[:"):
        return re.escape(token) if token in "[]&|~" else _atom(token)
    if (name := token.strip("[:^]")) not in _POSIX_CLASSES:
        raise ValueError(f"there is no class [:{name}:]; choose from {', '.join(_POSIX_CLASSES)}")
    edges = [ord(character) + position % 2 for position, character in enumerate(_POSIX_CLASSES[name])]
    edges = [0, *edges, 0x110000] if "^" in token else edges
    ranges = zip(edges[::2], edges[1::2], strict=True)
    return "".join(rf"\U{first:08x}-\U{past - 1:08x}" for first, past in ranges if first < past)
