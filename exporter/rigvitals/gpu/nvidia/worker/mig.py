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
        self._room: int | None = None
        self._known: dict[str, tuple[int, str, str]] = {}  # GPU instance, compute instance and profile, by UUID
        self._monitors: dict[tuple[int, str], Monitor] = {}

    def read(self) -> tuple[MigInstance, ...]:
        found: dict[int, MigInstance] = {}
        monitors = set()
        known, self._known, self.handles = self._known, {}, {}
        self._room = self._room or self._gate.ask("GetMaxMigDeviceCount")
        for index in range(self._room or 0):
            # Handles go stale or are reused when instances change, so they are not remembered.
            handle = self._gate.call("nvmlDeviceGetMigDeviceHandleByIndex", self._gate.handle, index)
            uuid = "" if handle is None else as_text(self._ask(handle, "GetUUID"))
            if handle is None or not (identity := known.get(uuid) or self._identity(handle)):
                continue
            if uuid and all(identity[1:]):
                self._known[uuid] = identity
            id, compute, profile = identity
            self.handles.setdefault(id, []).append(handle)
            if id not in found:  # its compute instances share its memory
                monitors.add((id, uuid))
                found[id] = MigInstance(id, profile, {}, self._memory(handle) | self._activity(id, uuid))
            found[id].devices[uuid] = compute
        for gone in self._monitors.keys() - monitors:
            self._monitors.pop(gone).close()
        return tuple(found.values())

    def close(self) -> None:
        while self._monitors:
            self._monitors.popitem()[1].close()

    def _ask(self, handle: Any, name: str) -> Any:
        return self._gate.call(f"nvmlDevice{name}", handle)

    def _identity(self, handle: Any) -> tuple[int, str, str] | None:
        if (id := self._ask(handle, "GetGpuInstanceId")) is None:
            return None
        compute = self._ask(handle, "GetComputeInstanceId")
        return id, "" if compute is None else str(compute), self._profile(handle)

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
