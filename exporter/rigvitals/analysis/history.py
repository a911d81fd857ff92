"""The last rounds, in bounded memory, for the live page to open with."""

import math
from array import array
from collections import deque
from typing import Any

from rigvitals.analysis.analyzer import Findings

ROUNDS = 360
_GPU_COLUMNS = ["utilization_ratio", "memory_used_bytes", "power_watts", "temperature_celsius"]
_GPU_COLUMNS += [f"{link}_{way}_bytes_per_second" for link in ("pcie", "nvlink") for way in ("tx", "rx")]

_Name = tuple[str, str]  # a GPU's UUID, or nothing for the machine, and a column


class History:
    def __init__(self) -> None:
        self._rounds: deque[tuple[float, tuple[_Name, ...], array[float]]] = deque(maxlen=ROUNDS)
        self._anomalies: deque[tuple[float, str, str]] = deque(maxlen=ROUNDS)
        self._counts: dict[tuple[str, str], int] = {}

    def add(self, unix_time: float, findings: Findings) -> None:
        host, gpus = findings.host, {status.reading.uuid: judged for status, judged in findings.gpus}
        values = {("", name): value for name, value in host.row.items() if name != "cpus"}
        values |= {("", f"{signal}_zscore"): value for signal, value in host.zscores.items()}
        values |= {
            (uuid, name): gpu.row[name] for uuid, gpu in gpus.items() for name in _GPU_COLUMNS if name in gpu.row
        }
        counts = {(signal, uuid): n for uuid, j in (*gpus.items(), ("", host)) for signal, n in j.anomalies.items()}
        self._anomalies.extend((unix_time, *k) for k, n in counts.items() if n > self._counts.get(k, n))
        self._counts = counts
        names = tuple(values)
        if self._rounds and unix_time <= self._rounds[-1][0]:  # the clock was set back
            self._rounds.clear()
        if self._rounds and names == self._rounds[-1][1]:
            names = self._rounds[-1][1]  # one copy serves all
        self._rounds.append((unix_time, names, array("f", values.values())))

    def since(self, unix_time: float = -math.inf) -> dict[str, Any]:
        """Columns of equal length, with None for a gap. Another thread may be adding meanwhile."""
        rounds = [round for round in list(self._rounds) if round[0] > unix_time]
        owners: dict[str, dict[str, list[float | None]]] = {}
        for position, (_, names, values) in enumerate(rounds):
            for (owner, name), value in zip(names, values, strict=True):
                columns = owners.setdefault(owner, {})
                if name not in columns:
                    columns[name] = [None] * len(rounds)
                columns[name][position] = float(f"{value:.5g}")
        anomalies = [a for a in list(self._anomalies) if rounds and a[0] >= rounds[0][0]]
        return {
            "times": [round[0] for round in rounds],
            "machine": owners.pop("", {}),
            "gpus": owners,
            "anomalies": [{"time": time, "signal": signal, "uuid": uuid or None} for time, signal, uuid in anomalies],
        }
