"""A file named `*.locked.prom` counts only while its writer holds an exclusive `flock` on it.

The kernel drops that lock however the writer ends, and shows it across containers, where a pid would mean nothing.
"""

import fcntl
import os

LOCKED_SUFFIX = ".locked.prom"


def is_abandoned(path: str) -> bool:
    """Whether this is a file that its writer should hold, and does not."""
    if not path.endswith(LOCKED_SUFFIX):
        return False
    try:
        with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            # A living writer, too, lets go of a file: the one that it has just replaced.
            return os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except OSError:
        return False
