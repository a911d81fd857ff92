"""The processes on one GPU."""

import ctypes
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pynvml

from rigvitals.gpu.nvidia.worker.gate import Gate, member
from rigvitals.gpu.reading import GpuProcess

_COMPUTE, _MPS = "Compute", "MPSCompute"
_OTHERS = ("Graphics", _MPS)
_pid, _used_bytes = (member(pynvml.c_nvmlProcessInfo_v2_t, name) for name in ("pid", "usedGpuMemory"))
_BY_PROCESS = "nvmlDeviceGetProcessUtilization"


class Processes:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._newest_us = 0
        self._in_use: set[str] = set()  # the kinds that had a process when last listed, or failed to say

    def read(
        self, instances: Mapping[int, Sequence[Any]], every_kind: bool, shares: bool
    ) -> tuple[GpuProcess, ...] | None:
        """Return None if the driver will not say. Under MIG each instance is asked, as the parent needs privileges."""
        errors_before = len(self._gate.errors)
        places: list[tuple[int | None, Any]] = [(i, h) for i, handles in instances.items() for h in handles]
        kinds = [_COMPUTE, *(kind for kind in _OTHERS if every_kind or kind in self._in_use)]
        memory: dict[tuple[int, int | None], int | None] = {}
        answered, in_use, clients = False, set(), set[int]()
        for instance, handle in places or [(None, self._gate.handle)]:
            for kind in kinds:
                listed = self._list(kind, handle)
                answered |= listed is not None
                for process in listed or ():
                    pid, used = _pid(process), _used_bytes(process)
                    in_use.add(kind)
                    if kind == _MPS:
                        clients.add(pid)
                    # A process can be in two lists, each with the whole of its memory.
                    if memory.get((pid, instance)) is None:
                        memory[pid, instance] = used if used < 2**46 else None
        if not answered or len(self._gate.errors) > errors_before:  # a partial list would misplace the energy
            self._in_use = set(kinds)
            return None
        self._in_use, listed_s = in_use, time.monotonic()
        busy = self._utilization() if shares and len(memory) > 1 and not instances else None
        if busy and clients and not any(map(busy.get, clients)):
            busy = _as_the_clients_work(busy, clients, {pid for pid, _ in memory} - clients)
        return tuple(
            GpuProcess(pid, used, instance, None if busy is None else busy.get(pid, 0), listed_s)
            for (pid, instance), used in memory.items()
        )

    def _list(self, kind: str, handle: Any) -> list[Any] | None:
        for version in ("v3", "v2"):  # which share their structure
            name = f"nvmlDeviceGet{kind}RunningProcesses_{version}"
            listed = self._gate.listed(name, lambda array, count: (handle, count, array), pynvml.c_nvmlProcessInfo_v2_t)
            if name not in self._gate.unsupported:
                return listed
        return None

    def _utilization(self) -> dict[int, float] | None:
        """It is needed only to split a GPU between several. The driver lists just those that were active."""
        gate, since = self._gate, ctypes.c_ulonglong(self._newest_us)
        kind = pynvml.c_nvmlProcessUtilizationSample_t
        if (samples := gate.listed(_BY_PROCESS, lambda array, count: (gate.handle, array, count, since), kind)) is None:
            return None
        self._newest_us = max((sample.timeStamp for sample in samples), default=self._newest_us)
        percents: dict[int, list[int]] = {}
        for sample in samples:
            if gate.checked("process utilization", sample.smUtil, 0, 100):
                percents.setdefault(sample.pid, []).append(sample.smUtil)
        return {pid: sum(values) / len(values) / 100 for pid, values in percents.items()}


def _as_the_clients_work(busy: dict[int, float], clients: set[int], others: set[int]) -> dict[int, float]:
    """An MPS server runs its clients' kernels, and the driver may sample only the server. They share its use alike."""
    servers = others if len(others) == 1 else set(filter(_is_mps_server, others))
    share = sum(busy.get(pid, 0) for pid in servers) / len(clients)
    return busy | dict.fromkeys(servers, 0) | dict.fromkeys(clients, share)


def _is_mps_server(pid: int) -> bool:
    with suppress(OSError), open(f"/proc/{pid}/comm", "rb") as name:
        return name.read().startswith(b"nvidia-cuda-mps")
    return False
