"""NVMe drives, software RAID and local filesystems."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.actions import WATCH
from rigvitals.collectors.health.baseline import Baseline
from rigvitals.system.files import list_folder, read_int, read_line
from rigvitals.system.pci import Device
from rigvitals.system.problems import Problem, problem

# A user's image or a network volume says nothing of this node.
NOT_THE_NODES = re.compile(r"(loop|nbd|rbd|ram|zram)[0-9]")
_LOCAL_MOUNT = re.compile(r"^\d+ \d+ (\d+:\d+) \S+ (\S+) (r[ow])\S*(?: \S+)*? - (ext[34]|xfs|btrfs) (\S+) (\S+)$")
_LOCAL_TYPES = (" - ext", " - xfs ", " - btrfs ")
_PODS_VOLUME = re.compile(r"/kubelet/(pods|plugins)/")


class StorageCheck:
    def __init__(self, proc: Path, sys: Path, root: Path, baseline: Baseline) -> None:
        self._proc = proc
        self._sys = str(sys)
        # The chart cannot mount a folder that a node may lack, and a pod's own /sys has the same.
        self._ext4 = sys / "fs/ext4" if (sys / "fs/ext4").is_dir() or (sys / "kernel").is_dir() else "/sys/fs/ext4"
        self._root = str(root).rstrip("/")
        self._baseline = baseline
        self._mountinfo = ""
        self._drives_listed: list[str] = []
        self._foreign: dict[str, bool] = {}  # by device, as it was last seen
        self._mounts: dict[str, tuple[str, str, bool]] = {}  # type, path and whether it has stopped, by device

    def __call__(self) -> Iterator[Problem]:
        yield from self._drives()
        yield from self._arrays()
        yield from self._filesystems()

    def is_foreign(self, device: str) -> bool:
        """Whether it is a pod's volume, or a drive of the network or the cloud, whose faults are not this node's."""
        return self._foreign.get(device, False)

    def _drives(self) -> Iterator[Problem]:
        names = list_folder(f"{self._sys}/class/nvme")
        for name in names:
            folder = f"{self._sys}/class/nvme/{name}"
            if name not in self._drives_listed:
                is_local = read_line(f"{folder}/transport") in ("pcie", None)
                self._foreign[name] = not is_local or Device.at(f"{folder}/device").is_virtual
            if not self._foreign[name] and (read_line(f"{folder}/state") or "").startswith(("dead", "deleting")):
                yield problem("storage", name, "nvme_dead")
        self._drives_listed = names

    def _arrays(self) -> Iterator[Problem]:
        for name in (name for name in list_folder(f"{self._sys}/block") if name.startswith("md")):
            folder = f"{self._sys}/block/{name}/md"
            if read_line(f"{folder}/array_state") == "broken":
                yield problem("storage", name, "array_broken")
            elif read_int(f"{folder}/degraded"):
                is_mending = read_line(f"{folder}/sync_action") in ("recover", "reshape")  # as a new RAID 5 is
                yield problem("storage", name, "array_degraded", WATCH if is_mending else "")

    def _filesystems(self) -> Iterator[Problem]:
        if (text := read_line(f"{self._proc}/1/mountinfo") or "") != self._mountinfo:
            before, self._mountinfo, self._mounts = self._mounts, text, self._parse(text)
            for name in before.keys() - self._mounts.keys():
                self._baseline.forget_count(name)
        for name, (fstype, path, has_stopped) in self._mounts.items():
            if has_stopped or (fstype == "xfs" and _is_shut_down(self._root + path)):
                yield problem("storage", name, "filesystem_stopped")
            errors = read_int(f"{self._ext4}/{name}/errors_count") if fstype.startswith("ext") else None
            if errors is not None and self._baseline.since_repair(name, "errors", errors, outlives_boots=True):
                yield problem("storage", name, "filesystem_errors")

    def _parse(self, text: str) -> dict[str, tuple[str, str, bool]]:
        """After an error the filesystem is read-only while its mount is not. `mount -o ro` makes both so."""
        mounts: dict[str, tuple[str, str, bool]] = {}
        lines = (line for line in text.split("\n") if any(mark in line for mark in _LOCAL_TYPES))
        for found in filter(None, map(_LOCAL_MOUNT.match, lines)):
            number, path, mode, fstype, source, options = found.groups()
            link = f"{self._sys}/dev/block/{number}"  # which has dm-0 for /dev/mapper/root, as the kernel's log has
            name = os.path.basename(os.path.realpath(link) if os.path.islink(link) else source)
            self._foreign[name] = name not in mounts and bool(_PODS_VOLUME.search(path))
            if not (NOT_THE_NODES.match(name) or _PODS_VOLUME.search(path)):
                words = set(options.split(","))
                has_stopped = bool(words & {"emergency_ro", "shutdown"}) or (mode == "rw" and "ro" in words)
                mounts.setdefault(name, (fstype, path.replace("\\040", " "), has_stopped))
        return mounts


def _is_shut_down(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return error.errno == errno.EIO
    return False
