"""A real Kubernetes control plane on loopback. It has no node: objects are validated and stored, pods stay pending.

with Cluster(tmp_path) as cluster:
    cluster.apply(manifests)
    cluster.get("deployment", "web")
"""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack

import yaml

from tests.support.needs import program
from tests.support.programs import Server, free_port
from tests.support.scrapes import eventually

_START_S = 120


def certificate(folder, name):
    """Paths of a new self-signed certificate for localhost, and of its key."""
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    command = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    subprocess.run([*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths


def tls_context(folder, name):
    """For a server of the test's own that the API server is to call."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate(folder, name))
    return context


class Cluster:
    """etcd, and kube-apiserver with any further `flags`. `kubeconfig` is the path of an administrator's settings."""

    def __init__(self, folder, flags=()):
        self.folder = folder
        self._flags = flags
        self.kubeconfig = folder / "kubeconfig"
        self._servers = ExitStack()

    def __enter__(self):
        with ExitStack() as self._servers:
            server = self._start_api_server(self._start_etcd())

            def ready():
                assert server.process.poll() is None, server.log
                probes = ("get", "--raw", "/readyz"), ("get", "namespace", "default")
                return all(self.kubectl(*probe, check=False).returncode == 0 for probe in probes)

            eventually(ready, _START_S, every_s=0.5)
            self._servers = self._servers.pop_all()
        return self

    def __exit__(self, *_):
        self._servers.close()

    def start_controllers(self, *controllers, flags=()):
        """Runs kube-controller-manager with only the named controllers, until the cluster stops."""
        return self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(controllers)}",
            "--secure-port=0",
            "--leader-elect=false",
            *flags,
        )

    def kubectl(self, *arguments, stdin=None, check=True):
        command = [program("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/cache"]
        done = subprocess.run([*command, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=90)
        assert not check or done.returncode == 0, done.stderr
        return done

    def apply(self, manifests, *flags, check=True):
        """`manifests` is YAML text or a list of objects. An unknown field is an error."""
        text = manifests if isinstance(manifests, str) else yaml.safe_dump_all(manifests)
        return self.kubectl("apply", "--validate=strict", "--filename=-", *flags, stdin=text, check=check)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments).stdout)

    def _start(self, name, *flags):
        server = Server([program(name), *flags], self.folder / f"{name}.log")
        self._servers.enter_context(server)
        self._servers.callback(server.process.kill)  # an orderly stop takes seconds, and saves nothing that we want
        return server

    def _start_etcd(self):
        client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        return client

    def _start_api_server(self, etcd):
        port, token = free_port(), secrets.token_hex()
        public, key = certificate(self.folder, "apiserver")
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(public)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(yaml.safe_dump(config))
        return self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={port}",
            f"--tls-cert-file={public}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={self.folder}/tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://localhost",
            f"--service-account-key-file={public}",
            f"--service-account-signing-key-file={key}",
            "--disable-admission-plugins=ServiceAccount",
            *self._flags,
        )
