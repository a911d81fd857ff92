"""Why something was not measured, as a value. `ui/failures.py` alone puts it into words."""

import errno
from enum import Enum
from typing import NamedTuple


class Effect(Enum):
    DOWN = "down"  # the collector is of no use
    PARTIAL = "partial"  # it works, but had to leave something out
    SKIPPED = "skipped"  # this machine has nothing of the kind, which is no fault
    NONE = "none"  # worth knowing, and no more


class Cause(Enum):
    effect: Effect
    __hash__ = object.__hash__  # Enum's own is a call into Python, for each failure of each round

    def __new__(cls, effect: Effect) -> "Cause":
        cause = object.__new__(cls)
        cause._value_, cause.effect = len(cls.__members__), effect
        return cause

    BUG = Effect.DOWN
    UNREADABLE = Effect.DOWN
    MALFORMED = Effect.DOWN
    NO_DESCRIPTORS = Effect.DOWN
    LATE = Effect.DOWN
    STALE = Effect.DOWN
    KUBELET = Effect.DOWN
    IPMI = Effect.DOWN
    NO_DRIVER = Effect.DOWN
    DRIVER_NOT_LOADED = Effect.DOWN
    DRIVER_MISMATCH = Effect.DOWN
    DRIVER_FORBIDDEN = Effect.DOWN
    DRIVER_ERROR = Effect.DOWN
    DRIVER_STARTING = Effect.DOWN
    DRIVER_SILENT = Effect.DOWN
    NO_GPUS = Effect.DOWN
    NO_GPU_ANSWERS = Effect.DOWN
    WORKER_NOT_STARTED = Effect.DOWN
    DRIVER_CRASHED = Effect.DOWN
    WORKER_ENDED = Effect.DOWN
    WORKERS_UNKILLABLE = Effect.DOWN

    DRIVER_SLOW = Effect.PARTIAL
    GPU_LOST = Effect.PARTIAL
    GPU_FAILING = Effect.PARTIAL
    GPU_FORBIDDEN = Effect.PARTIAL
    GPU_UNRESPONSIVE = Effect.PARTIAL
    GPU_RESET_REQUIRED = Effect.PARTIAL
    READ_FAILED = Effect.PARTIAL
    READ_IMPOSSIBLE = Effect.PARTIAL
    XID_OF_UNKNOWN_GPU = Effect.PARTIAL
    LEFT_OUT = Effect.PARTIAL
    STATE_UNWRITABLE = Effect.PARTIAL
    STATE_DAMAGED = Effect.PARTIAL
    STATE_TOO_NEW = Effect.PARTIAL
    TOO_MANY_WORKLOADS = Effect.PARTIAL
    KILLS_UNWATCHED = Effect.PARTIAL
    FOREIGN_PIDS = Effect.PARTIAL
    NAMELESS_PODS = Effect.PARTIAL

    ABSENT = Effect.SKIPPED
    RELEASED = Effect.SKIPPED
    PERF_FORBIDDEN = Effect.SKIPPED
    NO_PERF = Effect.SKIPPED
    NO_EDAC = Effect.SKIPPED
    NO_PCI = Effect.SKIPPED
    NO_KERNEL_LOG = Effect.SKIPPED
    TURNED_OFF = Effect.SKIPPED

    NO_CGROUPS = Effect.NONE
    UNSUPPORTED = Effect.NONE
    GPU_ASLEEP = Effect.NONE


class Failure(NamedTuple):
    """It stays equal to itself for as long as it lasts, so that it is logged once."""

    cause: Cause
    subject: str = ""  # a path, a reading or a limit
    detail: str = ""  # what the system, the driver or a parser said
    gpu: int | None = None


class Malformed(ValueError):
    """Raised by a parser of the kernel's files, with the file's name."""


def failure_of(error: Exception) -> Failure:
    """Anything but trouble with a file is a bug of ours. Its subject is its place, and its detail its traceback."""
    if isinstance(error, Malformed):
        return Failure(Cause.MALFORMED, str(error))
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        return Failure(Cause.NO_DESCRIPTORS, detail=str(error.strerror))
    if isinstance(error, OSError):
        return Failure(Cause.UNREADABLE, str(error.filename or ""), error.strerror or str(error))
    import traceback  # which the GPU worker would else carry for nothing

    place = traceback.extract_tb(error.__traceback__)[-1]
    subject = f"{type(error).__name__} in {place.name}, line {place.lineno}"
    return Failure(Cause.BUG, subject, "".join(traceback.format_exception(error)).rstrip())
