import json
import re
import subprocess

import pytest
import yaml

from deploy import generate
from rigvitals import __version__
from rigvitals.daemon.config import FLAGS, load_config
from rigvitals.errors import InputError
from tests.deploy.chart import EXTRAS, PROFILES, by_name, pod, rendered
from tests.support.needs import ROOT, program

HOST_ONLY = "--set=hostOnly.enabled=true"


def container(*arguments, **which):
    return pod(*arguments, **which)["containers"][0]


def config(*arguments, file="gpu.yaml"):
    return yaml.safe_load(rendered(*arguments)["ConfigMap", "rigvitals"]["data"][file])


def mounts(*arguments):
    return {mount["mountPath"]: mount for mount in container(*arguments)["volumeMounts"]}


def host_paths(*arguments):
    return {volume["hostPath"]["path"] for volume in pod(*arguments)["volumes"] if "hostPath" in volume}


def test_the_chart_passes_lint_and_has_the_version_of_the_package():
    subprocess.run([program("helm"), "lint", "--strict", generate.CHART], check=True)
    assert container()["image"] == f"rigvitals:{__version__}"


def test_the_generated_files_are_up_to_date():
    files = generate.settings_files() | generate.chart_files(program("helm"))
    stale = [name for name, text in files.items() if (ROOT / name).read_text() != text]
    assert not stale, "run `make generate`"


def test_kustomize_gives_what_the_chart_gives_and_a_namespace():
    plain = by_name(subprocess.check_output([program("kubectl"), "kustomize", ROOT / "deploy/kubernetes"]))
    assert plain.pop(("Namespace", "rigvitals"))
    assert plain == rendered(generate.OLDEST)


def test_without_the_prometheus_operator_its_kinds_are_left_out():
    assert {kind for kind, _ in by_name(generate.render(program("helm")))} == {"ConfigMap", "DaemonSet", "Service"}


def test_by_default_it_sees_every_gpu_and_pod_with_no_privilege():
    spec, own = pod(), container()
    assert (spec["hostPID"], spec["hostNetwork"], spec["automountServiceAccountToken"]) == (True, False, False)
    assert own["securityContext"] == {
        "runAsUser": 0,
        "runAsGroup": 0,
        "runAsNonRoot": False,
        "readOnlyRootFilesystem": True,
        "privileged": False,
        "allowPrivilegeEscalation": False,
        "seccompProfile": {"type": "RuntimeDefault"},
        "capabilities": {"drop": ["ALL"]},
    }
    assert [mount["mountPath"] for mount in own["volumeMounts"] if not mount.get("readOnly")] == ["/var/lib/rigvitals"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in own["env"]
    assert own["resources"]["requests"].keys() == own["resources"]["limits"].keys() == {"cpu", "memory"}


def test_least_privilege_has_of_the_host_only_proc_and_sys():
    spec = pod(PROFILES["least-privilege"])
    assert {path.split("/")[1] for path in host_paths(PROFILES["least-privilege"])} == {"proc", "sys"}
    assert not spec["hostPID"]
    assert spec["containers"][0]["securityContext"]["runAsNonRoot"]


def test_host_mounts_are_recursively_read_only_where_kubernetes_knows_how():
    plain = {path for path, mount in mounts().items() if mount.get("recursiveReadOnly") != "IfPossible"}
    assert plain == {"/etc/rigvitals", "/host/root", "/var/lib/rigvitals"}
    old = mounts("--kube-version=1.30.9", "--set=access.watchKills=true")
    assert not [mount for mount in old.values() if "recursiveReadOnly" in mount]


def test_only_watching_for_kills_makes_a_cgroup_writable():
    def writable(*values):
        return {path for path, mount in mounts(*values).items() if "cgroup" in path and not mount["readOnly"]}

    watching = "--set=access.watchKills=true"
    assert writable(PROFILES["cgroup-v1"]) == set()
    assert writable(PROFILES["cgroup-v1"], watching) == {"/host/sys/fs/cgroup/memory"}
    assert mounts(watching)["/host/sys/fs/cgroup"]["recursiveReadOnly"] == "Disabled"


@pytest.mark.parametrize("own", [None, "", "^/boot"])
def test_no_filesystem_is_measured_through_the_folder_that_covers_it(own):
    values = "--set=hostPaths.kubelet=/var/lib/k0s", f"--set-json=config.mount_exclude={json.dumps(own)}"
    exclude = re.compile(config(*values)["mount_exclude"])
    covered = {path.removeprefix("/host/root") for path, mount in mounts(*values).items() if mount["name"] == "cover"}
    assert "/var/lib/k0s/pods" in covered
    assert all(exclude.search(f"{path}/below") for path in covered)
    assert {path for path in [*covered, "/", "/var/lib/k0s", "/system"] if not exclude.search(path)} == {
        "/", "/run", "/var/lib/k0s", "/system"
    }  # fmt: skip
    assert bool(exclude.search("/boot")) == bool(own)
    assert bool(exclude.search("/var/lib/docker/x")) == (own is None)


def test_each_log_folder_has_its_own_value():
    assert {"/logs/pods", "/var/log/containers"} <= host_paths("--set=hostPaths.podLogs=/logs/pods")
    assert "/logs/containers" in host_paths("--set=hostPaths.containerLogs=/logs/containers")


def test_only_the_gpu_pod_requires_a_driver_and_no_pod_looks_for_slurm():
    values = HOST_ONLY, "--set=config.gpu_required=true"
    assert config()["gpu_required"] is True
    assert config("--set=config.gpu_required=false")["gpu_required"] is False
    assert "gpu_required" not in config(*values, file="host.yaml")
    assert "slurm" in set(config(*values)["disable"]) & set(config(*values, file="host.yaml")["disable"])
    assert "slurm" not in config("--set=config.enable={slurm}").get("disable", ())


@pytest.mark.parametrize(
    ("values", "warned"),
    [((), False), (("--set=hostPaths.state=",), True), ((PROFILES["least-privilege"],), True)],
)
def test_the_notes_say_what_is_lost_with_no_state_on_the_host(values, warned):
    command = [program("helm"), "install", "rigvitals", generate.CHART, "--dry-run=client", *values]
    notes = subprocess.check_output(command, text=True).rpartition("NOTES:")[2]
    assert ("GpuNeedsReset" in notes) == warned


def test_common_labels_reach_every_object_and_change_no_selector():
    values = EXTRAS, HOST_ONLY, "--set=networkPolicy.enabled=true,inhibitRules.enabled=true,autoscaling.deployment=web"
    objects = rendered(*values)
    template = objects["DaemonSet", "rigvitals"]["spec"]["template"]
    for found in (*objects.values(), template):
        labels = found["metadata"]["labels"]
        assert labels["team"] == ("network" if found.get("kind") == "Service" else "ml")
        assert labels["release"] == labels["app.kubernetes.io/name"] == "rigvitals"
    for key in (("DaemonSet", "rigvitals"), ("Service", "rigvitals")):
        assert objects[key]["spec"]["selector"] == rendered()[key]["spec"]["selector"]


@pytest.mark.parametrize("name", ["rigvitals", "rigvitals-host"])
def test_the_values_of_node_exporters_chart_reach_both_daemonsets(name):
    objects = rendered(EXTRAS, HOST_ONLY)
    daemonset, own = objects["DaemonSet", name], container(EXTRAS, HOST_ONLY, name=name)
    assert daemonset["metadata"]["annotations"] == {"owner": "platform"}
    assert len(daemonset["spec"]["template"]["metadata"]["annotations"]) == 2
    assert objects["Service", "rigvitals"]["metadata"]["annotations"] == {"prometheus.io/scrape": "true"}
    assert own["args"] == ["serve", "--enable=processes"]
    assert {"name": "RIGVITALS_MAX_WORKLOADS", "value": "1000000"} in own["env"]
    places = {mount["mountPath"] for mount in own["volumeMounts"]}
    assert {"/scratch", "/host/root/disk2", "/etc/site", "/etc/site-secret"} <= places


def test_a_variable_of_the_user_takes_the_place_of_ours():
    variables = container("--set=env.NODE_NAME=n1,env.NVIDIA_VISIBLE_DEVICES=0")["env"]
    assert sorted(v["value"] for v in variables if v["name"] in ("NODE_NAME", "NVIDIA_VISIBLE_DEVICES")) == ["0", "n1"]


@pytest.mark.parametrize(
    ("values", "used", "created"),
    [
        ("create=false", None, []),
        ("name=ours", "ours", []),
        ("create=true", "rigvitals", ["rigvitals"]),
        ("annotations.role=reader,serviceAccount.name=ours", "ours", ["ours"]),
    ],
)
def test_the_pods_use_the_service_account_that_is_named_or_created(values, used, created):
    values = f"--set=serviceAccount.{values}"
    assert pod(values).get("serviceAccountName") == used
    assert [name for kind, name in rendered(values) if kind == "ServiceAccount"] == created


@pytest.mark.parametrize(
    ("values", "rolling"),
    [
        ("maxUnavailable=3", {"maxUnavailable": 3}),
        ("maxUnavailable=3,updateStrategy.type=RollingUpdate", {"maxUnavailable": 3}),
        ("updateStrategy.rollingUpdate.maxUnavailable=25%", {"maxUnavailable": "25%"}),
        ("updateStrategy.rollingUpdate.maxSurge=1", {"maxSurge": 1, "maxUnavailable": 0}),
        ("updateStrategy.rollingUpdate.maxSurge=0", {"maxSurge": 0, "maxUnavailable": "10%"}),
        ("updateStrategy.type=OnDelete,updateStrategy.rollingUpdate.maxUnavailable=1", None),
    ],
)
def test_the_update_strategy_falls_back_on_max_unavailable(values, rolling):
    strategy = rendered(f"--set={values}")["DaemonSet", "rigvitals"]["spec"]["updateStrategy"]
    assert strategy == ({"type": "RollingUpdate", "rollingUpdate": rolling} if rolling else {"type": "OnDelete"})


def test_rights_for_gpus_do_not_reach_the_host_only_pod():
    rights = HOST_ONLY, "--set=access.mig=true,access.perf=true"
    assert container(*rights)["securityContext"]["capabilities"]["add"] == ["SYS_ADMIN", "PERFMON"]
    assert {"name": "NVIDIA_MIG_MONITOR_DEVICES", "value": "all"} in container(*rights)["env"]
    assert container(*rights, name="rigvitals-host")["securityContext"]["capabilities"]["add"] == ["PERFMON"]
    assert not container(HOST_ONLY, PROFILES["gke"], name="rigvitals-host")["securityContext"]["privileged"]
    assert "runtimeClassName" not in pod(*rights, name="rigvitals-host")


def runs_on(spec, labels):
    def holds(key, operator, values=None):
        return (key in labels and (not values or labels[key] in values)) == (operator in ("In", "Exists"))

    def rules(term):
        return term.get("matchExpressions", []) + term.get("matchFields", [])

    terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    selected = spec["nodeSelector"].items() <= (labels | {"kubernetes.io/os": "linux"}).items()
    return selected and any(all(holds(**rule) for rule in rules(term)) for term in terms)


PRESENT, CLIENT = "nvidia.com/gpu.present", "nvidia.com/gpu.deploy.client"


@pytest.mark.parametrize(
    ("profile", "labels", "expected"),
    [
        (None, {}, ["rigvitals-host"]),
        (None, {PRESENT: "false"}, ["rigvitals-host"]),
        (None, {"feature.node.kubernetes.io/pci-10de.present": "true"}, ["rigvitals"]),
        ("gke", {"cloud.google.com/gke-accelerator": "nvidia-l4"}, ["rigvitals"]),
        ("gke", {}, ["rigvitals-host"]),
        ("gpu-operator", {PRESENT: "true", CLIENT: "true"}, ["rigvitals"]),
        ("gpu-operator", {PRESENT: "true", CLIENT: "paused-for-driver-upgrade"}, []),
    ],
)
def test_a_node_gets_the_one_pod_that_suits_it(profile, labels, expected):
    values = [HOST_ONLY, PROFILES[profile]] if profile else [HOST_ONLY]
    assert [n for n in ("rigvitals", "rigvitals-host") if runs_on(pod(*values, name=n), labels)] == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({PRESENT: "true", "pool": "research"}, ["rigvitals"]),
        ({"feature.node.kubernetes.io/pci-10de.present": "true", "metadata.name": "gpu-node"}, ["rigvitals"]),
        ({"pool": "research"}, ["rigvitals-host"]),
        ({PRESENT: "true", "pool": "sales"}, []),
        ({}, []),
    ],
)
def test_a_node_must_meet_both_the_users_affinity_and_ours(labels, expected):
    assert [n for n in ("rigvitals", "rigvitals-host") if runs_on(pod(EXTRAS, HOST_ONLY, name=n), labels)] == expected


def test_with_no_terms_of_ours_the_users_affinity_stands_as_it_is():
    theirs = yaml.safe_load((ROOT / "tests/deploy/extra_values.yaml").read_text())["affinity"]
    assert pod(EXTRAS, PROFILES["k3s"])["affinity"] == theirs
    assert "affinity" not in pod(PROFILES["k3s"])


def test_a_change_of_config_restarts_the_pods_and_a_change_of_alerts_does_not():
    def template(*values):
        return rendered(*values)["DaemonSet", "rigvitals"]["spec"]["template"]

    assert template("--set=config.interval=1s") != template() == template("--set=alerts.GpuHot.fire=1")


@pytest.mark.parametrize(("kind", "key"), [("ServiceMonitor", "endpoints"), ("PodMonitor", "podMetricsEndpoints")])
def test_probes_and_monitor_follow_the_web_config(kind, key):
    values = f"--set=webConfig.secretName=web,webConfig.tls=true,monitor.kind={kind},monitor.tlsConfig.serverName=rig"
    (endpoint,) = rendered(values)[kind, "rigvitals"]["spec"][key]
    assert (endpoint["scheme"], endpoint["tlsConfig"]) == ("https", {"serverName": "rig"})
    probes = [probe for name, probe in container(values).items() if name.endswith("Probe")]
    assert [probe["httpGet"]["scheme"] for probe in probes] == ["HTTPS"] * 3


def test_thresholds_labels_and_runbooks_are_values():
    values = "--set=alerts.GpuHot.enabled=false,rules.alertLabels.team=ml,rules.runbookUrl=/r"
    text = generate.rule_file(program("helm"), "--set-json=alerts.HostMemoryHigh.fire=0.97", values)
    alerts = {rule.get("alert"): rule for group in yaml.safe_load(text)["groups"] for rule in group["rules"]}
    assert "GpuHot" not in alerts
    assert "> 0.97\n" in alerts["HostMemoryHigh"]["expr"]
    assert alerts["HostMemoryHigh"]["labels"] == {"severity": "warning", "team": "ml"}
    assert alerts["HostMemoryHigh"]["annotations"]["runbook_url"] == "/r#hostmemoryhigh"


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("acess.root=true", "acess"),
        ('port="http"', "port"),
        ('config.listen=":1"', "listen"),
        ('config.intervall="5s"', "config.intervall: the daemon has no such key"),
        ('config.collectors.gpu.intervall="5s"', "config.collectors.gpu.intervall"),
        ('config.enable=["perf"],config.disable=["perf"]', "perf is both enabled and disabled"),
        ('env.RIGVITALS_LISTEN=":1234"', "must end in the value `port`"),
        ("access.watchKills=true,access.hostSys=false", "needs access.hostSys"),
        ('hostPaths.cgroupV1=["cpu"]', "needs memory"),
        ("access.root=false", "access.kubeletSocket needs access.root"),
        ("access.kernelLog=true", "needs access.privileged"),
        ("webConfig.tls=true", "needs webConfig.secretName"),
        ("hostOnly.enabled=true,gpu.nodeLabels=[]", "needs gpu.nodeLabels"),
        ("alerts.GpuHott.fire=1", "no such alert"),
        ("alerts.HostMemoryHigh.fire=0.7", "clear must be below fire"),
        ("alerts.GpuHot.clear=3", "clear must be above fire"),
        ("alerts.GpuLost.fire=1", "has no levels"),
        ('alerts.GpuLost.for="soon"', "GpuLost"),
        ('alerts.RigvitalsAnomaly.severity="critical"', "severity"),
    ],
)
def test_values_that_cannot_work_are_refused(value, complaint):
    with pytest.raises(ValueError, match=complaint):
        rendered(f"--set-json={value}")


def test_the_chart_takes_every_setting_of_the_daemon():
    given = {name: setting["default"] for name, setting in FLAGS.items() if setting["default"] and name != "listen"}
    given |= dict.fromkeys(FLAGS.keys() - given.keys() - {"listen", "web_config_file"})
    assert config(f"--set-json=config={json.dumps(given)}")["gpu_timeout"] == FLAGS["gpu_timeout"]["default"]


@pytest.mark.parametrize(
    "setting",
    [
        "interval: 1m30s",
        "interval: 0.5 s",
        "interval: 5",
        "interval: [5s]",
        "max_workloads: 1000000",
        "max_workloads: '7'",
        "max_workloads: -1",
        "demo: 'On'",
        "demo: 1",
        "demo: maybe",
        "log_level: debug",
        "log_level: verbose",
        "disable: [rapl]",
        "disable: [gpus]",
        "disk_exclude: ''",
        "textfile_dir: {a: b}",
        "collectors: {gpu: {interval: 1s, timeout: null}}",
        "collectors: {gpus: {interval: 1s}}",
        "collectors: {gpu: 1s}",
    ],
)
def test_the_chart_refuses_a_setting_just_if_the_daemon_does(setting, tmp_path):
    (tmp_path / "config.yaml").write_text(setting)
    values = f"--set-json=config={json.dumps(yaml.safe_load(setting))}"
    try:
        load_config(tmp_path / "config.yaml", {}, {})
    except InputError:
        with pytest.raises(ValueError, match=f"config.{setting.partition(':')[0]}"):
            rendered(values)
    else:
        (tmp_path / "config.yaml").write_text(rendered(values)["ConfigMap", "rigvitals"]["data"]["gpu.yaml"])
        load_config(tmp_path / "config.yaml", {}, {})
