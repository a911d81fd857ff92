"""How much of this process's resident memory has been freed, and is only kept by malloc."""

import ctypes
from functools import cache
from typing import Any

_LEAST_IN_CHARGE_BYTES = 1 << 20  # no Python program needs less of its malloc


class _Mallinfo2(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


@cache
def _glibc() -> Any:
    try:
        return ctypes.CDLL("libc.so.6")
    except OSError:
        return None


def freed_bytes() -> int | None:
    """Return the bytes to take off a reading of the resident size that follows, or None if malloc is not glibc's.

    Before 2.33, glibc counts in 32 bits. There the free pages are handed back to the kernel instead.
    """
    if mallinfo2 := getattr(_glibc(), "mallinfo2", None):
        mallinfo2.restype = _Mallinfo2
        info = mallinfo2()
        return int(info.fordblks) if info.arena >= _LEAST_IN_CHARGE_BYTES else None
    if trim := getattr(_glibc(), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
        return 0
    return None
