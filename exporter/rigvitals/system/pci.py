"""PCI devices, read so that none that sleeps is woken."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rigvitals.system.files import is_whole, list_folder, read_int, read_line

ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
NVIDIA = "0x10de"
_PASSED_ON = ("vfio", "pci-stub", "pciback", "uio_pci_generic", "igb_uio")  # to a virtual machine, or to a program
# What a cloud or a hypervisor plugs in and out while the machine runs: Amazon's but for EFA, Google's, Microsoft's,
# virtio, QEMU's, VMware's and Xen's.
_VIRTUAL = re.compile(r"0x(1d0f:(?!0xefa)|1ae0|1414|1af4|1b36|15ad|5853)")
_SCANS_PER_REFRESH = 60
_MAX_LANES = 32  # a device that has gone reads as all ones


class Device(NamedTuple):
    folder: str
    address: str
    model: str  # vendor and device
    kind: str  # the class code, as in 0x030200
    is_virtual: bool
    may_sleep: bool

    @classmethod
    def at(cls, folder: str) -> "Device":
        vendor, device, kind = (read_line(f"{folder}/{name}") or "" for name in ("vendor", "device", "class"))
        is_virtual = os.path.lexists(f"{folder}/physfn") or bool(_VIRTUAL.match(f"{vendor}:{device}"))
        may_sleep = read_line(f"{folder}/power/control") != "on" and os.path.isdir(f"{folder}/power")
        return cls(folder, os.path.basename(folder), f"{vendor}:{device}", kind, is_virtual, may_sleep)

    @property
    def is_gpu(self) -> bool:
        return self.model.startswith(NVIDIA) and self.kind.startswith(("0x0300", "0x0302"))

    def is_asleep(self) -> bool:
        return self.may_sleep and read_line(f"{self.folder}/power/runtime_status") in ("suspended", "suspending")

    def width(self) -> int | None:
        lanes = None if self.is_asleep() else read_int(f"{self.folder}/current_link_width")
        return lanes if lanes and lanes <= _MAX_LANES else None

    def is_silent(self) -> bool:
        """Whether it has kept its folder, but answers with all ones or not at all."""
        if self.is_asleep():
            return False
        try:
            with open(f"{self.folder}/config", "rb", buffering=0) as config:
                return config.read(12)[8:] == b"\xff" * 4  # its revision and class: a virtual function's id is all ones
        except OSError:
            file = f"{self.folder}/current_link_width"
            return os.path.exists(file) and ((lanes := read_int(file)) is None or lanes > _MAX_LANES)

    def driver(self) -> str:
        with suppress(OSError):
            return os.path.basename(os.readlink(f"{self.folder}/driver"))
        return ""

    def is_passed_on(self) -> bool:
        names = self.driver(), read_line(f"{self.folder}/driver_override") or ""
        return any(word in name for name in names for word in _PASSED_ON)

    def errors(self, kind: str) -> int | None:
        """Return the `fatal` or `nonfatal` errors of this boot. The lines before the total need not add up to it."""
        name, _, total = (read_line(f"{self.folder}/aer_dev_{kind}") or "").rpartition("\n")[2].partition(" ")
        return int(total) if name.startswith("TOTAL_") and is_whole(total) else None

    def bridge(self) -> "Device | None":
        above = os.path.dirname(os.path.realpath(self.folder))
        return Device.at(above) if ADDRESS.fullmatch(os.path.basename(above)) else None


class Bus:
    def __init__(self, sys: Path) -> None:
        self.folder = f"{sys}/bus/pci/devices"
        self.devices: dict[str, Device] = {}
        self.is_visible = False
        self._scans = 0

    def scan(self) -> bool:
        """Return whether anything has come or gone."""
        names, known, self._scans = list_folder(self.folder), self.devices, self._scans + 1
        known = known if self._scans % _SCANS_PER_REFRESH else {}  # power management can be turned on later
        self.is_visible = bool(names) or os.path.isdir(self.folder)
        if names == list(known):
            return False
        found = (known.get(name) or Device.at(f"{self.folder}/{name}") for name in names)
        self.devices = {device.address: device for device in found if device.kind or device.width()}
        return self.devices != known


@lru_cache(1024)
def same_slot(address: str) -> str:
    """Return domain, bus and device alike from NVML's `00000000:3B:00.0` and the kernel's `0000:3b:00`."""
    return address.lower().partition(".")[0].lstrip("0")


@lru_cache(1024)
def kernel_address(address: str) -> str:
    """Return NVML's `00000000:3B:00.0` as `0000:3b:00.0`."""
    domain, _, rest = address.lower().partition(":")
    return f"{domain.lstrip('0'):0>4}:{rest}"


def slot_lanes(sys: Path, address: str) -> int | None:
    """Return the width of the bridge above a device. Reading it wakes the bridge."""
    bridge = Device.at(f"{sys}/bus/pci/devices/{kernel_address(address)}").bridge()
    return read_int(f"{bridge.folder}/max_link_width") if bridge else None
