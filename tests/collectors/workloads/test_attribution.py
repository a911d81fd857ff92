import pytest

from rigvitals.gpu.reading import MigInstance, key
from rigvitals.metrics.catalog import gpu
from rigvitals.system import discovery
from rigvitals.system.podresources import Allocation
from tests.support.cluster import GIB, container_id
from tests.support.scrapes import write_tree


def memory(scrape):
    return scrape.by("workload", "workload_gpu_memory_bytes")


def energy(scrape):
    return scrape.by("pod", "workload_gpu_energy_joules_total") | {"": scrape.get("gpu_unowned_energy_joules_total")}


def test_two_pods_on_one_gpu_share_it_and_the_energy_adds_up(node):
    node.pod("a", pids=[10, 11])
    node.pod("b", pids=[20])
    processes = [(10, GIB, None, 0.3), (11, GIB, None, 0.3), (20, 4 * GIB, None, 0.3), (99, GIB, None, 0.3)]
    node.gpu(0, *processes, joules=1000, busy=0.8)
    node.read()
    node.gpu(0, *processes, joules=1400, busy=0.8)
    scrape = node.read()
    assert memory(scrape) == {"ml/a": 2 * GIB, "ml/b": 4 * GIB}
    assert scrape.by("pod", "workload_gpu_utilization_ratio") == pytest.approx({"a": 0.4, "b": 0.2})
    assert energy(scrape) == pytest.approx({"a": 200, "b": 100, "": 100})
    node.gpu(0, joules=1500)
    assert energy(node.read()) == pytest.approx({"a": 200, "b": 100, "": 200})
    for joules in (30, 50, 90):  # after a reset, nobody knows who used the first two
        node.gpu(0, (20, GIB), joules=joules)
        scrape = node.read()
    assert energy(scrape) == pytest.approx({"a": 200, "b": 140, "": 250})


def test_without_utilisation_by_process_energy_follows_memory(node2):
    node2.pod("a", pids=[10])
    node2.pod("b", pids=[20])
    for joules in (1000, 1100):
        node2.gpu(0, (10, GIB), (20, 3 * GIB), joules=joules)
        scrape = node2.read()
    assert energy(scrape) == {"a": 25, "b": 75, "": 0}
    assert "workload_gpu_utilization_ratio" not in scrape.names


def test_under_mig_energy_follows_the_instances_size(node2):
    node2.pod("a", pids=[10])
    size, activity = key(gpu.MIG_MEMORY["total"]), key(gpu.MIG_ACTIVITY["graphics_active"])
    instances = MigInstance(1, "3g.40gb", {}, {size: 40, activity: 0.7}), MigInstance(9, "1g.10gb", {}, {size: 10})
    for joules in (1000, 1100):
        node2.gpu(0, (10, None, 1), joules=joules, more={key(gpu.MIG_ENABLED): 1}, instances=instances)
        scrape = node2.read()
    assert (energy(scrape), scrape.get("workload_gpu_utilization_ratio")) == ({"a": 80, "": 20}, 0.7)
    assert not memory(scrape), "memory that the driver does not tell is absent"


def test_a_process_outside_any_container_is_its_own_workload(node):
    node.cgroup("/user.slice", limit=4 * GIB)
    node.process(10, name=b'a) R "(\xff')
    node.gpu(0, (10, GIB))
    scrape = node.read()
    assert memory(scrape) == {'a) R "(\ufffd/10': GIB}
    assert scrape.by("mode", "workload_cpu_seconds_total", kind="process") == {"user": 2, "system": 1}
    assert (scrape.get("workload_memory_limit_bytes"), scrape.get("workload_memory_anonymous_bytes")) == (
        4 * GIB,
        3072000,
    )
    assert "SECRET" not in scrape.text


def test_a_process_that_exits_during_the_read_is_nobodys(node2, monkeypatch):
    node2.pod("a", pids=[10])
    node2.gpu(0, (10, GIB), (0, GIB), (77, GIB))
    read_line = discovery.held.line

    def exiting(path):
        if str(path).endswith("/10/cgroup"):
            (node2.root / "proc/10/stat").unlink()
            return None
        return read_line(path)

    monkeypatch.setattr(discovery.held, "line", exiting)
    scrape = node2.read()
    assert (memory(scrape), scrape.by("kind", "workload_info")) == ({}, {"pod": 1})


@pytest.mark.parametrize("proof", ["it has the GPU open", "the driver lists it anew"])
def test_a_dead_pid_that_stays_listed_is_not_credited_to_whoever_gets_the_number(node2, proof):
    node2.pod("a", pids=[10])
    node2.gpu(0, (10, GIB), age_s=5)
    assert memory(node2.read()) == {"ml/a": GIB}
    node2.process(10, node2.pod("b"), started_s=4999)
    for joules in (1100, 1200, 1300):
        node2.gpu(0, (10, GIB), joules=joules)
        scrape = node2.read()
        assert (memory(scrape), energy(scrape)) == ({}, pytest.approx({"a": 0, "": joules - 1000}))
    if proof == "it has the GPU open":
        write_tree(node2.root, {"proc/10/fd/x": ""}).joinpath("proc/10/fd/3").symlink_to("/dev/nvidia0")
    else:
        node2.gpu(0, joules=1300)
    node2.gpu(0, (10, 7), joules=1300)
    assert memory(node2.read()) == {"ml/b": 7}


def test_nobody_pays_for_a_gap(node2):
    node2.pod("a", pids=[10])
    node2.gpu(0, joules=1000, age_s=23)
    node2.read()
    node2.driver.more = {"hung": [0]}
    assert not node2.read().select("gpu_unowned_energy_joules_total")
    node2.driver.more = {}
    for joules in (7000, 7900):  # 20 s at 300 W, and then 3 s
        node2.gpu(0, (10, GIB), joules=joules)
        scrape = node2.read()
    assert energy(scrape) == pytest.approx({"a": 900, "": 6000})


def test_a_newcomer_does_not_pay_for_the_time_before_it_started(node2):
    node2.gpu(0, joules=1000, age_s=600)
    node2.read()
    node2.process(10, node2.pod("a"), started_s=5000 - 150)
    node2.gpu(0, (10, GIB), joules=181_000)
    assert energy(node2.read()) == pytest.approx({"a": 45_000, "": 135_000}, rel=0.02)


@pytest.mark.parametrize("glitch", [777_000_299.999, 0, 9e12])
def test_a_glitch_of_the_energy_counter_is_billed_to_nobody(node2, glitch):
    node2.pod("a", pids=[10])
    for joules in (777_000_000, 777_000_300, glitch, 777_000_900):
        node2.gpu(0, (10, GIB), joules=joules)
        scrape = node2.read()
    assert energy(scrape) == pytest.approx({"a": 900, "": 0})


def test_in_another_pid_namespace_only_a_process_with_a_gpu_open_is_believed(node2):
    node2.process(10)
    node2.process(11)
    write_tree(node2.root, {"proc/self/ns/x": "", "proc/11/fd/x": ""})
    (node2.root / "proc/self/ns/pid").symlink_to("pid:[4026532999]")
    (node2.root / "proc/11/fd/3").symlink_to("/dev/nvidia0")
    node2.gpu(0, (10, 1), (11, 2))
    scrape = node2.read()
    assert memory(scrape) == {"python/11": 2}
    assert "is it the host's?" in scrape.said


def test_paths_from_a_private_cgroup_namespace_still_find_their_owner(node2):
    node2.pod("a")
    node2.process(10, f"/../cri-containerd-{container_id('a/main')}.scope")
    node2.cgroup("/system.slice/slurmstepd.scope/job_7/step_0", pids=[20])
    node2.process(20, "/../../job_7/step_0")
    node2.gpu(0, (10, 1), (20, 2))
    assert memory(node2.read()) == {"ml/a": 1, "7": 2}


def test_with_no_log_folders_the_kubelet_names_a_pod_only_where_that_is_certain(node2):
    for name, pid in (("a", 10), ("b", 20), ("c", 30)):
        node2.pod(name, logs=False, pids=[pid])
    node2.gpu(0, (10, 1))
    node2.gpu(1, (20, 2), (30, 3))
    node2.allocations = [Allocation("ml", "a", "main", "GPU-0")] + [
        Allocation("ml", n, "main", "GPU-1::0") for n in "bc"
    ]
    pods = [(s.labels["pod"], s.value) for s in node2.read().select("workload_gpu_memory_bytes")]
    assert sorted(pods) == [("", 2), ("", 3), ("a", 1)]


def test_a_finished_pod_that_the_kubelet_still_lists_holds_no_gpu(node2):
    node2.pod("a")
    node2.gpu(0)
    node2.allocations = [Allocation("ml", "a", "main", "GPU-0")]
    assert node2.read().by("pod", "workload_gpu_allocated") == {"a": 1}
    node2.remove(node2.pod_path("a"))
    assert not node2.read().select("workload_gpu_allocated")
    node2.now += 120
    assert not node2.read().select("workload_info")


def test_a_container_with_no_name_leaves_no_energy_series_behind(node):
    node.cgroup(node.pod_path("service"))
    for life in range(3):
        path = node.pod("service", f"life-{life}", logs=False, pids=[100 + life])
        node.gpu(0, (100 + life, GIB), joules=1000 * (life + 1))
        energies = node.read().by("container", "workload_gpu_energy_joules_total")
        assert energies.keys() == {container_id(f"service/life-{life}")[:12]}
        node.remove(path)
