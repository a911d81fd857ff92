"""TCP sockets by state. They come from sock_diag(7), which is much quicker than /proc/net/tcp where there are many."""

import errno
import os
import socket
import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rigvitals.metrics.catalog.node_optional import Tcpstat as m
from rigvitals.metrics.model import Sample

_NAMES = "established syn_sent syn_recv fin_wait1 fin_wait2 time_wait close close_wait last_ack listen closing"
_STATES = dict(enumerate(_NAMES.split(), 1))
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, _EVERY_STATE = 4, 20, 0x301, 0xFFF
_REQUEST = struct.Struct("=IHH8xBB2xI48x")  # nlmsghdr, inet_diag_req_v2
_HEADER = struct.Struct("=IH10x")  # length, type
_SOCKET = struct.Struct("=xB54xII")  # inet_diag_msg: state, receive queue, send queue
_STATUS = struct.Struct("=i")
_MAX_REPLY_BYTES = 32768  # the kernel sends no more at once


def _sockets(family: int) -> Iterator[tuple[int, ...]]:
    request = _REQUEST.pack(
        _REQUEST.size, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, family, socket.IPPROTO_TCP, _EVERY_STATE
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(request)
        while reply := kernel.recv(_MAX_REPLY_BYTES):
            at = 0
            while at < len(reply):
                length, kind = _HEADER.unpack_from(reply, at)
                if kind != _SOCK_DIAG_BY_FAMILY:  # the end or an error, each with a status
                    if status := -_STATUS.unpack_from(reply, at + _HEADER.size)[0]:
                        raise OSError(status, os.strerror(status))
                    return
                yield _SOCKET.unpack_from(reply, at + _HEADER.size)
                at += (length + 3) & ~3


def _check_namespace(proc: Path) -> None:
    """Netlink answers for our own network namespace. Each namespace's files in /proc have inodes of their own."""
    hosts = proc / "1/net/dev"
    if proc != Path("/proc") and hosts.exists() and hosts.stat().st_ino != os.stat("/proc/self/net/dev").st_ino:
        raise OSError(errno.EXDEV, "not the daemon's network; tcpstat needs the host's", str(hosts.parent))


def collect(proc: Path) -> Iterator[Sample]:
    """As in node_exporter, a listening socket adds its backlog to the receive queue, and its limit to the other."""
    _check_namespace(proc)
    counts: Counter[str] = Counter()
    try:
        for family in (socket.AF_INET, socket.AF_INET6):
            for state, unread, unsent in _sockets(family):
                counts[_STATES.get(state, "unknown")] += 1
                counts["rx_queued_bytes"] += unread
                counts["tx_queued_bytes"] += unsent
    except OSError as error:
        raise OSError(error.errno, error.strerror, "netlink's tcp_diag") from None
    yield from ((m.STATES, (state,), count) for state, count in sorted(counts.items()))
