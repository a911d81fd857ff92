import itertools
import random

import pytest

from rigvitals.analysis.bottlenecks import Bottleneck, classify


@pytest.mark.parametrize(
    ("bound", "evidence"),
    [
        ("compute", dict(gpu_busy=0.98, sm_active=0.9, gpu_bandwidth=0.3, cores=1, cpu_throttled=0.5)),
        ("compute", dict(gpu_busy=0.98, gpu_math=0.7, gpu_bandwidth=0.7)),
        ("memory_bandwidth", dict(gpu_busy=0.98, gpu_math=0.1, gpu_bandwidth=0.85)),
        ("cpu", dict(gpu_busy=0.3, cores=4)),
        ("cpu", dict(gpu_busy=0.3, cores=0.5, cpu_throttled=0.8)),
        ("io", dict(gpu_busy=0.3, cores=1.2, io_waiting=0.6)),
        ("transfer", dict(gpu_busy=0.5, pcie_share=0.8, cores=1)),
        ("transfer", dict(gpu_busy=1, sm_active=0.12, nvlink_bytes_per_s=2e11)),
        ("memory_capacity", dict(gpu_busy=0.2, memory_waiting=0.4, io_waiting=0.4)),
        ("throttled", dict(gpu_busy=0.99, gpu_slowed=1)),
        ("idle", dict(gpu_busy=0, gpu_slowed=1, cores=0.02)),
        ("unknown", dict(gpu_busy=1, sm_active=0.02)),
        ("unknown", dict(gpu_busy=0.4)),
        ("unknown", dict(cores=3)),
    ],
)
def test_with_a_gpu(bound, evidence):
    assert classify(evidence, has_gpu=True).bound == bound


@pytest.mark.parametrize(
    ("bound", "evidence"),
    [
        ("cpu", dict(cores=1)),
        ("compute", dict(cores=1, instructions_per_cycle=2.8, misses_per_kilo_instruction=0.1)),
        ("memory_bandwidth", dict(cores=1, instructions_per_cycle=0.05, misses_per_kilo_instruction=200)),
        ("io", dict(cores=0.1, io_bytes_per_s=2e8)),
        ("memory_capacity", dict(cores=0.1, major_faults_per_s=900, memory_limit_share=0.99)),
        ("idle", dict(cores=0, memory_limit_share=1)),
        ("unknown", {}),
    ],
)
def test_without_a_gpu(bound, evidence):
    assert classify(evidence, has_gpu=False).bound == bound


def test_evidence_that_hovers_at_a_threshold_does_not_flicker_but_a_real_change_shows():
    noise, verdict = random.Random(1), Bottleneck()
    rounds = [{"gpu_busy": noise.gauss(0.75, 0.08), "cores": 2} for _ in range(2000)]

    def changes(bounds):
        return sum(a != b for a, b in itertools.pairwise(bounds))

    assert changes([classify(evidence, True).bound for evidence in rounds]) > 500
    assert changes([verdict.update(evidence, True) for evidence in rounds]) <= 1
    assert [verdict.update({"gpu_busy": 0.2, "cores": 2}, True) for _ in range(4)][::3] == ["compute", "cpu"]
