"""The kubelet's PodResources API: one gRPC call, without the 20 MiB that grpcio would add to the daemon."""

import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAX_REPLY_BYTES = 16 << 20
MAX_FIELDS = 100_000  # in one message, and devices in all: 16 MiB of tiny ones would take a gigabyte to hold
_DRA_DRIVER = b"gpu.nvidia.com"
_HEADERS = [
    (":method", "POST"),
    (":scheme", "http"),
    (":authority", "localhost"),
    (":path", "/v1.PodResourcesLister/List"),
    ("content-type", "application/grpc"),
    ("te", "trailers"),
]
_FIXED_SIZES = {1: 8, 5: 4}  # by protobuf wire type


class Allocation(NamedTuple):
    namespace: str
    pod: str
    container: str
    device_id: str


def call_list(path: Path, timeout_s: float) -> bytes:
    """The reply's message. Raises OSError or ValueError."""
    from h2 import events
    from h2.connection import H2Connection

    deadline = time.monotonic() + timeout_s
    link, body = H2Connection(), bytearray()
    headers: dict[bytes, bytes] = {}
    link.initiate_connection()
    link.send_headers(1, _HEADERS)
    link.send_data(1, bytes(5), end_stream=True)  # an empty message
    for stream in (None, 1):  # room for the largest reply at once
        link.increment_flow_control_window(2 * MAX_REPLY_BYTES, stream)
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(timeout_s)
        channel.connect(str(path))
        while len(body) <= MAX_REPLY_BYTES:
            channel.settimeout(max(1e-6, deadline - time.monotonic()))
            channel.sendall(link.data_to_send())
            if time.monotonic() > deadline:
                raise TimeoutError("timed out")
            if not (data := channel.recv(1 << 18)):
                raise ValueError("it closed the connection")
            try:
                received = link.receive_data(data)
            except Exception:  # not only H2Error: a frame that h2 can parse but not handle gives a KeyError
                raise ValueError("it does not speak gRPC") from None
            for event in received:
                if isinstance(event, events.DataReceived):
                    body += event.data
                elif isinstance(event, events.ResponseReceived | events.TrailersReceived):
                    headers |= dict(event.headers)
                elif isinstance(event, events.StreamEnded | events.StreamReset):
                    return _message(bytes(body), headers)
    raise ValueError("its reply is larger than 16 MiB")


def _message(body: bytes, headers: dict[bytes, bytes]) -> bytes:
    if (status := headers.get(b"grpc-status", b"none")) != b"0":
        words = headers.get(b"grpc-message", b"")[:200].decode(errors="replace")
        raise ValueError(f"gRPC status {status[:10].decode(errors='replace')} {words}".strip())
    if body[:5] != b"\0" + (len(body) - 5).to_bytes(4, "big", signed=True):
        raise ValueError("its reply is malformed")
    return body[5:]


def parse_allocations(message: bytes) -> list[Allocation]:
    """Every device id of every container, GPU or not. Raises ValueError."""
    allocations: list[Allocation] = []
    for pod in map(_fields, _fields(message).get(1, ())):
        for container in map(_fields, pod.get(3, ())):
            names = [_text(pod, 2), _text(pod, 1), _text(container, 1)]
            for id in _device_ids(container):
                if len(allocations) == MAX_FIELDS:
                    raise ValueError(f"its reply has more than {MAX_FIELDS:,} devices")
                allocations.append(Allocation._make([*names, id.decode(errors="replace")]))
    return allocations


def _device_ids(container: dict[int, list[bytes]]) -> Iterator[bytes]:
    for devices in container.get(2, ()):
        yield from _fields(devices).get(2, ())
    for claim in container.get(5, ()):
        for resource in map(_fields, _fields(claim).get(4, ())):
            if resource.get(2) == [_DRA_DRIVER]:
                yield from (b"dra/" + name for name in resource.get(4, ()))


def _text(fields: dict[int, list[bytes]], number: int) -> str:
    return fields.get(number, [b""])[-1].decode(errors="replace")


def _fields(data: bytes) -> dict[int, list[bytes]]:
    """The strings and submessages of a protobuf message, by field number. Numbers are skipped."""
    fields: dict[int, list[bytes]] = {}
    at = count = 0
    while at < len(data):
        if (count := count + 1) > MAX_FIELDS:
            raise ValueError(f"its reply has a message of more than {MAX_FIELDS:,} fields")
        tag, at = _varint(data, at)
        if tag & 7 in (0, 2):
            size, at = _varint(data, at)
            if tag & 7 == 2:
                fields.setdefault(tag >> 3, []).append(data[at : at + size])
                at += size
        else:
            at += _FIXED_SIZES.get(tag & 7, len(data) + 1)
    if at > len(data):
        raise ValueError("its reply is malformed")
    return fields


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("its reply is malformed")
