"""Forecasts where workloads start, end and have limits, on the real collector's readings of a made-up node."""

import random

import pytest

from rigvitals.analysis.analyzer import Analyzer, Readings
from rigvitals.collectors.workloads.collector import Settings, WorkloadCollector
from rigvitals.system.host import HostReading, HostSampler
from tests.support.cluster import GIB, Node, container_id
from tests.support.scrapes import write_tree

MIB = 2**20
JOB = "/system.slice/slurmstepd.scope/job_4"


class Machine(Node):
    def __init__(self, root):
        super().__init__(root)
        proc, cgroups, logs, _ = self.settings.values()
        self.now, self._analyzer, self._noise = 0, Analyzer(), random.Random(1)
        self._collect = WorkloadCollector(Settings(proc, root, cgroups, logs, False, 9), list, list, dict, self._clock)

    def _clock(self):
        return self.now

    def round(self, host_gib=100):
        self.now += 5
        available_kib = int((1024 - host_gib + self._noise.gauss(0, 0.02)) * 2**20)
        write_tree(self.root, {"proc/meminfo": f"MemTotal: {2**30} kB\nMemAvailable: {available_kib} kB\n"})
        memory = HostSampler(self.root / "proc").memory()._replace(taken_s=self.now)
        return self._analyzer.update(Readings(HostReading(memory=memory), workloads=self._collect().reading.living))

    def left_s(self):
        return next((s for workload in self.round().workloads for s in workload.exhaustion_s.values()), None)


@pytest.fixture
def node(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("rounds_away", [0, 4])
def test_each_life_of_a_leaking_container_is_forecast(node, rounds_away):
    node.pod("leak", "sandbox", logs=False, anon=MIB)
    for life in range(4):
        id = container_id(f"life {life}")
        write_tree(node.root, {f"log/containers/leak_ml_main-{id}.log": ""})
        for step in range(30):
            path = node.cgroup(f"{node.pod_path('leak')}/{id}", anon=(100 + 10 * step) * MIB, limit=400 * MIB)
            left_s = node.left_s()
            assert step < 13 or left_s == pytest.approx(5 * (30 - step), rel=0.05), (life, step)
        node.remove(path)
        assert [node.left_s() for _ in range(rounds_away)] == [None] * rounds_away


def test_a_container_that_lives_on_and_frees_its_memory_is_still_a_sawtooth(node):
    forecasts = []
    for step in range(120):
        node.pod("epochs", anon=(100 + 10 * (step % 30)) * MIB, limit=800 * MIB)
        forecasts.append(node.left_s())
    assert set(forecasts[30:]) == {None}


@pytest.mark.parametrize(("tight", "loose", "left_s"), [(10, 0, 162), (0, 10, 3546)])
def test_a_step_is_forecast_against_its_own_limit_and_no_other_step_is(node, tight, loose, left_s):
    for step in range(21):
        sizes = (500 + tight * step) * MIB, (400 + loose * step) * MIB
        node.cgroup(JOB, anon=sum(sizes), limit=8 * GIB)
        node.cgroup(f"{JOB}/step_0/user", anon=sizes[0], limit=GIB)
        node.cgroup(f"{JOB}/step_1/user", anon=sizes[1], limit=8 * GIB)
        seen_s = node.left_s()
    assert seen_s == pytest.approx(left_s, rel=0.02)


def host_forecasts(node, limits_gib, leak_gib=0):
    """Jobs take 850 GiB in 10 minutes and stay level, while the host itself leaks so much a round."""
    forecasts = []
    for step in range(-20, 150):
        taken_gib = 850 * min(1, max(0, step) / 120)
        for id, limit in enumerate(limits_gib if step >= 0 else ()):
            node.cgroup(f"{JOB}{id}", anon=int(taken_gib * GIB / len(limits_gib)), limit=limit and limit * GIB)
        forecasts.append(node.round(60 + taken_gib + leak_gib * (step + 20)).host.exhaustion_s)
    return forecasts


@pytest.mark.parametrize("limits_gib", [[900], [450, 450]])
def test_jobs_that_take_their_memory_within_limits_that_the_host_can_meet_give_the_host_no_forecast(node, limits_gib):
    assert set(host_forecasts(node, limits_gib)) == {None}


@pytest.mark.parametrize("limits_gib", [[None], [1000], [600, 600]])
def test_with_limits_that_it_cannot_meet_they_do(node, limits_gib):
    assert host_forecasts(node, limits_gib)[20 + 100] == pytest.approx(5 * (964 / (850 / 120) - 100), rel=0.05)


def test_a_leak_of_the_host_is_still_forecast_beside_such_a_job(node):
    assert host_forecasts(node, [860], leak_gib=0.5)[-1] == pytest.approx(5 * (114 / 0.5 - 169), rel=0.1)
