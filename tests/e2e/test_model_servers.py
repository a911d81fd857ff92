"""Small servers with vLLM's metrics under a changing load, scaled by the real Prometheus and the real HPA."""

import copy
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
import yaml
from prometheus_client import CollectorRegistry, Gauge, start_http_server

from tests.support.hpa import WEB, adapter, deploy, rendered, replicas
from tests.support.kubernetes import Cluster
from tests.support.programs import Prometheus
from tests.support.scrapes import eventually

SLOTS, REQUEST_S = 4, 0.5  # so a replica serves 8 requests a second
POLICY = WEB | dict(signal="vllm", capacity=SLOTS, baseline=None, max_replicas=6)


class ModelServer:
    def __init__(self):
        registry = CollectorRegistry()
        self._running, self._waiting = (
            Gauge(f"vllm:num_requests_{state}", state, ["model_name", "engine"], registry=registry).labels("m", "0")
            for state in ("running", "waiting")
        )
        self._slots, self._requests = ThreadPoolExecutor(SLOTS), []
        self._http, _ = start_http_server(0, "127.0.0.1", registry)
        self.address = f"127.0.0.1:{self._http.server_port}"

    def ask(self):
        self._waiting.inc()
        self._requests.append(self._slots.submit(self._answer))

    def _answer(self):
        self._waiting.dec()
        with self._running.track_inprogress():
            time.sleep(REQUEST_S)

    def in_flight(self):
        return sum(not request.done() for request in self._requests)

    def stop(self):
        self._slots.shutdown(wait=False, cancel_futures=True)
        self._http.shutdown()
        self._http.server_close()


class Service:
    """In the kubelet's and the router's place: a server for each pod, and each request to the least busy."""

    def __init__(self, cluster, targets_file):
        self._cluster, self._targets_file = cluster, targets_file
        self._servers, self._per_second = {}, 1
        self._lock, self._done = threading.Lock(), threading.Event()
        self.counts = []

    def __enter__(self):
        threading.Thread(target=self._send, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._keep(set())

    def _send(self):
        due_s = time.monotonic()
        while not self._done.wait((due_s := due_s + 1 / self._per_second) - time.monotonic()):
            with self._lock:
                if self._servers:
                    min(self._servers.values(), key=ModelServer.in_flight).ask()

    def _keep(self, pods):
        with self._lock:
            gone = [self._servers.pop(pod) for pod in self._servers.keys() - pods]
            self._servers |= {pod: ModelServer() for pod in pods - self._servers.keys()}
        for server in gone:
            server.stop()
        targets = [{"targets": [s.address], "labels": {"namespace": "ml", "pod": p}} for p, s in self._servers.items()]
        self._targets_file.with_suffix(".new").write_text(json.dumps(targets))
        self._targets_file.with_suffix(".new").replace(self._targets_file)

    def run(self, per_second, until):
        def step():
            pods = {pod["metadata"]["name"] for pod in self._cluster.get("pods", "--namespace=ml")["items"]}
            if pods != self._servers.keys():
                self._keep(pods)
            if [count := replicas(self._cluster)] != self.counts[-1:]:
                self.counts.append(count)
            return len(pods) == count and until(count)

        self._per_second = per_second
        eventually(step, timeout_s=120, every_s=0.5)


@pytest.mark.timeout(400)
def test_a_deployment_follows_its_requests_up_and_down(tmp_path):
    out, targets = rendered(tmp_path, **POLICY), tmp_path / "targets.json"
    job = {"job_name": "vllm", "file_sd_configs": [{"files": [str(targets)]}]}
    with (
        Prometheus(tmp_path, {}, rule_files=[str(out / "rules.yaml")], scrape_configs=[job]) as prometheus,
        Cluster(tmp_path) as cluster,
        Service(cluster, targets) as service,
    ):
        deploy(cluster, 1)
        with adapter(cluster, out / "adapter.yaml", prometheus.query):
            cluster.apply((out / "hpa.yaml").read_text())
            service.run(2, lambda _: cluster.get("hpa", "ml.web", "-n", "ml")["status"].get("desiredReplicas"))
            service.run(22, lambda count: count > 2)  # which is 2.75 replicas' worth
            assert prometheus.query("max_over_time(rigvitals:autoscale_demand[5m]) > 6"), "no backlog built up"
            service.run(2, lambda count: count == 1)
    assert service.counts[:3] == [1, 2, 4]
    top = service.counts.index(max(service.counts))
    assert all(before > after for before, after in pairwise(service.counts[top:]))


def leader_worker_sets():
    """The kind with its `/scale`, as the project's API gives it, and no controller."""
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    version = {"name": "v1", "served": True, "storage": True}
    version["subresources"] = {"scale": scale | {"labelSelectorPath": ".status.hpaPodSelector"}}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": "LeaderWorkerSet", "plural": "leaderworkersets"}
    spec = {"group": "leaderworkerset.x-k8s.io", "scope": "Namespaced", "names": names, "versions": [version]}
    metadata = {"name": "leaderworkersets.leaderworkerset.x-k8s.io"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


@pytest.mark.timeout(400)
def test_the_hpa_scales_a_leader_worker_set_and_a_wake_trigger_alone_does_not_shrink_it(tmp_path):
    out = rendered(tmp_path, **POLICY | dict(deployment=None, leaderworkerset="web"))
    hpa = yaml.safe_load((out / "hpa.yaml").read_text())
    awake = copy.deepcopy(hpa["spec"]["metrics"][0])  # KEDA gives its HPA one metric for each trigger
    awake["external"]["metric"]["selector"]["matchLabels"]["policy"] = "awake"
    hpa["spec"]["metrics"].append(awake)
    groups = {"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "spec": {"replicas": 2}}
    groups |= {"metadata": {"name": "web", "namespace": "ml"}, "status": {"replicas": 2, "hpaPodSelector": "leader=1"}}
    requested = [({}, 4)]
    with Cluster(tmp_path) as cluster:

        def count():
            return cluster.get("leaderworkerset", "web", "--namespace=ml")["spec"]["replicas"]

        cluster.apply([leader_worker_sets()])
        eventually(lambda: cluster.kubectl("get", "leaderworkersets", check=False).returncode == 0, 60, 0.5)
        deploy(cluster, 0)
        with adapter(cluster, out / "adapter.yaml", lambda query: [({}, 1)] if "awake" in query else requested):
            cluster.apply([groups, hpa])
            eventually(lambda: count() == 4, 90, 0.5)
            requested.clear()
            eventually(lambda: "FailedGetExternalMetric" in str(cluster.get("hpa", "-n", "ml")), 90, 0.5)
            assert count() == 4
            requested.append(({}, 1))
            eventually(lambda: count() == 1, 90, 0.5)
