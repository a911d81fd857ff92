"""Which MIG instances each workload holds: those that it was given, and those that its processes run on."""

from collections.abc import Iterator, Mapping, Sequence

from rigvitals.collectors.gpu.dcgm_pods import held_parts
from rigvitals.collectors.workloads.shares import Part
from rigvitals.gpu.reading import GpuReading
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.cgroup_paths import POD, SLURM
from rigvitals.system.device_ids import DeviceId, parse_device_id
from rigvitals.system.name_sources import ContainerName
from rigvitals.system.podresources import Allocation
from rigvitals.system.slurm import SlurmJob
from rigvitals.system.workloads import GpuShare


def add_instances(
    shares: Mapping[WorkloadId, list[GpuShare]],
    gpus: Sequence[GpuReading],
    owners: Mapping[int, Part],
    allocations: Sequence[Allocation],
    jobs: Mapping[str, SlurmJob],
) -> None:
    """Name the instances in the shares of these GPUs. `owners` is by pid."""
    devices = [(parse_device_id(a.device_id), ContainerName(a.namespace, a.pod, a.container)) for a in allocations]
    devices += [
        (parse_device_id(uuid), ContainerName("", id, "")) for id, job in jobs.items() for uuid in job.mig_uuids
    ]
    for gpu in gpus:
        profiles = {instance.id: instance.profile for instance in gpu.instances}
        running = {(owners.get(process.pid), process.instance) for process in gpu.processes or ()}
        given = set(_given(gpu, devices))
        for part in {part for part, _ in running | given if part}:
            own = shares.get(part.workload, [])
            for at, share in enumerate(own):
                if (share.container, share.gpu) == (part.container, gpu.id):
                    held = running | given if share.allocated else running
                    instances = [(str(id), profile) for id, profile in profiles.items() if (part, id) in held]
                    own[at] = share._replace(instances=instances)


def _given(
    gpu: GpuReading, devices: Sequence[tuple[DeviceId | None, ContainerName]]
) -> Iterator[tuple[Part, int | None]]:
    names = {gpu.uuid, gpu.info.minor, *(uuid for instance in gpu.instances for uuid in instance.devices)}
    for instance, name in held_parts(gpu, [(id, name) for id, name in devices if id and id.name in names]):
        pod = WorkloadId(POD, f"{name.namespace}/{name.pod}", name.namespace, name.pod)
        yield Part(pod if name.namespace else WorkloadId(SLURM, name.pod), name.container), instance
