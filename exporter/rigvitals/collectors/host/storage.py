"""Software RAID, NVMe controllers, and what udev knows of each disk."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from rigvitals.collectors.host.cadence import SETTINGS_S, Kept
from rigvitals.collectors.host.sysfs import Reader, as_label, read_label
from rigvitals.metrics.catalog.node import Disks
from rigvitals.metrics.catalog.node_hardware import Mdadm, Nvme
from rigvitals.metrics.model import Sample
from rigvitals.system.files import WHOLE, is_whole, list_folder, read_int, read_line
from rigvitals.system.runtime_power import PowerState

_ARRAY = rf"(?m)^(md\S*) : (\w+)(.*)\n[ \t]+{WHOLE} blocks(.*)((?:\n[ \t]+\S.*)*)"
_ARRAY_STATES = ("active", "inactive", "recovering", "resync", "check")
_SECTOR_BYTES = 512


def collect_mdadm(proc: Path, sys: Path) -> Iterator[Sample]:
    text = read_line(path) if os.access(path := f"{proc}/mdstat", os.F_OK) else None
    if not text or "\nmd" not in text:
        return
    for array in re.findall(_ARRAY, text):
        yield from _array(*array)
    for name in list_folder(f"{sys}/block"):
        text = read_line(f"{sys}/block/{name}/md/raid_disks") if name.startswith("md") else None
        if disks := re.match(WHOLE, text or ""):  # `4 (3)` while it is reshaped
            yield Mdadm.RAID_DISKS, (name,), int(disks[0])
            file = f"{sys}/block/{name}/md/degraded"  # an array without redundancy has none, and never runs short
            if (lacking := read_int(file) if os.access(file, os.F_OK) else 0) is not None:
                yield Mdadm.DEGRADED, (name,), lacking


def _array(name: str, state: str, members: str, blocks: str, layout: str, progress: str) -> Iterator[Sample]:
    """The arguments are the parts of an array's paragraph in /proc/mdstat."""
    required = active = 0
    if "raid0" in members or "linear" in members:  # without redundancy there is no `[2/2]`
        required = active = members.count("[")
    elif state != "inactive" and (counts := re.search(rf"\[{WHOLE}/{WHOLE}\]", layout)):
        required, active = int(counts[1]), int(counts[2])
    synced = int(blocks)
    if work := re.search(r"(recover|resync|check|reshape)y? ?=", progress):
        state = {"recover": "recovering", "reshape": state}.get(work[1], work[1])
        synced = int(done[1]) if (done := re.search(rf"\({WHOLE}/", progress)) else 0  # or it is yet to begin
    for each in _ARRAY_STATES:
        yield Mdadm.STATE, (name, each), each == state
    for each, count in (("active", active), ("failed", members.count("(F)")), ("spare", members.count("(S)"))):
        yield Mdadm.DISKS, (name, each), count
    yield Mdadm.REQUIRED, (name,), required
    yield Mdadm.BLOCKS, (name,), int(blocks)
    yield Mdadm.SYNCED, (name,), synced


def study_nvme(folder: str, name: str) -> Reader:
    power = PowerState.behind(folder)
    samples: Kept[list[Sample]] = Kept(SETTINGS_S)

    def read() -> list[Sample]:
        state = read_label(f"{folder}/state")
        # Newer kernels send the drive a command for `nuse`, which would wake it, or wait for it while it resets.
        may_ask = state == "live" and not power.is_asleep()
        return samples.get(lambda: list(_controller(folder, name, state, may_ask)), (state, may_ask))

    return read


def _controller(controller: str, name: str, state: str, may_ask: bool) -> Iterator[Sample]:
    make = (read_label(f"{controller}/{file}") for file in ("cntlid", "firmware_rev", "model", "serial"))
    yield Nvme.INFO, (name, *make, state), 1
    for match in filter(None, (re.fullmatch(r"nvme\d+(?:c\d+)?n(\d+)", entry) for entry in list_folder(controller))):
        folder, labels = f"{controller}/{match[0]}", (name, match[1])
        yield Nvme.NAMESPACE, (*labels, read_label(f"{folder}/ana_state") or "unknown"), 1
        if not (block_bytes := read_int(f"{folder}/queue/logical_block_size")):
            continue
        yield Nvme.BLOCK, labels, block_bytes
        if may_ask and (used := read_int(f"{folder}/nuse")) is not None:
            yield Nvme.USED, labels, used * block_bytes
        # `size` counts sectors, but node_exporter multiplies it by the block size. Where those differ, its figure is
        # too large and the true one is not what its name stands for, so there is none.
        if block_bytes == _SECTOR_BYTES and (sectors := read_int(f"{folder}/size")) is not None:
            yield from ((metric, labels, sectors * _SECTOR_BYTES) for metric in Nvme.SIZES)


def describe_disk(sys: Path, udev: Path, name: str, major: str, minor: str) -> Iterator[Sample]:
    """Nothing here touches the disk: udev asked it when it appeared."""
    if "\0" in name or not (is_whole(major) and is_whole(minor)):
        return
    lines = as_label(read_line(f"{udev}/b{major}:{minor}") or "").split("\n")
    known = {key: value for key, _, value in (line[2:].partition("=") for line in lines if line.startswith("E:"))}

    def labels(*keys: str) -> tuple[str, ...]:
        return tuple(known.get(key, "") for key in keys)

    rotational = read_label(f"{sys}/block/{name.replace('/', '!')}/queue/rotational") or "0"
    serial = next(filter(None, labels("SCSI_IDENT_SERIAL", "ID_SERIAL_SHORT", "ID_SERIAL")), "")
    make = labels("ID_MODEL", "ID_PATH", "ID_REVISION")
    yield Disks.INFO, (name, major, minor, *make, rotational, serial, *labels("ID_WWN")), 1
    if known.get("ID_FS_TYPE"):
        yield Disks.FILESYSTEM, (name, *labels("ID_FS_TYPE", "ID_FS_USAGE", "ID_FS_UUID", "ID_FS_VERSION")), 1
    if known.get("DM_NAME"):
        yield Disks.MAPPING, (name, *labels("DM_NAME", "DM_UUID", "DM_VG_NAME", "DM_LV_NAME", "DM_LV_LAYER")), 1
    for key, metric in Disks.ATA.items() if known.get("ID_ATA") else ():
        if is_whole(known.get(key, "")):
            yield metric, (name,), int(known[key])
