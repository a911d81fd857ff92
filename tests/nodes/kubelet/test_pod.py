"""The chart's pod under a real kubelet: when it is ready, what it remembers, and what it may touch."""

import json
import os

import pytest

from tests.deploy.chart import EXTRAS, PROFILES
from tests.nodes.kubelet.node import NAME, PATIENCE_S, pod
from tests.support.driver import uuid
from tests.support.scrapes import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(1200)]

LOST = 15  # NVML_ERROR_GPU_IS_LOST
STATE, CGROUPS = "/var/lib/rigvitals", "/host/sys/fs/cgroup"
# A mount that another covers is still in the list. The path then leads to the cover, or nowhere.
WRITABLE = """
import json, os
points = {line.split()[4] for line in open("/proc/self/mountinfo")}
print(json.dumps([p for p in points if os.path.exists(p) and not os.statvfs(p).f_flag & os.ST_RDONLY]))
"""


def writable(exporter):
    """The writable mounts in the pod, but for those that the runtime gives every container as its own."""
    own = ("/dev", "/proc", "/etc/hosts", "/sys/firmware", "/sys/fs/cgroup")
    return {point for point in exporter.python(WRITABLE) if not point.startswith(own)}


def doctor(exporter):
    done = exporter.kubectl("exec", "--", "rigvitals", "doctor", "--json", check=False)
    return {check["subject"]: check for check in json.loads(done.stdout)}


def has_gpus(scrape):
    return list(scrape.by("gpu", "gpu_power_watts").values()) == [300] * 4


def test_by_default_it_becomes_ready_and_measures_the_node_not_its_own_pod(node):
    exporter = node.install()
    scrape = exporter.until(lambda s: has_gpus(s) and {"workload_info", "node_filesystem_size_bytes"} <= s.names)
    assert all(scrape.by("collector", "rigvitals_collector_up").values())
    assert scrape.select("node_uname_info", nodename=NAME)
    assert "wire" in scrape.by("device", "node_network_receive_bytes_total")
    assert "wire" in scrape.by("device", "node_network_mtu_bytes")
    sizes = scrape.by("mountpoint", "node_filesystem_size_bytes")
    assert (sizes["/run"], sizes["/disk2"]) == (300 << 20, 64 << 20)
    assert not any(scrape.by("mountpoint", "node_filesystem_device_error").values())
    assert "GpuNeedsReset" not in node.notes
    exporter.until(lambda scrape: scrape.get("rigvitals_node_healthy") == 1)
    assert "not checked: PCIe" not in exporter.kubectl("exec", "--", "rigvitals", "health").stdout
    eventually(exporter.is_ready, PATIENCE_S, 1)


def test_without_the_drivers_library_it_is_not_ready_and_says_why(node):
    exporter = node.install(gpu={"runtimeClassName": ""})

    def failed_probes():
        events = node.cluster.get("events", "--namespace=rigvitals")["items"]
        return sum(event["count"] for event in events if "Readiness probe failed" in event["message"])

    eventually(lambda: failed_probes() > 1, PATIENCE_S, 1)
    status, reason = exporter.request("/readyz")
    assert status == 503
    assert "libnvidia-ml" in reason
    assert "libnvidia-ml" in exporter.kubectl("logs").stdout
    (container,) = exporter.status()["containerStatuses"]
    assert (container["ready"], container["restartCount"]) == (False, 0)
    rollout = "rollout", "status", "daemonset/rigvitals", "--namespace=rigvitals", "--timeout=1s"
    assert node.cluster.kubectl(*rollout, check=False).returncode


def test_with_a_driver_that_hangs_from_the_start_it_becomes_ready(node):
    node.driver.set({"fault": "hang"})
    exporter = node.install()
    eventually(exporter.is_ready, PATIENCE_S, 1)
    assert "gpu_power_watts" not in exporter.scrape().names


@pytest.mark.parametrize("state", [STATE, ""])
def test_an_xid_outlasts_the_pod_only_with_a_folder_on_the_host(node, state):
    exporter = node.install(hostPaths={"state": state})
    exporter.until(has_gpus)
    node.driver.xid(1, 48)
    exporter.until(lambda scrape: scrape.select("gpu_problem", gpu=1, action="reset"))
    node.driver.set({"xid.0": None})
    exporter = node.replace(exporter)
    scrape = exporter.until(has_gpus)
    assert bool(scrape.select("gpu_problem", gpu=1, action="reset")) == bool(state)
    assert ("GpuNeedsReset" in node.notes) == (not state)


def test_gpus_that_are_lost_or_hung_keep_their_uuids_in_the_next_pod_which_is_ready(node):
    exporter = node.install()
    exporter.until(has_gpus)
    node.driver.set({"fault": LOST}, gpu=1).set({"fault": "hang"}, gpu=2)
    exporter.until(lambda scrape: scrape.get("gpu_up", gpu=1) == 0)
    exporter, seen = node.replace(exporter), set()

    def settled(scrape):
        seen.update(
            (s.labels["gpu"], s.labels["uuid"])
            for s in scrape.samples
            if "uuid" in s.labels and s.name != "rigvitals_zscore"
        )
        return scrape.by("gpu", "gpu_up") == {"0": 1, "1": 0, "2": 0, "3": 1} and scrape.select("gpu_problem", gpu=2)

    exporter.until(settled)
    assert seen - {("", "")} == {(str(index), uuid(index)) for index in range(4)}
    eventually(exporter.is_ready, PATIENCE_S, 1)


def test_doctor_in_the_pod_checks_what_the_daemon_runs_with(node):
    exporter = node.install(port=9400)
    exporter.until(has_gpus)
    node.driver.xid(1, 48)
    exporter.until(lambda scrape: scrape.get("gpu_healthy", gpu=1) == 0)
    node.driver.set({"xid.0": None})
    checks = doctor(exporter)
    assert {subject for subject, check in checks.items() if check["state"] == "broken"} == {"GPU 1"}
    assert {checks[name]["state"] for name in ("driver", "kubelet socket", "PID namespace", "port")} == {"works"}
    assert CGROUPS in checks["cgroups"]["finding"]
    assert "serving on :9400" in checks["port"]["finding"]


def test_a_typo_in_the_config_installs_nothing(node):
    done = node.try_install(config={"intervall": "5s"})
    assert done.returncode
    assert "config.intervall" in done.stderr
    assert not node.cluster.get("daemonsets", "--all-namespaces")["items"]


def test_by_default_only_what_the_docs_list_is_writable(node):
    node.cluster.apply([pod("bystander", volumes=[{"name": "own", "emptyDir": {"medium": "Memory"}}])])
    exporter = node.install()
    node.wait_for("Running", ["bystander"])
    (cgroups,) = [m for m in exporter.status()["containerStatuses"][0]["volumeMounts"] if m["mountPath"] == CGROUPS]
    hierarchies = {f"{CGROUPS}/{e.name}" for e in os.scandir("/sys/fs/cgroup") if not e.is_symlink()}
    on_old_runtimes = set() if cgroups["recursiveReadOnly"] == "Enabled" else hierarchies
    assert writable(exporter) == {STATE, "/host/root/disk2"} | on_old_runtimes
    listing = "import glob, json; print(json.dumps(glob.glob('/host/root/run/*') + glob.glob('/host/root/var/run/*')))"
    assert exporter.python(listing) == []
    assert "rigvitals-empty" not in node.machine.run("cat", "/proc/1/mountinfo"), "a cover has reached the node"


def test_a_filesystem_that_is_mounted_later_is_measured_and_not_pinned(node):
    exporter = node.install()
    node.machine.run("mount", "--mkdir", "-t", "tmpfs", "-o", "size=7m", "tmpfs", "/late")
    exporter.until(lambda scrape: scrape.get("node_filesystem_size_bytes", mountpoint="/late") == 7 << 20)
    node.machine.run("umount", "/late")
    assert "/host/root/late" not in exporter.python(WRITABLE)


@pytest.mark.parametrize(
    ("access", "expected"),
    [
        ({"hostRoot": False}, {STATE}),
        ({"watchKills": True}, {STATE, "/host/root/disk2", f"{CGROUPS}/memory"}),
    ],
)
def test_the_profile_for_cgroup_v1_makes_the_hierarchies_read_only_on_any_runtime(node, access, expected):
    exporter = node.install(PROFILES["cgroup-v1"], access=access)
    assert writable(exporter) == expected
    exporter.until(lambda scrape: {"workload_memory_bytes", "workload_cpu_seconds_total"} <= scrape.names)


def test_the_restricted_profile_runs_under_that_level_and_passes_off_nothing_of_its_pod_as_the_nodes(node):
    exporter = node.install(PROFILES["restricted"], namespace="restricted")
    scrape = exporter.until(lambda scrape: has_gpus(scrape) and "node_uname_info" in scrape.names)
    assert {"node_cpu_seconds_total", "node_memory_MemTotal_bytes", "node_disk_read_bytes_total"} <= scrape.names
    assert not [name for name in scrape.names if name.startswith(("workload_", "node_network_", "node_filesystem_"))]
    assert all(scrape.by("collector", "rigvitals_collector_up").values())
    assert "GpuNeedsReset" in node.notes
    eventually(exporter.is_ready, PATIENCE_S, 1)
    assert scrape.select("node_uname_info", nodename=NAME)


def test_the_values_of_node_exporters_chart_reach_the_daemon(node):
    for kind in (["configmap"], ["secret", "generic"]):
        node.cluster.kubectl("create", *kind, "site.notes", f"--from-literal=kind={kind[0]}", "--namespace=rigvitals")
    exporter = node.install(EXTRAS, PROFILES["cgroup-v1"])
    scrape = exporter.until(lambda scrape: scrape.get("rigvitals_collector_up", collector="processes") == 1)
    assert writable(exporter) == {STATE, "/scratch"}  # the second disk is mounted over, read-only
    assert scrape.get("node_filesystem_size_bytes", mountpoint="/disk2") == 64 << 20
    script = 'cat /etc/site/kind /etc/site-secret/kind; echo " $GREETING $POD_NAMESPACE/$POD_NAME"'
    said = exporter.kubectl("exec", "--", "sh", "-c", script).stdout
    assert said == f"configmapsecret a: b rigvitals/{exporter.name}\n"


def test_the_sidecar_starts_with_its_credentials_and_the_daemon_has_none(node):
    """This node has no route to the API server's Service, so that is as far as it comes."""
    authority = f"--from-file=ca.crt={node.cluster.folder}/apiserver.crt"
    node.cluster.kubectl("create", "configmap", "kube-root-ca.crt", authority, "--namespace=rigvitals")
    exporter = node.install(markNodes={"enabled": True})

    def log():
        return exporter.kubectl("logs", "--container=mark-node", check=False).stdout

    assert eventually(log, PATIENCE_S, 1).startswith("no answer from the API server: <urlopen error")
    for container, has_token in (("mark-node", True), ("rigvitals", False)):
        command = "exec", f"--container={container}", "--", "test", "-r", "/run/api-access/token"
        assert (exporter.kubectl(*command, check=False).returncode == 0) == has_token
