"""The machine under the kubelet: a scratch root, and namespaces and cgroups that nothing leaves."""

import ctypes
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.support.needs import ROOT, missing, program
from tests.support.scrapes import eventually

HERE = Path(__file__).parent
ADDRESS = "192.0.2.1"  # on a wire that has both its ends inside the machine


def _enter_network(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "cannot change the network namespace")


class Machine:
    """While it runs, this thread and all that it starts are in the machine's network, which has no way out."""

    def __init__(self, programs=()):
        if os.geteuid():
            missing("needs root, to make namespaces")
        if not Path("/sys/fs/cgroup/memory/cgroup.procs").exists():
            missing("needs a host with cgroup v1")
        for name in ("unshare", "nsenter", "ip"):
            program(name)
        folders = {ROOT, Path(sys.base_prefix).resolve(), *(Path(path).resolve().parent for path in programs)}
        outermost = {folder for folder in folders if folders.isdisjoint(folder.parents)}
        self._folders = sorted(folder for folder in outermost if not folder.is_relative_to("/usr"))

    def __enter__(self):
        with ExitStack() as stack:
            self.root = Path(tempfile.mkdtemp(prefix="rigvitals-node-", dir="/tmp"))  # a socket's path must be short
            self.root.chmod(0o755)
            command = [sys.executable, HERE / "enclosure.py", self.root, HERE / "boot", self.root, ADDRESS]
            self._enclosure = subprocess.Popen(
                [*command, *self._folders], stdin=subprocess.PIPE, text=True, start_new_session=True
            )
            stack.callback(self._enclosure.communicate, timeout=180)
            self.init = eventually(self._booted, 60)
            outside = stack.enter_context(open("/proc/thread-self/ns/net"))
            stack.callback(_enter_network, outside)
            with open(f"/proc/{self.init.pid}/ns/net") as inside:
                _enter_network(inside)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _booted(self):
        assert self._enclosure.poll() is None, "the node did not boot"
        inits = [init for unshare in psutil.Process(self._enclosure.pid).children() for init in unshare.children()]
        return next((init for init in inits if Path(f"/proc/{init.pid}/root/run/booted").exists()), None)

    def start(self, name, *command):
        """Leaves a command running as a child of process 1, with its output in the log of that name."""
        print(f"{shlex.join(map(str, command))} >/var/log/{name}.log 2>&1", file=self._enclosure.stdin, flush=True)

    def log(self, name):
        return (self.root / f"var/log/{name}.log").read_text(errors="replace")

    def run(self, *command, stdin=None):
        inside = [program("nsenter"), f"--target={self.init.pid}", "--mount", "--pid", "--net", "--uts", "--ipc"]
        done = subprocess.run([*inside, *map(str, command)], stdin=stdin, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout
