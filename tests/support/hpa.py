"""A policy's manifests under Kubernetes' own HPA, with a small server in prometheus-adapter's place."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.autoscale.support import policy_file
from tests.support.kubernetes import tls_context
from tests.support.programs import rigvitals
from tests.support.scrapes import eventually

API = "external.metrics.k8s.io/v1beta1"
QUICK = dict(interval="1s", window="2s", lookback="6s", startup="5s", scale_out_cooldown="0s", scale_in_cooldown="2s")
WEB = dict(namespace="ml", deployment="web", max_replicas=30)


def rendered(folder, **changes):
    done = rigvitals("autoscale", "render", policy_file(folder, **QUICK | changes), "--out", folder / "out")
    assert done.returncode == 0, done.stderr
    return folder / "out"


@contextmanager
def adapter(cluster, values_file, query):
    """Serves the external metrics API as prometheus-adapter would with these values. `query` answers PromQL."""
    (rule,) = yaml.safe_load(values_file.read_text())["rules"]["external"]
    name = rule["name"]["as"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path == f"/apis/{API}":
                resource = {"name": name, "namespaced": True, "kind": "ExternalMetricValueList", "verbs": ["get"]}
                reply = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": API, "resources": [resource]}
            elif url.path == f"/apis/{API}/namespaces/ml/{name}":
                matchers = re.sub(r"=([^,]*)", r'="\1"', parse_qs(url.query)["labelSelector"][0])
                promql = rule["metricsQuery"].replace("<<.Series>>", rule["seriesQuery"].partition("{")[0])
                found = query(promql.replace("<<.LabelMatchers>>", matchers))
                items = [{"metricName": name, "metricLabels": labels, "value": f"{x:g}"} for labels, x in found]
                reply = {"kind": "ExternalMetricValueList", "apiVersion": API, "metadata": {}, "items": items}
            else:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            return self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls_context(cluster.folder, "adapter").wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            register(cluster, server.server_port)
            yield
        finally:
            server.shutdown()


def register(cluster, port):
    group, version = API.split("/")
    service = {"name": "adapter", "namespace": "ml"}
    spec = {"group": group, "version": version, "service": service | {"port": port}, "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100}
    local = {"type": "ExternalName", "externalName": "localhost"}
    api = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": f"{version}.{group}"}}
    cluster.apply([{"apiVersion": "v1", "kind": "Service", "metadata": service, "spec": local}, api | {"spec": spec}])
    eventually(lambda: cluster.kubectl("get", "--raw", f"/apis/{API}", check=False).returncode == 0, 60, 0.5)


def deploy(cluster, replicas, flags=()):
    cluster.kubectl("create", "namespace", "ml")
    cluster.kubectl("create", "deployment", "web", "--namespace=ml", "--image=none", f"--replicas={replicas}")
    flags = ["--horizontal-pod-autoscaler-sync-period=1s", *flags]
    cluster.start_controllers("horizontalpodautoscaling", "deployment", "replicaset", flags=flags)


def replicas(cluster):
    return cluster.get("deployment", "web", "--namespace=ml")["spec"]["replicas"]
