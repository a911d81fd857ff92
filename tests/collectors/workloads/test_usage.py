import pytest

from rigvitals.collectors.top_processes import TopProcesses
from tests.support.cluster import GIB, container_id, pod_uid
from tests.support.scrapes import collected, write_tree


def workloads(scrape):
    return {sample.labels["workload"] for sample in scrape.samples if "workload" in sample.labels}


def test_a_pod_is_named_and_measured(node):
    node.pod("train", anon=3 * GIB, shmem=GIB, cache=2 * GIB, limit=8 * GIB, quota=2.5)
    node.pod("train", "sandbox", logs=False, anon=2**20)
    scrape = node.read()
    part = dict(kind="pod", workload="ml/train", namespace="ml", pod="train", container="main")
    expected = {"memory_bytes": 4 * GIB, "memory_anonymous_bytes": 3 * GIB, "memory_shared_bytes": GIB}
    expected |= {"memory_swap_bytes": 4096, "memory_limit_bytes": 8 * GIB, "memory_headroom_bytes": 4 * GIB}
    expected |= {"cpu_limit_cores": 2.5, "cpu_periods_total": 100, "cpu_throttled_periods_total": 25}
    expected |= {"cpu_throttled_seconds_total": 1.5, "pressure_waiting_seconds_total": 2.5}
    assert {name: scrape.get(f"workload_{name}", **part) for name in expected} == expected
    assert scrape.by("mode", "workload_cpu_seconds_total") == {"user": 30, "system": 5}
    assert scrape.by("fault", "workload_page_faults_total") == {"minor": 990, "major": 10}
    assert scrape.by("direction", "workload_io_bytes_total") == {"read": 101, "write": 202}
    assert scrape.by("uid", "workload_info") == {pod_uid("train"): 1}
    assert len(scrape.select("workload_memory_bytes")) == 1
    assert not scrape.causes


def test_the_limit_is_the_lowest_up_the_tree_and_siblings_share_its_room(node):
    node.cgroup(node.pod_path("train"), anon=5 * GIB, limit=6 * GIB, quota=4)
    node.pod("train", anon=GIB, limit=50 * GIB, quota=8)
    node.pod("train", "loader", anon=4 * GIB)
    node.pod("free")
    scrape = node.read()
    limits = [
        scrape.by("pod", f"workload_{n}", container="main")
        for n in ("memory_limit_bytes", "memory_headroom_bytes", "cpu_limit_cores")
    ]
    assert limits == [
        {"train": 6 * GIB, "free": 1024 * GIB},
        {"train": GIB, "free": 924 * GIB},
        {"train": 4, "free": 16},
    ]
    assert sum(scrape.by("container", "workload_memory_bytes", pod="train").values()) == 5 * GIB


def test_a_missing_file_costs_only_its_own_series(node2):
    folder = node2.root / f"cgroup{node2.pod('train')}"
    whole = node2.read().names
    for file, lost in {"io.stat": "io_bytes_total", "memory.current": "memory_bytes"}.items():
        (folder / file).unlink()
        whole.remove(f"workload_{lost}")
        assert node2.read().names == whole


def test_io_through_a_stacked_device_counts_once(node2):
    node2.pod("train")
    write_tree(node2.root, {"sys/dev/block/8:16/slaves/sda": ""})
    assert node2.read().get("workload_io_bytes_total", direction="read") == 100


def test_an_emptied_cgroup_is_no_workload(node2):
    node2.pod("done")
    write_tree(node2.root, {f"cgroup{node2.pod_path('done')}/cgroup.events": "populated 0\nfrozen 0\n"})
    assert not workloads(node2.read())


def test_an_oom_kill_is_counted_after_the_containers_cgroup_has_gone(node2):
    pod, container = node2.cgroup(node2.pod_path("train")), node2.pod("train")
    assert node2.read().get("workload_oom_kills_total") == 0
    node2.remove(container)
    node2.cgroup(pod, kills=1)
    assert node2.read().get("workload_oom_kills_total", workload="ml/train") == 1
    node2.remove(pod)
    assert node2.read().by("workload", "workload_oom_kills_total") == {"ml/train": 1}, "it stays for a scrape to see"


def test_a_kill_that_only_the_container_counts_is_remembered(node):
    node.cgroup(node.pod_path("train"))
    first = node.pod("train", kills=2)
    assert node.read().get("workload_oom_kills_total") == 2
    node.remove(first)
    node.pod("train", "again", kills=1)
    assert node.read().get("workload_oom_kills_total") == 3


def test_a_slurm_job_is_one_workload_whatever_its_steps(node):
    job = "/system.slice/slurmstepd.scope/job_42" if node.version == 2 else "/slurm/uid_1000/job_42"
    node.cgroup(job, anon=7 * GIB, limit=16 * GIB)
    node.cgroup(f"{job}/step_0/task_0", pids=[10])
    node.cgroup(f"{job}/step_batch/task_0", pids=[11])
    node.gpu(0, (10, 100), (11, 20))
    scrape = node.read()
    assert scrape.by("kind", "workload_info", workload=42) == {"slurm": 1}
    assert (scrape.get("workload_memory_bytes"), scrape.get("workload_gpu_memory_bytes")) == (7 * GIB, 120)


def test_a_job_whose_folder_is_a_sluid_is_still_a_job(node2):
    scope = "/system.slice/slurmstepd.scope"
    node2.cgroup(f"{scope}/sEKNKTV3WPV500")
    node2.cgroup(f"{scope}/sEKNKTV3WPV501/step_0/slurm", pids=[20])
    write_tree(node2.root, {"proc/20/cmdline": "slurmstepd: [977.0]\0"})
    jobs = {
        sample.labels["uid"]: sample.labels["workload"] for sample in node2.read().select("workload_info", kind="slurm")
    }
    assert jobs == {"sEKNKTV3WPV500": "sEKNKTV3WPV500", "sEKNKTV3WPV501": "977"}


def test_a_container_shows_unless_it_holds_a_cluster(node):
    plain, outer = container_id("plain"), container_id("kind")
    node.cgroup(f"/system.slice/docker-{plain}.scope")
    node.cgroup(f"/docker/{outer}")
    node.cgroup(f"/docker/{outer}/kubepods/pod{pod_uid('inner')}/{container_id('inner')}")
    scrape = node.read()
    assert scrape.by("workload", "workload_memory_bytes") == {plain[:12]: GIB, pod_uid("inner"): GIB}
    assert "some pods have no name" in scrape.said


def test_a_setting_narrows_to_gpu_workloads(node2):
    node2.configure(only_gpu=True)
    node2.pod("train", pids=[10])
    node2.pod("web")
    node2.gpu(0, (10, GIB))
    assert workloads(node2.read()) == {"ml/train"}
    node2.gpu(0)
    assert workloads(node2.read()) == {"ml/train"}


def test_past_the_cap_gpu_workloads_come_first_and_the_rest_are_counted(node2):
    node2.configure(most=2)
    node2.pod("z-train", pids=[10])
    for name in "mno":
        node2.pod(name)
    node2.gpu(0, (10, GIB))
    assert workloads(node2.read()) == {"ml/z-train", "ml/m"}
    node2.pod("a")
    scrape = node2.read()
    assert (workloads(scrape), scrape.get("rigvitals_workloads_dropped_total")) == ({"ml/z-train", "ml/m"}, 2 + 3)


def test_top_processes_are_summed_by_name_and_never_go_back(node2):
    collector = TopProcesses(node2.root / "proc", top=1)
    node2.process(1, name=b"a) (b\xff", user_s=50, pages=1)
    node2.process(2, name=b"a) (b\xfe", user_s=9, pages=1)
    node2.process(3, name=b"big", pages=500)
    node2.process(4, name=b"small", pages=1)
    assert collected(collector).by("name", "top_process_cpu_seconds_total") == {"a) (b\ufffd": 61, "big": 3}
    node2.process(1, name=b"a) (b\xff", user_s=4, pages=1, started_s=200)
    scrape = collected(collector)
    assert scrape.get("top_process_cpu_seconds_total", name="a) (b\ufffd") == pytest.approx(66)
    assert (scrape.get("top_process_instances", name="big"), scrape.get("rigvitals_top_process_names_dropped")) == (
        1,
        1,
    )
    assert "SECRET" not in scrape.text


def test_kills_are_all_counted_though_their_containers_are_forgotten(node):
    for life in range(40):
        path = node.pod("service", f"life-{life}", kills=1)
        assert node.read().get("workload_oom_kills_total") == life + 1
        node.remove(path)
