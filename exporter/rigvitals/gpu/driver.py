"""What the client asks of a make of GPU, and what it gets back."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from rigvitals.failures import Failure
from rigvitals.gpu.reading import GpuReading, Xid

FRESH_INTERVALS = 3
_LEAST_GAP_S = 10.0  # a slow driver needs seconds for a round of many GPUs, however short the interval


class Options(NamedTuple):
    interval_s: float = 1
    timeout_s: float = 15  # for which the whole driver may be silent before its worker is replaced
    pcie_sample: bool = True
    fast_sample_s: float | None = None
    brief: bool = False  # for many rounds a second: the load alone, without errors, XIDs, link states and buffers
    logs_calls: bool = False
    asleep: tuple[int, ...] = ()  # the slots that a call would wake

    @property
    def start_s(self) -> float:
        """For so long a command waits for the first readings. A driver may need 2 s for each of 16 GPUs."""
        return 3 * self.timeout_s

    @property
    def gap_s(self) -> float:
        """A reading older than this is stale, and two this far apart have a gap between them."""
        return max(FRESH_INTERVALS * self.interval_s, _LEAST_GAP_S)


class DriverCall(NamedTuple):
    slot: int
    name: str
    seconds: float
    answers: Mapping[str, object]  # as lines of a capture


class Poll(NamedTuple):
    """What the driver has said since the last poll. A slot is a place in its list, and a reading's `index` here."""

    count: int  # type: ignore[assignment]  # it hides a tuple's method, which nobody needs
    readings: Sequence[GpuReading] = ()
    xids: Sequence[Xid] = ()
    failure: Failure | None = None  # why the driver as a whole is of no use
    slow: bool = False  # some readings are still on their way
    hung: Collection[int] = ()  # the slots that are stuck by their own fault, and not behind another
    restarts: int = 0
    calls: Sequence[DriverCall] = ()


class Driver(Protocol):
    def poll(
        self, options: Options, patience_s: float, slots: Collection[int] | None, traced: Mapping[int, float]
    ) -> Poll:
        """Ask the given slots or all, and wait so long. `traced` has the seconds between trace points, by slot."""

    def release(self, released: bool) -> None: ...

    def close(self) -> None: ...

    def pids(self) -> list[int]: ...
