"""Other pods, as the chart's pod sees them: their names, their GPUs, their memory and their ends."""

import time

import pytest

from tests.deploy.chart import PROFILES
from tests.nodes.kubelet.node import DRA_GPUS, PATIENCE_S, pod
from tests.nodes.kubelet.plugins import DRA_DRIVER
from tests.support.driver import MIB
from tests.support.scrapes import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(1200)]


def containers(scrape, **labels):
    return {sample.labels["container"] for sample in scrape.select("workload_memory_bytes", **labels)}


def claim(name, namespace="ml", **request):
    """A template for a claim, and the entry by which a pod asks for it."""
    requests = [{"name": "gpus", "exactly": {"deviceClassName": DRA_DRIVER} | request}]
    template = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate"}
    template |= {
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"spec": {"devices": {"requests": requests}}},
    }
    return template, [{"name": "gpus", "resourceClaimTemplateName": name}]


def use_gpu(node, exporter, name):
    """Has the driver list the pod's process on the GPU that the kubelet gave it, and returns that GPU."""
    (gpu,) = exporter.until(lambda s: s.select("workload_gpu_allocated", pod=name)).by(
        "gpu", "workload_gpu_allocated", pod=name
    )
    pid = node.pid(name)
    node.driver.set({"compute.0": f"{pid} {500 * MIB}", "busy.0": f"{pid} 80"}, gpu=int(gpu))
    return gpu


def test_a_pod_owns_its_gpu_and_a_new_daemon_does_not_count_that_energy_again(node):
    exporter = node.install()
    node.cluster.apply([pod("trainer", gpus=1)])
    gpu = use_gpu(node, exporter, "trainer")
    scrape = exporter.until(lambda scrape: scrape.get("workload_gpu_energy_joules_total", pod="trainer"))
    assert scrape.get("workload_gpu_memory_bytes", namespace="ml", container="main", gpu=gpu) == 500 * MIB
    replaced_s = time.monotonic()
    exporter = node.replace(exporter)
    unowned = exporter.until(lambda scrape: any(scrape.by("gpu", "gpu_unowned_energy_joules_total").values()))
    assert max(unowned.by("gpu", "gpu_unowned_energy_joules_total").values()) <= 300 * (time.monotonic() - replaced_s)


def test_neither_our_claim_nor_that_of_a_named_monitor_makes_an_owner(node):
    everything = {"allocationMode": "All", "adminAccess": True}
    ours, theirs, one = claim("all", "rigvitals", **everything), claim("all", **everything), claim("one")
    node.cluster.apply([ours[0], theirs[0], one[0], pod("trainer", resourceClaims=one[1])])
    node.wait_for("Running", ["trainer"])
    node.cluster.apply([pod(name, resourceClaims=theirs[1]) for name in ("dcgm-x1", "not-dcgm-x1")])
    exporter = node.install(gpu={"resourceClaims": ours[1]}, config={"monitoring_pods": "ml/dcgm-.*"})
    node.wait_for("Running", ["dcgm-x1", "not-dcgm-x1"])
    (own,) = node.cluster.get("resourceclaims", "--namespace=rigvitals")["items"]
    assert len(own["status"]["allocation"]["devices"]["results"]) == len(DRA_GPUS)
    exporter.until(lambda scrape: scrape.select("workload_gpu_allocated", pod="not-dcgm-x1"))
    owners = [sample.labels["pod"] for sample in exporter.after_rounds().select("workload_gpu_allocated")]
    assert sorted(owners) == ["not-dcgm-x1", "not-dcgm-x1", "trainer"]


@pytest.mark.parametrize("pod_logs", [True, False])
def test_the_pause_container_is_never_a_container(node, pod_logs):
    exporter, seen = node.install(access={"podLogs": pod_logs}), set()
    starting, crashing = pod("starting"), pod("crashing", "sleep", 2, "exit", 1, restartPolicy="Always")
    starting["spec"]["containers"][0] |= {"image": "localhost/absent:1", "imagePullPolicy": "Never"}
    node.cluster.apply([starting, crashing, pod("steady")])

    def between_crashes(scrape):
        seen.update(containers(scrape))
        statuses = [status for found in node.pods() for status in found["status"].get("containerStatuses", ())]
        reasons = {status["state"].get("waiting", {}).get("reason") for status in statuses}
        return reasons == {None, "ErrImageNeverPull", "CrashLoopBackOff"}

    exporter.until(between_crashes)
    last = exporter.after_rounds()
    seen |= containers(last)
    pauses = {id[:12] for id in node.sandboxes()}
    assert len(pauses) >= 4
    assert not seen & pauses
    steady = node.wait_for("Running", ["steady"])["steady"]["containerStatuses"][0]["containerID"]
    assert ("main" if pod_logs else steady.rpartition("/")[2][:12]) in containers(last)


def test_a_pods_last_figures_outlast_it_and_its_present_use_does_not(node):
    exporter = node.install()
    node.cluster.apply([pod("brief", "take", 40)])
    exporter.until(lambda scrape: (scrape.get("workload_memory_bytes", pod="brief", container="main") or 0) > 40 * MIB)
    node.cluster.kubectl("delete", "pod", "brief", "--namespace=ml")
    scrape = exporter.after_rounds()
    assert 40 * MIB < scrape.get("workload_memory_peak_bytes", pod="brief", container="main") < 64 * MIB
    assert scrape.get("workload_memory_limit_bytes", pod="brief", container="main") == 64 * MIB
    assert scrape.select("workload_info", pod="brief")
    assert scrape.select("workload_cpu_seconds_total", pod="brief")
    assert not scrape.get("workload_oom_kills_total", pod="brief")
    assert not scrape.select("workload_memory_bytes", pod="brief")


def test_a_container_that_leaks_has_a_forecast_in_its_second_life_too(node):
    exporter = node.install(config={"interval": "500ms"})
    node.cluster.apply([pod("leaky", "leak", 200, "exit", 1, memory="400Mi", restartPolicy="Always")])

    def forecast(scrape):
        return scrape.get("workload_memory_exhaustion_seconds", pod="leaky", container="main")

    def life():
        return node.pods()[0]["status"]["containerStatuses"][0]["restartCount"] + 1

    exporter.until(forecast)
    assert life() == 1
    eventually(lambda: life() == 2, PATIENCE_S, 0.5)
    exporter.after_rounds()
    scrape = exporter.until(forecast)
    assert life() == 2
    left_mib = scrape.get("workload_memory_headroom_bytes", pod="leaky", container="main") / MIB
    assert forecast(scrape) == pytest.approx(left_mib / 10, rel=0.5)


def kills_counted(node, exporter):
    """Has the kernel end 20 containers among others that live on or just end, and returns the kills by pod."""
    lives_s = [0] * 10 + [2] * 5 + [7] * 5  # a round is 5 s
    victims = [pod(f"victim-{n}", "sleep", life_s, "take", 200) for n, life_s in enumerate(lives_s)]
    enders = [pod(f"ender-{n}", "take", 20, "sleep", n, "exit", (0, 1, 137)[n % 3]) for n in range(6)]
    node.cluster.apply([pod("bystander", "take", 55)])
    exporter.until(lambda scrape: scrape.select("workload_memory_bytes", pod="bystander", container="main"))
    before = exporter.scrape().get("node_vmstat_oom_kill")
    node.cluster.apply([found for n in range(6) for found in (*victims[n::6], enders[n])])
    counted = {}

    def note(scrape):
        for sample in scrape.select("workload_oom_kills_total"):
            counted[sample.labels["workload"]] = max(sample.value, counted.get(sample.labels["workload"], 0))
        return sum(found["status"]["phase"] in ("Failed", "Succeeded") for found in node.pods()) == 26

    exporter.until(note, 600)
    note(scrape := exporter.after_rounds())
    ends = node.wait_for("Failed", [found["metadata"]["name"] for found in victims])
    assert {end["containerStatuses"][0]["state"]["terminated"]["exitCode"] for end in ends.values()} == {137}
    assert scrape.get("node_vmstat_oom_kill") >= before + 20
    return {name: count for name, count in counted.items() if count}


ALL_KILLS = {f"ml/victim-{n}": 1 for n in range(20)}


@pytest.mark.parametrize("profile", [[PROFILES["cgroup-v1"]], []], ids=["v1", "any"])
def test_with_a_writable_memory_hierarchy_every_kill_is_counted_and_no_other_end(node, profile):
    exporter = node.install(*profile, access={"watchKills": True}, config={"interval": "5s"})
    assert kills_counted(node, exporter) == ALL_KILLS


def test_with_read_only_hierarchies_a_kill_never_has_the_wrong_owner(node):
    counted = kills_counted(node, node.install(PROFILES["cgroup-v1"], config={"interval": "5s"}))
    print(f"{len(counted)} of 20 kills had an owner")
    assert counted.items() <= ALL_KILLS.items()
