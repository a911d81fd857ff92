"""What the multiprocessors really did, from the performance monitor of Hopper and later GPUs."""

import math
import struct
import time
from functools import cache
from typing import Any

import pynvml

from rigvitals.gpu.nvidia.worker.gate import Gate

_ACTIVITY_IDS = {
    "graphics_active": 1,
    "sm_active": 2,
    "sm_occupancy": 3,
    "tensor_active": 5,
    "memory_bandwidth": 10,
    "fp64_active": 11,
    "fp32_active": 12,
    "fp16_active": 13,
}
_PCIE_IDS = {"tx": 20, "rx": 21}
_SHORTEST_GAP_S = 0.11  # the driver refuses samples that are 100 ms apart or less


@cache
def _answer(size: int) -> struct.Struct:
    """The return code and the value of an nvmlGpmMetric_t. pynvml's attribute access is ten times slower."""
    return struct.Struct(f"4xId{size - 16}x")


class Monitor:
    """Two samples of a GPU or of one MIG instance. Each result covers the time since the one before."""

    def __init__(self, gate: Gate, instance: int | None = None) -> None:
        self._gate = gate
        self._instance = instance
        self._ids = _ACTIVITY_IDS | (_PCIE_IDS if instance is None else {})
        self._samples: list[Any] = []  # the older first
        self._taken: float | None = None
        self._result: dict[str, float] = {}
        self._request: Any = None
        self._entries = memoryview(b"")  # those of the request, which the driver fills

    def read(self) -> dict[str, float]:
        """Activities as ratios, and `tx` and `rx` in bytes a second. The first call has nothing to give."""
        if self._taken is not None and time.monotonic() - self._taken < _SHORTEST_GAP_S:
            return self._result
        self._result = {}
        if self._take():
            if self._taken is not None:
                self._result = self._compare()
            self._taken = time.monotonic()
            self._samples.reverse()
        else:
            self._taken = None
        return self._result

    def close(self) -> None:
        while self._samples:
            self._gate.attempt("nvmlGpmSampleFree", (self._samples.pop(),))

    def _take(self) -> bool:
        gate = self._gate
        while len(self._samples) < 2:
            if (sample := gate.call("nvmlGpmSampleAlloc", key="gpm")) is None:
                return False
            self._samples.append(sample)
        where = () if self._instance is None else (self._instance,)
        name = "nvmlGpmMigSampleGet" if where else "nvmlGpmSampleGet"
        return gate.call(name, gate.handle, *where, self._samples[1], key=(name, self)) is not None

    def _compare(self) -> dict[str, float]:
        if self._request is None:
            self._request = pynvml.c_nvmlGpmMetricsGet_t(version=1, numMetrics=len(self._ids))
            for entry, number in zip(self._request.metrics, self._ids.values(), strict=False):
                entry.metricId = number
            self._entries = memoryview(self._request.metrics)[: len(self._ids)].cast("B")
        self._request.sample1, self._request.sample2 = self._samples
        if self._gate.call("nvmlGpmMetricsGet", self._request) is None:
            return {}
        result = {}
        answers = _answer(len(self._entries) // len(self._ids)).iter_unpack(self._entries)
        for name, (code, value) in zip(self._ids, answers, strict=True):
            highest, times, per = (2**20, 2**20, 1) if name in _PCIE_IDS else (100, 1, 100)  # MiB/s, or %
            if code:
                self._gate.judge(code, f"GPM {name}", None)
            elif 0 <= value <= highest:
                result[name] = value * times / per
            elif not math.isnan(value):
                self._gate.refuse(f"GPM {name}")
        return result
