"""The last rounds of the machine, its GPUs and its workloads, in bounded memory."""

import math
import threading
from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any, NamedTuple

from rigvitals.analysis.analyzer import Findings, JudgedWorkload
from rigvitals.metrics.catalog.workloads import WorkloadId

ROUNDS = 360
ROUNDS_OF_ALL = 30  # in a reply about every workload, whose size would else have no useful bound
MAX_TRACKS = 4096  # of workloads and their containers together, at 12 bytes a round each
_TIDY_EVERY = 30  # rounds

HOST_COLUMNS = ["cpu_utilization_ratio", "memory_used_bytes", "memory_total_bytes"]
HOST_COLUMNS += [
    f"{flow}_bytes_per_second" for flow in ("disk_read", "disk_write", "network_receive", "network_transmit")
]
_HOST_SIGNALS = ("cpu", "memory", "disk", "network")
_MACHINE_COLUMNS = [*HOST_COLUMNS, *(f"{signal}_zscore" for signal in _HOST_SIGNALS)]
_GPU_COLUMNS = ["utilization_ratio", "memory_used_bytes", "power_watts", "temperature_celsius"]
_GPU_COLUMNS += [f"{link}_{way}_bytes_per_second" for link in ("pcie", "nvlink") for way in ("tx", "rx")]
_WORKLOAD_COLUMNS = ["cpu_cores", "gpu_busy_ratio", "gpu_memory_bytes"]
_CONTAINER_COLUMNS = ["memory_bytes", "memory_limit_bytes", "memory_exhaustion_seconds"]
_GAPS = repeat(math.nan)

_Columns = dict[str, list[float | None]]


class _Track:
    """The rows of one owner, end to end, with NaN for a gap. Rounds go by their number."""

    __slots__ = ("_names", "_values", "last")

    def __init__(self, names: list[str], first: int) -> None:
        self._names = names
        self._values = array("f")
        self.last = first - 1

    def put(self, number: int, row: list[float]) -> None:
        values, width = self._values, len(row)
        if number > self.last + 1:
            values.extend(repeat(math.nan, width * min(ROUNDS, number - self.last - 1)))
        values.fromlist(row)
        self.last = number
        if len(values) > width * ROUNDS:
            del values[: -width * ROUNDS]

    def columns(self, rounds: range) -> _Columns:
        """Return those that have any value in these rounds, to five significant digits."""
        width, found = len(self._names), {}
        first = self.last + 1 - len(self._values) // width
        before, after = max(0, first - rounds.start), max(0, rounds.stop - 1 - self.last)
        for at, name in enumerate(self._names):
            values = self._values[width * max(0, rounds.start - first) + at :: width]
            if any(map(math.isfinite, values)):
                known = (float(f"{value:.5g}") if math.isfinite(value) else None for value in values)
                found[name] = [*repeat(None, before), *known, *repeat(None, after)]
        return found


class _WorkloadTracks(NamedTuple):
    own: _Track
    containers: dict[str, _Track]


class History:
    """One thread adds to it while another reads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._number = 0  # of the latest round
        self._times: deque[float] = deque(maxlen=ROUNDS)
        self._machine = _Track(_MACHINE_COLUMNS, 1)
        self._gpus: dict[str, _Track] = {}  # by UUID
        self._workloads: dict[WorkloadId, _WorkloadTracks] = {}
        self.victims: set[WorkloadId] = set()  # of kills; their climb is never dropped early
        self._room = MAX_TRACKS

    @property
    def first_time(self) -> float:
        return self._times[0] if self._times else -math.inf

    def add(self, unix_time: float, findings: Findings) -> None:
        with self._lock:
            if self._times and unix_time <= self._times[-1]:  # the clock was set back
                self._clear()
            self._times.append(unix_time)
            number = self._number = self._number + 1
            row, zscores = findings.host.row, findings.host.zscores
            self._machine.put(number, [*map(row.get, HOST_COLUMNS, _GAPS), *map(zscores.get, _HOST_SIGNALS, _GAPS)])
            for status, judged in findings.gpus:
                if judged.row:
                    uuid = status.reading.uuid
                    track = self._gpus.get(uuid) or self._gpus.setdefault(uuid, _Track(_GPU_COLUMNS, number))
                    track.put(number, [*map(judged.row.get, _GPU_COLUMNS, _GAPS)])
            for workload in findings.workloads:
                self._add_workload(number, workload)
            if self._room < MAX_TRACKS // 8 or not number % _TIDY_EVERY:
                self._tidy()

    def rename(self, old: WorkloadId, new: WorkloadId) -> None:
        """A pod can be seen before its name is."""
        with self._lock:
            if old in self._workloads:
                self._workloads[new] = self._workloads.pop(old)

    def forget(self, ids: Iterable[WorkloadId]) -> None:
        with self._lock:
            for id in ids:
                self._workloads.pop(id, None)

    def since(self, unix_time: float = -math.inf) -> dict[str, Any]:
        """Return the machine and the GPUs as columns of equal length, with None for a gap."""
        with self._lock:
            times, rounds = self._after(unix_time, ROUNDS)
            gpus = {uuid: columns for uuid, track in self._gpus.items() if (columns := track.columns(rounds))}
            return {"times": times, "machine": self._machine.columns(rounds), "gpus": gpus}

    def of_workloads(self, unix_time: float = -math.inf, only: str | None = None) -> dict[str, Any]:
        """Return the same of every workload, or of the one with this path."""
        with self._lock:
            times, rounds = self._after(unix_time, ROUNDS_OF_ALL if only is None else ROUNDS)
            wanted = {id.path: tracks for id, tracks in self._workloads.items() if only in (None, id.path)}
            workloads = {
                path: own.columns(rounds) | {"containers": _columns_of(containers, rounds)}
                for path, (own, containers) in wanted.items()
                if rounds and own.last >= rounds.start
            }
            return {"times": times, "workloads": workloads}

    def _after(self, unix_time: float, most: int) -> tuple[list[float], range]:
        times = list(self._times)
        times = times[bisect_right(times, unix_time) :][-most:]
        return times, range(self._number + 1 - len(times), self._number + 1)

    def _add_workload(self, number: int, judged: JudgedWorkload) -> None:
        reading, nan = judged.reading, math.nan
        if not (tracks := self._workloads.get(reading.id)):
            if not self._take_room():
                return
            tracks = self._workloads[reading.id] = _WorkloadTracks(_Track(_WORKLOAD_COLUMNS, number), {})
        own, containers = tracks
        busy, held = judged.gpu_utilization, reading.gpu_memory_bytes
        own.put(
            number, [judged.evidence.get("cores", nan), nan if busy is None else busy, nan if held is None else held]
        )
        for name, usage in reading.containers.items():
            if name not in containers and self._take_room():
                containers[name] = _Track(_CONTAINER_COLUMNS, number)
            if usage.memory_bytes is not None and name in containers:
                row = [usage.memory_bytes, usage.memory_limit_bytes or nan, judged.exhaustion_s.get(name, nan)]
                containers[name].put(number, row)

    def _take_room(self) -> bool:
        had_room, self._room = self._room > 0, max(0, self._room - 1)
        return had_room

    def _tidy(self) -> None:
        """Drop what has left the last rounds. If room is short, drop the oldest of what has ended too."""
        oldest = early = self._number - ROUNDS
        if self._room < MAX_TRACKS // 8:
            lasts = sorted(t.last for own, parts in self._workloads.values() for t in (own, *parts.values()))
            early = max(oldest, min([*lasts[MAX_TRACKS // 4 : MAX_TRACKS // 4 + 1], self._number - 1]))
        self._gpus = {uuid: track for uuid, track in self._gpus.items() if track.last > oldest}
        self._workloads = {
            id: _WorkloadTracks(own, {name: track for name, track in containers.items() if track.last > cut})
            for id, (own, containers) in self._workloads.items()
            if own.last > (cut := oldest if id in self.victims else early)
        }
        self.victims &= self._workloads.keys()
        self._room = MAX_TRACKS - sum(1 + len(tracks.containers) for tracks in self._workloads.values())


def _columns_of(tracks: Mapping[str, _Track], rounds: range) -> dict[str, _Columns]:
    return {name: columns for name, track in tracks.items() if (columns := track.columns(rounds))}
