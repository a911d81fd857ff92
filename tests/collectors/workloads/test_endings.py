"""What is left of a workload or a container that has ended."""

import threading

import pytest

from rigvitals.system.cgroup_paths import parse_cgroup_path
from rigvitals.system.slurm import SlurmJob
from tests.support.cluster import GIB, pod_uid
from tests.support.scrapes import eventually, write_tree

JOB = "/system.slice/slurmstepd.scope/job_42"
TOTALS = ("cpu_seconds", "cpu_periods", "cpu_throttled_periods", "cpu_throttled_seconds", "oom_kills", "page_faults")
TOTALS += ("io_bytes", "pressure_waiting_seconds", "gpu_energy_joules")


def of_workloads(scrape):
    return {name.removeprefix("workload_") for name in scrape.names if name.startswith("workload_")}


def test_totals_and_the_peak_outlast_a_pod_for_two_minutes_and_its_present_use_does_not(node):
    pod = node.cgroup(node.pod_path("train"))
    node.pod("train", "sandbox", logs=False, anon=2**20)
    for joules, size in ((1000, 3 * GIB), (1300, GIB)):
        container = node.pod("train", anon=size, pids=[10])
        node.gpu(0, (10, GIB), joules=joules)
        node.read()
    node.gpu(0, joules=1300)
    for gone in (container, pod):  # as a kubelet does it
        node.remove(gone)
        scrape = node.read()
        node.now += 59
        lasting = {"info", "memory_peak_bytes", "memory_limit_bytes", *(f"{name}_total" for name in TOTALS)}
        assert of_workloads(scrape) == lasting
        assert scrape.by("container", "workload_memory_peak_bytes") == {"main": 3 * GIB}
        assert scrape.get("workload_gpu_energy_joules_total") == 300
    assert scrape.reading.living == [], "the analysis has only the living"
    node.now += 62
    assert not of_workloads(node.read())


def test_the_peak_is_the_kernels_where_it_keeps_one(node):
    path = node.pod("train")
    file = f"cgroup{path}/memory.peak" if node.version == 2 else f"cgroup/memory{path}/memory.max_usage_in_bytes"
    write_tree(node.root, {file: 5 * GIB})
    assert node.read().get("workload_memory_peak_bytes") == 5 * GIB


def test_the_empty_cgroup_of_a_pod_that_is_ending_does_not_count_its_containers_again(node):
    node.cgroup(node.pod_path("train"))
    container = node.pod("train")
    node.read()
    node.remove(container)
    assert node.read().by("container", "workload_cpu_seconds_total", mode="user") == {"main": 30}


def test_a_pod_that_gets_its_name_late_leaves_nothing_under_its_uid(node2):
    node2.pod("train", logs=False)
    assert node2.read().get("workload_info", workload=pod_uid("train"))
    node2.pod("train")
    assert list(node2.read().by("workload", "workload_info")) == ["ml/train"]


def test_a_new_pod_of_the_same_name_does_not_hide_the_old_ones_kill(node2):
    old, new = node2.cgroup(node2.pod_path("train"), kills=1), node2.pod_path("other")
    node2.pod("train")
    node2.read()
    node2.remove(old)
    write_tree(node2.root, {f"log/pods/ml_train_{pod_uid('other')}/main/0.log": ""})
    for kills in (0, 1):
        node2.cgroup(new, kills=kills)
        scrape = node2.read()
        assert scrape.by("workload", "workload_oom_kills_total") == {"ml/train": 1 + kills}
        assert scrape.by("uid", "workload_info") == {pod_uid("other"): 1}


def test_a_container_that_is_started_again_under_its_old_id_keeps_its_count(node):
    path = f"/system.slice/docker-{'a' * 64}.scope"
    for life in range(3):
        for kills in (0, 1):
            node.cgroup(path, kills=kills)
            assert node.read().get("workload_oom_kills_total") == life + kills
        node.remove(path)
        assert node.read().get("workload_oom_kills_total") == life + 1


def test_a_kill_that_every_level_of_a_job_counts_is_one(node2):
    for path in (JOB, f"{JOB}/step_0", f"{JOB}/step_0/user", f"{JOB}/step_0/user/task_0"):
        node2.cgroup(path, kills=1)
    assert node2.read().get("workload_oom_kills_total") == 1


def test_of_too_many_that_have_ended_those_with_a_kill_stay(node2):
    node2.configure(most=2)
    for id in range(6):
        path = node2.cgroup(f"{JOB}{id}", kills=int(id == 0))
        node2.read()
        node2.remove(path)
        node2.now += 1
    assert node2.read().by("workload", "workload_oom_kills_total") == {"420": 1, "425": 0}


def test_a_job_that_has_ended_still_gets_its_owner(node2):
    node2.cgroup(JOB)
    node2.read()
    node2.remove(JOB)
    node2.jobs = {"42": SlurmJob("alice", "physics")}
    node2.read()
    node2.jobs = {}
    assert node2.read().by("user", "workload_info", account="physics") == {"alice": 1}


@pytest.fixture
def watched(node2):
    """A v2 tree of plain files, on which inotify works much as on the kernel's."""
    node2.cgroup(JOB.rpartition("/")[0])
    node2.configure(watches_kills=True)
    yield node2
    node2.collector.close()


def test_jobs_that_come_and_go_between_two_rounds_have_their_kills_counted_and_leave_no_watch(watched):
    watched.read()
    kills, watcher = watched.collector._kills, watched.collector._kills._watcher
    before = set(watcher._paths.values())
    for id in range(20):
        watched.cgroup(f"{JOB}{id}/step_0", limit=GIB)
        path = watched.cgroup(f"{JOB}{id}", limit=GIB)
        if id % 2:
            watched.cgroup(path, kills=1, limit=GIB)
            eventually(lambda id=id: ("slurm", f"42{id}") in kills._looks)
        watched.remove(path)
    eventually(lambda: set(watcher._paths.copy().values()) == before)
    scrape = watched.read()
    assert scrape.by("workload", "workload_oom_kills_total") == {f"42{id}": 1 for id in range(1, 20, 2)}
    assert not scrape.causes


def test_a_kill_from_before_the_daemon_started_in_a_cgroup_that_is_empty_is_no_news(watched):
    write_tree(watched.root, {f"cgroup{watched.cgroup(JOB, kills=1)}/cgroup.events": "populated 0\n"})
    assert not watched.read().select("workload_oom_kills_total")


def test_a_job_that_changes_its_events_without_end_is_polled_instead_and_its_kill_is_still_seen(watched):
    watched.cgroup(JOB)
    watched.read()
    kills, events = watched.collector._kills, watched.root / f"cgroup{JOB}/memory.events"
    eventually(lambda: events.write_text("max 7\noom_kill 0\n") and JOB in kills._watcher._polled, every_s=0.001)
    events.write_text("oom_kill 1\n")
    eventually(lambda: kills._looks)
    watched.remove(JOB)
    assert watched.read().get("workload_oom_kills_total") == 1


def test_with_no_watch_to_spare_the_rounds_go_on_and_say_so(watched, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("inotify_simple.INotify.add_watch", refuse)
    watched.cgroup(JOB, kills=1)
    scrape = watched.read()
    assert scrape.get("workload_oom_kills_total") == 1
    assert "a kill may be counted for the node only" in scrape.said


def test_a_count_that_was_read_stands_though_the_cgroup_goes_before_anything_else_is(watched):
    watched.read()
    watched.collector._kills.look(parse_cgroup_path(JOB), 1)
    scrape = watched.read()
    assert (scrape.get("workload_oom_kills_total", workload=42), scrape.get("workload_memory_peak_bytes")) == (1, None)


def test_a_slow_look_at_one_victim_hides_no_other(watched):
    paths = [watched.cgroup(f"{JOB}{id}") for id in range(4)]
    watched.read()
    kills, goes_on = watched.collector._kills, threading.Event()
    read = kills._read
    kills._read = lambda *arguments: goes_on.wait() and read(*arguments)
    try:
        for path in paths:
            watched.cgroup(path, kills=1)
            eventually(lambda path=path: kills._watcher._cgroups[path].kills)
            watched.remove(path)
    finally:
        goes_on.set()
    eventually(lambda: len(kills._looks) == 4)
    assert watched.read().by("workload", "workload_oom_kills_total") == {f"42{id}": 1 for id in range(4)}


@pytest.mark.parametrize(("ended", "sibling_kills", "expected"), [(1, 0, {"420": 1}), (2, 0, {}), (1, 1, {})])
def test_a_kill_that_only_the_parent_remembers_goes_to_a_lone_suspect(watched, ended, sibling_kills, expected):
    parent, paths = JOB.rpartition("/")[0], [watched.cgroup(f"{JOB}{id}") for id in range(ended)]
    watched.cgroup(f"{parent}/system")
    watched.read()
    watcher, stalled, goes_on = watched.collector._kills._watcher, threading.Event(), threading.Event()
    watcher._take_signals = lambda _: stalled.set() or goes_on.wait(30)
    watched.cgroup(f"{parent}/system", kills=sibling_kills)
    watched.cgroup(parent, kills=1)
    for path in paths:
        watched.remove(path)
    stalled.wait(30)
    goes_on.set()
    eventually(lambda: watcher._cgroups[parent].left_behind == 1 - sibling_kills and not watcher._removed)
    eventually(lambda: paths[0] not in watcher._cgroups)
    watcher._callers.submit(lambda: None).result()
    assert {id: n for id, n in watched.read().by("workload", "workload_oom_kills_total").items() if n} == expected
