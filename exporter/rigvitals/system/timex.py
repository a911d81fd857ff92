"""How well the kernel's clock is kept, from `adjtimex`."""

import ctypes
import os
import struct
from functools import cache
from typing import Any

_FIELDS = (  # of `struct timex`, after its modes
    *("offset", "freq", "maxerror", "esterror", "status", "constant", "precision", "tolerance", "seconds", "fraction"),
    *("tick", "ppsfreq", "jitter", "shift", "stabil", "jitcnt", "calcnt", "errcnt", "stbcnt", "tai"),
)
_LAYOUT = struct.Struct("@I4li8li5li")
_SIZE_BYTES = 256  # the kernel writes padding too
_TIME_ERROR = 5
_STA_NANO = 0x2000
_SCALED_PPM = 65536e6
_DIVISORS = {"freq": _SCALED_PPM, "ppsfreq": _SCALED_PPM, "stabil": _SCALED_PPM}
_DIVISORS |= {"maxerror": 1e6, "esterror": 1e6, "tick": 1e6}


@cache
def _adjtimex() -> Any:
    return getattr(ctypes.CDLL(None, use_errno=True), "adjtimex", None)


def read_timex() -> tuple[bool, dict[str, float]] | None:
    """Return whether the clock is synchronised, and its figures; None on a system without the call."""
    if not (call := _adjtimex()):
        return None
    buffer = ctypes.create_string_buffer(_SIZE_BYTES)  # with no mode set, the call changes nothing
    if (state := call(buffer)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "adjtimex")
    return state != _TIME_ERROR, parse_timex(buffer.raw)


def parse_timex(data: bytes) -> dict[str, float]:
    """Return times in seconds, and `freq` as the ratio of the corrected rate to the clock's own."""
    fields = dict(zip(_FIELDS, _LAYOUT.unpack_from(data)[1:], strict=True))
    per_second = 1e9 if fields["status"] & _STA_NANO else 1e6
    for name, divisor in (*_DIVISORS.items(), ("offset", per_second), ("jitter", per_second)):
        fields[name] /= divisor
    fields["freq"] += 1
    return fields
