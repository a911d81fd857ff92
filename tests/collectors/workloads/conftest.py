import time

import pytest

from rigvitals.collectors.workloads.collector import Settings, WorkloadCollector
from rigvitals.gpu.card import View
from rigvitals.gpu.nvidia.protocol import Report, key
from rigvitals.metrics.catalog import gpu
from tests.support.cluster import Node
from tests.support.scrapes import collected


class Machine(Node):
    """A node with the workload collector on it, and GPUs whose reports the test writes."""

    def __init__(self, root, version):
        super().__init__(root, version)
        self.views, self.allocations = {}, []
        self.configure()

    def configure(self, only_gpu=False, most=500):
        proc, cgroups, logs, _ = self.settings.values()
        settings = Settings(proc, self.root / "sys", cgroups, logs, only_gpu, most)
        self.collector = WorkloadCollector(settings, lambda: list(self.views.values()), lambda: self.allocations)

    def gpu(self, index, *processes, joules=1000, busy=0.9, minor=None, more=None, age_s=0):
        """Each process is a pid, its bytes, and optionally its MIG instance and its utilisation."""
        readings = {key(gpu.ENERGY): joules, key(gpu.UTILIZATION): busy} | (more or {})
        listed = tuple((*process, None, None)[:4] for process in processes)
        report = Report(index, time.monotonic() - age_s, 0, f"GPU-{index}", {}, readings, processes=listed)
        self.views[index] = View((str(index), report.uuid), str(index if minor is None else minor), report)

    def read(self):
        return collected(self.collector)


@pytest.fixture(params=[2, 1], ids=["v2", "v1"])
def node(request, tmp_path):
    return Machine(tmp_path, request.param)


@pytest.fixture
def node2(tmp_path):
    return Machine(tmp_path, 2)
