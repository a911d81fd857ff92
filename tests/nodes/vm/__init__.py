"""A virtual Debian node: systemd, cgroup v2, Slurm, containerd, the shipped unit and the stand-in driver."""

import os
import platform
import re
import tarfile
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.nodes.vm.guest import Guest
from tests.nodes.vm.image import PYTHON, base_image
from tests.support import driver as stand_in
from tests.support.needs import ROOT, missing, program
from tests.support.scrapes import Scrape, eventually

MARKS = [pytest.mark.nodes, pytest.mark.timeout(1800)]  # the first test may have to build the disk
MINORS = (1, 3, 0, 2)  # by NVML's index
_PACKAGE = f"opt/rigvitals/lib/python{PYTHON}/site-packages/rigvitals"
_SCENARIO = "/etc/stand-in/scenario"
_NODE = pytest.StashKey()


class Node(Guest):
    def set_up(self):
        self.run(f"""
            tar -xf /dev/vdb -C / --no-same-owner --no-overwrite-dir
            chmod -R a+rX /{_PACKAGE} /etc/slurm /usr/local/lib
            ldconfig
            python3 -m compileall -q /{_PACKAGE}
            ip address add 192.0.2.7/32 dev lo
            for minor in 0 1 2 3; do mknod -m 666 /dev/nvidia$minor c 195 $minor; done
            echo RIGVITALS_SCENARIO={_SCENARIO} >/etc/default/rigvitals
        """)
        self.driver = stand_in.Driver(self._folder, self._folder)
        self.install_gpus()
        self.run("systemctl daemon-reload; systemctl start rigvitals munge slurmctld slurmd")
        self.wait_for_slurm()
        self.wait_for_daemon()

    def install_gpus(self, *changes):
        """Four idle cards, with the changes to each of the first."""
        idle = {"utilization": 0, "epoch_us": stand_in.now_us() - 600_000_000}
        changes = [*changes, {}, {}, {}, {}]
        self.driver.install(*(stand_in.hopper(i, minor=m, **idle | changes[i]) for i, m in enumerate(MINORS)))
        self.write(_SCENARIO, self.driver.path.read_text())

    def wait_for_slurm(self):
        eventually(lambda: self.attempt("sinfo -h -p batch -o %t").output == "idle", 240, 1)

    def wait_for_daemon(self):
        eventually(lambda: self.attempt("curl -sf 127.0.0.1:9484/readyz").status == 0, 240, 1)
        self.until(lambda scrape: sum(scrape.by("gpu", "gpu_up").values()) == len(MINORS))

    @contextmanager
    def daemon_with(self, *settings):
        """Add these lines to the unit's [Service] for a while."""
        drop_in = "/run/systemd/system/rigvitals.service.d/test.conf"
        self.write(drop_in, "\n".join(["[Service]", *settings, ""]))
        try:
            self.restart_daemon()
            yield
        finally:
            self.run(f"rm {drop_in}")
            self.restart_daemon()

    def restart_daemon(self):
        self.run("systemctl daemon-reload; systemctl restart rigvitals")
        self.wait_for_daemon()

    def daemon_pid(self):
        return int(self.run("systemctl show --value -p MainPID rigvitals"))

    def scrape(self):
        return Scrape(self.run("curl -sSf 127.0.0.1:9484/metrics") + "\n")

    def until(self, check, timeout_s=90):
        """Return the first scrape of which `check` holds."""
        seen = []
        try:
            return eventually(lambda: seen.append(self.scrape()) or (check(seen[-1]) and seen[-1]), timeout_s, 1.5)
        except AssertionError:
            print(*re.findall(r"(?m)^workload_(?:info|oom|gpu_all|memory).*", seen[-1].text if seen else ""), sep="\n")
            print(self.run("journalctl -n 20 -u rigvitals"))
            raise

    def after_a_round(self):
        """Return a scrape from a round that began after this call."""
        times = set()
        return self.until(lambda scrape: times.add(scrape.get("node_time_seconds")) or len(times - {None}) > 2)

    def watches(self):
        return int(self.run(f"cat /proc/{self.daemon_pid()}/fdinfo/* 2>/dev/null | grep -c ^inotify || true"))

    def kills(self, pattern):
        """The kernel's own account: its kills for memory, by what `pattern` finds in the victim's cgroup."""
        cgroups = re.findall(r"oom-kill:.*task_memcg=([^,]*)", self.run("dmesg | grep oom-kill: || true"))
        return Counter(found[1] for path in cgroups if (found := re.search(pattern, path)))


def _pack(folder):
    """Return an archive of what is under test, from the working tree."""
    places = {
        ROOT / "exporter/rigvitals": _PACKAGE,
        ROOT / "deploy/systemd/rigvitals.service": "etc/systemd/system/rigvitals.service",
        Path(__file__).with_name("files") / "etc/slurm": "etc/slurm",
        **{hook: f"etc/slurm/{hook.name}" for hook in (ROOT / "deploy/slurm").iterdir()},
        stand_in.build(folder) / "libnvidia-ml.so.1": "usr/local/lib/libnvidia-ml.so.1",
    }
    with tarfile.open(folder / "files.tar", "w") as archive:
        for source, target in places.items():
            archive.add(source, target)
    return folder / "files.tar"


def booted_node(config):
    """Return the one node of this run of pytest. It is booted for the first test that asks, and ends with the run."""
    if os.geteuid() != 0 or platform.machine() != "x86_64":
        missing("needs root, on x86-64")
    program("qemu-system-x86_64")
    if _NODE not in config.stash:
        config.stash[_NODE], stack = None, ExitStack()
        config.add_cleanup(stack.close)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rigvitals-vm-")))
        node = Node(base_image(), folder, _pack(folder))
        stack.callback(node.close)
        node.boot()
        node.set_up()
        config.stash[_NODE] = node
    return config.stash[_NODE] or pytest.fail("the virtual machine did not start: see the first test that needed it")
