import time

import pytest

from rigvitals.collectors.workloads.collector import Settings, WorkloadCollector
from rigvitals.gpu.client import GpuClient
from rigvitals.gpu.driver import Options
from rigvitals.gpu.reading import GpuProcess
from rigvitals.metrics.catalog.gpu import GpuInfo
from tests.support.cluster import Node
from tests.support.readings import ScriptedDriver, gpu_reading
from tests.support.scrapes import collected


class Machine(Node):
    """A node with the workload collector on it, and GPUs whose readings the test writes."""

    def __init__(self, root, version):
        super().__init__(root, version)
        self.driver, self.allocations = ScriptedDriver(0), []
        self.jobs, self.now = {}, 0
        self.client = GpuClient(self.driver, Options(interval_s=600))
        self.configure()

    def configure(self, only_gpu=False, most=500, **more):
        proc, cgroups, logs, _ = self.settings.values()
        settings = Settings(proc, self.root / "sys", cgroups, logs, only_gpu, most, self.root, **more)
        sources = lambda: self.client.read(0).gpus, lambda: self.allocations, lambda: self.jobs
        self.collector = WorkloadCollector(settings, *sources, lambda: self.now)

    def gpu(self, index, *processes, joules=1000, busy=0.9, minor=None, age_s=0, **more):
        """Each process is a pid, its bytes, and optionally its MIG instance and its utilisation."""
        taken_s, info = time.monotonic() - age_s, GpuInfo(minor=str(index if minor is None else minor))
        listed = tuple(GpuProcess(*process)._replace(listed_s=taken_s) for process in processes)
        self.driver.count = max(self.driver.count, index + 1)
        self.driver.readings.append(gpu_reading(taken_s, index, joules, busy=busy, info=info, processes=listed, **more))

    def read(self):
        return collected(self.collector)


@pytest.fixture(params=[2, 1], ids=["v2", "v1"])
def node(request, tmp_path):
    return Machine(tmp_path, request.param)


@pytest.fixture
def node2(tmp_path):
    return Machine(tmp_path, 2)
