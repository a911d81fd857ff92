"""What the daemon and its worker say to each other. Both run the same interpreter, so `marshal` serves.

The daemon sends only requests for a round, each the slots to read and the seconds between trace points for those
to be traced; closing its end asks the worker to stop.
The worker sends `("count", n)`, `("report", *pack(…))`, `("xid", *Xid)` and, as its last words, `("down", cause)`.
"""

import marshal
import socket
from collections.abc import Iterator
from typing import Any, NamedTuple

from rigvitals.metrics.model import Metric

Key = tuple[str, ...]  # a metric's name, then the values of its labels after `gpu` and `uuid`
Readings = dict[Key, float]
Process = tuple[int, int | None, int | None, float | None]  # pid, bytes, MIG instance, utilisation
Point = tuple[float, float | None, float | None]  # time, the energy counter in joules, watts

NO_DRIVER = "no NVIDIA driver: libnvidia-ml.so.1 was not found"
STARTING = "waiting for the driver to start"

# Why a GPU gave no readings.
LOST = "lost"
FAILING = "failing"
FORBIDDEN = "forbidden"  # a device cgroup hides it from us, which says nothing of its health
RESET_REQUIRED = "reset_required"  # this one may come with readings


def key(metric: Metric, *labels: str) -> Key:
    return (metric.name, *labels)


class Options(NamedTuple):
    pcie_sample: bool = True
    fast_sample_s: float | None = None
    brief: bool = False  # for many rounds a second: the load alone, without errors, XIDs, link states and buffers


class Report(NamedTuple):
    """One round of the GPU at one index. Times are `time.monotonic()`, which both processes share."""

    slot: int
    started: float
    duration_s: float
    uuid: str  # empty if the driver would not say
    info: dict[str, str]  # the labels of gpu_info
    readings: Readings
    trouble: str = ""
    busy_s: float | None = None  # since the previous report
    peak_watts: float | None = None  # likewise
    errors: tuple[tuple[str, str, str], ...] = ()  # reading, cause, detail
    lacks: tuple[str, ...] = ()  # metrics that this card does not have
    watches_xids: bool = False
    processes: tuple[Process, ...] | None = None
    trace: tuple[Point, ...] = ()  # since the previous report, if asked for


def pack(report: Report, before: Report | None) -> tuple[Any, ...]:
    """The readings' keys seldom change, and cost more to send than all the rest."""
    same = before is not None and list(before.readings) == list(report.readings)
    return (*report[:5], list(report.readings.values()) if same else report.readings, *report[6:])


def unpack(content: tuple[Any, ...], latest: dict[int, Report]) -> Report:
    """`latest` has each slot's previous report."""
    if isinstance(readings := content[5], list):
        readings = dict(zip(latest[content[0]].readings, readings, strict=True))
    return Report._make((*content[:5], readings, *content[6:]))


class Xid(NamedTuple):
    device: str  # a UUID from the event stream, a PCI address from the kernel log
    code: int
    unix_time: float


def frame(message: tuple[Any, ...]) -> bytes:
    data = marshal.dumps(message)
    return len(data).to_bytes(4, "big") + data


def receive(channel: socket.socket) -> Iterator[Any]:
    """Messages until the other side goes away."""
    with channel.makefile("rb") as stream:
        try:
            while size := int.from_bytes(stream.read(4), "big"):
                yield marshal.loads(stream.read(size))
        except (OSError, EOFError, ValueError):
            return
