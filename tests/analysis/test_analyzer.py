"""The analysis, on the real collectors' readings, with a clock of the test's own."""

import random

import pytest

from rigvitals.analysis.analyzer import Analyzer, Readings
from rigvitals.collectors.workloads import collector as workloads
from rigvitals.collectors.workloads.demo import SimulatedPods
from rigvitals.daemon.analysis import as_samples
from rigvitals.gpu.health import GpuStatus
from rigvitals.gpu.reading import Totals
from rigvitals.system.host import CpuReading, DeviceIo, HostReading, HostSampler, IoReading, MemoryReading
from rigvitals.ui.overview import overview
from tests.support.cluster import GIB, Node
from tests.support.readings import gpu_reading, simulated_gpus
from tests.support.scrapes import collected
from tests.support.timeline import Timeline


def analysed(analyzer, **readings):
    return collected(lambda: as_samples(analyzer.update(Readings(**readings))))


def test_the_demo_shows_each_case():
    now, analyzer = [0], Analyzer()
    gpus = simulated_gpus(lambda: now[0])
    pods = SimulatedPods(lambda: [status.reading for status in statuses], lambda: now[0])
    for now[0] in range(101):
        statuses = gpus().reading
        scrape = analysed(analyzer, gpus=statuses, workloads=pods().reading.living)
    assert {s.labels["pod"]: s.labels["bound"] for s in scrape.select("workload_bottleneck")} == {
        "healthy-training": "compute",
        "straggling-training": "throttled",
        "starved-training": "cpu",
        "leaking-server": "memory_bandwidth",
        "idle-notebook": "idle",
        "web": "unknown",
    }
    assert scrape.by("gpu", "gpu_bottleneck", bound="throttled") == {"3": 1}
    assert scrape.by("pod", "workload_memory_exhaustion_seconds") == pytest.approx({"leaking-server": 12.3}, rel=0.02)
    assert scrape.by("gpu", "gpu_memory_exhaustion_seconds") == pytest.approx({"5": 494}, rel=0.05)
    assert len(scrape.select("rigvitals_zscore")) == 4 * 8
    assert sum(sample.value for sample in scrape.select("rigvitals_anomalies_total")) == 0


def test_the_demos_leak_shows_in_the_first_round_ends_in_a_kill_and_starts_again_with_its_gpu_memory_freed(monkeypatch):
    timeline = Timeline(monkeypatch)
    gpus = simulated_gpus(lambda: timeline.time)
    pods = SimulatedPods(lambda: [status.reading for status in statuses], lambda: timeline.time)
    timeline.collector._past = lambda: [Readings(workloads=round) for round in pods.past()]
    warned, kills, held = [], [], []
    for _ in range(64):
        statuses = gpus().reading
        kills.append(any("had a process killed" in text for text in timeline.round(statuses, pods().reading)))
        about_it = [text for text in timeline.findings() if "leaking-server" in text and "killed" not in text]
        assert all("will run out of memory" in text for text in about_it)
        warned.append(bool(about_it))
        held.append(timeline.now()["gpus"][5]["memory_used_bytes"])
    first, second = (step for step, killed in enumerate(kills) if killed)
    assert 60 < 5 * first < 180
    assert all(warned[:first])
    assert (warned[first], warned[second - 1]) == (False, True)
    assert held[first] == 0
    assert 0 < held[first + 3] < held[first - 1] / 2


def test_a_job_is_judged_against_its_own_limit_and_page_cache_is_no_leak(tmp_path):
    node, analyzer, noise = Node(tmp_path), Analyzer(), random.Random(2)
    proc, cgroups, logs, _ = node.settings.values()
    settings = workloads.Settings(proc, tmp_path, cgroups, logs, False, 9)
    collector = workloads.WorkloadCollector(settings, list, list, dict, lambda: 5 * step)
    for step in range(13):
        node.pod("leak", anon=int(GIB + 2e7 * step + noise.gauss(0, 5e6)), limit=4 * GIB)
        node.pod("reader", anon=GIB, cache=2 * 10**8 * step, limit=4 * GIB)
        host = HostReading(memory=HostSampler(proc).memory()._replace(taken_s=5 * step))
        scrape = analysed(analyzer, host=host, workloads=collector().reading.living)
    left_s = (3 * GIB - 2e7 * 12) / (2e7 / 5)
    assert scrape.by("pod", "workload_memory_exhaustion_seconds") == pytest.approx({"leak": left_s}, rel=0.2)
    assert scrape.get("rigvitals_memory_exhaustion_seconds") is None
    assert scrape.get("rigvitals_memory_baseline_bytes") == pytest.approx(98 * GIB - 2.4e8, abs=2e7)


def test_the_host_is_forecast_and_with_no_workloads_its_baseline_is_its_lowest_use():
    analyzer = Analyzer()
    for step in range(20):  # a kernel without MemAvailable
        fields = {"MemTotal": 100 * GIB, "MemFree": (50 - step) * GIB, "Inactive_file": 10 * GIB}
        memory = MemoryReading(10 * step, {f"{name}_bytes": value for name, value in fields.items()})
        scrape = analysed(analyzer, host=HostReading(memory=memory))
    assert scrape.get("rigvitals_memory_exhaustion_seconds") == pytest.approx(410, rel=0.01)
    assert scrape.get("rigvitals_memory_baseline_bytes") == 40 * GIB


@pytest.mark.parametrize("change_at", [100, 360, 1000], ids=["young", "at the handover", "old"])
def test_a_lasting_change_of_level_alarms_once(change_at):
    analyzer, noise = Analyzer(), random.Random(3)
    counts = []
    for step in range(change_at + 1500):
        watts = (300 if step < change_at else 520) + noise.gauss(0, 4)
        ((_, judged),) = analyzer.update(Readings(gpus=[GpuStatus(gpu_reading(5 * step, watts=watts))])).gpus
        counts.append(judged.anomalies["gpu_power"])
    assert (counts[change_at - 1], counts[change_at + 24], counts[-1]) == (0, 1, 1)


def utilizations(*readings):
    analyzer = Analyzer()
    views = (overview(analyzer.update(Readings(gpus=[GpuStatus(reading)]))) for reading in readings)
    return [view["gpus"][0]["utilization_ratio"] for view in views]


def busy_gpu(taken_s, busy_s, gaps=0):
    """Its instant figure is half of its mean, to tell which of the two is shown."""
    return gpu_reading(taken_s, busy=0.4, totals=Totals(busy_s, gaps=gaps))


def test_the_same_reading_twice_gives_no_rate_and_the_next_covers_the_time():
    assert utilizations(busy_gpu(0, 0), busy_gpu(5, 4), busy_gpu(5, 4), busy_gpu(15, 12)) == [0.4, 0.8, 0.8, 0.8]


def test_a_gap_gives_no_rate():
    assert utilizations(busy_gpu(0, 0), busy_gpu(60, 4, gaps=1), busy_gpu(65, 8, gaps=1)) == [0.4, 0.4, 0.8]


def test_each_signal_is_judged_at_its_own_pace():
    analyzer, rows = Analyzer(), []
    for now in range(0, 900, 5):
        if now % 300 == 0:
            disks = IoReading(now, {"sda": DeviceIo(1000 * now, 0, ())})
        cpu = CpuReading(now, {"0": (now**2 / 2000, 0, 0, now - now**2 / 2000)})
        rows.append(analyzer.update(Readings(HostReading(cpu, disks=disks))).host)
    assert [row.row.get("disk_read_bytes_per_second") for row in rows] == [None] * 60 + [1000] * 120
    assert len({row.row.get("cpu_utilization_ratio") for row in rows}) == len(rows)
    assert list(rows[-1].zscores) == ["cpu"], "two readings of the disks are no history"
