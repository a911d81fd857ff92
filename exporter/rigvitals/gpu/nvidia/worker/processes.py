"""The processes on one GPU."""

from typing import Any

from rigvitals.gpu.nvidia.protocol import Process
from rigvitals.gpu.nvidia.worker.gate import Gate

_LISTS = ("Compute", "Graphics", "MPSCompute")


class Processes:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._newest_us = 0

    def read(self, instances: dict[int, list[Any]]) -> tuple[Process, ...] | None:
        """None if the driver will not say. Under MIG each instance is asked, as the parent needs privileges."""
        errors_before = len(self._gate.errors)
        places: list[tuple[int | None, Any]] = [(i, h) for i, handles in instances.items() for h in handles]
        memory: dict[tuple[int, int | None], int | None] = {}
        answered = False
        for instance, handle in places or [(None, self._gate.handle)]:
            for kind in _LISTS:
                listed = self._list(kind, handle)
                answered |= listed is not None
                for process in listed or ():
                    # A process can be in two lists, each with the whole of its memory.
                    used = process.usedGpuMemory
                    if memory.get((process.pid, instance)) is None:
                        memory[process.pid, instance] = used if used is not None and used < 2**46 else None
        if not answered or len(self._gate.errors) > errors_before:  # a partial list would misplace the energy
            return None
        busy = self._utilization() if len(memory) > 1 and not instances else None
        return tuple((pid, used, i, None if busy is None else busy.get(pid, 0)) for (pid, i), used in memory.items())

    def _list(self, kind: str, handle: Any) -> Any:
        for version in ("v3", "v2"):
            name = f"nvmlDeviceGet{kind}RunningProcesses_{version}"
            listed = self._gate.call(name, handle, key=name)
            if name not in self._gate.unsupported:
                return listed
        return None

    def _utilization(self) -> dict[int, float] | None:
        """Needed only to split a GPU between several. The driver lists just those that were active."""
        gate, errors_before = self._gate, len(self._gate.errors)
        samples = gate.call("nvmlDeviceGetProcessUtilization", gate.handle, self._newest_us, key="by process")
        if "by process" in gate.unsupported or len(gate.errors) > errors_before:
            return None
        percents: dict[int, list[int]] = {}
        for sample in samples or ():
            self._newest_us = max(self._newest_us, sample.timeStamp)
            if gate.checked("process utilization", sample.smUtil, 0, 100):
                percents.setdefault(sample.pid, []).append(sample.smUtil)
        return {pid: sum(values) / len(values) / 100 for pid, values in percents.items()}
