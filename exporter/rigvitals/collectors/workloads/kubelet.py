"""Which GPUs the kubelet has given to whom. A collector of its own, so that a hung kubelet delays no other."""

from collections.abc import Sequence
from pathlib import Path

from rigvitals.collectors import Result
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.daemon import Kubelet
from rigvitals.metrics.catalog.gpu import GpuId
from rigvitals.system.device_ids import parse_device_id
from rigvitals.system.name_sources import ContainerName
from rigvitals.system.podresources import Allocation, call_list, parse_allocations


class KubeletCollector:
    def __init__(self, socket: Path, timeout_s: float) -> None:
        self._socket = socket
        self._timeout_s = timeout_s
        self._parsed: tuple[int, list[Allocation]] | None = None

    def __call__(self) -> Result:
        try:
            if not (self._parsed or self._socket.exists()):
                return Result(failures=[Failure(Cause.ABSENT, f"kubelet socket at {self._socket}")])
            message = call_list(self._socket, self._timeout_s)
            if self._parsed is None or self._parsed[0] != hash(message):
                self._parsed = (hash(message), parse_allocations(message))
        except (OSError, ValueError) as error:
            why = str(getattr(error, "strerror", None) or error)
            return Result(failures=[Failure(Cause.KUBELET, str(self._socket), why)])
        allocations = self._parsed[1]
        return Result([(Kubelet.DEVICES, (), len(allocations))], reading=allocations)


def holders(allocations: Sequence[Allocation], gpus: Sequence[GpuReading]) -> dict[GpuId, list[ContainerName]]:
    """Return the containers that hold each GPU or a part of it."""
    known = {name: gpu.id for gpu in gpus for name in (gpu.uuid, gpu.info.minor)}
    known |= {uuid: gpu.id for gpu in gpus for instance in gpu.instances for uuid in instance.devices}
    found: dict[GpuId, dict[ContainerName, None]] = {}
    for allocation in allocations:
        if (device := parse_device_id(allocation.device_id)) and (id := known.get(device.name)):
            found.setdefault(id, {})[ContainerName(allocation.namespace, allocation.pod, allocation.container)] = None
    return {id: list(names) for id, names in found.items()}
