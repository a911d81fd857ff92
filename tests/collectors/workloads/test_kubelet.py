from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigvitals.collectors.workloads.kubelet import KubeletCollector
from rigvitals.failures import Effect
from rigvitals.gpu.reading import MigInstance
from rigvitals.system.podresources import Allocation, parse_allocations
from tests.support.cluster import Kubelet, pod_resources
from tests.support.scrapes import collected

DRA = "gpu.nvidia.com"
ON_GPU_0 = ["GPU-0", "GPU-0::3", "MIG-abc", "MIG-abc::1", "MIG-GPU-0/1/0", "nvidia5", "nvidia5/gi1", "nvidia5/vgpu2"]
ON_GPU_0 += ["nvidia5/gi1/vgpu2", (DRA, "gpu-5"), (DRA, "gpu-5-mig-1g10gb-19-0"), (DRA, "gpu-5-mig-19-0-1")]
ON_NONE = ["GPU-9", "nvidia1", "5", "mlx5_0", "", ("gpu.example.org", "gpu-5"), "gpu-5"]


@pytest.fixture
def kubelet():
    with closing(Kubelet()) as server:
        yield server


def test_every_spelling_finds_its_gpu_by_uuid_or_minor_number(kubelet, node2):
    devices = {f"p{i}": [device] for i, device in enumerate(ON_GPU_0)}
    kubelet.reply = pod_resources(devices | {"other": ["nvidia0"], "none": ON_NONE})
    collector = KubeletCollector(kubelet.socket, timeout_s=10)
    node2.allocations = collected(collector).reading
    node2.gpu(0, minor=5, instances=(MigInstance(1, "1g.10gb", {"MIG-abc": "0"}, {}),))
    node2.gpu(1, minor=0)
    found = {s.labels["pod"]: s.labels["gpu"] for s in node2.read().select("workload_gpu_allocated", container="main")}
    assert found == dict.fromkeys(devices, "0") | {"other": "1"}


def test_a_5_mb_reply_is_read_and_one_past_the_limit_refused(kubelet):
    collector = KubeletCollector(kubelet.socket, timeout_s=60)
    kubelet.reply = pod_resources({f"pod-{i}": [f"GPU-{i}-{'x' * 500}"] for i in range(10_000)})
    assert len(kubelet.reply) > 5e6
    assert collected(collector).get("rigvitals_kubelet_devices") == 10_000
    kubelet.reply *= 4
    assert "larger than 16 MiB" in collected(collector).said


def test_a_kubelet_that_hangs_refuses_or_restarts_leaves_no_stale_allocation(kubelet):
    kubelet.reply = pod_resources({"a": ["GPU-0"]})
    collector = KubeletCollector(kubelet.socket, timeout_s=2)
    faults = [
        (kubelet.responsive.clear, kubelet.responsive.set, "timed out"),
        (lambda: setattr(kubelet, "refusing", True), lambda: setattr(kubelet, "refusing", False), "rate limit"),
        (kubelet.stop, kubelet.start, str(kubelet.socket)),
    ]
    for begin, end, words in faults:
        begin()
        scrape = collected(collector)
        assert (scrape.effects, scrape.reading) == ({Effect.DOWN}, None)
        assert words in scrape.said
        end()
        assert collected(collector).reading == [Allocation("ml", "a", "main", "GPU-0")]


def test_a_machine_with_no_kubelet_is_no_error(tmp_path):
    assert collected(KubeletCollector(tmp_path / "none", 1)).effects == {Effect.SKIPPED}


@given(st.dictionaries(st.text(max_size=200), st.lists(st.text(), max_size=3), max_size=3), st.integers(1, 50))
def test_the_decoder_agrees_with_protobuf_and_refuses_what_is_cut_short(pods, cut):
    message = pod_resources(pods)
    expected = [Allocation("ml", name, "main", device) for name, devices in pods.items() for device in devices]
    assert parse_allocations(message) == expected
    with suppress(ValueError):
        partial = parse_allocations(message[:-cut])
        assert partial == expected[: len(partial)]
