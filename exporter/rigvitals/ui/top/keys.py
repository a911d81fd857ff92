"""Turns a terminal's bytes into keys, however they are split over reads."""

import codecs
import re

_ESCAPE = "\x1b"
_SEQUENCE = re.compile(r"\x1b(?:\[\[[A-E]|[\[O]([0-9]*)[0-?]*[ -/]*([@-Z\\-~]))")
_UNFINISHED = re.compile(r"\x1b(?:\[\[|[\[O][0-?]*[ -/]*)?")
_BY_LETTER = {
    "A": "up",
    "B": "down",
    "C": "right",
    "D": "left",
    "H": "home",
    "F": "end",
    "M": "enter",
    "Z": "shift-tab",
}
_BY_NUMBER = {"1": "home", "7": "home", "4": "end", "8": "end", "5": "page-up", "6": "page-down"}
_CONTROLS = {"\r": "enter", "\n": "enter", "\t": "tab", "\x7f": "backspace", "\b": "backspace", _ESCAPE: "escape"}
_CONTROLS |= {"\x15": "ctrl-u", "\x0c": "ctrl-l"}
_ESCAPE_IS_ALONE_AFTER_S, _SEQUENCE_IS_LOST_AFTER_S = 0.2, 1.0


class Keyboard:
    """A key is one printable character, or a name such as `page-up`. Any other is dropped."""

    def __init__(self, encoding: str) -> None:
        self._decoder = codecs.getincrementaldecoder(encoding)("ignore")
        self._unfinished = ""
        self.deadline_s: float | None = None  # for the rest of a sequence

    def keys(self, data: bytes, now_s: float) -> list[str]:
        """Return the keys that are complete. Call it with no data once `deadline_s` has passed."""
        text = self._unfinished + self._decoder.decode(data)
        if not data:
            if self.deadline_s is None or now_s < self.deadline_s:
                return []
            self._unfinished, self.deadline_s = "", None
            return ["escape"] if text == _ESCAPE else []
        keys, at = [], 0
        while at < len(text) and not _UNFINISHED.fullmatch(text, at):
            if found := _SEQUENCE.match(text, at):
                keys.append(_BY_NUMBER.get(found[1]) if found[2] == "~" else _BY_LETTER.get(found[2]))
                at = found.end()
            else:
                keys.append(text[at] if text[at].isprintable() else _CONTROLS.get(text[at]))
                at += 1
        self._unfinished = text[at:]
        wait_s = _ESCAPE_IS_ALONE_AFTER_S if self._unfinished == _ESCAPE else _SEQUENCE_IS_LOST_AFTER_S
        self.deadline_s = now_s + wait_s if self._unfinished else None
        return list(filter(None, keys))
