"""XID errors from the kernel log, which has some that the driver's event stream lacks."""

import re
from typing import NamedTuple

from rigvitals.gpu.reading import Xid

_SLOT = r"([0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
_XID = re.compile(rf"NVRM: Xid \((?:PCI:)?{_SLOT}[^)]{{0,40}}\): ([1-9][0-9]{{0,3}})\b(.*)")
_FELL_OFF = re.compile(rf"NVRM: GPU (?:at )?{_SLOT}\S* (?:GPU )?has fallen off the bus")  # even with no XID 79
_FATAL = re.compile(r"\bFatal +XC[0-9]")
_NEEDS_NOTHING = re.compile(r"recovery action changed from .* to 0x0 \(None\)$")


class Cure(NamedTuple):
    """The driver was loaded anew, or says that a GPU needs recovery no more."""

    device: str = ""  # empty for all


def parse_message(text: str, unix_time: float) -> Xid | Cure | None:
    if found := _XID.match(text):
        if found[2] == "154" and _NEEDS_NOTHING.search(found[3].rstrip()):
            return Cure(found[1])
        return Xid(found[1], int(found[2]), unix_time, is_fatal=bool(_FATAL.search(found[3])))
    if found := _FELL_OFF.match(text):
        return Xid(found[1], 79, unix_time, repeats=0)
    return Cure() if text.startswith("NVRM: loading NVIDIA") else None


class Pairing:
    """Lets an XID that comes both ways count once, whichever way is first."""

    def __init__(self) -> None:
        self._unpaired: dict[tuple[str, int], tuple[int, float]] = {}  # the driver's lead over the log, and its time

    def count_new(self, uuid: str, code: int, repeats: int, from_log: bool, now: float) -> int:
        """Return how many of these have not come the other way already."""
        lead = self._unpaired.get((uuid, code), (0, now))[0]
        self._unpaired[uuid, code] = (lead - repeats if from_log else lead + repeats, now)
        return max(0, repeats - max(0, lead if from_log else -lead))

    def forget_before(self, time_s: float) -> None:
        """What has found no twin by now has none."""
        self._unpaired = {xid: (lead, when) for xid, (lead, when) in self._unpaired.items() if lead and when >= time_s}
