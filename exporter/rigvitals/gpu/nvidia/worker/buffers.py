"""The driver's ring buffers of recent samples."""

import ctypes
from bisect import bisect_right
from typing import Any

from rigvitals.gpu.nvidia.worker.gate import TOO_SMALL, VALUE_FORMATS, Gate, pointer

POWER, UTILIZATION = 0, 1  # nvmlSamplingType_t
_SAMPLE_BYTES = 16  # nvmlSample_t is a stamp and a value, of 8 bytes each
_LEAST_ROOM = 256
_USUAL_DRAIN_S, _LONGEST_DRAIN_S = 1.0, 5.0  # the power buffer may hold as little as 2 s


def _columns(samples: memoryview, value_format: Any) -> tuple[list[int], list[float]]:
    cells = samples.cast(value_format)
    step = _SAMPLE_BYTES // cells.itemsize
    stamps = samples.cast("Q")[::2].tolist()
    values: list[Any] = cells[step // 2 :: step].tolist()
    if (in_order := sorted(stamps)) != stamps:
        values = [value for _, value in sorted(zip(stamps, values, strict=True))]
    return in_order, values


class Buffer:
    def __init__(self, gate: Gate, kind: int) -> None:
        self._gate = gate
        self._kind = kind
        self.newest_us = 0  # by the driver's clock, never ours
        self._dry = False  # then all is asked for, in case the driver's clock has gone back
        self._room = 0
        self._space, self._pointer = memoryview(b""), object()
        self._depth = 0
        self._step_us = float("inf")
        self._since, self._type, self._count = ctypes.c_ulonglong(), ctypes.c_uint(), ctypes.c_uint()
        self._arguments = kind, self._since, ctypes.byref(self._type), ctypes.byref(self._count)

    @property
    def exists(self) -> bool:
        return ("samples", self._kind) not in self._gate.unsupported

    @property
    def drain_every_s(self) -> float:
        """Well before it wraps, going by the most samples that it has given at once and the fastest pace seen."""
        lasts_s = self._depth * self._step_us / 1e6 if self._depth > 1 else 0
        return min(max(0.75 * lasts_s, _USUAL_DRAIN_S), _LONGEST_DRAIN_S)

    def drain(self) -> tuple[list[int], list[float]]:
        """Return the microseconds and the values of the new samples, oldest first."""
        if not self._room:  # its depth does not change, so this is asked once
            if (size := self._ask(0, None)) is None:
                return [], []
            self._room = max(2 * size[1], _LEAST_ROOM)
            space = bytearray(self._room * _SAMPLE_BYTES)
            self._space, self._pointer = memoryview(space), pointer(space)
        answer = self._ask(self._room, self._pointer)
        self._dry = answer is None
        if answer is None or answer[0] >= len(VALUE_FORMATS):
            self._room = self._room if answer or self._gate.last_code != TOO_SMALL else 0
            return [], []
        stamps, values = _columns(self._space[: answer[1] * _SAMPLE_BYTES], VALUE_FORMATS[answer[0]][0])
        if stamps and stamps[-1] < self.newest_us:
            self.newest_us = 0
        elif seen := bisect_right(stamps, self.newest_us):
            stamps, values = stamps[seen:], values[seen:]
        if len(stamps) > 1:
            self._depth = max(self._depth, len(stamps))
            self._step_us = min(self._step_us, (stamps[-1] - stamps[0]) / (len(stamps) - 1))
        self.newest_us = stamps[-1] if stamps else self.newest_us
        return stamps, values

    def _ask(self, room: int, space: object) -> tuple[int, int] | None:
        """The values' type and their number."""
        gate, key = self._gate, ("samples", self._kind)
        self._since.value, self._count.value = 0 if self._dry else self.newest_us, room
        answered = gate.call("nvmlDeviceGetSamples", gate.handle, *self._arguments, space, key=key, bare=True)
        return (self._type.value, self._count.value) if answered else None
