"""A real systemd, as a user's manager with a bus of its own, in its own cgroup and namespaces."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.needs import missing, program
from tests.support.scrapes import eventually, write_tree

_BUS = """<busconfig><listen>systemd:</listen><auth>EXTERNAL</auth>
<policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"""
_BOOT = """mount -t tmpfs none /run && mkdir -p /run/systemd/system && mount -t cgroup2 none /sys/fs/cgroup &&
/lib/systemd/systemd --user --log-target=console --unit=default.target; :"""  # so that it is not process 1


class Systemd:
    """`root` is laid out as a host's: the bus is at run/dbus/system_bus_socket."""

    def __init__(self, root, process):
        self.root, self._process = root, process
        self.address = f"unix:path={root}/run/dbus/system_bus_socket"

    def process(self, name):
        return next(p for p in psutil.Process(self._process.pid).children(recursive=True) if p.name() == name)

    def ctl(self, *arguments):
        environment = {"DBUS_SESSION_BUS_ADDRESS": self.address, "SYSTEMCTL_FORCE_BUS": "1"}
        command = [program("systemctl"), "--user", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60).stdout.strip()


@contextmanager
def _own_cgroup(name):
    mount = next((line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line), "")
    folder = Path(mount + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip(), name)
    if not mount or os.geteuid() or not os.access(folder.parent, os.W_OK):
        missing("needs root, and the right to make a cgroup of v2")
    folder.mkdir()
    try:
        yield folder
    finally:
        eventually(lambda: "populated 0" in (folder / "cgroup.events").read_text())
        for below, _, _ in os.walk(folder, topdown=False):
            os.rmdir(below)


@contextmanager
def running_systemd(units):
    """`units` gives the text of each unit file, in which `%t` is a writable folder. It knows no others."""
    program("systemctl")
    with tempfile.TemporaryDirectory(prefix="systemd") as name, _own_cgroup(Path(name).name) as cgroup:
        root = Path(name)
        root.chmod(0o755)
        own = {
            "default.target": "[Unit]\nWants=dbus.service",
            "basic.target": "[Unit]",
            "dbus.socket": f"[Socket]\nListenStream={root}/run/dbus/system_bus_socket",
            "dbus.service": "[Unit]\nRequires=dbus.socket\n"
            f"[Service]\nExecStart={program('dbus-daemon')} --nofork --config-file={root}/bus.conf",
        }
        write_tree(root, {"bus.conf": _BUS} | {f"units/{unit}": text for unit, text in (own | units).items()})
        (root / "runtime").mkdir(0o700)
        environment = dict.fromkeys(
            ("SYSTEMD_GENERATOR_PATH", "SYSTEMD_ENVIRONMENT_GENERATOR_PATH", "HOME"), f"{root}/none"
        )
        environment |= {"PATH": os.environ["PATH"], "SYSTEMD_UNIT_PATH": f"{root}/units"}
        environment |= {"XDG_RUNTIME_DIR": f"{root}/runtime"}
        environment |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={root}/run/dbus/system_bus_socket"}
        enclosure = [program("unshare"), "--mount", "--pid", "--cgroup", "--net", "--kill-child", "--mount-proc"]
        command = ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh", *enclosure, "sh", "-c", _BOOT]
        with subprocess.Popen(command, env=environment) as process:
            try:
                systemd = Systemd(root, process)
                eventually(lambda: process.poll() is not None or systemd.ctl("show", "-P", "SystemState") == "running")
                assert process.poll() is None, "systemd did not start"
                yield systemd
            finally:
                process.kill()
