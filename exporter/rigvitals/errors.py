"""The error for what a user got wrong, and the wording that such errors share."""

import sys
from collections.abc import Iterable


class InputError(ValueError):
    """Wrong usage or input. The message is one line that names the place and the fix."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or else all of them."""
    from difflib import get_close_matches

    names = sorted(choices)
    nearest = get_close_matches(word[:100], names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"


def warn(message: str) -> None:
    print(f"rigvitals: warning: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
