"""Which GPUs the kubelet has given to whom. A collector of its own, so that a hung kubelet delays no other."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rigvitals.collectors import Failed, Unavailable
from rigvitals.gpu.card import View
from rigvitals.metrics.catalog import gpu
from rigvitals.metrics.model import Gauge, Sample
from rigvitals.system.name_sources import ContainerName
from rigvitals.system.podresources import Allocation, call_list, parse_allocations

DEVICES = Gauge("rigvitals_kubelet_devices", "Devices of any kind that the kubelet has allocated to containers.")

_BY_MINOR = re.compile(r"nvidia(\d+)(?:/.*)?|dra/gpu-(\d+)(?:-.*)?")  # GKE's ids, and DRA's
_BY_UUID = re.compile(r"(?:MIG-(?=GPU-))?((?:GPU|MIG)-[^/:]+).*")  # `::3` marks a time-sliced replica


class KubeletCollector:
    def __init__(self, socket: Path, timeout_s: float) -> None:
        self._socket = socket
        self._timeout_s = timeout_s
        self._parsed: tuple[int, list[Allocation]] | None = None
        self.allocations: list[Allocation] = []  # empty unless the last call worked

    def __call__(self) -> Iterator[Sample]:
        try:
            message = call_list(self._socket, self._timeout_s) if self._socket.exists() else None
            if message is not None and (self._parsed is None or self._parsed[0] != hash(message)):
                self._parsed = (hash(message), parse_allocations(message))
        except (OSError, ValueError) as error:
            self.allocations = []
            raise Failed(f"{self._socket}: {getattr(error, 'strerror', None) or error}") from None
        if message is None or self._parsed is None:
            self.allocations = []
            raise (Failed if self._parsed else Unavailable)(f"no kubelet socket at {self._socket}")
        self.allocations = self._parsed[1]
        yield DEVICES, (), len(self.allocations)


def holders(allocations: Sequence[Allocation], views: Sequence[View]) -> dict[tuple[str, str], list[ContainerName]]:
    """The containers that hold each GPU or a part of it, by the GPU's labels."""
    known = {name: view.labels for view in views for name in _names(view)}
    found: dict[tuple[str, str], dict[ContainerName, None]] = {}
    for allocation in allocations:
        match = _BY_UUID.fullmatch(allocation.device_id) or _BY_MINOR.fullmatch(allocation.device_id)
        if match and (labels := known.get(match[match.lastindex or 1])):
            found.setdefault(labels, {})[ContainerName(*allocation[:3])] = None
    return {labels: list(names) for labels, names in found.items()}


def _names(view: View) -> list[str]:
    readings = view.report.readings if view.report else {}
    return [view.labels[1], view.minor, *(key[-1] for key in readings if key[0] == gpu.MIG_INFO.name)]
