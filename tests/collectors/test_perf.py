"""The kernel's software events stand in for the hardware's, which virtual machines seldom have."""

import os
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from rigvitals.collectors.perf import PerfCollector
from rigvitals.failures import Effect
from rigvitals.metrics.catalog.workloads import WorkloadId
from rigvitals.system.cgroups import Tree
from rigvitals.system.perf_events import Counters, scaled
from rigvitals.system.workloads import WorkloadReading
from tests.support.needs import missing
from tests.support.scrapes import collected

SOFTWARE = {"clock_ns": (1, 1), "page_faults": (1, 2), "unheard_of": (1, 999)}
CGROUPS = Path("/sys/fs/cgroup")


def test_a_multiplexed_count_is_scaled_to_the_whole_time():
    assert scaled((10, 100, 100), (40, 500, 200)) == 120
    assert scaled((10, 100, 100), (10, 500, 100)) == 0


def test_a_threads_counter_agrees_with_its_clock():
    try:
        counters = Counters(SOFTWARE, thread=threading.get_native_id())
    except PermissionError:
        missing("needs the right to open perf counters")
    with closing(counters):
        began = time.thread_time()
        while time.thread_time() - began < 0.2:
            sum(range(10000))
        counts = counters.read()
    assert counts.keys() == {"clock_ns", "page_faults"}
    assert 0.19e9 <= counts["clock_ns"] < 1e9


def test_the_host_and_a_cgroup_are_counted_and_their_descriptors_given_back():
    if not os.path.isdir(Tree(CGROUPS).folder("perf_event", "")) or os.geteuid():
        missing("needs root and the cgroup tree")
    descriptors = len(os.listdir("/proc/self/fd"))
    workloads = [WorkloadReading(WorkloadId("slurm", n), n, 0, cgroup=path) for n, path in (("1", "/"), ("2", "/gone"))]
    with closing(PerfCollector(Path("/proc"), CGROUPS, lambda: workloads, SOFTWARE)) as collector:
        collected(collector)
        bytearray(b"x") * 50_000_000
        scrape = collected(collector)
    assert scrape.get("perf_events_total", event="page_faults") > 10
    assert set(scrape.by("workload", "workload_perf_events_total", event="page_faults")) == {"1"}
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def test_a_machine_without_the_counters_says_so():
    scrape = collected(PerfCollector(Path("/proc"), CGROUPS, list, {"unheard_of": (1, 999)}))
    assert scrape.effects == {Effect.SKIPPED}
    assert "perf counters" in scrape.said
    assert not scrape.samples


def test_hardware_counters_count_where_there_are_any():
    with closing(PerfCollector(Path("/proc"), CGROUPS, list)) as collector:
        if (scrape := collected(collector)).effects == {Effect.SKIPPED}:
            pytest.skip(f"hardware: {scrape.said}")
        sum(range(10**6))
        assert collected(collector).get("perf_events_total", event="instructions") > 10**6
