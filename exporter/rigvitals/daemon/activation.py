"""The listening sockets that a systemd socket unit hands to its service."""

import os
import socket

from rigvitals.errors import InputError

_FIRST_DESCRIPTOR = 3
_FIX = "start the daemon from a socket unit with ListenStream=PORT, or give it an address instead"


def inherited_sockets() -> list[socket.socket]:
    count = os.environ.get("LISTEN_FDS", "")
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or not count.isdecimal() or not int(count):
        raise InputError(f"systemd passed no socket; {_FIX}")
    return [_adopt(_FIRST_DESCRIPTOR + number) for number in range(int(count))]


def _adopt(descriptor: int) -> socket.socket:
    try:
        found = socket.socket(fileno=descriptor)
    except OSError:
        raise InputError(f"what systemd passed is no socket; {_FIX}") from None
    is_listening = found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    if not is_listening or found.family not in (socket.AF_INET, socket.AF_INET6):
        found.close()
        raise InputError(f"what systemd passed is no listening TCP socket; {_FIX}")
    found.set_inheritable(False)
    return found
