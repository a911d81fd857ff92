"""The container that labels each GPU or MIG instance in DCGM's series. With two, a sum would count it twice."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from rigvitals.gpu.reading import GpuReading
from rigvitals.system.device_ids import DeviceId, parse_device_id, plain_profile
from rigvitals.system.name_sources import ContainerName
from rigvitals.system.podresources import Allocation
from rigvitals.system.workloads import WorkloadReading

_Claims = list[tuple[DeviceId, ContainerName]]


class GpuPods:
    """Each source gives None while its collector is off or down."""

    def __init__(
        self,
        allocations: Callable[[], Sequence[Allocation] | None],
        workloads: Callable[[], Sequence[WorkloadReading] | None],
    ) -> None:
        self.own_pod = ""  # as `namespace/pod`
        self.monitoring_pods: re.Pattern[str] | None = None
        self._allocations = allocations
        self._workloads = workloads
        self._sources: tuple[object, object] = (None, None)
        self._claims: dict[str, _Claims] = {}  # by the name in their device id
        self._named: dict[str, dict[int | None, ContainerName]] = {}  # by UUID

    def __call__(self, gpu: GpuReading) -> dict[int | None, ContainerName]:
        """Return the container of each MIG instance by its id, and that of the whole GPU under None."""
        if not (allocations := self._allocations()):
            return {}
        workloads = self._workloads()
        if allocations is not self._sources[0] or workloads is not self._sources[1]:
            self._sources, self._claims = (allocations, workloads), self._index(allocations, workloads)
        names = [gpu.uuid, gpu.info.minor, *(uuid for instance in gpu.instances for uuid in instance.devices)]
        holders: dict[int | None, list[ContainerName]] = defaultdict(list)
        for part, container in held_parts(gpu, [claim for name in names for claim in self._claims.get(name, ())]):
            holders[part].append(container)
        # Of those that share a GPU, one keeps it until it ends, so that the series do not change with each neighbour.
        before = self._named.get(gpu.uuid, {})
        named = {part: before[part] if before.get(part) in held else min(held) for part, held in holders.items()}
        self._named[gpu.uuid] = named
        return named

    def _index(
        self, allocations: Sequence[Allocation], workloads: Sequence[WorkloadReading] | None
    ) -> dict[str, _Claims]:
        # The kubelet may go on listing a pod that has finished, which only the cgroups show.
        living = {w.id.workload for w in workloads or () if any(share.allocated for share in w.gpus)}
        claims: dict[str, _Claims] = defaultdict(list)
        for namespace, pod, container, device_id in dict.fromkeys(allocations):
            name = f"{namespace}/{pod}"
            if name == self.own_pod or (self.monitoring_pods and self.monitoring_pods.fullmatch(name)):
                continue
            if (workloads is None or name in living) and (device := parse_device_id(device_id)):
                claims[device.name].append((device, ContainerName(namespace, pod, container)))
        return claims


def held_parts(gpu: GpuReading, claims: _Claims) -> Iterator[tuple[int | None, ContainerName]]:
    """Yield the MIG instance, or None for the whole GPU, that each claim to this GPU certainly means."""
    by_uuid = {uuid: instance.id for instance in gpu.instances for uuid in instance.devices}
    by_profile: dict[tuple[str, ContainerName], int] = defaultdict(int)
    for device, container in claims:
        if device.profile is None:
            yield by_uuid.get(device.name, device.instance), container
        else:
            by_profile[device.profile, container] += 1
    # DRA names an instance by its placement, which NVML tells only to an administrator. So the instance is certain
    # only where the container holds all that it could be.
    for (profile, container), count in by_profile.items():
        fitting = [instance.id for instance in gpu.instances if profile in ("", plain_profile(instance.profile))]
        if len(fitting) == count:
            yield from ((id, container) for id in fitting)
