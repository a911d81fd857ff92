"""The guest's disk: Debian with systemd, Slurm, containerd and our dependencies. It is built once and kept."""

import fcntl
import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.needs import ROOT, program

CACHE = ROOT / ".tools/vm"
SUITE, PYTHON = "bookworm", "3.11"
PACKAGES = (
    "linux-image-cloud-amd64 systemd-sysv udev dbus qemu-guest-agent iproute2 procps curl python3-venv"
    " slurmctld slurmd containerd runc busybox-static"
)
# It runs in a chroot, at the host's speed. The tests start each service when they need it.
SET_UP = """
echo gpu07 >/etc/hostname
printf '127.0.0.1 localhost\\n192.0.2.7 gpu07\\n' >/etc/hosts
: >/etc/resolv.conf
useradd --create-home ada
useradd --create-home grace
systemctl disable munge slurmctld slurmd containerd
systemctl mask apt-daily.timer apt-daily-upgrade.timer serial-getty@ttyS0.service
python3 -m venv /opt/rigvitals
/opt/rigvitals/bin/pip install --quiet --no-index /wheels/*.whl
ln -s /opt/rigvitals/bin/rigvitals /usr/local/bin/
rm -r /wheels /opt/rigvitals/lib/*/site-packages/rigvitals
mkdir -p /srv/busybox/bin
cp /bin/busybox /srv/busybox/bin/
for name in sh sleep dd; do ln -s busybox /srv/busybox/bin/$name; done
"""


def base_image():
    """Return a folder with `disk`, `vmlinuz` and `initrd.img`. A change to the recipe makes a new one."""
    dependencies = re.search(r"(?ms)^dependencies = \[.*?^\]", (ROOT / "pyproject.toml").read_text())[0]
    folder = CACHE / hashlib.sha256(f"{SUITE} {PACKAGES} {SET_UP} {dependencies}".encode()).hexdigest()[:12]
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            for older in CACHE.glob("*/disk"):
                shutil.rmtree(older.parent)
            with tempfile.TemporaryDirectory(dir=CACHE) as work:
                _build(Path(work)).rename(folder)
    return folder


def _build(work):
    root, built = work / "root", work / "built"
    work.chmod(0o755)  # apt fetches as a user of its own
    # In a mount namespace of its own, so that nothing stays mounted if it is killed.
    command = ["unshare", "--mount", program("mmdebstrap"), "--quiet", "--mode=root", "--variant=apt"]
    command += [f"--aptopt={line}" for line in _output("apt-config", "dump", "Acquire") if _is_about_access(line)]
    mirror = _output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")[:1]
    _run(*command, f"--include={PACKAGES}", SUITE, root, *mirror)
    pip, wheels = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"], root / "wheels"
    _run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ROOT)
    _run(*pip, "download", "--python-version", PYTHON, "--only-binary=:all:", "--dest", wheels, *wheels.iterdir())
    _run(program("chroot"), root, "sh", "-ec", SET_UP, env={"PATH": "/usr/sbin:/usr/bin"})
    built.mkdir()
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(next((root / "boot").glob(f"{name}-*")), built / name)
    _run(program("mke2fs"), "-q", "-t", "ext4", "-d", root, built / "disk", "3G")
    return built


def _is_about_access(setting):
    return re.match(r"Acquire::(https?::Proxy|Check-)", setting)


def _output(*command):
    return subprocess.run([program(command[0]), *command[1:]], capture_output=True, text=True).stdout.splitlines()


def _run(*command, **options):
    subprocess.run(command, check=True, umask=0o022, **options)
