"""The sidecar, with the chart's rights and policy, on a real API server and scheduler."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from urllib.error import HTTPError
from urllib.parse import urlsplit

import pytest
import yaml

from rigvitals.kubernetes.api import Api
from rigvitals.kubernetes.node import CONDITION, TAINT, NodeMarker
from rigvitals.kubernetes.slots import Slots
from rigvitals.system.problems import NodeHealth, problem
from rigvitals.ui.health import health_view
from tests.deploy.chart import rendered
from tests.support.hardware import Hardware
from tests.support.kubernetes import Cluster
from tests.support.needs import program
from tests.support.programs import RIGVITALS, Server
from tests.support.scrapes import eventually, write_tree

NODES = [f"n{number}" for number in range(8)]
VALUES = "--set=markNodes.enabled=true,markNodes.taint=true,markNodes.maxTainted=2,dashboards.enabled=false"
VALUES += ",monitor.enabled=false,rules.enabled=false"
THEIRS = {"key": "theirs", "effect": "PreferNoSchedule"}
WELL, UNKNOWN = health_view(NodeHealth()), health_view(NodeHealth(waiting_for=["GPUs"]))
SICK, NO_DRIVER = (health_view(NodeHealth([problem("x", "y", r)])) for r in ("link_down", "driver_not_loaded"))


def pod(name, namespace, **spec):
    spec = {"containers": [{"name": "main", "image": "none"}]} | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


class Fleet:
    def __init__(self, cluster):
        self.cluster, self.objects = cluster, rendered(VALUES)
        self.url = yaml.safe_load(cluster.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        namespace = self.objects["DaemonSet", "rigvitals"]["metadata"]["namespace"]
        status = {"conditions": [{"type": "Ready", "status": "True"}], "allocatable": {"pods": "9"}}
        node = {"apiVersion": "v1", "kind": "Node", "spec": {"taints": [THEIRS]}, "status": status}
        cluster.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}])
        cluster.apply([node | {"metadata": {"name": name, "labels": {"name": name}}} for name in NODES])
        cluster.apply(list(self.objects.values()))
        cluster.apply([pod(name, namespace, nodeName=name, serviceAccountName="rigvitals") for name in NODES])
        for name in NODES:
            bound = f"--namespace={namespace}", "--bound-object-kind=Pod", f"--bound-object-name={name}"
            token = cluster.kubectl("create", "token", "rigvitals", *bound).stdout
            write_tree(cluster.folder / name, {"token": token, "namespace": namespace})
            shutil.copy(cluster.folder / "apiserver.crt", cluster.folder / name / "ca.crt")
        eventually(lambda: self.refusal("n0", "n1", {"metadata": {"annotations": {"a": "b"}}}) == 422)

    def api(self, name, **options):
        return Api(self.url, self.cluster.folder / name, **options)

    def marker(self, name, **options):
        api = self.api(name, **options)
        return NodeMarker(api, name, Slots(api, "rigvitals", name))

    def refusal(self, name, path, patch):
        try:
            self.api(name).call("PATCH", f"/api/v1/nodes/{path}", patch)
        except HTTPError as error:
            return error.code
        return None

    def tainted(self):
        return {n["metadata"]["name"] for n in self.cluster.get("nodes")["items"] if TAINT in n["spec"]["taints"]}

    def conditions(self, name):
        return {c["type"]: c["status"] for c in self.cluster.get("node", name)["status"]["conditions"]}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), ["--disable-admission-plugins=TaintNodesByCondition"]) as cluster:
        yield Fleet(cluster)


def test_a_new_pod_avoids_the_node_and_returns_after_the_repair(fleet, serve, tmp_path):
    cluster, hardware = fleet.cluster, Hardware(tmp_path).add_server()
    hardware.write({"block/md0/md/degraded": 1})
    daemon = serve("--interval=200ms", "--disable=gpu", f"--sysfs={hardware.sys}", f"--kernel-log={hardware.log}")
    sidecar = fleet.objects["DaemonSet", "rigvitals"]["spec"]["template"]["spec"]["containers"][1]
    command = [*RIGVITALS, *(word.replace("9484", str(daemon.port)) for word in sidecar["args"])]
    command += ["--interval=200ms", f"--credentials={cluster.folder}/n0"]
    variables = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(urlsplit(fleet.url).port)}
    scheduler = [program("kube-scheduler"), f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0"]
    with (
        Server([*scheduler, "--leader-elect=false"], tmp_path / "scheduler.log"),
        Server(command, tmp_path / "sidecar.log", environment=variables | {"NODE_NAME": "n0"}) as marker,
    ):
        eventually(lambda: "md0: array degraded (repair); tainted" in marker.log)
        assert fleet.conditions("n0") == {"Ready": "True", CONDITION: "True"}
        cluster.apply([pod("job", "default", nodeSelector={"name": "n0"})])
        (waiting,) = eventually(lambda: cluster.get("pod", "job")["status"].get("conditions"), 90, 0.3)
        assert (waiting["reason"], "untolerated taint" in waiting["message"]) == ("Unschedulable", True)
        hardware.write({"block/md0/md/degraded": 0})
        eventually(lambda: cluster.get("pod", "job")["spec"].get("nodeName") == "n0", 90, 0.3)
        eventually(lambda: fleet.conditions("n0") == {"Ready": "True", CONDITION: "False"})
    assert (marker.process.returncode, cluster.get("node", "n0")["spec"]["taints"]) == (0, [THEIRS])


def test_nodes_that_race_never_pass_the_cap_and_a_slot_passes_on(fleet):
    markers, start = {name: fleet.marker(name) for name in NODES}, Barrier(len(NODES))

    def all_find(health):
        with ThreadPoolExecutor(len(NODES)) as pool:
            return list(pool.map(lambda marker: (start.wait(), marker.update(health))[1], markers.values()))

    for _ in range(3):
        said = all_find(SICK)
        assert (len(fleet.tainted()), sum("not tainted" in line for line in said)) == (2, 6)
        all_find(WELL)
        assert not fleet.tainted()

    for name in ("n6", "n7", "n5"):
        markers[name].update(SICK)
    assert (fleet.tainted(), fleet.conditions("n5")[CONDITION]) == ({"n6", "n7"}, "True")
    fleet.cluster.kubectl("delete", "node", "n7")
    markers["n5"].update(SICK)
    assert fleet.tainted() == {"n6", "n5"}
    for name in ("n5", "n6"):
        fleet.marker(name).update(WELL)  # a new pod gives back the slot of the one before
    assert not any(
        lease["spec"].get("holderIdentity")
        for lease in fleet.cluster.get("leases", "-A", "-lrigvitals/taint-slot")["items"]
    )


def test_no_verdict_no_driver_and_a_dry_run_taint_nothing_and_no_verdict_cures_nothing(fleet):
    before = fleet.conditions("n1")
    assert fleet.marker("n1", dry_run=True).update(SICK).endswith("; tainted")
    assert (fleet.tainted(), fleet.conditions("n1")) == (set(), before)
    marker, seen = fleet.marker("n1"), []
    for health in (UNKNOWN, NO_DRIVER, SICK, UNKNOWN, WELL):
        marker.update(health)
        seen.append((bool(fleet.tainted()), fleet.conditions("n1")[CONDITION]))
    assert seen == [(False, "Unknown"), (False, "True"), (True, "True"), (True, "Unknown"), (False, "False")]


@pytest.mark.parametrize(
    ("path", "patch"),
    [
        ("n3", {"spec": {"taints": [THEIRS, TAINT]}}),
        ("n3/status", {"status": {"conditions": [{"type": CONDITION, "status": "Unknown"}]}}),
        ("n2", {"spec": {"taints": []}}),
        ("n2", {"spec": {"taints": [THEIRS, TAINT | {"effect": "NoExecute"}]}}),
        ("n2", {"spec": {"unschedulable": True}}),
        ("n2", {"metadata": {"labels": {"name": "other"}}}),
    ],
)
def test_the_policy_holds_a_pod_to_its_own_node_and_its_own_taint(fleet, path, patch):
    assert fleet.refusal("n2", path, patch) == 422
