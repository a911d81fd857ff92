"""The chart beside node_exporter, and in its place."""

import json
import re

import pytest
import yaml

from deploy import generate
from rigvitals.daemon.config import load_config
from rigvitals.daemon.host_collectors import HOST_COLLECTORS
from rigvitals.daemon.optional_collectors import OPTIONAL_COLLECTORS
from rigvitals.daemon.registry import enabled
from tests.deploy.chart import PROFILES, pod, rendered
from tests.deploy.promtool import firing, needed_by, promtool
from tests.deploy.stack import ShippedPrometheus
from tests.deploy.test_chart import CLIENT, PRESENT, container, runs_on
from tests.deploy.test_cluster import as_prometheus_has_it, start_pod  # noqa: F401
from tests.support.kubernetes import Cluster
from tests.support.needs import program
from tests.support.programs import Server, free_port
from tests.support.scrapes import eventually

REPLACE = PROFILES["replace-node-exporter"]
NODE = "rigvitals-node"
ANALYSED = {"cpu", "meminfo", "diskstats", "netdev"}


@pytest.fixture
def config_file(tmp_path):
    def write(*values, component="gpu"):
        file = tmp_path / f"{component}.yaml"
        file.write_text(rendered(*values)["ConfigMap", "rigvitals"]["data"][file.name])
        return file

    return write


@pytest.fixture
def collectors(config_file):
    return lambda *values, **which: set(enabled(load_config(config_file(*values, **which), {}, {})))


def test_beside_node_exporter_no_host_collector_runs_but_those_for_the_memory_forecast(collectors):
    assert collectors(PROFILES["with-node-exporter"]) & HOST_COLLECTORS.keys() == {"cpu", "meminfo"}


def test_a_host_with_room_does_not_page_when_another_target_tells_its_memory():
    alert, other = "HostMemoryRunningOut", '{instance="10.0.0.1:9100"}'
    given = {
        "rigvitals_memory_exhaustion_seconds": [100] * 40,
        f"node_memory_MemTotal_bytes{other}": [100] * 40,
        f"node_memory_MemAvailable_bytes{other}": [50] * 20 + [5] * 20,
    }
    promtool(needed_by(alert), given, values=[(19, firing(alert), None), (39, firing(alert), 1)])


def test_a_host_with_room_does_not_silence_another_where_targets_have_no_node_label():
    alert, given = "HostMemoryRunningOut", {}
    for host, available in (("a", 5), ("b", 90)):
        target = f'{{instance="{host}", node=""}}'
        given[f"rigvitals_memory_exhaustion_seconds{target}"] = [100] * 20
        given[f"node_memory_MemTotal_bytes{target}"] = [100] * 20
        given[f"node_memory_MemAvailable_bytes{target}"] = [available] * 20
    promtool(needed_by(alert), given, values=[(19, firing(alert), 1), (19, firing(alert, 'node="a"'), 1)])


@pytest.mark.parametrize("profile", ["restricted", "least-privilege"])
def test_a_profile_without_the_hosts_namespaces_holds_for_the_node_pod_too(profile):
    for values in ((REPLACE, PROFILES[profile]), (PROFILES[profile], REPLACE)):
        spec = pod(*values, name=NODE)
        assert not spec.get("hostNetwork")
        assert not spec.get("hostPID")


@pytest.mark.parametrize("joint", ["=", ","], ids=["one word", "two words"])
@pytest.mark.parametrize("flag", ["mount-points-exclude", "ignored-mount-points"])
def test_node_exporters_pattern_of_mounts_still_leaves_out_what_the_pod_covers(flag, joint):
    given = f"--set=nodeMetrics.extraArgs={{--collector.filesystem.{flag}{joint}^/mnt,--log.level=warn}}"
    *_, pattern, other = container(REPLACE, given, name=NODE)["args"]
    mounts = ["/", "/data", "/mnt/a", "/run/lock"]
    assert [path for path in mounts if re.search(pattern.rpartition("=")[2], path)] == mounts[2:]
    assert other == "--log.level=warn"


def test_a_pod_with_nothing_of_the_host_runs_only_collectors_that_no_namespace_changes(collectors):
    assert collectors(PROFILES["restricted"], f"--set=config.enable={{{','.join(OPTIONAL_COLLECTORS)}}}") & {
        *HOST_COLLECTORS, *OPTIONAL_COLLECTORS
    } == {
        "cpu", "stat", "loadavg", "meminfo", "vmstat", "pressure", "diskstats", "infiniband", "hwmon", "rapl", "filefd",
        "uname", "time", "softnet", "schedstat", "entropy", "kernel_hung", "timex", "dmi", "cpufreq", "thermal_zone",
        "edac", "powersupplyclass", "watchdog", "mdadm", "nvme", "interrupts",
        "systemd",  # which finds no bus, and says so
    }  # fmt: skip


@pytest.mark.parametrize("other", ["gpu", "host"])
def test_each_collector_runs_in_one_pod_of_a_node_but_for_what_analysis_reads(collectors, other):
    values = "--set=hostOnly.enabled=true,access.perf=true,config.enable={tcpstat,processes,selinux}"
    node, rest = collectors(REPLACE, values, component="node"), collectors(REPLACE, values, component=other)
    assert node == {*HOST_COLLECTORS, "tcpstat", "textfile", "process"}
    assert node & rest == ANALYSED | {"process"}
    assert node | rest == collectors(values, component=other)


@pytest.mark.parametrize("labels", [{}, {PRESENT: "true", CLIENT: "true"}, {PRESENT: "true", CLIENT: "paused"}])
def test_the_node_pod_runs_everywhere_and_needs_nothing_of_nvidia(labels):
    values = REPLACE, PROFILES["gpu-operator"], "--set=access.privileged=true,access.mig=true,markNodes.enabled=true"
    spec = pod(*values, name=NODE)
    assert runs_on(pod(*values), labels) == (labels.get(CLIENT) == "true")
    assert spec["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert {"operator": "Exists"} in spec["tolerations"]
    assert not {"affinity", "runtimeClassName"} & spec.keys()
    (own,) = spec["containers"]
    assert own["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert all(mount["readOnly"] for mount in own["volumeMounts"])
    assert (spec["hostNetwork"], pod(*values)["hostNetwork"]) == (True, False)


def test_only_a_pod_that_is_not_root_gets_the_system_bus(collectors):
    values = REPLACE, "--set=nodeMetrics.systemd=true"
    own = container(*values, name=NODE)
    (folder,) = [mount["mountPath"] for mount in own["volumeMounts"] if mount["name"] == "system-bus"]
    assert {"name": "DBUS_SYSTEM_BUS_ADDRESS", "value": f"unix:path={folder}/system_bus_socket"} in own["env"]
    assert own["securityContext"]["runAsUser"] == 65534
    assert "systemd" in collectors(*values, component="node") - collectors(*values)
    assert container(*values)["securityContext"]["runAsUser"] == 0
    assert "dbus" not in json.dumps([pod(*values), pod(REPLACE, name=NODE)])


def test_the_node_pod_has_its_own_flags_and_address():
    values = REPLACE, "--set=extraArgs={--demo},nodeMetrics.extraArgs={--no-collector.arp},env.RIGVITALS_LISTEN=:9484"
    own = container(*values, name=NODE)
    assert (own["args"], container(*values)["args"]) == (["serve", "--no-collector.arp"], ["serve", "--demo"])
    assert {"name": "RIGVITALS_LISTEN", "value": ":9100"} in own["env"]
    assert own["ports"] == [
        {"name": own["readinessProbe"]["httpGet"]["port"], "containerPort": 9100, "protocol": "TCP"}
    ]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ((REPLACE, "--set=nodeMetrics.port=9484"), "must differ from port"),
        ((REPLACE, "--set=monitor.job=node-exporter"), "must differ from monitor.job"),
        ((REPLACE, PROFILES["with-node-exporter"]), "leave out the values of profiles/with-node-exporter.yaml"),
        (("--set=nodeMetrics.systemd=true",), "needs nodeMetrics.enabled"),
    ],
)
def test_values_that_cannot_work_are_refused(values, complaint):
    with pytest.raises(ValueError, match=complaint):
        rendered(*values)


def test_the_node_pod_starts_on_its_mounts_and_node_exporters_flags(start_pod):  # noqa: F811
    flags = "--set=nodeMetrics.extraArgs={--collector.processes,--collector.filesystem.fs-types-exclude=^tmpfs$}"
    wanted = {"node_processes_pids", "node_filesystem_size_bytes", "node_os_info", "node_netstat_Tcp_CurrEstab"}
    with start_pod(REPLACE, flags, name=NODE) as daemon:
        scrape = daemon.wait_for("/readyz").until(lambda scrape: wanted <= scrape.names)
    assert all(scrape.by("collector", "node_scrape_collector_success").values())
    assert not scrape.select("node_filesystem_size_bytes", fstype="tmpfs")
    assert {name.partition("_")[0] for name in scrape.names} == {"node", "process", "rigvitals"}


def test_the_values_of_an_older_release_still_render():
    assert rendered("--set=nodeMetrics=null") == rendered()


def test_kubernetes_makes_each_pod_an_endpoint_of_its_own_port_alone(tmp_path):
    objects = rendered(REPLACE)

    def ports():
        slices = cluster.get("endpointslices", "--namespace=rigvitals")["items"]
        found = [(e["targetRef"]["name"], p["name"]) for s in slices for e in s["endpoints"] or () for p in s["ports"]]
        return len(dict(found)) == 2 and sorted(found)

    with Cluster(tmp_path) as cluster:
        cluster.kubectl("create", "namespace", "rigvitals")
        cluster.start_controllers("endpointslice", "serviceaccount")
        cluster.apply(
            [objects["Service", "rigvitals"], {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}]
        )
        for number, name in enumerate(("rigvitals", NODE), 1):
            template = objects["DaemonSet", name]["spec"]["template"]
            metadata = template["metadata"] | {"name": name, "namespace": "rigvitals"}
            spec = {"nodeName": "n1", "containers": [template["spec"]["containers"][0] | {"volumeMounts": []}]}
            made = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
            eventually(lambda made=made: not cluster.apply([made], check=False).returncode)
            status = json.dumps({"status": {"podIP": f"192.0.2.{number}", "podIPs": [{"ip": f"192.0.2.{number}"}]}})
            cluster.kubectl("patch", "pod", name, "--namespace=rigvitals", "--subresource=status", "--patch", status)
        assert eventually(ports) == [("rigvitals", "metrics"), (NODE, "node-metrics")]


def scrape_job(endpoint, port, pod_name):
    """As the Prometheus Operator writes it for one pod."""
    labels = dict.fromkeys(("job", "namespace", "service", "container"), "rigvitals")
    labels |= {"pod": pod_name, "endpoint": endpoint["port"], "__meta_kubernetes_pod_node_name": "n1"}
    return {
        "job_name": endpoint["port"],
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": [f"127.0.0.1:{port}"], "labels": labels}],
        "relabel_configs": as_prometheus_has_it(endpoint["relabelings"]),
        "metric_relabel_configs": as_prometheus_has_it(endpoint.get("metricRelabelings", [])),
    }


class OperatedPrometheus(ShippedPrometheus):
    def __init__(self, folder, jobs, rules=""):
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs, "rule_files": ["rules.yaml"]}
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        (folder / "rules.yaml").write_text(rules)
        port = free_port()
        command = [program("prometheus"), f"--config.file={folder}/prometheus.yaml"]
        command += [f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address=127.0.0.1:{port}"]
        Server.__init__(self, command, folder / "prometheus.log", port)


def test_the_stacks_queries_and_our_rules_find_one_host_which_outlasts_the_gpu_pod(serve, config_file, tmp_path):
    here = "--sysfs=/sys", "--rootfs=/", f"--state-dir={tmp_path}"
    gpu = serve("--config", config_file(REPLACE), "--demo", *here)
    node = serve("--config", config_file(REPLACE, component="node"), *here)
    first, second = rendered(REPLACE)["ServiceMonitor", "rigvitals"]["spec"]["endpoints"]
    jobs = [scrape_job(first, gpu.port, "rigvitals-a"), scrape_job(second, node.port, "rigvitals-node-b")]
    rules = generate.rule_file(program("helm"), REPLACE, "--set=rules.interval=1s")
    cpus = len(node.until(lambda s: "node_cpu_seconds_total" in s.names).select("node_cpu_seconds_total", mode="idle"))
    with OperatedPrometheus(tmp_path, jobs, rules) as prometheus:

        def values(query):
            return [value for _, value in prometheus.query(query)]

        eventually(
            lambda: values('node:rigvitals_memory_used:ratio{node="n1"} and on (node) gpu:rigvitals_up:bool'), 60
        )
        sources = prometheus.query('group by (job, instance, node) ({__name__=~"node_.*"})')
        assert sources == [({"job": "node-exporter", "instance": "n1", "node": "n1"}, 1)]
        assert values('count by (job) ({__name__=~"gpu_[a-z_]*|workload_info", job!="rigvitals"})') == []
        # The stack counts a node's CPUs by joining on the exporter's pod, which kube-state-metrics places.
        placed = 'label_replace(vector(1), "pod", "rigvitals-node-b", "", "")'
        placed = f'label_replace({placed}, "namespace", "rigvitals", "", "")'
        joined = f'node_cpu_seconds_total{{mode="idle", job="node-exporter"}} * on (namespace, pod) group_left {placed}'
        assert values(f"count by (node) ({joined})") == [cpus]
        assert values('node_uname_info{job="node-exporter", sysname!="Darwin"}') == [1]
        # A user's own rules may join the two pods on these labels.
        assert values('up{job="rigvitals"} and on (node, instance) node_memory_MemTotal_bytes') == [1]

        gpu.process.terminate()
        eventually(lambda: values('up{job="rigvitals"}') == [0])
        (then,) = values("node_time_seconds")
        eventually(lambda: values("node_time_seconds")[0] > then)
        assert values('node:rigvitals_down:bool{node="n1"}') == [1]


@pytest.mark.parametrize("kind", ["ServiceMonitor", "PodMonitor"])
def test_dcgm_series_keep_the_pod_that_holds_the_gpu_and_never_get_the_exporters(serve, tmp_path, kind):
    (tmp_path / "dcgm.prom").write_text(
        'DCGM_FI_DEV_GPU_UTIL{gpu="0",namespace="ml",pod="train",container="main"} 1\n'
        'DCGM_FI_DEV_GPU_UTIL{gpu="1",namespace="",pod="",container=""} 0\n'
    )
    spec = rendered(f"--set=monitor.kind={kind}")[kind, "rigvitals"]["spec"]
    (endpoint,) = spec.get("endpoints") or spec["podMetricsEndpoints"]
    daemon = serve("--textfile-dir", tmp_path, "--disable=gpu")
    with OperatedPrometheus(tmp_path, [scrape_job(endpoint, daemon.port, "rigvitals-a")]) as prometheus:
        found = eventually(
            lambda: prometheus.query("sort(sum without (job, node, instance) (DCGM_FI_DEV_GPU_UTIL))"), 60
        )
    assert found == [({"gpu": "1"}, 0), ({"gpu": "0", "namespace": "ml", "pod": "train", "container": "main"}, 1)]


def test_the_pod_labels_of_dcgm_series_are_a_value(config_file):
    settings = [config_file(*values).read_text() for values in ((), ("--set=config.dcgm_pod_labels=false",))]
    assert [yaml.safe_load(text).get("dcgm_pod_labels") for text in settings] == [None, False]
    assert not load_config(config_file("--set=config.dcgm_pod_labels=false"), {}, {}).dcgm_pod_labels
