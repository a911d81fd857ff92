"""The analysis, on the real collectors' samples, with a clock of the test's own."""

import random

import pytest

from rigvitals.analysis.analyzer import Analyzer
from rigvitals.collectors import run_once
from rigvitals.collectors.gpu.collector import GpuCollector, Settings
from rigvitals.collectors.host.memory import MEMINFO, collect_meminfo
from rigvitals.collectors.workloads import collector as workloads
from rigvitals.collectors.workloads.demo import SimulatedPods
from rigvitals.gpu.inventory import Roster
from rigvitals.metrics.catalog import gpu
from tests.support.cluster import GIB, Node
from tests.support.scrapes import collected


def analysed(analyzer, now, samples):
    return collected(lambda: analyzer.update(now, samples).findings)


def test_the_demo_shows_each_case():
    now = [0]
    gpus = GpuCollector(Settings(5, demo=True), Roster(), lambda: now[0])
    pods, analyzer = SimulatedPods(lambda: gpus.views, lambda: now[0]), Analyzer()
    for now[0] in range(0, 205, 5):
        scrape = analysed(analyzer, now[0], run_once(gpus)[0] + run_once(pods)[0])
    assert {s.labels["pod"]: s.labels["bound"] for s in scrape.select("workload_bottleneck")} == {
        "healthy-training": "compute",
        "straggling-training": "throttled",
        "starved-training": "cpu",
        "leaking-server": "memory_bandwidth",
        "idle-notebook": "idle",
        "web": "unknown",
    }
    assert scrape.by("gpu", "gpu_bottleneck", bound="throttled") == {"3": 1}
    assert scrape.by("pod", "workload_memory_exhaustion_seconds") == pytest.approx({"leaking-server": 1000}, rel=0.02)
    assert scrape.by("gpu", "gpu_memory_exhaustion_seconds") == pytest.approx({"5": 3480}, rel=0.05)
    assert len(scrape.select("rigvitals_zscore")) == 4 * 8
    assert sum(sample.value for sample in scrape.select("rigvitals_anomalies_total")) == 0


def test_a_job_is_judged_against_its_own_limit_and_page_cache_is_no_leak(tmp_path):
    node, analyzer, noise = Node(tmp_path), Analyzer(), random.Random(2)
    proc, cgroups, logs, _ = node.settings.values()
    collector = workloads.WorkloadCollector(workloads.Settings(proc, tmp_path, cgroups, logs, False, 9), list, list)
    for step in range(13):
        node.pod("leak", anon=int(GIB + 2e7 * step + noise.gauss(0, 5e6)), limit=4 * GIB)
        node.pod("reader", anon=GIB, cache=2 * 10**8 * step, limit=4 * GIB)
        scrape = analysed(analyzer, 5 * step, [*run_once(collector)[0], *collect_meminfo(proc)])
    left_s = (3 * GIB - 2e7 * 12) / (2e7 / 5)
    assert scrape.by("pod", "workload_memory_exhaustion_seconds") == pytest.approx({"leak": left_s}, rel=0.2)
    assert scrape.get("rigvitals_memory_exhaustion_seconds") is None
    assert scrape.get("rigvitals_memory_baseline_bytes") == pytest.approx(98 * GIB - 2.4e8, abs=2e7)


def test_the_host_is_forecast_and_with_no_workloads_its_baseline_is_its_lowest_use():
    analyzer = Analyzer()
    for step in range(20):  # a kernel without MemAvailable
        fields = {"MemTotal": 100 * GIB, "MemFree": (50 - step) * GIB, "Inactive_file": 10 * GIB}
        scrape = analysed(analyzer, 10 * step, [(MEMINFO[f"{name}_bytes"], (), v) for name, v in fields.items()])
    assert scrape.get("rigvitals_memory_exhaustion_seconds") == pytest.approx(410, rel=0.01)
    assert scrape.get("rigvitals_memory_baseline_bytes") == 40 * GIB


@pytest.mark.parametrize("change_at", [100, 360, 1000], ids=["young", "at the handover", "old"])
def test_a_lasting_change_of_level_alarms_once(change_at):
    analyzer, noise, labels = Analyzer(), random.Random(3), ("0", "GPU-a")
    counts = []
    for step in range(change_at + 1500):
        watts = (300 if step < change_at else 520) + noise.gauss(0, 4)
        found = analyzer.update(5 * step, [(gpu.UP, labels, 1), (gpu.POWER, labels, watts)])
        counts += [value for metric, _, value in found.findings if metric.name == "rigvitals_anomalies_total"]
    assert (counts[change_at - 1], counts[change_at + 24], counts[-1]) == (0, 1, 1)
