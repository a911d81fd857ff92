"""Reads the GPUs with every driver call written down, to compare with nvidia-smi or to capture for the stand-in."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from rigvitals import __version__
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.client import GpuClient
from rigvitals.gpu.driver import DriverCall, Options
from rigvitals.gpu.nvidia.protocol import SYSTEM
from rigvitals.gpu.nvidia.supervisor import Supervisor
from rigvitals.gpu.reading import GpuReading

CAPTURE_VERSION = 1
_ROUNDS, _PAUSE_S = 3, 0.15  # enough for what is read now and then, and for two samples of GPM


class CallTime(NamedTuple):
    call: str
    calls: int
    median_seconds: float
    longest_seconds: float


class SelfCheck:
    def __init__(self, timeout_s: float) -> None:
        self._client = GpuClient(Supervisor(), Options(timeout_s=timeout_s, logs_calls=True))
        self.close = self._client.driver.close
        self.rounds: list[Sequence[GpuReading]] = []
        self._calls: list[DriverCall] = []

    def read(self) -> Failure | None:
        """Take a few rounds. Return why the driver is of no use, if it is."""
        for _ in range(_ROUNDS):
            round = self._client.start(self._client.options.start_s)
            self._calls += round.calls
            self.rounds.append(round.gpus)
            if round.failure or round.is_starting:
                return round.failure or Failure(Cause.DRIVER_STARTING)
            time.sleep(_PAUSE_S)
        return None

    def call_times(self) -> list[CallTime]:
        """Return the slowest first."""
        times: dict[str, list[float]] = {}
        for call in self._calls:
            times.setdefault(call.name, []).append(call.seconds)
        found = (CallTime(name, len(each), statistics.median(each), max(each)) for name, each in times.items())
        return sorted(found, key=lambda call: -call.median_seconds)

    def capture(self) -> str:
        """Return the driver's last answers, as a scenario of the stand-in."""
        lines: dict[str, object] = {"capture_version": CAPTURE_VERSION, "rigvitals": __version__}
        lines["count"] = max((call.slot + 1 for call in self._calls), default=0)
        for call in sorted(self._calls, key=lambda call: call.slot):
            lines |= {
                key if call.slot == SYSTEM else f"{call.slot}.{key}": value for key, value in call.answers.items()
            }
        return "".join(f"{key}={' '.join(str(value).split())}\n" for key, value in lines.items())
