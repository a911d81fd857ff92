"""`python enclosure.py FOLDER COMMAND...` runs a command in new namespaces, and in new cgroups named after the folder.
Then it removes the cgroups and the folder.

It is a program of its own so that it cleans up after a test run that was killed, too.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

_NAMESPACES = ("--cgroup", "--mount", "--pid", "--net", "--uts", "--ipc")


def own_cgroups():
    """The folder of this process in each hierarchy."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        folder = Path("/sys/fs/cgroup", controllers.removeprefix("name=") or "unified", path.lstrip("/"))
        if folder.is_dir():
            yield folder


def _remove(cgroup):
    deadline = time.monotonic() + 60
    while cgroup.exists() and time.monotonic() < deadline:
        try:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)
        except OSError:  # its last process is still on its way out
            time.sleep(0.1)


def main(folder, *command):
    cgroups = [parent / Path(folder).name for parent in own_cgroups()]

    def enter():
        for cgroup in cgroups:
            (cgroup / "cgroup.procs").write_text("0")

    try:
        for cgroup in cgroups:
            cgroup.mkdir()
            for file in ("cpuset.cpus", "cpuset.mems"):  # a new set is empty, and admits no process
                if (cgroup / file).exists():
                    (cgroup / file).write_text((cgroup.parent / file).read_text())
        return subprocess.call(["unshare", *_NAMESPACES, "--fork", "--kill-child", *command], preexec_fn=enter)
    finally:
        for cgroup in cgroups:
            _remove(cgroup)
        shutil.rmtree(folder)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
