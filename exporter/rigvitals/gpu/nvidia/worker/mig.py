"""The MIG instances of one GPU."""

import re
from typing import Any

from rigvitals.gpu.nvidia.worker.gate import Gate, as_text
from rigvitals.gpu.nvidia.worker.gpm import Monitor
from rigvitals.gpu.reading import MigInstance, Values, key
from rigvitals.metrics.catalog import gpu as m

_PROFILE = re.compile(r"\d+g\.\d+gb\S*")  # in "... MIG 1c.3g.40gb", the part that the GPU instance has


class Instances:
    def __init__(self, gate: Gate, monitored: bool) -> None:
        self._gate = gate
        self._monitored = monitored
        self.handles: dict[int, list[Any]] = {}  # of this round, by GPU instance
        self._monitors: dict[tuple[int, str], Monitor] = {}

    def read(self) -> tuple[MigInstance, ...]:
        found: dict[int, MigInstance] = {}
        monitors = set()
        self.handles = {}
        for index in range(self._gate.ask("GetMaxMigDeviceCount") or 0):
            # Handles go stale or are reused when instances change, so nothing of them is remembered.
            handle = self._gate.call("nvmlDeviceGetMigDeviceHandleByIndex", self._gate.handle, index)
            id = None if handle is None else self._ask(handle, "GetGpuInstanceId")
            if id is None:
                continue
            self.handles.setdefault(id, []).append(handle)
            uuid, compute = as_text(self._ask(handle, "GetUUID")), self._ask(handle, "GetComputeInstanceId")
            if id not in found:  # its compute instances share its memory
                monitors.add((id, uuid))
                found[id] = MigInstance(id, self._profile(handle), {}, self._memory(handle) | self._activity(id, uuid))
            found[id].devices[uuid] = "" if compute is None else str(compute)
        for gone in self._monitors.keys() - monitors:
            self._monitors.pop(gone).close()
        return tuple(found.values())

    def close(self) -> None:
        while self._monitors:
            self._monitors.popitem()[1].close()

    def _ask(self, handle: Any, name: str) -> Any:
        return self._gate.call(f"nvmlDevice{name}", handle)

    def _profile(self, handle: Any) -> str:
        if match := _PROFILE.search(as_text(self._ask(handle, "GetName"))):
            return match[0]
        size = self._ask(handle, "GetAttributes")
        return "" if size is None else f"{size.gpuInstanceSliceCount}g.{-(-size.memorySizeMB // 1024)}gb"

    def _memory(self, handle: Any) -> Values:
        if (memory := self._ask(handle, "GetMemoryInfo")) is None:
            return {}
        return {
            key(metric): getattr(memory, part)
            for part, metric in m.MIG_MEMORY.items()
            if self._gate.checked(metric.name, getattr(memory, part), 0, min(memory.total, 2**46))
        }

    def _activity(self, instance: int, uuid: str) -> Values:
        if not self._monitored:
            return {}
        if (instance, uuid) not in self._monitors:
            self._monitors[instance, uuid] = Monitor(self._gate, instance)
        activity = self._monitors[instance, uuid].read()
        return {key(m.MIG_ACTIVITY[name]): value for name, value in activity.items()}
