"""The processor's own counters, through `perf_event_open`."""

import ctypes
import errno
import os
import platform
import struct
from collections.abc import Iterable, Mapping

from rigvitals.failures import Cause, Failure

Events = Mapping[str, tuple[int, int]]  # the kernel's type and config, by our name

HARDWARE: Events = {
    "cycles": (0, 0),
    "instructions": (0, 1),
    "cache_references": (0, 2),
    "cache_misses": (0, 3),
    "stalled_cycles_frontend": (0, 7),
    "stalled_cycles_backend": (0, 8),
}
_SYSCALLS = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
_CLOSE_ON_EXEC, _IS_CGROUP = 8, 4
_WITH_TIMES, _USER_ONLY = 3, 32 | 64
_READING = struct.Struct("=QQQ")  # value, time enabled, time running
_LIBC = ctypes.CDLL(None, use_errno=True)


def explain(error: OSError) -> Failure:
    if error.errno in (errno.EACCES, errno.EPERM):
        return Failure(Cause.PERF_FORBIDDEN)
    if error.errno in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP, errno.ENOSYS):
        return Failure(Cause.NO_PERF)
    return Failure(Cause.ABSENT, f"perf counters can be opened: {error.strerror}")


def _open(event: tuple[int, int], target: int, cpu: int, flags: int, bits: int) -> int:
    if platform.system() != "Linux" or platform.machine() not in _SYSCALLS:
        raise OSError(errno.ENOSYS, "not on this system")
    attributes = ctypes.create_string_buffer(
        struct.pack("=IIQQQQQ16x", event[0], 64, event[1], 0, 0, _WITH_TIMES, bits)
    )
    numbers = map(ctypes.c_long, (target, cpu, -1, flags | _CLOSE_ON_EXEC))
    descriptor: int = _LIBC.syscall(ctypes.c_long(_SYSCALLS[platform.machine()]), attributes, *numbers)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def scaled(before: tuple[int, ...], after: tuple[int, ...]) -> float:
    """The count between two readings. Events take turns on the hardware, so it is scaled up to the whole time."""
    value, enabled, running = (b - a for a, b in zip(before, after, strict=True))
    return value * enabled / running if running > 0 else 0


class Counters:
    """Of the machine, a cgroup or a thread. Raises OSError if not one of the events can be counted."""

    def __init__(self, events: Events, cpus: Iterable[int] = (-1,), cgroup: int | None = None, thread: int = -1):
        target, flags = (thread, 0) if cgroup is None else (cgroup, _IS_CGROUP)
        bits = 0 if thread == -1 else _USER_ONLY  # all that an ordinary user may count
        self._last: dict[tuple[str, int], tuple[int, ...]] = {}
        self._totals: dict[str, float] = {}
        first_error = None
        for name, event in events.items():
            opened: list[int] = []
            try:
                opened.extend(_open(event, target, cpu, flags, bits) for cpu in cpus)
            except OSError as error:  # a sum over some of the CPUs would be wrong
                first_error = first_error or error
                for descriptor in opened:
                    os.close(descriptor)
            else:
                self._last |= {(name, descriptor): (0, 0, 0) for descriptor in opened}
        if first_error and not self._last:
            raise first_error

    def __len__(self) -> int:
        return len(self._last)

    def read(self) -> dict[str, float]:
        """Totals since they were opened."""
        for (name, descriptor), before in self._last.items():
            if len(data := os.read(descriptor, _READING.size)) == _READING.size:
                self._last[name, descriptor] = after = _READING.unpack(data)
                self._totals[name] = self._totals.get(name, 0) + scaled(before, after)
        return {name: round(total) for name, total in self._totals.items()}

    def close(self) -> None:
        while self._last:
            os.close(self._last.popitem()[0][1])
