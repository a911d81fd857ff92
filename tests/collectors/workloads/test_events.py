"""From a node's cgroups and processes to who is on a GPU, each workload's history, and its events."""

import json
import shutil

import pytest

from rigvitals.gpu.health import GpuStatus
from rigvitals.gpu.reading import GpuReading
from rigvitals.system.host import KillsReading
from rigvitals.system.podresources import Allocation
from tests.support.cluster import GIB, pod_uid
from tests.support.timeline import START, Timeline

JOB = "/system.slice/slurmstepd.scope/job_42"


@pytest.fixture
def timeline(node2, monkeypatch):
    """`step` runs the workload collector and the analysis once."""
    timeline = Timeline(monkeypatch)

    def step(gpus_answer=True, **more):
        node2.now += 5
        gpus = node2.client.read(0).gpus
        gpus = gpus if gpus_answer else [GpuReading(gpu.index, gpu.uuid) for gpu in gpus]
        node2.collector._gpus = lambda: gpus
        return timeline.round([GpuStatus(gpu) for gpu in gpus], node2.collector().reading, **more)

    timeline.step = step
    return timeline


def test_each_gpu_lists_its_processes_and_none_of_their_secrets(node2, timeline):
    (node2.root / "etc").mkdir()
    (node2.root / "etc/passwd").write_text("ada:x:1000:1000::/:/bin/sh\n")
    node2.process(10, node2.pod("train"), name=b"pt_main_thread", uid=1000)
    node2.process(20, name=b"caf\xe9", uid=4321)
    node2.gpu(0, (10, GIB, None, 0.6), (20, 3 * GIB, None, 0.2), (30, None, None, 0))
    node2.gpu(1, (10, 2 * GIB), busy=0.7)
    node2.gpu(2)
    timeline.step()
    view = timeline.now()
    assert [[tuple(process.values()) for process in gpu["processes"]] for gpu in view["gpus"]] == [
        [
            (20, "4321", "caf\udce9", "process/caf\ufffd/20", 3 * GIB, 0.2),
            (10, "ada", "pt_main_thread", "pod/ml/train", GIB, 0.6),
            (30, None, None, None, None, 0),  # of another PID namespace
        ],
        [(10, "ada", "pt_main_thread", "pod/ml/train", 2 * GIB, 0.7)],
        [],
    ]
    assert {w["id"]: w["gpu_busy_ratio"] for w in view["workloads"]} == pytest.approx(
        {"pod/ml/train": 0.65, "process/caf\ufffd/20": 0.2}
    )
    assert "SECRET" not in json.dumps([view, timeline.collector.since(0), timeline.collector.history.of_workloads()])


def test_a_pid_that_another_process_takes_gets_its_user(node2, timeline):
    users = []
    for started_s, uid in ((100, 12345), (200, 54321)):
        node2.process(10, started_s=started_s, uid=uid)
        node2.gpu(0, (10, GIB))
        timeline.step()
        users.append(timeline.now()["gpus"][0]["processes"][0]["user"])
    assert users == ["12345", "54321"]


def test_a_job_that_a_kill_ends_can_be_found_with_its_climb_while_the_history_lasts(node2, timeline):
    node2.pod("old", kills=3)  # which were before our time
    assert timeline.step() == []
    for size in (1, 2, 3):
        node2.cgroup(JOB, anon=size * GIB, limit=4 * GIB)
        assert timeline.step() == (["Job 42 started."] if size == 1 else [])
    node2.cgroup(JOB, anon=0, limit=4 * GIB, kills=1)
    (node2.root / f"cgroup{JOB}/cgroup.events").write_text("populated 0\n")
    assert timeline.step() == ["Job 42 had a process killed for lack of memory.", "Job 42 finished."]
    node2.remove(JOB)
    assert timeline.findings() == ["Job 42 had a process killed for lack of memory in the last 10 min."]
    assert not any(timeline.step() for _ in range(350))
    assert timeline.findings() == []
    (ended,) = timeline.now()["ended_workloads"]
    assert (ended["id"], ended["oom_kills"], ended["ended"]) == ("slurm/42", 1, START + 20)
    climb = timeline.of_workload("slurm/42")["containers"][""]
    assert [size and round(size / GIB, 3) for size in climb["memory_bytes"]] == [None, 1, 2, 3, *[None] * 351]
    assert climb["memory_limit_bytes"][3] == pytest.approx(4 * GIB, rel=1e-4)
    for _ in range(12):
        timeline.step()
    assert (timeline.now()["ended_workloads"], timeline.of_workload("slurm/42")) == ([], None)
    assert timeline.collector.events.between(0, timeline.time) == []


def test_a_sidecar_has_its_own_climb_limit_and_forecast(node2, timeline):
    for step in range(20):
        node2.pod("train", anon=50 * GIB, limit=64 * GIB)
        node2.pod("train", "logs", anon=(100 + step) << 20, limit=200 << 20)
        timeline.step()
    main, logs = map(timeline.of_workload("pod/ml/train")["containers"].get, ("main", "logs"))
    assert "memory_exhaustion_seconds" not in main
    (pod,) = timeline.now()["workloads"]
    assert (pod["memory_bytes"], pod["memory_total_limit_bytes"]) == (50 * GIB + (119 << 20), 64 * GIB + (200 << 20))
    assert [column[-1] for column in logs.values()] == pytest.approx([119 << 20, 200 << 20, 81 * 5], rel=0.01)


def test_a_pod_that_gets_its_name_late_neither_finishes_nor_loses_its_history(node2, timeline):
    timeline.step()
    node2.pod("train", logs=False, kills=1)
    assert timeline.step()[0] == f"{pod_uid('train')} started."
    node2.pod("train", kills=1)
    assert timeline.step() == []
    timeline.step()
    assert timeline.now()["ended_workloads"] == []
    assert list(timeline.collector.history.of_workloads()["workloads"]) == ["pod/ml/train"]
    assert timeline.collector.since(0)["events"][-1]["workload"] == "pod/ml/train"


def test_a_workload_that_the_cap_hides_and_shows_again_has_no_events(node2, timeline):
    node2.configure(most=1)
    node2.pod("web", kills=2)
    timeline.step()
    node2.pod("train", pids=[10])
    node2.gpu(0, (10, GIB))
    assert timeline.step() == ["ml/train started."]
    node2.remove(node2.pod_path("train"))
    node2.gpu(0)
    assert timeline.step() == ["ml/train finished."]
    assert [workload["name"] for workload in timeline.now()["workloads"]] == ["ml/web"]


def test_nothing_starts_or_finishes_because_a_driver_or_a_collector_was_away(node2, timeline):
    node2.pod("web")
    node2.process(10)
    node2.gpu(0, (10, GIB))
    steps = [timeline.step(gpus_answer) for gpus_answer in (False, True, False, False, True)]
    assert [*steps, timeline.round(), timeline.step()] == [[]] * 7
    assert timeline.step(gpus_answer=False) == []
    node2.process(11)
    node2.gpu(0)
    assert timeline.step() == ["python/10 left its GPU."]
    node2.gpu(0, (11, GIB))
    assert timeline.step() == ["python/11 began to use a GPU."]


def test_a_kill_that_no_workload_counts_is_told_with_the_process_that_went(node2, timeline):
    node2.process(10)
    node2.gpu(0, (10, GIB))
    assert timeline.step(oom_kills=7) == []
    node2.gpu(0)
    assert timeline.step(oom_kills=8) == ["python/10 left its GPU."]
    assert timeline.step(oom_kills=8) == [
        "The kernel killed a process for lack of memory. python/10 left its GPU at about that time."
    ]
    assert timeline.step(oom_kills=10) + timeline.step(oom_kills=10) == [
        "The kernel killed 2 processes for lack of memory."
    ]


@pytest.mark.parametrize("counts", [[(1, 1)], [(1, 0), (1, 1)], [(0, 1), (1, 1)], [(0, 1), (0, 1), (0, 1), (1, 1)]])
def test_a_kill_is_told_once_whether_the_node_or_the_pod_counts_it_first(node2, timeline, counts):
    told = []
    for of_node, of_pod in [(0, 0), *counts, (1, 1), (1, 1)]:
        node2.pod("train", kills=of_pod)
        told += timeline.step(oom_kills=of_node)
    assert told == ["ml/train had a process killed for lack of memory."]


def test_an_ended_pod_is_listed_with_the_gpu_that_its_process_left_before_it(node2, timeline):
    node2.pod("train", pids=[10])
    for joules, processes in ((1000, [(10, GIB)]), (1300, [(10, GIB)]), (1400, [])):
        node2.gpu(0, *processes, joules=joules)
        timeline.step()
    node2.remove(node2.pod_path("train"))
    timeline.step()
    assert [(ended["name"], ended["gpus"]) for ended in timeline.now()["ended_workloads"]] == [("ml/train", [0])]


def test_who_was_on_a_gpu_that_has_gone_silent_is_still_shown_until_it_ends(node2, timeline):
    node2.pod("train", pids=[10])
    node2.process(11)
    node2.gpu(0, (10, GIB), (11, GIB))
    timeline.step()
    assert [timeline.step(gpus_answer=False) for _ in range(3)] == [[]] * 3
    shown = [(w["name"], w["gpus"], w["gpu_memory_bytes"]) for w in timeline.now()["workloads"]]
    assert shown == [("ml/train", [0], None), ("python/11", [0], None)]
    shutil.rmtree(node2.root / "proc/11")
    assert timeline.step(gpus_answer=False) == ["python/11 left its GPU."]
    assert not node2.collector().failures
    node2.process(11)  # another, with its number
    assert timeline.step(gpus_answer=False) == []
    assert [(w["name"], w["gpus"]) for w in timeline.now()["ended_workloads"]] == [("python/11", [0])]


def test_a_pod_starts_once_when_its_cgroup_appears_whatever_the_kubelet_says(node2, timeline):
    node2.gpu(0)
    claim = [Allocation("ml", "train", "main", "GPU-0")]
    for node2.allocations in ([], claim, [], claim):
        assert timeline.step() == []
    node2.pod("train", logs=False)
    timeline.step()
    node2.pod("train")
    timeline.step()
    assert [event["text"] for event in timeline.collector.since(0)["events"]] == ["ml/train started."]


def test_no_victim_is_named_if_two_processes_went_between_two_readings_of_the_nodes_count(node2, timeline):
    before, after = KillsReading(0, 0), KillsReading(15, 1)
    for pid in (11, 12):
        node2.process(pid)
    for pids, count in (((11, 12), before), ((12,), before), ((12,), before), ((), after)):
        node2.gpu(0, *((pid, GIB) for pid in pids))
        timeline.step(oom_kills=count)
    assert timeline.step(oom_kills=after) == ["The kernel killed a process for lack of memory."]
