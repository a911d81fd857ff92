"""The loop closed with real parts: the daemon, Prometheus, and Kubernetes' own HPA or Alertmanager."""

import re
import sys

import pytest
import yaml

from tests.support.cluster import GIB, Node
from tests.support.hpa import WEB, adapter, deploy, rendered, replicas
from tests.support.kubernetes import Cluster
from tests.support.needs import ROOT, program
from tests.support.programs import Prometheus, Server, free_port
from tests.support.scrapes import eventually, write_tree


class Fleet:
    """In the kubelet's place: gives each of the Deployment's pods a cgroup, with the baseline and its share."""

    def __init__(self, cluster, node):
        self._cluster, self._node = cluster, node
        self._loads = {}
        self.counts = []

    def run(self, demand, until):
        def step():
            pods = {pod["metadata"]["name"] for pod in self._cluster.get("pods", "--namespace=ml")["items"]}
            for pod in self._loads.keys() - pods:
                self._node.remove(self._node.pod_path(pod))
            loads = {pod: 0.45 + demand / len(pods) for pod in sorted(pods, key=lambda pod: pod not in self._loads)}
            for pod, load in loads.items():  # new pods last, so that no reading counts demand twice
                if load != self._loads.get(pod):
                    self._node.pod(pod, anon=int(load * GIB), limit=GIB)
            self._loads = loads
            if [count := replicas(self._cluster)] != self.counts[-1:]:
                self.counts.append(count)
            return len(pods) == count and until(count)

        eventually(step, timeout_s=90, every_s=0.5)


@pytest.mark.timeout(400)
def test_a_deployment_goes_up_past_the_hpas_tolerance_and_down_again(serve, tmp_path):
    out, node = rendered(tmp_path, **WEB), Node(tmp_path / "node")
    hpa = (out / "hpa.yaml").read_text()
    with Cluster(tmp_path) as cluster:
        deploy(cluster, 20)
        fleet = Fleet(cluster, node)
        fleet.run(demand=8.6, until=lambda count: count == 20)  # 88 % each
        daemon = serve("--interval=500ms", *node.flags())
        with (
            Prometheus(tmp_path, {"rigvitals": daemon.port}, rule_files=[str(out / "rules.yaml")]) as prometheus,
            adapter(cluster, out / "adapter.yaml", prometheus.query),
        ):
            cluster.apply(re.sub(r".*tolerance: .*\n", "", hpa))  # as a cluster that ignores it, whatever this one is
            fleet.run(8.6, lambda _: cluster.get("hpa", "ml.web", "-n", "ml")["status"].get("desiredReplicas") == 20)
            keda = yaml.safe_load((out / "keda.yaml").read_text())["spec"]["triggers"][0]["metadata"]["query"]
            assert prometheus.query(keda) == [({}, 20)]
            fleet.run(9.2, lambda count: count > 20)  # 91 %, which 21 replicas bring below the line
            assert prometheus.query("count_over_time((max(rigvitals:autoscale_desired_replicas) == 21)[5m:1s])")
            fleet.run(0.1, lambda count: count == 1)
    assert fleet.counts[:2] == [20, 23]
    assert fleet.counts[1:] == sorted(fleet.counts[1:], reverse=True)


@pytest.mark.timeout(400)
def test_a_cluster_that_honours_the_tolerance_takes_each_step_exactly(tmp_path):
    out, answer = rendered(tmp_path, **WEB), []
    gate = ["--feature-gates=HPAConfigurableTolerance=true"]
    with Cluster(tmp_path, flags=gate) as cluster:
        deploy(cluster, 2, gate)
        with adapter(cluster, out / "adapter.yaml", lambda _: answer):
            cluster.apply((out / "hpa.yaml").read_text())
            for wanted in 20, 21, 20:
                answer[:] = [({}, wanted)]
                eventually(lambda wanted=wanted: replicas(cluster) == wanted, 90, 0.5)
            answer.clear()
            eventually(lambda: "FailedGetExternalMetric" in str(cluster.get("hpa", "-n", "ml")), 90, 0.5)
            assert replicas(cluster) == 20
            answer.append(({}, 60))  # as the rules overstate a step to the maximum
            eventually(lambda: replicas(cluster) == 30, 90, 0.5)


@pytest.mark.timeout(400)
def test_the_alerts_resize_a_scale_set_through_the_example_webhook(serve, tmp_path):
    example, size, history = ROOT / "deploy/autoscaling/scale-set", tmp_path / "size", tmp_path / "history"
    size.write_text("1")
    hook_port, manager_port = free_port(), free_port()
    hook = [sys.executable, example / "webhook.py", f"--port={hook_port}", f"--get=cat {size}"]
    hook.append(f"--set=sh -c 'echo {{}} | tee -a {history} > {size}'")
    config = (example / "alertmanager.yaml").read_text().replace(":9485", f":{hook_port}")
    write_tree(tmp_path, {"alertmanager.yaml": config})
    manager = [program("prometheus-alertmanager"), f"--config.file={tmp_path}/alertmanager.yaml"]
    manager += [f"--storage.path={tmp_path}/am", f"--web.listen-address=127.0.0.1:{manager_port}"]
    manager.append("--cluster.listen-address=")

    def use(machine, percent):
        """Below 0 is a machine that does not run. The file is replaced whole, as the daemon may be reading it."""
        text = f"MemTotal: 100 kB\nMemAvailable: {100 - percent} kB\n" if percent >= 0 else ""
        write_tree(tmp_path / machine, {"next": text}).joinpath("next").replace(tmp_path / machine / "meminfo")

    use("a", 95)
    use("b", -1)
    jobs = {machine: serve("--interval=500ms", f"--procfs={tmp_path / machine}").port for machine in "ab"}
    settings = {"rule_files": [str(rendered(tmp_path, name="workers") / "rules.yaml")]}
    settings["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [f"127.0.0.1:{manager_port}"]}]}]}
    with Server(hook, tmp_path / "hook.log", hook_port), Server(manager, tmp_path / "am.log", manager_port) as alerts:
        alerts.wait_for("/-/ready")
        with Prometheus(tmp_path, jobs, **settings):
            eventually(lambda: size.read_text() == "2\n", 120)
            use("a", 60)
            use("b", 60)
            eventually(lambda: size.read_text() == "1\n", 120)
    assert history.read_text().split() == ["2", "1"]
