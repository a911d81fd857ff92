import subprocess

import pytest
import yaml

from deploy import generate
from rigvitals import __version__
from tests.deploy.chart import PROFILES, by_name, pod, rendered
from tests.support.needs import ROOT, program

HOST_ONLY = "--set=hostOnly.enabled=true"


def container(*arguments, **which):
    return pod(*arguments, **which)["containers"][0]


def test_the_chart_passes_lint_and_has_the_version_of_the_package():
    subprocess.run([program("helm"), "lint", "--strict", generate.CHART], check=True)
    assert container()["image"] == f"rigvitals:{__version__}"


def test_the_generated_files_are_up_to_date():
    stale = [name for name, text in generate.chart_files(program("helm")).items() if (ROOT / name).read_text() != text]
    assert not stale, "run `make generate`"


def test_kustomize_gives_what_the_chart_gives_and_a_namespace():
    plain = by_name(subprocess.check_output([program("kubectl"), "kustomize", ROOT / "deploy/kubernetes"]))
    assert plain.pop(("Namespace", "rigvitals"))
    assert plain == rendered()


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
    assert {volume["hostPath"]["path"] for volume in spec["volumes"] if "hostPath" in volume} == {"/proc", "/sys"}
    assert not spec["hostPID"]
    assert spec["containers"][0]["securityContext"]["runAsNonRoot"]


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

    terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    selected = spec["nodeSelector"].items() <= (labels | {"kubernetes.io/os": "linux"}).items()
    return selected and any(all(holds(**rule) for rule in term["matchExpressions"]) for term in terms)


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
