"""The pod, namespace and container on dcgm-exporter's series."""

from contextlib import closing

import pytest

from rigvitals.collectors.gpu.dcgm import Compat, Counters
from rigvitals.collectors.gpu.dcgm_pods import GpuPods
from rigvitals.gpu.reading import MigInstance
from rigvitals.metrics.catalog.gpu import GpuInfo
from rigvitals.system.podresources import Allocation
from tests.support.cluster import Kubelet, Node, pod_resources
from tests.support.driver import hopper, mig_device, uuid
from tests.support.readings import gpu_reading
from tests.support.scrapes import collected

POWER = "DCGM_FI_DEV_POWER_USAGE"
PROFILES = {1: "3g.40gb", 9: "1g.10gb", 10: "1g.10gb", 11: "1g.10gb+me"}
INSTANCES = tuple(MigInstance(id, profile, {f"MIG-{id}": "0"}, {}) for id, profile in PROFILES.items())
WHOLE = gpu_reading(0, 0, watts=300, info=GpuInfo(minor="5"))
SPLIT = gpu_reading(0, 1, watts=200, info=GpuInfo(minor="0"), instances=INSTANCES)


class Labels:
    def __init__(self):
        self.allocations = None
        self.compat = Compat(Counters(), "n1", GpuPods(lambda: self.allocations, lambda: None))

    def after(self, **devices):
        """Return the pod of the whole GPU and of each instance of the other, of those that have one."""
        self.allocations = [Allocation("ml", pod, "main", id) for pod, ids in devices.items() for id in ids.split()]
        samples = collected(lambda: [s for gpu in (WHOLE, SPLIT) for s in self.compat.samples(gpu, None)]).select(POWER)
        assert len(samples) == 1 + len(INSTANCES)
        return {s.labels.get("GPU_I_ID", "whole"): s.labels["pod"] for s in samples if "pod" in s.labels}


@pytest.mark.parametrize(
    ("devices", "parts"),
    [
        *((id, ["whole"]) for id in ("GPU-0", "GPU-0::3", "nvidia5", "nvidia5/vgpu2", "dra/gpu-5")),
        *((id, ["9"]) for id in ("MIG-9", "MIG-9::1", "MIG-GPU-1/9/0", "nvidia0/gi9", "nvidia0/gi9/vgpu1")),
        ("GPU-0 MIG-1 MIG-10", ["whole", "1", "10"]),
        ("dra/gpu-0-mig-3g40gb-9-4", ["1"]),
        ("dra/gpu-0-mig-1g10gb-me-20-2", ["11"]),
        ("dra/gpu-0-mig-1g10gb-19-0 dra/gpu-0-mig-1g10gb-19-1", ["9", "10"]),
        ("dra/gpu-0-mig-1g10gb-19-0", []),  # either of two
        ("dra/gpu-0-mig-1g10gb-19-0 dra/gpu-0-mig-1g10gb-19-0", []),
        ("dra/gpu-0-mig-19-0-1", []),
        *((id, []) for id in ("GPU-9", "GPU-1", "MIG-2", "nvidia1", "nvidia0/gi2", "nvidia5/gi1", "5", "mlx5_0")),
    ],
)
def test_a_pod_labels_what_it_holds_and_nothing_else(devices, parts):
    assert Labels().after(train=devices) == dict.fromkeys(parts, "train")


def test_a_shared_gpu_keeps_one_pod_until_that_ends():
    labels = Labels()
    assert labels.after(m="GPU-0::1") == {"whole": "m"}
    assert labels.after(a="GPU-0::0", m="GPU-0::1", z="GPU-0::2") == {"whole": "m"}
    assert labels.after(z="GPU-0::2") == {"whole": "z"}
    assert labels.after() == {}


def test_the_daemon_names_living_pods_until_the_kubelet_fails_or_a_setting_says_no(serve, driver, tmp_path):
    node, sliced = Node(tmp_path / "node"), mig_device(0, 1, "3g.40gb", 40448, 1) | mig_device(1, 9, "1g.10gb", 9984, 1)
    for name in ("a", "b", "slice", "watcher", "own"):
        node.pod(name)
    node.pod("finished")
    node.remove(node.pod_path("finished"))
    driver.install(hopper(0), hopper(1), hopper(2, mig=1, utilization=None, **sliced))
    devices = {"a": [f"{uuid(0)}::0"], "b": [f"{uuid(0)}::1"], "slice": [sliced["mig1.uuid"]]}
    devices |= {name: [uuid(1)] for name in ("finished", "watcher", "own")}

    def pods(scrape):
        return {(s.labels["gpu"], s.labels.get("GPU_I_ID")): s.labels.get("pod") for s in scrape.select(POWER)}

    with closing(Kubelet()) as kubelet:
        kubelet.reply = pod_resources(devices)
        flags = ["--interval=300ms", "--compat=dcgm", "--monitoring-pods=ml/watch.*", *node.flags()]
        flags += ["--pod-resources-socket", kubelet.socket]
        daemon = serve(*flags, environment={"POD_NAMESPACE": "ml", "POD_NAME": "own"})
        expected = {("0", None): "a", ("1", None): None, ("2", "1"): None, ("2", "9"): "slice"}
        scrape = daemon.until(lambda s: pods(s) == expected)
        assert scrape.get(POWER, gpu=0) == scrape.get(POWER, pod="a", namespace="ml", container="main") == 300
        assert not [s for s in scrape.samples if s.name.startswith("gpu_") and "pod" in s.labels]

        plain = serve(*flags, environment={"RIGVITALS_DCGM_POD_LABELS": "false"})
        joules = plain.until(lambda s: s.select("workload_gpu_allocated") and s.select(POWER)).get(
            "gpu_energy_joules_total", gpu=0
        )
        assert pods(plain.until(lambda s: s.get("gpu_energy_joules_total", gpu=0) > joules + 400)) == dict.fromkeys(
            expected
        )

        kubelet.refusing = True
        daemon.until(lambda s: pods(s) == dict.fromkeys(expected))
