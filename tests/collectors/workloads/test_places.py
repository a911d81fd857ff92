import pytest

from rigvitals.system.cgroup_paths import parse_cgroup_path, parse_membership
from tests.support.cluster import GIB

ID, OUTER = "ab" * 32, "cd" * 32
UID = "0f6d1c2e-1111-2222-3333-444455556666"
SLICED = UID.replace("-", "_")


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"/kubepods/burstable/pod{UID}/{ID}", ("pod", UID, ID)),
        (f"/kubepods/pod{UID}/crio-{ID}", ("pod", UID, ID)),
        (f"/kubepods/pod{UID}/crio-conmon-{ID}", ("pod", UID, "")),
        (f"/kubepods.slice/kubepods-pod{SLICED}.slice/crio-{ID}.scope/container", ("pod", UID, ID)),
        (
            f"/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod{SLICED}.slice/docker-{ID}.scope",
            ("pod", UID, ID),
        ),
        (
            f"/system.slice/containerd.service/kubepods-burstable-pod{SLICED}.slice:cri-containerd:{ID}",
            ("pod", UID, ID),
        ),
        (
            f"/docker/{OUTER}/kubelet.slice/kubelet-kubepods-pod{SLICED}.slice/cri-containerd-{ID}.scope",
            ("pod", UID, ID),
        ),
        (f"/kubepods/pod{UID}/{ID}/docker/{OUTER}", ("pod", UID, ID)),
        (f"/kubepods/burstable/pod{'1f' * 16}/{ID}", ("pod", "1f" * 16, ID)),
        (f"/../../pod{UID}/{ID}", ("pod", UID, ID)),
        (f"/docker/{ID}", ("container", ID, "")),
        (f"/system.slice/docker-{ID}.scope/init.scope", ("container", ID, "")),
        (f"/system.slice/web.service/libpod-payload-{ID}", ("container", ID, "")),
        (
            f"/user.slice/user-1000.slice/user@1000.service/app.slice/web.service/libpod-payload-{ID}/a",
            ("container", ID, ""),
        ),
        (f"/machine.slice/machine-libpod_pod_{OUTER}.slice/libpod-{ID}.scope/container", ("container", ID, "")),
        (f"/system.slice/containerd.service/system.slice:docker:{ID}", ("container", ID, "")),
        ("/system.slice/web.service/runtime", None),
        (f"/system.slice/backup@{ID}.service", None),
        ("/slurm/uid_1000/job_42/step_batch/task_0", ("slurm", "42", "")),
        ("/slurm_node1/uid_1000/job_42/step_extern", ("slurm", "42", "")),
        ("/system.slice/node1_slurmstepd.scope/job_42/step_0/user/task_special", ("slurm", "42", "")),
        ("/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0", ("slurm", "sEKNKTV3WPV500", "")),
        ("/system.slice/slurmstepd.scope/system", None),
        ("/user.slice/job_42", None),
        (f"/machine.slice/libpod-conmon-{ID}.scope", None),
        ("/", None),
    ],
)
def test_a_path_tells_its_owner(path, expected):
    place = parse_cgroup_path(path)
    assert (place and (place.kind, place.uid, place.container_id)) == expected


def test_a_hybrid_host_is_read_by_its_memory_controller():
    assert parse_membership("5:cpu,memory:/a:b:c\n0::/other\n") == "/a:b:c"
    assert parse_membership("1:name=systemd:/x\n0::/other (deleted)\n") == "/other"


def test_a_podman_container_under_a_service_has_its_gpu_and_the_limit_of_the_service(node):
    service = node.cgroup("/system.slice/web.service", anon=3 * GIB, limit=8 * GIB)
    node.cgroup(f"{service}/runtime", anon=GIB, pids=[9])  # conmon
    node.cgroup(f"{service}/libpod-payload-{ID}", anon=2 * GIB, pids=[10])
    node.gpu(0, (10, 5 * GIB))
    scrape = node.read()
    assert scrape.by("workload", "workload_memory_bytes") == {ID[:12]: 2 * GIB}
    assert scrape.get("workload_memory_limit_bytes", kind="container") == 8 * GIB
    assert scrape.get("workload_gpu_memory_bytes", kind="container") == 5 * GIB
