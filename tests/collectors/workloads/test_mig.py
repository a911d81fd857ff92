import pytest

from rigvitals.gpu.reading import MigInstance, key
from rigvitals.metrics.catalog import gpu
from rigvitals.system.podresources import Allocation
from rigvitals.system.slurm import SlurmJob

INSTANCES = (
    MigInstance(1, "3g.40gb", {"MIG-big": "0"}, {}),
    MigInstance(8, "1g.10gb", {"MIG-small": "0"}, {}),
    MigInstance(9, "1g.10gb", {"MIG-other": "0"}, {}),
)


def held(node, *processes):
    node.gpu(0, *processes, more={key(gpu.MIG_ENABLED): 1}, instances=INSTANCES)
    found = node.read().select("workload_gpu_mig_info")
    return sorted((s.labels["workload"].split("/")[-1], s.labels["gpu_instance"], s.labels["profile"]) for s in found)


@pytest.mark.parametrize(
    "device", ["MIG-big", "MIG-big::2", "MIG-GPU-0/1/0", "nvidia0/gi1", "dra/gpu-0-mig-3g40gb-9-4"]
)
def test_an_idle_pod_holds_the_instance_that_the_kubelet_gave_it(node2, device):
    node2.allocations = [Allocation("ml", "a", "main", device)]
    assert held(node2) == [("a", "1", "3g.40gb")]


def test_one_of_two_alike_is_known_only_once_a_process_runs_on_it(node2):
    node2.pod("a", pids=[10])
    node2.allocations = [Allocation("ml", "a", "main", "dra/gpu-0-mig-1g10gb-19-0")]
    assert held(node2) == []
    assert held(node2, (10, 5, 9)) == [("a", "9", "1g.10gb")]
    assert held(node2) == []


def test_a_slurm_job_holds_its_instances_while_it_runs(node2):
    node2.cgroup("/system.slice/slurmstepd.scope/job_42")
    job = SlurmJob(gpus=(gpu.GpuId("0", "GPU-0"),), mig_uuids=("MIG-big", "MIG-small"))
    node2.jobs = {"42": job, "43": job}
    assert held(node2) == [("42", "1", "3g.40gb"), ("42", "8", "1g.10gb")]


def test_a_gpu_that_is_not_split_has_no_such_series(node2):
    node2.pod("a", pids=[10])
    node2.gpu(0, (10, 5))
    names = node2.read().names
    assert "workload_gpu_memory_bytes" in names
    assert "workload_gpu_mig_info" not in names
