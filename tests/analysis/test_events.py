"""The events of GPUs and the node, and the bounds of what is kept."""

import time
import tracemalloc

import pytest

from rigvitals.analysis.analyzer import Analyzer, Readings
from rigvitals.failures import Cause, Failure
from rigvitals.gpu.health import GpuStatus
from rigvitals.gpu.reading import GpuReading, Xid
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.host import HostReading, MemoryReading
from rigvitals.system.problems import NodeHealth, Problem, problem
from rigvitals.system.workloads import Usage, WorkloadReading, WorkloadsReading
from rigvitals.ui.overview import overview
from tests.support.readings import ScriptedDriver, gpu_collector, gpu_reading
from tests.support.timeline import START, Timeline

SILENT = "The NVIDIA driver does not answer, so no GPU can be read."


@pytest.fixture
def timeline(monkeypatch):
    return Timeline(monkeypatch)


def answering(timeline, index=0, **problems):
    return GpuStatus(gpu_reading(timeline.time, index, watts=100), problems)


def hanging(index, action="watch", **problems):
    reading = GpuReading(index, f"GPU-{index}", failure=Failure(Cause.GPU_UNRESPONSIVE))
    return GpuStatus(reading, {"unresponsive": action} | problems)


def test_every_xid_is_told_once_at_its_own_time_but_not_one_from_long_before_the_start(timeline):
    driver = ScriptedDriver()
    collector = gpu_collector(lambda: driver, time.monotonic)

    def step(*xids):
        driver.readings.append(gpu_reading(time.monotonic(), watts=100))
        driver.more = {"xids": [Xid("GPU-0", code, timeline.time + 5 - ago_s) for code, ago_s in xids]}
        return timeline.round(collector().reading)

    assert step((79, 86400)) == ["GPU 0: XID 79 (found at the start)."]
    (of_a_job,) = step((13, 3), (13, 2))
    assert (of_a_job[:14], of_a_job[-11:]) == ("GPU 0: XID 13 ", "), 2 times.")
    assert [step(), len(step((48, 1))), step(), len(step((48, 1)))] == [[], 1, [], 1]
    xids = [
        (e["time"] - START, e["level"], e["gpu"]) for e in timeline.collector.since(0)["events"] if e["kind"] == "xid"
    ]
    assert xids == [(3, "info", "GPU-0"), (14, "critical", "GPU-0"), (24, "critical", "GPU-0")]


def test_a_problem_begins_and_ends_once_though_the_nodes_verdict_repeats_it_late(timeline):
    hot, link = Problem("gpu", "0", "thermal_slowdown", "watch"), problem("infiniband", "mlx5_0/1", "link_down")
    well = NodeHealth()
    assert timeline.round([answering(timeline)], health=well) == []
    assert timeline.round([answering(timeline, thermal_slowdown="watch")], health=well) == [
        "GPU 0: thermal slowdown (began)."
    ]
    assert timeline.round([answering(timeline)], health=NodeHealth([hot, link])) == [
        "GPU 0: thermal slowdown (ended).",
        "InfiniBand mlx5_0/1: link down (began).",
    ]
    assert timeline.round([answering(timeline)], health=None) == []  # a check that is away cures nothing
    assert timeline.round([answering(timeline)], health=well) == ["InfiniBand mlx5_0/1: link down (ended)."]


@pytest.mark.parametrize("down", [None, Failure(Cause.DRIVER_SILENT)])
def test_when_every_gpu_hangs_the_driver_is_named_once_and_first(timeline, down):
    stuck = NodeHealth(
        [problem("raid", "md0", "array_broken"), *[problem("driver", "nvidia", "driver_stuck")] * bool(down)]
    )
    timeline.round([answering(timeline, 0, thermal_slowdown="watch"), answering(timeline, 1)], health=stuck)
    assert timeline.round([hanging(0, "reset"), hanging(1, "reset")], health=stuck, down=down) == [SILENT]
    first, second = timeline.now()["status"]["findings"]
    assert (first["level"], first["text"], second["text"]) == ("critical", SILENT, "Raid md0: array broken.")
    assert "reboot the machine" in first["advice"]
    back = timeline.round([answering(timeline, 0), answering(timeline, 1)], health=stuck)
    assert back == ["The GPUs answer again.", "GPU 0: thermal slowdown (ended)."]


def test_one_gpu_that_hangs_beside_one_that_answers_is_not_the_drivers_fault(timeline):
    timeline.round([answering(timeline, 0), answering(timeline, 1)])
    assert timeline.round([answering(timeline, 0), hanging(1)]) == ["GPU 1: unresponsive (began)."]
    assert timeline.findings() == ["GPU 1: unresponsive."]


def test_a_machine_that_never_had_a_driver_has_no_event_and_no_finding(timeline):
    assert [timeline.round(down=Failure(cause)) for cause in (Cause.DRIVER_STARTING, Cause.NO_DRIVER)] == [[], []]
    assert timeline.now()["status"]["summary"] == "All is well"


def test_history_has_gaps_where_a_gpu_was_down_and_starts_afresh_when_the_clock_goes_back(timeline):
    for watts in (None, 100, None, None, 123.456, None):
        timeline.round([GpuStatus(gpu_reading(timeline.time, watts=watts), {"power_brake": "watch"})])
    assert timeline.collector.since(0)["gpus"] == {"GPU-0": {"power_watts": [None, 100, None, None, 123.46, None]}}
    assert timeline.collector.since(START + 10)["gpus"] == {"GPU-0": {"power_watts": [None, 123.46, None]}}
    assert timeline.collector.since(START + 20)["gpus"] == {}
    timeline.time -= 20
    timeline.round()
    assert timeline.collector.since(0) == dict(times=[START + 10], machine={}, gpus={}, anomalies=[], events=[])


def pod(name, kills=0, containers=1):
    usages = {f"c{n}": Usage(0, memory_bytes=2**30) for n in range(containers)}
    return WorkloadReading(WorkloadId("pod", name), name, 0, usages, oom_kills=kills)


def test_a_flood_of_short_workloads_takes_bounded_memory_and_pushes_out_no_victim(timeline):
    timeline.round(workloads=WorkloadsReading([pod("victim"), pod("steady")]))
    timeline.round(workloads=WorkloadsReading([pod("steady")], [pod("victim", kills=1)]))

    def flood(rounds):
        for _ in range(rounds):
            short = [pod(f"{timeline.time}-{n}", containers=12) for n in range(25)]
            timeline.round(workloads=WorkloadsReading([pod("steady"), *short]))

    timeline.collector.since = lambda _: {"events": []}
    tracemalloc.start()
    try:
        flood(24)
        before = tracemalloc.get_traced_memory()[0]
        flood(36)
        assert tracemalloc.get_traced_memory()[0] < 1.5 * before
    finally:
        tracemalloc.stop()
    ended = timeline.now()["ended_workloads"]
    assert (len(ended), ended[-1]["name"]) == (500, "victim")
    assert timeline.of_workload("pod/victim")["containers"]["c0"]["memory_bytes"][0] == pytest.approx(2**30, rel=1e-4)
    assert None not in timeline.of_workload("pod/steady")["containers"]["c0"]["memory_bytes"]
    assert len(timeline.of_workload(f"pod/{timeline.time - 5}-24")["containers"]) == 12
    assert [kill.workload.workload for kill in timeline.collector.events.between(0, timeline.time, "kill")] == [
        "victim"
    ]
    assert len(timeline.collector.history.of_workloads()["times"]) == 30


def test_a_count_of_kills_that_cannot_be_read_for_a_round_is_not_told_again_or_forgotten(timeline):
    told = [timeline.round(workloads=WorkloadsReading([pod("a", kills)])) for kills in (0, 2, None, 2, None)]
    assert list(map(len, told)) == [0, 1, 0, 0, 0]
    timeline.round(workloads=WorkloadsReading())
    assert timeline.now()["ended_workloads"][0]["oom_kills"] == 2


def test_a_driver_that_fails_from_the_start_has_its_event(timeline):
    told = [timeline.round(down=Failure(cause)) for cause in (Cause.DRIVER_STARTING, Cause.DRIVER_NOT_LOADED)]
    assert told == [[], ["The NVIDIA kernel driver is not loaded, so no GPU can be read (found at the start)."]]


@pytest.mark.parametrize(("limits", "total"), [((2, 3), 5), ((8, 8), 8), ((128,), 128)])
def test_containers_with_no_limit_do_not_each_add_the_machines_memory(limits, total):
    usages = {str(n): Usage(0, memory_bytes=1, memory_limit_bytes=limit) for n, limit in enumerate(limits)}
    host = HostReading(memory=MemoryReading(0, {"MemTotal_bytes": 8, "MemAvailable_bytes": 4}))
    findings = Analyzer().update(Readings(host, workloads=[pod("a")._replace(containers=usages)]))
    assert overview(findings)["workloads"][0]["memory_total_limit_bytes"] == total  # the last is the demo's
