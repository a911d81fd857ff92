import pytest

from rigvitals.system.cgroup_paths import parse_cgroup_path, parse_membership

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
