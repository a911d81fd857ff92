"""What the chart renders, given to a real API server, a real daemon and a real Prometheus."""

import ctypes.util
import re
import ssl
import subprocess
from http.client import HTTPSConnection
from pathlib import Path

import pytest
import yaml

from deploy.generate import CHART
from tests.deploy.chart import EXTRAS, PROFILES, pod, rendered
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
    "--set=access.watchKills=true,inhibitRules.enabled=true",
)
WITH_TLS = ("--set=webConfig.secretName=web,webConfig.tls=true",)
OTHERS = (
    (EXTRAS,),
    ("--set=updateStrategy.type=OnDelete",),
    ("--set=updateStrategy.rollingUpdate.maxSurge=1",),
    ("--set=gpu.resourceClaims[0].name=gpus,gpu.resourceClaims[0].resourceClaimTemplateName=all",),
)
VARIANTS = {"default": (), "everything": EVERYTHING} | {name: (values,) for name, values in PROFILES.items()}


def operator_definitions():
    known = yaml.safe_load(Path(__file__).with_name("operator_kinds.yaml").read_text())
    for kind, spec in known["kinds"].items():
        version = known["versions"].get(kind, "v1")
        schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
        yield {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            },
        }


def test_an_api_server_accepts_every_variant_strictly(tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.apply(list(operator_definitions()))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        plain = "--validate=strict", "--kustomize", ROOT / "deploy/kubernetes"
        cluster.kubectl("apply", *plain)
        cluster.kubectl("delete", "daemonset,servicemonitor", "--all", "--namespace=rigvitals", "--wait=false")
        for values in (*VARIANTS.values(), WITH_TLS, *OTHERS):
            done = cluster.apply(list(rendered(*values).values()), "--dry-run=server")
            assert done.stdout.count("(server dry run)") == len(rendered(*values))
            assert "Warning" not in done.stderr

        helm = [program("helm"), f"--kubeconfig={cluster.kubeconfig}", "upgrade", "--install", "x" * 53, CHART]
        for values in ((), ("--set=hostOnly.enabled=true,config.interval=1s",)):
            subprocess.run([*helm, *values], check=True)
        found = cluster.get("daemonset,servicemonitor,prometheusrule", "--namespace=default")["items"]
        assert [item["kind"] for item in found] == ["DaemonSet", "DaemonSet", "ServiceMonitor", "PrometheusRule"]


def test_pod_security_admits_the_restricted_profile_and_no_other(tmp_path):
    def refusal(values):
        alone = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "one"}, "spec": pod(*values)}
        return cluster.apply([alone], "--dry-run=server", check=False).stderr

    with Cluster(tmp_path) as cluster:
        cluster.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
        cluster.apply([runtime | {"handler": "nvidia"}])
        eventually(lambda: "violates PodSecurity" in refusal(()) and not refusal(VARIANTS["restricted"]))
        for name in VARIANTS.keys() - {"restricted"}:
            assert "violates PodSecurity" in refusal(VARIANTS[name]), name


@pytest.fixture
def start_pod(tmp_path, driver):
    """Runs the container's arguments, variables and config, with its mounts under a folder, on loopback."""
    driver.install(hopper())

    def start(*values, name="rigvitals", secret=None):
        spec, root, port = pod(*values, name=name), tmp_path / "pod", free_port()
        (own,), volumes = spec["containers"], {volume["name"]: volume for volume in spec["volumes"]}
        mounts = "|".join(mount["mountPath"] for mount in own["volumeMounts"])

        def moved(text):
            paths = re.findall(r"(?:^|: )(/(?!proc/)\S+)", text)
            assert all(re.match(mounts, path) or f"{path}/" in mounts for path in paths), "it is not mounted"
            return re.sub(r"(^|: )/(?!proc/)", rf"\1{root}/", text)

        variables = {variable["name"]: variable.get("value") for variable in own["env"]}
        assert variables["RIGVITALS_LISTEN"] == f":{own['ports'][0]['containerPort']}"
        config = Path(moved(variables["RIGVITALS_CONFIG"]))
        for mount in own["volumeMounts"]:
            if mount["name"] == "cover":  # it lies inside the link to the real root
                continue
            place, volume = Path(moved(mount["mountPath"])), volumes[mount["name"]]
            place.parent.mkdir(parents=True, exist_ok=True)
            if re.match("/($|proc|sys)", source := volume.get("hostPath", {}).get("path", "")):
                place.symlink_to(source)
            elif "configMap" in volume:
                files = rendered(*values)["ConfigMap", volume["configMap"]["name"]]["data"]
                write_tree(place, {config.name: moved(files[config.name])})
            elif volume.get("hostPath", {}).get("type") == "CharDevice":
                place.touch()
            else:
                write_tree(place, secret if "secret" in volume else {".keep": ""})
        environment = {"RIGVITALS_CONFIG": str(config), "RIGVITALS_LISTEN": f"127.0.0.1:{port}"}
        return Server([*RIGVITALS, *own["args"]], tmp_path / "pod.log", port, environment)

    return start


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_daemon_starts_on_the_rendered_arguments_and_config(start_pod, variant):
    with start_pod(*VARIANTS[variant]) as daemon:
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            daemon.wait_for(pod(*VARIANTS[variant])["containers"][0][probe]["httpGet"]["path"])
        scrape = daemon.until(lambda scrape: scrape.get("gpu_power_watts") == 300)
        assert "node_memory_MemTotal_bytes" in scrape.names
        daemon.until(lambda scrape: all(scrape.by("collector", "rigvitals_collector_up").values()))


def test_the_gpu_pod_is_not_ready_without_the_drivers_library(start_pod, monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH")
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has a driver")
    with start_pod() as daemon:
        daemon.wait_for("/healthz").until(lambda scrape: scrape.get("rigvitals_collector_up", collector="gpu") == 0)
        eventually(lambda: b"libnvidia-ml" in daemon.request("/readyz").body)
        assert daemon.request("/readyz").status == 503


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
