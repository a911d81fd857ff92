"""What the chart renders, given to a real API server, a real daemon and a real Prometheus."""

import re
import ssl
import subprocess
from http.client import HTTPSConnection
from pathlib import Path

import pytest
import yaml

from deploy.generate import CHART
from tests.deploy.chart import PROFILES, pod, rendered
from tests.deploy.stack import ShippedPrometheus
from tests.support.driver import hopper
from tests.support.kubernetes import Cluster, certificate
from tests.support.needs import ROOT, program
from tests.support.programs import RIGVITALS, Server, free_port
from tests.support.scrapes import eventually, write_tree

EVERYTHING = (
    "--set=hostOnly.enabled=true,networkPolicy.enabled=true,monitor.kind=PodMonitor,hostPaths.textfiles=/var/lib/prom",
    "--set=access.hostNetwork=true,access.mig=true,access.perf=true,access.privileged=true,access.kernelLog=true",
    "--set=image.pullSecrets={pull},dashboards.namespace=default,dashboards.annotations.folder=GPUs,port=9400",
)
WITH_TLS = ("--set=webConfig.secretName=web,webConfig.tls=true",)
VARIANTS = {"default": (), "everything": EVERYTHING} | {name: (values,) for name, values in PROFILES.items()}


def operator_definitions():
    for kind, spec in yaml.safe_load(Path(__file__).with_name("operator_kinds.yaml").read_text())["kinds"].items():
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        yield {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }


def test_an_api_server_accepts_every_variant_strictly(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.apply(list(operator_definitions()))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        plain = "--validate=strict", "--kustomize", ROOT / "deploy/kubernetes"
        cluster.kubectl("apply", *plain)
        cluster.kubectl("delete", "daemonset,servicemonitor", "--all", "--namespace=rigvitals", "--wait=false")
        for values in (*VARIANTS.values(), WITH_TLS):
            done = cluster.apply(list(rendered(*values).values()), "--dry-run=server")
            assert done.stdout.count("(server dry run)") == len(rendered(*values))
            assert "Warning" not in done.stderr

        helm = [program("helm"), f"--kubeconfig={cluster.kubeconfig}", "upgrade", "--install", "x" * 53, CHART]
        for values in ((), ("--set=hostOnly.enabled=true,config.interval=1s",)):
            subprocess.run([*helm, *values], check=True)
        found = cluster.get("daemonset,servicemonitor,prometheusrule", "--namespace=default")["items"]
        assert [item["kind"] for item in found] == ["DaemonSet", "DaemonSet", "ServiceMonitor", "PrometheusRule"]


@pytest.fixture
def start_pod(tmp_path, driver):
    """Runs the container's arguments and config. Its mounts lie under a folder, and its address is loopback."""
    driver.install(hopper())

    def start(*values, name="rigvitals", secret=None):
        spec, root, port = pod(*values, name=name), tmp_path / "pod", free_port()
        (own,), volumes = spec["containers"], {volume["name"]: volume for volume in spec["volumes"]}
        mounts = "|".join(mount["mountPath"] for mount in own["volumeMounts"])

        def moved(text):
            assert all(re.match(mounts, path) for path in re.findall(r"(?<![\w/])/\S+", text)), "it is not mounted"
            return re.sub(rf"(?<![\w/])({mounts})", rf"{root}\1", text)

        for mount in own["volumeMounts"]:
            place, volume = Path(moved(mount["mountPath"])), volumes[mount["name"]]
            place.parent.mkdir(parents=True, exist_ok=True)
            if (source := volume.get("hostPath", {}).get("path")) in ("/", "/proc", "/sys"):
                place.symlink_to(source)
            elif "configMap" in volume:
                files = rendered(*values)["ConfigMap", volume["configMap"]["name"]]["data"]
                write_tree(place, {file: moved(text) for file, text in files.items() if file in str(own["args"])})
            elif volume.get("hostPath", {}).get("type") == "CharDevice":
                place.touch()
            else:
                write_tree(place, secret if "secret" in volume else {".keep": ""})
        address = {f":{own['ports'][0]['containerPort']}": f"127.0.0.1:{port}"}
        assert own["args"][-1] in address
        return Server([*RIGVITALS, *(address.get(a) or moved(a) for a in own["args"])], tmp_path / "pod.log", port)

    return start


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_daemon_starts_on_the_rendered_arguments_and_config(start_pod, variant):
    with start_pod(*VARIANTS[variant]) as daemon:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            daemon.wait_for(pod(*VARIANTS[variant])["containers"][0][probe]["httpGet"]["path"])
        scrape = daemon.until(lambda scrape: scrape.get("gpu_power_watts") == 300)
        assert "node_memory_MemTotal_bytes" in scrape.names
        daemon.until(lambda scrape: all(scrape.by("collector", "rigvitals_collector_up").values()))


def test_the_host_only_daemon_has_no_failing_gpu_collector(start_pod):
    with start_pod("--set=hostOnly.enabled=true", name="rigvitals-host") as daemon:
        collectors = daemon.wait_for("/readyz").scrape().by("collector", "rigvitals_collector_up")
        assert "cpu" in collectors
        assert "gpu" not in collectors


def test_the_daemon_serves_https_from_the_mounted_secret(start_pod, tmp_path):
    public, key = certificate(tmp_path, "web")
    secret = {"web-config.yml": "tls_server_config: {cert_file: tls.crt, key_file: tls.key}"}
    secret |= {"tls.crt": public.read_text(), "tls.key": key.read_text()}
    with start_pod(*WITH_TLS, secret=secret) as daemon:
        eventually(lambda: "listening" in daemon.log or daemon.process.poll() is not None)
        assert daemon.process.poll() is None, daemon.log
        connection = HTTPSConnection("127.0.0.1", daemon.port, context=ssl.create_default_context(cafile=public))
        connection.request("GET", "/healthz")
        assert connection.getresponse().status == 200
        connection.close()


def as_prometheus_has_it(relabelings):
    return [{re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in rule.items()} for rule in relabelings]


@pytest.mark.parametrize(("variant", "has_host_series"), [("default", True), ("with-node-exporter", False)])
def test_scraped_series_name_their_node_and_no_pod_but_their_own(serve, tmp_path, variant, has_host_series):
    (endpoint,) = rendered(*VARIANTS[variant])["ServiceMonitor", "rigvitals"]["spec"]["endpoints"]
    job = {
        "honor_labels": endpoint["honorLabels"],
        "relabel_configs": as_prometheus_has_it(endpoint["relabelings"]),
        "metric_relabel_configs": as_prometheus_has_it(endpoint.get("metricRelabelings", [])),
    }
    from_operator = dict.fromkeys(("job", "pod", "namespace", "container", "service", "endpoint"), "exporter")
    targets = {serve("--demo").port: from_operator | {"__meta_kubernetes_pod_node_name": "n1"}}
    with ShippedPrometheus(tmp_path, targets, job=job) as prometheus:
        eventually(lambda: prometheus.query('workload_info{pod="web", namespace="simulated"}'), 60)
        series = [labels for labels, _ in prometheus.query('{__name__=~".+"}')]
    assert {(labels["job"], labels["node"], labels["instance"]) for labels in series} == {("rigvitals", "n1", "n1")}
    assert not [labels for labels in series if "exporter" in labels.values()]
    assert any(labels["__name__"].startswith("node_") for labels in series) == has_host_series
