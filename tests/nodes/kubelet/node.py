"""A cluster of one node with four stand-in GPUs, and the chart and the test pods on it."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import yaml

from deploy.generate import CHART
from rigvitals import __version__
from tests.nodes.kubelet import plugins
from tests.nodes.kubelet.machine import ADDRESS, HERE, Machine
from tests.support import driver, image
from tests.support.kubernetes import Cluster
from tests.support.needs import program
from tests.support.programs import Server
from tests.support.scrapes import Scrape, eventually, write_tree

NAME = "gpu-node"
PLUGIN_GPUS, DRA_GPUS = (0, 1), (2, 3)
PATIENCE_S = 180

_PROGRAMS = ("kubelet", "containerd", "containerd-shim-runc-v2", "ctr", "runc", "cni-bridge")
_CTR = ("/opt/bin/ctr", "--namespace=k8s.io")
_CONTAINERD = """version = 2
disabled_plugins = ["io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "/opt/cni/bin"
containerd.default_runtime_name = "runc"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.nvidia.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.nvidia.options.BinaryName = "/opt/bin/nvidia-runtime"
"""
_BRIDGE = {"type": "bridge", "isGateway": True, "ipMasq": False}
_BRIDGE["ipam"] = {"type": "host-local", "subnet": "198.51.100.0/24"}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupDriver": "cgroupfs",
    "failCgroupV1": False,
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "evictionHard": {"memory.available": "1Mi"},  # the host's disk may be fuller than a kubelet likes
    "imageGCHighThresholdPercent": 100,
}


def build_images(folder):
    """Archives of the project's image, of the test pods', and of the pause container's."""
    buildah = image.build(folder)
    image.run(program("cc"), "-static", "-O1", "-Wall", "-Werror", HERE / "job.c", "-o", folder / "job")
    for name in ("pause", "job"):
        container = image.run(*buildah, "from", "scratch")
        image.run(*buildah, "add", container, folder / "job", f"/{name}")
        image.run(*buildah, "config", f'--entrypoint=["/{name}"]', container)
        image.run(*buildah, "commit", "--rm", container, name)
    tags = {"rigvitals": __version__, "pause": 1, "job": 1}
    for name, tag in tags.items():
        image.run(*buildah, "push", name, f"docker-archive:{folder}/{name}.tar:localhost/{name}:{tag}")
    shutil.rmtree(folder / "store")
    return [folder / f"{name}.tar" for name in tags]


def pod(name, *steps, memory="64Mi", gpus=0, namespace="ml", **spec):
    """A pod with one container, `main`, that takes these steps of job.c."""
    limits = {"memory": memory} | ({"nvidia.com/gpu": gpus} if gpus else {})
    resources = {"limits": limits, "claims": [{"name": claim["name"]} for claim in spec.get("resourceClaims", ())]}
    main = {"name": "main", "image": "localhost/job:1", "args": list(map(str, steps)), "resources": resources}
    spec = {"containers": [main], "restartPolicy": "Never", "terminationGracePeriodSeconds": 1} | spec
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec}


class Exporter:
    """One pod of the chart."""

    def __init__(self, node, found):
        self._node = node
        self.name, self.namespace = found["metadata"]["name"], found["metadata"]["namespace"]
        self._address = found["status"]["podIP"], found["spec"]["containers"][0]["ports"][0]["containerPort"]

    def request(self, path):
        """The status and the text."""
        connection = HTTPConnection(*self._address, timeout=30)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def scrape(self):
        status, text = self.request("/metrics")
        assert status == 200
        return Scrape(text)

    def until(self, check, timeout_s=PATIENCE_S):
        """The first scrape of which `check` holds."""

        def holds():
            with suppress(ConnectionError):
                return check(scrape := self.scrape()) and scrape

        return eventually(holds, timeout_s, every_s=0.5)

    def after_rounds(self, rounds=2):
        """A scrape from rounds that began after this call."""
        times = set()
        return self.until(lambda scrape: times.add(scrape.get("node_time_seconds")) or len(times - {None}) > rounds + 1)

    def kubectl(self, verb, *arguments, **options):
        return self._node.cluster.kubectl(verb, f"--namespace={self.namespace}", self.name, *arguments, **options)

    def python(self, source):
        """What the source prints in the pod, as JSON."""
        return json.loads(self.kubectl("exec", "--stdin", "--", "python", "-", stdin=source).stdout)

    def status(self):
        return self._node.cluster.get("pod", self.name, f"--namespace={self.namespace}")["status"]

    def is_ready(self):
        return self.status()["containerStatuses"][0]["ready"]


class Node:
    def __init__(self, machine, cluster):
        self.machine, self.cluster = machine, cluster
        self.driver = self.fresh_driver()

    def fresh_driver(self):
        folder = self.machine.root / "opt/driver"
        return driver.Driver(folder, folder).install(*map(driver.hopper, PLUGIN_GPUS + DRA_GPUS))

    def helm(self, *arguments, stdin=None):
        command = [program("helm"), f"--kubeconfig={self.cluster.kubeconfig}", *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)

    def try_install(self, *flags, namespace="rigvitals", **values):
        """Rounds are a second long, unless the values say otherwise."""
        flags = [*flags, "--set=image.repository=localhost/rigvitals,dashboards.enabled=false", "--values=-"]
        values["config"] = {"interval": "1s"} | values.get("config", {})
        return self.helm("install", "rigvitals", CHART, f"--namespace={namespace}", *flags, stdin=json.dumps(values))

    def install(self, *flags, namespace="rigvitals", **values):
        done = self.try_install(*flags, namespace=namespace, **values)
        assert done.returncode == 0, done.stderr
        self.notes = done.stdout
        return self.exporter(namespace)

    def exporter(self, namespace="rigvitals"):
        """The chart's pod, once it has served the host's metrics."""
        (found,) = eventually(lambda: [p for p in self.pods(namespace) if "podIP" in p["status"]], PATIENCE_S, 0.5)
        exporter = Exporter(self, found)
        exporter.until(lambda scrape: "node_time_seconds" in scrape.names)
        return exporter

    def replace(self, exporter):
        self.cluster.kubectl("delete", "pod", exporter.name, f"--namespace={exporter.namespace}")
        return self.exporter(exporter.namespace)

    def pods(self, namespace="ml"):
        return self.cluster.get("pods", f"--namespace={namespace}")["items"]

    def wait_for(self, phase, names, timeout_s=PATIENCE_S):
        """The status of each of these pods of `ml`, by name, once all are in that phase."""

        def there():
            found = {p["metadata"]["name"]: p["status"] for p in self.pods() if p["status"]["phase"] == phase}
            return found.keys() >= set(names) and {name: found[name] for name in names}

        return eventually(there, timeout_s, every_s=1)

    def pid(self, name):
        """Of the one container of a pod of `ml`, as the node numbers it."""
        id = self.wait_for("Running", [name])[name]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        tasks = map(str.split, self.machine.run(*_CTR, "tasks", "list").splitlines())
        return next(int(pid) for task, pid, _ in tasks if task == id)

    def sandboxes(self):
        """The ids of the pause containers."""
        return self.machine.run(
            *_CTR, "containers", "list", "--quiet", 'labels."io.cri-containerd.kind"==sandbox'
        ).split()

    def summary(self):
        """The kubelet's own figures, which metrics-server and `kubectl top` pass on."""
        return json.loads(self.cluster.kubectl("get", "--raw", f"/api/v1/nodes/{NAME}/proxy/stats/summary").stdout)

    def describe(self):
        kubectl = self.cluster.kubectl
        logs = "".join(path.read_text()[-2000:] for path in self.machine.root.glob("var/log/pods/*/rigvitals/*.log"))
        warnings = kubectl("events", "--all-namespaces", "--types=Warning").stdout[-4000:]
        return kubectl("get", "pods", "--all-namespaces").stdout + warnings + logs

    def clear(self):
        """Takes away the release, the pods and the state, and mends the GPUs."""
        self.driver = self.fresh_driver()
        kinds = "daemonsets,services,configmaps,secrets,serviceaccounts,resourceclaimtemplates,events"
        for namespace in ("rigvitals", "restricted"):
            self.cluster.kubectl("delete", kinds, "--all", f"--namespace={namespace}", "--wait=false")
        self.cluster.kubectl("delete", "pods", "--all", "--all-namespaces", "--wait=false")
        eventually(lambda: not self.cluster.get("pods", "--all-namespaces")["items"], 600, every_s=0.5)
        shutil.rmtree(self.machine.root / "var/lib/rigvitals", ignore_errors=True)


def _start_runtime(machine, programs, images, driver_library):
    network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [_BRIDGE]}
    runtime = f"#!{Path(sys.executable).resolve()} -IS\n{(HERE / 'nvidia_runtime.py').read_text()}"
    files = {"etc/containerd/config.toml": _CONTAINERD, "etc/cni/net.d/pods.conflist": json.dumps(network)}
    root = write_tree(machine.root, files | {"opt/bin/nvidia-runtime": runtime, "opt/cni/.keep": ""})
    (root / "opt/bin/nvidia-runtime").chmod(0o755)
    for name, path in programs.items():
        (root / "opt/bin" / name).symlink_to(path)
    (root / "opt/cni/bin").symlink_to(programs["cni-bridge"].parent)
    shutil.copytree(driver_library, root / "opt/driver").chmod(0o755)
    machine.start("containerd", "env", "PATH=/opt/bin:/usr/sbin:/usr/bin", "containerd")
    eventually(Path(f"/proc/{machine.init.pid}/root/run/containerd/containerd.sock").exists, PATIENCE_S)
    for archive in images:
        with archive.open() as file:
            machine.run(*_CTR, "images", "import", "-", stdin=file)


def _start_kubelet(machine, cluster, settings):
    access = cluster.kubectl("config", "view", "--raw", "--flatten").stdout
    write_tree(machine.root / "etc/kubelet", {"access": access, "config": yaml.safe_dump(_KUBELET | settings)})
    flags = ["--config=/etc/kubelet/config", "--kubeconfig=/etc/kubelet/access", f"--node-ip={ADDRESS}"]
    machine.start("kubelet", "/opt/bin/kubelet", *flags, "--node-labels=nvidia.com/gpu.present=true")
    cluster.kubectl("wait", "--for=create", f"node/{NAME}", "--timeout=80s")
    cluster.kubectl("wait", "--for=condition=Ready", f"node/{NAME}", "--timeout=80s")


def _furnish(cluster):
    labels = {"resource.kubernetes.io/admin-access": "true"}
    levels = {"rigvitals": "privileged", "ml": "baseline", "restricted": "restricted"}
    objects = [
        {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": name, "labels": labels | {"pod-security.kubernetes.io/enforce": level}},
        }
        for name, level in levels.items()
    ]
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}}
    cluster.apply([*objects, runtime | {"handler": "nvidia"}])


@contextmanager
def running_node(folder, images, driver_library, **kubelet_settings):
    programs = {name: Path(program(name)).resolve() for name in _PROGRAMS}
    flags = ["--kubelet-preferred-address-types=InternalIP", "--disable-admission-plugins=TaintNodesByCondition"]
    with ExitStack() as stack:
        machine = stack.enter_context(Machine(programs.values()))
        cluster = stack.enter_context(Cluster(folder, flags))
        cluster.start_controllers("daemonset", "garbagecollector", "resourceclaim-controller")
        scheduler = [program("kube-scheduler"), f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0"]
        stack.enter_context(Server([*scheduler, "--leader-elect=false"], folder / "kube-scheduler.log"))
        stack.callback(lambda: [print(path.read_text()[-4000:]) for path in machine.root.glob("var/log/*.log")])
        _start_runtime(machine, programs, images, driver_library)
        _start_kubelet(machine, cluster, kubelet_settings)
        _furnish(cluster)
        stack.enter_context(plugins.device_plugin(machine.root, list(map(driver.uuid, PLUGIN_GPUS))))
        stack.enter_context(plugins.dra_driver(machine.root, cluster, NAME, DRA_GPUS))
        yield Node(machine, cluster)
