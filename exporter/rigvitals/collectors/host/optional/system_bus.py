"""Questions to systemd over the system bus, which answers them for any user."""

import errno
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jeepney import AuthenticationError, DBusAddress, DBusErrorResponse, HeaderFields, MessageType, new_method_call
from jeepney.bus import get_bus
from jeepney.io.blocking import DBusConnection, prep_socket
from jeepney.wrappers import unwrap_msg

MANAGER = "/org/freedesktop/systemd1"

_NAME = "org.freedesktop.systemd1"
_VARIABLE = "DBUS_SYSTEM_BUS_ADDRESS"
_SOCKET = "run/dbus/system_bus_socket"
_IN_FLIGHT = 64  # the bus lets a client await 128 replies
_LACKING = {f"org.freedesktop.DBus.Error.Unknown{what}" for what in ("Property", "Interface", "Object")}


class Systemd(DBusConnection):  # type: ignore[misc]
    """A connection with one deadline for all that it waits for. The library has none for its own greeting."""

    def __init__(self, address: str, timeout_s: float) -> None:
        self._deadline_s = time.monotonic() + timeout_s
        connected = prep_socket(address, timeout=timeout_s)
        connected.settimeout(timeout_s)
        try:
            super().__init__(connected)
        except BaseException:
            self.close()
            raise

    def receive(self, *, timeout: float | None = None) -> Any:
        if (left_s := self._deadline_s - time.monotonic()) <= 0:
            raise TimeoutError
        return super().receive(timeout=left_s)

    def list_units(self) -> Any:
        call = new_method_call(DBusAddress(MANAGER, _NAME, f"{_NAME}.Manager"), "ListUnits")
        return unwrap_msg(self.send_and_get_reply(call))[0]

    def properties(self, wanted: Sequence[tuple[str, str]]) -> Iterator[Any]:
        """Give the value of each object's `Interface.Property`, or None where this systemd has no such thing.

        `GetAll` would make systemd work out hundreds for each unit. Asking in batches saves three wake-ups a value.
        """
        for start in range(0, len(wanted), _IN_FLIGHT):
            replies = dict.fromkeys(self._ask(*question) for question in wanted[start : start + _IN_FLIGHT])
            awaited = set(replies)
            while awaited:
                reply = self.receive()
                if (serial := reply.header.fields.get(HeaderFields.reply_serial)) in awaited:
                    awaited.remove(serial)
                    replies[serial] = _value(reply)
            yield from replies.values()

    def _ask(self, path: str, name: str) -> int:
        interface, _, member = name.partition(".")
        target = DBusAddress(path, _NAME, "org.freedesktop.DBus.Properties")
        serial: int = next(self.outgoing_serial)
        self.send(new_method_call(target, "Get", "ss", (f"{_NAME}.{interface}", member)), serial)
        return serial


def _value(reply: Any) -> Any:
    if reply.header.message_type is MessageType.error and reply.header.fields[HeaderFields.error_name] in _LACKING:
        return None
    return unwrap_msg(reply)[0][1]


def _address(root: Path) -> str:
    if os.environ.get(_VARIABLE):
        try:
            return str(get_bus("SYSTEM"))
        except (ValueError, RuntimeError):
            raise OSError(errno.EINVAL, "expected unix:path=FILE", _VARIABLE) from None
    # Under the host's root /var/run is no use: it is a link to our own /run. A container may mount the bus at either.
    return str(root / _SOCKET) if os.path.exists(root / _SOCKET) else f"/var/{_SOCKET}"


@contextmanager
def connect(root: Path, timeout_s: float) -> Iterator[Systemd]:
    """Whatever goes wrong with the bus is raised as an OSError that names its socket."""
    address = _address(root)
    try:
        with Systemd(address, timeout_s) as systemd:
            yield systemd
    except TimeoutError:
        raise OSError(errno.ETIMEDOUT, f"systemd did not answer within {timeout_s:g} s", address) from None
    except AuthenticationError:
        raise OSError(errno.EACCES, "the bus refuses this user", address) from None
    except DBusErrorResponse as error:
        raise OSError(errno.EIO, f"the bus answers {error.name}", address) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), address) from None
